//! Destroying a release, or dropping it from a stack. The records go last, so that a retry knows
//! what is still to delete.

use super::case::Case;
use super::deploy::is_own_namespace;
use super::{hooks, pruning, records};
use crate::helm::failure::Cause;
use crate::helm::records::marker::Marker;
use crate::helm::records::{Format, Status};
use crate::kube::live::Live;
use crate::manifest::hook;
use crate::manifest::ownership::is_kept;
use crate::protocol::Action;
use crate::release::facts::{Documents, Facts};
use crate::release::ownership::{Claim, Standing, is_active};
use crate::release::plan::{Plan, Step, Uninstall};
use crate::release::resources::{self, Holdings, Listed};
use crate::release::seen::Seen;
use crate::release::spec::Target;
use anyhow::Result;

/// Whether [`plan`] will uninstall it, unless something refuses that.
pub fn goes(target: &Target, facts: &Facts, standing: &Standing) -> bool {
    facts.seen.elsewhere.is_none() && standing.stays.is_none() && !target.keep_on_destroy
}

pub fn plan(case: Case, claim: &Claim, standing: &Standing) -> Result<Plan> {
    let (target, seen) = (case.target, &case.facts.seen);
    let nothing = |reason: &str, step: Option<Step>| {
        Plan::new(Action::None, reason, step.into_iter().collect())
    };
    let left_alone = |why: &str, step| Plan {
        warnings: vec![format!("{target} is left alone: {why}")],
        ..nothing(&format!("left alone: {why}"), step)
    };
    if let Some(elsewhere) = &seen.elsewhere {
        return Ok(left_alone(&elsewhere.describe().0, None));
    }
    // Kept history, whose objects went with an earlier destroy.
    let is_history = !seen.is_installed()
        && seen.marker.is_none()
        && (target.keep_history || !claim.is_anonymous());
    let is_anothers = seen.record().is_some_and(|record| {
        record.namespace != target.namespace && record.format == Format::Helm2
    });
    if seen.latest.is_none() || is_history || is_anothers {
        let marker = seen.slot.held.as_ref().map(|held| &held.marker);
        let is_ours = |marker: &&Marker| {
            marker.namespace == target.namespace
                && (claim.is_anonymous() || marker.owner == claim.owner_word())
        };
        return Ok(nothing(
            "there is no such release",
            marker.filter(is_ours).map(|_| Step::GiveUp(None)),
        ));
    }
    if let Some(why) = &standing.stays {
        return Ok(left_alone(
            why,
            withdrawal(case, standing).filter(|_| standing.is_known),
        ));
    }
    if target.keep_on_destroy {
        let step = withdrawal(case, standing)
            .filter(|_| case.is_protected())
            .unwrap_or(Step::GiveUp(None));
        return Ok(nothing(
            "left installed, as `keep_on_destroy` asks",
            Some(step),
        ));
    }
    if case.is_protected() && seen.is_installed() {
        return Err(pruning::protection_refusal("so is not uninstalled"));
    }
    let mut steps = Vec::from_iter(
        seen.is_busy(target, case.facts.now)
            .then(|| Step::AwaitHelm(seen.pending())),
    );
    steps.extend(uninstall(case, target.keep_history)?);
    Ok(Plan::new(
        Action::Uninstall,
        "the release is no longer wanted",
        steps,
    ))
}

fn withdrawal(case: Case, standing: &Standing) -> Option<Step> {
    let mut marker = case.facts.seen.marker.clone()?;
    marker.declarers.clone_from(&standing.after_removal);
    let last = marker.declarers.iter().rfind(|each| is_active(each));
    marker.owner = last.and_then(|each| {
        Claim {
            owner: each.owner.clone(),
            stack: each.stack.clone(),
            ..Claim::default()
        }
        .owner_word()
    });
    marker.change = last.and_then(|each| each.change.clone());
    Some(Step::GiveUp(Some(Box::new(marker))))
}

pub fn uninstall(case: Case, keep_history: bool) -> Result<Vec<Step>> {
    let (facts, seen) = (case.facts, &case.facts.seen);
    let Some(latest) = facts.latest() else {
        return Ok(Vec::new());
    };
    let resources = resources::sort_out(case.target, latest.number(), &facts.listings);
    let mut steps = records::restore_manifests(case, true);
    let mut pruning = Default::default();
    if seen.is_installed() {
        pruning = pruning::prune(case, &resources, &Holdings::default(), true)?;
    }
    // The records are in the release's own Namespace, so that goes after all else.
    let (last, first): (Vec<&Listed>, _) = pruning
        .deletes
        .iter()
        .partition(|each| is_own_namespace(case, &each.document.object));
    let delete = |listed: &[&Listed]| {
        let found = listed.iter().filter_map(|each| each.found());
        Step::Delete(
            found
                .map(|(resource, live)| (resource.clone(), live.clone()))
                .collect(),
        )
    };
    let await_gone = |listed: &[&Listed]| {
        let documents = Documents::from_iter(listed.iter().map(|each| each.document.clone()));
        case.target.wait.then_some(Step::AwaitGone(documents))
    };
    if seen.is_installed() {
        // An uninstall goes by the policy in the manifest, not by the one on the live object.
        let unmarked = pruning
            .keeps
            .iter()
            .map(|(each, _)| each)
            .filter(|each| !is_kept(&each.document.object));
        let spared = Vec::from_iter(unmarked.chain(last.iter().copied()));
        let hooks = hooks::runs(case, &latest.hooks, &["pre-delete", "post-delete"]);
        steps.extend(hooks::clear_the_way(case, &hooks));
        steps.push(Step::Uninstall(Uninstall {
            hooks,
            adjustment: pruning::adjustment(case, latest, &resources, &spared)?,
            pruning: pruning.clone(),
        }));
        // Some Helms report success although the server refused their deletes.
        steps.push(delete(&first));
        steps.extend(await_gone(&first));
    } else if case.target.wait {
        steps.push(Step::AwaitGone(latest.documents.clone()));
    }
    steps.extend((!last.is_empty()).then(|| delete(&last)));
    steps.extend((!keep_history).then_some(Step::DeleteRecords));
    steps.extend(await_gone(&last).filter(|_| !last.is_empty()));
    Ok(steps)
}

