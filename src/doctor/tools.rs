//! The programs that tillerman runs.

use super::report::{DoctorFinding, DoctorReport, Topic};
use crate::helm::Helm;
use crate::kube::kubectl;
use crate::process::Program;
use crate::protocol::Common;

/// Reports on kubectl, and returns whether it works.
pub fn kubectl(common: &Common, report: &mut DoctorReport) -> bool {
    let checked = report.attempt(Topic::Tools, |report| {
        let program = Program::find("kubectl", common.kubectl.as_deref())?;
        let (version, path) = (kubectl::version(&program)?, program.path().display());
        report.add(
            Topic::Tools,
            DoctorFinding::info(format!("kubectl {version} at {path}")),
        );
        Ok(())
    });
    checked.is_some()
}

pub fn helm(common: &Common, report: &mut DoctorReport) -> Option<Helm> {
    report.attempt(Topic::Tools, |report| {
        let helm = Helm::find(common.helm.as_deref())?;
        let (version, path) = (&helm.version, helm.program.path().display());
        report.add(
            Topic::Tools,
            DoctorFinding::info(format!("Helm v{version} at {path}")),
        );
        Ok(helm)
    })
}
