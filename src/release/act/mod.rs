//! Carrying out steps. Nothing here chooses: a step says all that is to be done.

mod crds;
mod helm;
mod objects;
mod records;
mod waiting;

pub use waiting::explain_failure;

use super::context::Run;
use super::plan::{Deploy, Step};
use super::seen::Seen;
use super::spec::{Spec, Target};
use crate::base::deadline::Deadline;
use crate::base::{error, secret};
use crate::drift;
use crate::helm::records::lease::Lease;
use crate::helm::release::Mode;
use crate::manifest::compare::is_secret;
use crate::process::Command;
use anyhow::{Context, Result, bail};
use records::Editor;
use serde_json::json;
use std::time::Duration;

/// Time for a controller to undo a repair, so that the fight shows now and not in every plan.
const SETTLING: Duration = Duration::from_millis(500);

/// The steps that come before the lease.
pub fn prepare(run: &Run, target: &Target, step: &Step) -> Result<()> {
    match step {
        Step::AwaitNamespaceGone => {
            let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": target.namespace}});
            waiting::until_gone(run, target, [&namespace].into_iter())
                .context("the namespace is being deleted")
        }
        Step::CreateNamespace { marked, may_fail } => {
            objects::create_namespace(run, target, *marked)
                .or_else(|error| if *may_fail { Ok(()) } else { Err(error) })
        }
        _ => Ok(()),
    }
}

/// Takes the steps of one plan, under the lease.
pub struct Actor<'a> {
    run: &'a Run<'a>,
    target: &'a Target,
    /// A destroy has none.
    spec: Option<&'a Spec>,
    seen: &'a Seen,
    lease: &'a Lease<'a>,
    editor: Editor<'a>,
    pub warnings: Vec<String>,
}

impl<'a> Actor<'a> {
    pub fn new(
        run: &'a Run,
        target: &'a Target,
        spec: Option<&'a Spec>,
        seen: &'a Seen,
        lease: &'a Lease,
    ) -> Self {
        let editor = Editor::new(run.cluster, seen.store.as_ref());
        Self {
            run,
            target,
            spec,
            seen,
            lease,
            editor,
            warnings: Vec::new(),
        }
    }

    pub fn take(&mut self, step: &Step) -> Result<()> {
        let Self { run, target, .. } = *self;
        let client = run.client(target);
        match step {
            // These are the caller's: they concern the lease or the marker.
            Step::AwaitHelm(_)
            | Step::AwaitNamespaceGone
            | Step::CreateNamespace { .. }
            | Step::Protect(_)
            | Step::GiveUp(_) => Ok(()),
            Step::EditRecord(edit) => self.editor.edit(&edit.stored, &edit.edit),
            Step::WriteCrds { missing, outdated } => crds::write(run, target, missing, outdated),
            Step::AwaitGone(documents) => {
                waiting::until_gone(run, target, documents.iter().map(|each| &each.object))
            }
            Step::AwaitReady(documents) => waiting::until_ready(run, target, documents),
            Step::DeleteHookObjects(found) => {
                let found = found.iter().map(|(_, live)| live);
                objects::delete(run, target, found.clone(), "which a hook left")?;
                waiting::until_gone(run, target, found)
            }
            Step::Deploy(deploy) => self.helm(step, self.deploy_command(deploy)?),
            Step::Rollback(rollback) => {
                target.say(format!("rolling back to revision {}", rollback.to));
                self.helm(step, client.rollback(rollback.to, rollback.client_side)?)
            }
            Step::Tidy(tidy) => {
                for rewrite in &tidy.rewrites {
                    self.warnings.extend(objects::rewrite(run, rewrite)?);
                }
                let found = tidy
                    .pruning
                    .deletes
                    .iter()
                    .filter_map(|each| Some(each.found()?.1));
                objects::delete(run, target, found, "which only earlier revisions list")
            }
            Step::Repair(repair) => {
                let subject = self.spec()?.subject(&repair.documents);
                self.warnings.extend(drift::repair(
                    run.cluster,
                    &subject,
                    &repair.drifts,
                    repair.style,
                )?);
                Deadline::after(SETTLING).sleep(SETTLING)
            }
            Step::Test(_) => {
                target.say("running the chart's tests");
                self.helm(step, client.test()?)
                    .context("the chart's tests failed")
            }
            Step::Uninstall(_) => {
                target.say(format!(
                    "uninstalling, within {}s",
                    target.timeout.as_secs()
                ));
                self.helm(step, client.uninstall()?)?;
                if run.see(target)?.is_installed() {
                    bail!("Helm reported success, and yet it is still installed");
                }
                Ok(())
            }
            Step::Delete(found) => objects::delete(
                run,
                target,
                found.iter().map(|(_, live)| live),
                "which Helm left",
            ),
            Step::DeleteRecords => run.backend.delete_records(target, self.seen),
        }
    }

    fn spec(&self) -> Result<&'a Spec> {
        self.spec
            .context("this step needs the request's chart and values")
    }

    fn deploy_command(&self, deploy: &Deploy) -> Result<Command> {
        let (spec, chart) = (self.spec()?, &deploy.chart);
        // Helm's errors can quote the objects of the last revision, whose secrets the request may no longer have.
        for old in deploy
            .before
            .iter()
            .map(|each| &each.object)
            .filter(|old| is_secret(old))
        {
            ["data", "stringData"]
                .into_iter()
                .for_each(|field| secret::register_leaves(&old[field]));
        }
        let verb = if deploy.attempt.mode == Mode::Upgrade {
            "upgrading to"
        } else {
            "installing"
        };
        let (helm, seconds) = (&self.run.helm.version, self.target.timeout.as_secs());
        self.target.say(format!(
            "{verb} {} {} with Helm {helm}, within {seconds}s",
            chart.name, chart.version
        ));
        self.run.client(self.target).deploy(
            deploy.attempt,
            &chart.path()?,
            &spec.inputs,
            &spec.options,
        )
    }

    /// With the step's adjustment in place for just that long, however Helm ends.
    fn helm(&mut self, step: &Step, command: Command) -> Result<()> {
        self.run.backend.reach(self.target)?;
        step.adjustment()
            .map(|adjustment| self.editor.adjust(adjustment))
            .transpose()?;
        let outcome = helm::run(self.run, self.target, self.lease, step, command);
        // The release may be another run's now, which then restores the manifest.
        self.lease.check()?;
        if let Some(Err(error)) = step
            .adjustment()
            .map(|adjustment| self.editor.restore(adjustment))
        {
            self.warnings.push(format!(
                "a stored manifest is still adjusted, until the next apply: {}",
                error::cause(&error)
            ));
        }
        self.warnings.extend(outcome?);
        Ok(())
    }
}