/// The steps that do an uninstall's work through the API server. `None` if this user cannot see
/// all that is to go, and so could not make sure that it has gone.
pub fn without_helm(uninstall: &Uninstall, seen: &Seen) -> Option<Vec<Step>> {
    let deletes = &uninstall.pruning.deletes;
    let is_hidden = |each: &Listed| matches!(each.live, Live::Unreadable(_));
    let latest = seen.latest.as_ref();
    let latest = latest.filter(|_| seen.store.is_some() && !deletes.iter().any(is_hidden))?;
    let hooks = |event| {
        let runs = uninstall.hooks.iter().filter(|run| run.event == event);
        let mut runs = Vec::from_iter(runs.cloned());
        runs.sort_by_key(|run| {
            let hook = &run.document.object;
            (hook::weight(hook), hook.name().to_owned())
        });
        Step::RunHooks(runs)
    };
    // The release's own Namespace goes in a later step, after its hooks have run there.
    let found = deletes.iter().filter_map(Listed::found);
    let found = found.filter(|(resource, _)| resource.kind != "Namespace");
    let steps = [
        hooks("pre-delete"),
        records::set_status(latest, Status::Uninstalling, None),
        Step::Delete(
            found
                .map(|(resource, live)| (resource.clone(), live.clone()))
                .collect(),
        ),
        hooks("post-delete"),
        records::set_status(
            latest,
            Status::Uninstalled,
            Some("Deletion complete".into()),
        ),
    ];
    // Tiller marks a release as deleted even if it could delete nothing, but only after its first hooks.
    Some(
        steps
            .into_iter()
            .skip(usize::from(!seen.is_installed()))
            .collect(),
    )
}

/// Whether the steps after this failed one are still to be taken.
pub fn is_harmless(failed: &Step, cause: Option<Cause>) -> bool {
    matches!(failed, Step::Uninstall(_)) && cause == Some(Cause::NothingToDelete)
}

/// A later step whose own error says what Helm's does not.
pub fn clarifying(steps: &[Step], cause: Option<Cause>) -> Option<&Step> {
    let delete = steps.iter().find(|step| matches!(step, Step::Delete(_)));
    delete.filter(|_| cause == Some(Cause::DeleteRefused))
}

/// Helm may call a release uninstalled although its objects are there, and a retry would believe it.
pub fn after_failure(failed: &Step, seen: &Seen) -> Option<Step> {
    let latest = seen.latest.as_ref().filter(|_| !seen.is_installed())?;
    matches!(failed, Step::Uninstall(_) | Step::Delete(_))
        .then(|| records::set_status(latest, Status::Uninstalling, None))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helm::records::store::{Store, Stored};
    use crate::helm::records::{Backend, Record};
    use crate::manifest::Document;
    use crate::release::plan::{HookRun, Pruning};
    use serde_json::{Value, json};
    use std::sync::Arc;

    fn document(name: &str, weight: &str) -> Document {
        let metadata = json!({"name": name, "annotations": {"helm.sh/hook-weight": weight}});
        Document {
            source: None,
            object: json!({"metadata": metadata}).into(),
        }
    }

    fn steps_without_helm(status: Status, live: Live) -> Option<Vec<String>> {
        let hooks = [
            ("post-delete", "c", "0"),
            ("pre-delete", "a", "10"),
            ("pre-delete", "b", "9"),
        ];
        let uninstall = Uninstall {
            hooks: Vec::from(hooks.map(|(event, name, weight)| HookRun {
                event,
                document: document(name, weight),
            })),
            pruning: Pruning {
                deletes: vec![Listed {
                    document: document("web", ""),
                    live,
                    places: Vec::new(),
                    is_marked_keep: false,
                }],
                keeps: Vec::new(),
            },
            adjustment: None,
        };
        let (object, record) = (
            Value::Null,
            Record {
                status,
                ..Record::default()
            },
        );
        let seen = Seen {
            store: Some(Store {
                format: Format::Helm2,
                backend: Backend::ConfigMap,
                namespace: "tiller".into(),
            }),
            latest: Some(Arc::new(Stored {
                object: object.into(),
                record,
            })),
            ..Seen::default()
        };
        let word = |step: &Step| match step {
            Step::RunHooks(runs) => runs.iter().map(|it| it.document.object.name()).collect(),
            Step::EditRecord(it) => it.edit.status.unwrap().to_string(),
            _ => "delete".to_owned(),
        };
        Some(without_helm(&uninstall, &seen)?.iter().map(word).collect())
    }

    #[test]
    fn without_helm_the_hooks_run_once_and_in_order_and_nothing_unseen_is_called_gone() {
        let whole = ["ba", "uninstalling", "delete", "c", "uninstalled"];
        assert_eq!(
            steps_without_helm(Status::Deployed, Live::Unserved).unwrap(),
            whole
        );
        assert_eq!(
            steps_without_helm(Status::Uninstalled, Live::Unserved).unwrap(),
            whole[1..]
        );
        assert_eq!(
            steps_without_helm(Status::Deployed, Live::Unreadable("forbidden")),
            None
        );
    }
}
