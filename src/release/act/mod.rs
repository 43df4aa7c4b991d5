//! Carrying out steps. Nothing here chooses: a step says all that is to be done.

mod crds;
mod helm;
mod hooks;
mod objects;
mod records;
mod waiting;

pub use waiting::explain_failure;

use super::backend::described_marker;
use super::context::Run;
use super::decide::notes;
use super::plan::{Deploy, Step};
use super::seen::Seen;
use super::spec::{Spec, Target};
use crate::base::deadline::Deadline;
use crate::base::{error, secret};
use crate::drift;
use crate::helm::records::lease::Lease;
use crate::helm::records::marker::Marker;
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
            waiting::until_gone(run, target, [&namespace.into()].into_iter())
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
                let text = format!("Rollback to {}", rollback.to);
                let description = self.described(&text, self.lease.marker())?;
                let command = client.rollback(rollback.to, rollback.client_side)?;
                self.helm(step, command.option_if("--description", description))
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
                "which is still there",
            ),
            Step::RunHooks(runs) => hooks::run(run, target, runs),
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
        let mut options = spec.options.clone();
        let text = options.description.as_deref().unwrap_or("Applied");
        let marker = notes::expected(self.lease.marker(), spec, deploy);
        options.description = self.described(text, marker)?.or(options.description);
        let client = self.run.client(self.target);
        client.deploy(deploy.attempt, &chart.path()?, &spec.inputs, &options)
    }

    /// A description with the marker in it, if that can be stored nowhere else.
    fn described(&self, text: &str, marker: Marker) -> Result<Option<String>> {
        let is_needed = !self.lease.is_stored() && self.run.backend.habits().describes_marker;
        let description = || described_marker::describe(text, &marker, self.seen);
        is_needed.then(description).transpose()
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
