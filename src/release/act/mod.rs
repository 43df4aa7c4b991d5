//! Carries out a plan's steps. Nothing here makes a choice, since each step says all that is to be
//! done.

mod helm;
mod hooks;
mod objects;
mod records;
mod waiting;
mod write;

pub use records::withdraw;
pub use waiting::explain_failure;

use super::context::Run;
use super::deployer::{GateCheck, HelmJob, Warnings};
use super::history::History;
use super::marker_notes;
use super::plan::{Adjustment, Deploy, Retry, Step};
use super::spec::{Spec, Target};
use super::state::Manifest;
use crate::base::deadline::Deadline;
use crate::base::parallel::lock;
use crate::base::{error, secret};
use crate::helm::release::Mode;
use crate::manifest::kinds::NAMESPACE;
use crate::ownership::lease::Lease;
use crate::ownership::marker::Marker;
use crate::plan::ChangeAction;
use crate::release::post_render;
use anyhow::{Context, Result};
use records::Editor;
use serde_json::json;
use std::sync::{Mutex, OnceLock};

/// Takes the steps of one plan.
pub struct Actor<'a> {
    run: &'a Run<'a>,
    target: &'a Target,
    history: &'a History,
    editor: Editor<'a>,
    pub warnings: Vec<String>,
}

impl<'a> Actor<'a> {
    pub fn new(run: &'a Run, target: &'a Target, history: &'a History) -> Self {
        Self {
            run,
            target,
            history,
            editor: Editor::new(run.cluster, history.store.as_ref()),
            warnings: Vec::new(),
        }
    }

    pub fn take(&mut self, step: &Step, lease: &OnceLock<Lease>) -> Result<()> {
        let Self { run, target, .. } = *self;
        let unstored = || {
            lease
                .get()
                .filter(|lease| !lease.is_stored())
                .map(Lease::marker)
        };
        match step {
            // The loop in `reconcile` takes these steps itself.
            Step::Await(_)
            | Step::LookAgain
            | Step::Protect(_)
            | Step::Deploy(_)
            | Step::Withdraw(_)
            | Step::Fail(_) => Ok(()),
            Step::Retry(how) => {
                target.say(match how {
                    Retry::Again => "trying again",
                    Retry::ClientSide => {
                        "trying again client-side, since server-side apply refuses it"
                    }
                    Retry::WithoutCrdHooks => {
                        "trying again without the crd-install hooks, since a CRD exists"
                    }
                    Retry::WithoutHelm { .. } => "uninstalling without Helm, which has failed",
                });
                Ok(())
            }
            Step::Pause(length) => Deadline::after(*length).sleep(*length),
            Step::AwaitNamespaceGone => {
                let namespace = json!({"apiVersion": "v1", "kind": NAMESPACE, "metadata": {"name": target.namespace}});
                waiting::until_gone(run, target, &[namespace.into()])
                    .context("the namespace is being deleted")
            }
            Step::CreateNamespace { marked, .. } => objects::create_namespace(run, target, *marked),
            Step::EditRecord(edit) => self.editor.edit(&edit.stored, &edit.edit),
            Step::Write(write) => {
                write::all(run, target, write).map(|warnings| self.warnings.extend(warnings))
            }
            Step::Delete(effects) => objects::delete(run, target, effects),
            Step::AwaitGone { objects, must_go } => match waiting::until_gone(run, target, objects)
            {
                Err(error) if !must_go => {
                    self.warnings.push(error::cause(&error));
                    Ok(())
                }
                waited => waited,
            },
            Step::AwaitReady(documents) => waiting::until_ready(run, target, step, documents),
            Step::RunHooks(effects) => hooks::run(run, target, effects),
            Step::DeleteRecords => run.deployer.delete_records(target, self.history),
            Step::Rollback(rollback) => {
                target.say(format!("rolling back to revision {}", rollback.to));
                rollback
                    .kept
                    .as_ref()
                    .map(|kept| self.editor.adjust(kept))
                    .transpose()?;
                let outcome = self.helm(step, lease, None, unstored(), |job| {
                    run.deployer.rollback(target, rollback, job)
                });
                if let Some(kept) = rollback
                    .kept
                    .as_ref()
                    .filter(|_| lease.get().is_some_and(|lease| lease.check().is_ok()))
                {
                    self.restore(kept);
                    return outcome.and(self.editor.rewrite_manifest(
                        &target.name,
                        rollback.revision,
                        |_| Ok(kept.original.to_string()),
                    ));
                }
                outcome
            }
            Step::Test(_) => {
                target.say("running the chart's tests");
                self.helm(step, lease, None, None, |job| {
                    run.deployer.test(target, job)
                })
                .context("the chart's tests failed")
            }
            Step::Uninstall(uninstall) => {
                target.say(format!(
                    "uninstalling, within {}s",
                    target.timeout.as_secs()
                ));
                let target = &Target {
                    no_hooks: target.no_hooks || !uninstall.runs_hooks,
                    ..target.clone()
                };
                self.helm(step, lease, None, unstored(), |job| {
                    run.deployer.uninstall(target, job)
                })
            }
        }
    }

    pub fn deploy(
        &mut self,
        spec: &Spec,
        deploy: &Deploy,
        rendered: Option<&Manifest>,
        attempt: Option<&str>,
        gate: &GateCheck,
        lease: &OnceLock<Lease>,
    ) -> Result<()> {
        let Self { run, target, .. } = *self;
        // Helm's errors can quote the last revision's Secrets, whose data the request may no longer have.
        for secret in &deploy.old_secrets {
            ["data", "stringData"]
                .into_iter()
                .for_each(|field| secret::register_leaves(&secret[field]));
        }
        let verb = if deploy.attempt.mode == Mode::Upgrade {
            "upgrading to"
        } else {
            "installing"
        };
        let (chart, helm, seconds) = (&deploy.chart, &run.helm.version, target.timeout.as_secs());
        target.say(format!(
            "{verb} {} {} with Helm {helm}, within {seconds}s",
            chart.name, chart.version
        ));

        let kept = Mutex::new(Vec::new());
        let gate = |manifest| gate(manifest).inspect(|fields| lock(&kept).clone_from(fields));
        let unstored = lease.get().filter(|lease| !lease.is_stored());
        let unstored = unstored.map(|lease| marker_notes::expected(lease.marker(), spec, deploy));
        let step = Step::Deploy(Box::new(deploy.clone()));
        let outcome = self.helm(&step, lease, attempt, unstored, |job| {
            run.deployer.deploy(spec, deploy, rendered, &gate, job)
        });
        let kept = lock(&kept);
        if !kept.is_empty() && lease.get().is_some_and(|lease| lease.check().is_ok()) {
            let restored =
                self.editor
                    .rewrite_manifest(&target.name, deploy.revision, |manifest| {
                        post_render::without_kept_fields(manifest, &kept)
                    });
            return outcome.and(restored);
        }
        outcome
    }

    /// Runs Helm with the step's adjustment in place, and restores the manifest however Helm ends.
    fn helm(
        &mut self,
        step: &Step,
        lease: &OnceLock<Lease>,
        attempt: Option<&str>,
        unstored_marker: Option<Marker>,
        run: impl FnOnce(&HelmJob) -> Warnings,
    ) -> Result<()> {
        step.adjustment()
            .map(|adjustment| self.editor.adjust(adjustment))
            .transpose()?;
        let hooks = step
            .effects()
            .iter()
            .filter(|effect| effect.kind.action() == ChangeAction::Hook)
            .count();
        let history = self.history;
        let outcome = helm::supervise(self.run, self.target, step, hooks, lease, |check| {
            run(&HelmJob {
                history,
                attempt,
                unstored_marker,
                check,
            })
        });
        // If the lease is lost, this run must not write. The run that has the lease then restores
        // the manifest.
        lease.get().map(Lease::check).transpose()?;
        step.adjustment()
            .inspect(|adjustment| self.restore(adjustment));
        self.warnings.extend(outcome?);
        Ok(())
    }

    fn restore(&self, adjustment: &Adjustment) {
        if let Err(error) = self.editor.restore(adjustment) {
            self.target.say(format!(
                "warning: the next apply has a record to put right: {}",
                error::cause(&error)
            ));
        }
    }
}
