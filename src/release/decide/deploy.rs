//! The steps that make a new revision.

use super::case::{Case, Progress};
use super::{crds, hooks, pruning, records, refusals};
use crate::base::error::failure;
use crate::chart::Chart;
use crate::helm::records::Status;
use crate::helm::release::{Attempt, Mode};
use crate::manifest::Object;
use crate::manifest::lists;
use crate::release::facts::{Documents, Namespace, Render, Revision};
use crate::release::fields::{CrdPolicy, ServerSide};
use crate::release::plan::{Deploy, Pruning, Rollback, Step};
use crate::release::resources::{self, Holdings, WAS_UNINSTALLING};
use crate::release::spec::Spec;
use anyhow::{Context, Result};
use std::sync::Arc;

pub fn steps(
    spec: &Spec,
    case: Case,
    progress: &Progress,
    chart: &Arc<Chart>,
) -> Result<Vec<Step>> {
    let (facts, seen) = (case.facts, &case.facts.seen);
    check_render(case)?;
    refusals::check(facts)?;
    let mut steps = namespace(spec, case)?;
    let is_stuck = |status: Status| status.is_pending() || status == Status::Uninstalling;
    let stuck = seen
        .latest
        .iter()
        .filter(|latest| is_stuck(latest.record.status));
    steps.extend(stuck.map(|latest| records::mark_failed(latest, "Abandoned")));
    steps.extend(records::restore_manifests(case, true));
    steps.extend(crds::write(spec, &facts.crds));
    if progress.skips_crd_hooks {
        steps.extend(crds::write(spec, &facts.crd_hooks));
    }
    // Helm would adopt an object that is about to vanish.
    let was_uninstalling = |latest: &&Revision| {
        let record = &latest.stored.record;
        seen.deployed().is_none()
            || record.status == Status::Uninstalling
            || record.description.starts_with(WAS_UNINSTALLING)
    };
    steps.extend(
        facts
            .latest()
            .filter(was_uninstalling)
            .map(|latest| Step::AwaitGone(latest.documents.clone())),
    );
    // Where the records are closed to this user, only a rollback undoes a failed upgrade.
    if seen.is_read_only && !seen.is_deployed() && seen.deployed().is_some() {
        steps.extend(rollback(spec, case)?);
    }
    // An uninstall after a failed upgrade leaves an older revision deployed. Should this install
    // fail, that one would pass for the release to upgrade or to roll back to.
    let outdated = seen
        .earlier_deployed
        .iter()
        .filter(|_| !seen.is_installed() && !facts.habits.reinstall_prunes);
    steps.extend(outdated.map(|stored| records::set_status(stored, Status::Superseded, None)));
    let deploy = deploy(spec, case, progress, chart)?;
    steps.extend(hooks::clear_the_way(case, &deploy.hooks));
    steps.push(Step::Deploy(Box::new(deploy)));
    Ok(steps)
}

fn check_render(case: Case) -> Result<()> {
    const UNTOUCHED: &str = "fix the template or the values; nothing was changed";
    let rendered = match &case.facts.render {
        Render::Failed(words) => {
            return Err(failure(
                format!("the chart does not render: {words}"),
                UNTOUCHED,
            ));
        }
        Render::Done(rendered) => rendered,
        Render::NotNeeded | Render::InDoubt(_) => return Ok(()),
    };
    let is_generated =
        |object: &Object| object.name().is_empty() && object.generate_name().is_some();
    match rendered
        .documents
        .iter()
        .find(|each| is_generated(&each.object))
    {
        None => Ok(()),
        Some(each) => Err(failure(
            format!(
                "a {} in {} has `generateName` and no name, so Helm could never upgrade or delete it",
                each.object.kind(),
                each.source.as_deref().unwrap_or("the manifest")
            ),
            "give it a name, or make it a hook",
        )),
    }
}

pub fn is_own_namespace(case: Case, object: &Object) -> bool {
    object.kind() == "Namespace" && object.name() == case.target.namespace
}

fn namespace(spec: &Spec, case: Case) -> Result<Vec<Step>> {
    let (facts, name) = (case.facts, &case.target.namespace);
    let mut documents = facts
        .rendered()
        .into_iter()
        .flat_map(|rendered| rendered.documents.iter());
    let marked = documents.any(|each| is_own_namespace(case, &each.object));
    if marked && facts.habits.makes_namespace && facts.seen.latest.is_none() {
        return Err(failure(
            format!(
                "the chart holds its own Namespace {name}, which Tiller makes first and then fails to make again"
            ),
            "turn that Namespace off in the values, or give the release another `namespace`",
        ));
    }
    let create = Step::CreateNamespace {
        marked,
        may_fail: facts.habits.makes_namespace,
    };
    Ok(match facts.namespace {
        Namespace::Terminating
            if facts.seen.latest.is_some()
                && facts
                    .seen
                    .store
                    .as_ref()
                    .is_some_and(|store| store.namespace == *name) =>
        {
            return Err(failure(
                format!("the namespace {name} is being deleted, and the release with it"),
                "plan again once its records are gone; the apply then waits, and installs it anew",
            ));
        }
        Namespace::Terminating if spec.create_namespace || marked => {
            vec![Step::AwaitNamespaceGone, create]
        }
        Namespace::Missing if spec.create_namespace || marked => vec![create],
        Namespace::Unclaimed if marked => vec![create],
        _ => Vec::new(),
    })
}

/// Something else in the same apply may yet make the namespace, so only an apply refuses.
pub fn check_namespace(spec: &Spec, case: Case, steps: &[Step]) -> Result<()> {
    let state = match case.facts.namespace {
        _ if steps.iter().any(Step::precedes_lease) => return Ok(()),
        Namespace::Missing => "does not exist",
        Namespace::Terminating => "is being deleted",
        Namespace::Present | Namespace::Unclaimed => return Ok(()),
    };
    Err(failure(
        format!("the namespace {} {state}", spec.target.namespace),
        "create it first, or leave `create_namespace` on",
    ))
}

fn deploy(spec: &Spec, case: Case, progress: &Progress, chart: &Arc<Chart>) -> Result<Deploy> {
    let (facts, seen, target) = (case.facts, &case.facts.seen, case.target);
    let (mode, rendered) = (seen.deploy_mode(), facts.rendered());
    let base = facts.deployed.as_ref().or(facts.latest());
    // A reinstall on Helm 3 and 4 looks at no earlier revision, so it leaves their objects to us.
    let read_by_helm = base.filter(|_| mode == Mode::Upgrade || facts.habits.reinstall_prunes);
    let resources = resources::sort_out(target, base.map_or(0, Revision::number), &facts.listings);
    let pruning = match rendered.filter(|_| seen.is_installed() || read_by_helm.is_some()) {
        Some(rendered) => pruning::prune(
            case,
            &resources,
            &Holdings::of(&rendered.documents, &target.namespace),
            read_by_helm.is_some(),
        )?,
        None => Pruning::default(),
    };
    if case.is_protected() || spec.deletion_protection == Some(true) {
        pruning::refuse_if_protected(case, pruning.deletes.iter(), "would delete")?;
        let unknown = resources
            .own
            .iter()
            .filter(|_| rendered.is_none() && seen.is_installed());
        pruning::refuse_if_protected(
            case,
            unknown,
            "cannot be rendered beforehand, and so might delete",
        )?;
    }
    let adjustment = match read_by_helm {
        Some(base) => {
            pruning::adjustment(case, base, &resources, &pruning::unmarked_live(&pruning))?
        }
        None => None,
    };
    let after = rendered.map(|rendered| rendered.documents.clone());
    let has_repeats = |documents: &Documents| {
        documents
            .iter()
            .any(|each| lists::holds_repeats(&each.object))
    };
    let needs_tidying = read_by_helm.is_none()
        || adjustment.is_some()
        || !pruning.deletes.is_empty()
        || facts
            .revisions()
            .any(|revision| has_repeats(&revision.documents));
    let skips_crd_hooks = facts.habits.has_crd_hooks
        && mode != Mode::Upgrade
        && (spec.crds == CrdPolicy::Skip || progress.skips_crd_hooks);
    let events: &[_] = match mode {
        Mode::Upgrade => &["pre-upgrade", "post-upgrade"],
        _ if facts.habits.has_crd_hooks && !skips_crd_hooks => {
            &["crd-install", "pre-install", "post-install"]
        }
        _ => &["pre-install", "post-install"],
    };
    // Server-side apply refuses a list with repeats.
    let is_refused = progress.client_side
        || after.as_ref().is_some_and(|after| {
            after
                .iter()
                .any(|each| lists::holds_duplicates(&each.object))
        });
    Ok(Deploy {
        revision: seen.next_revision(),
        attempt: Attempt {
            mode,
            skips_crd_hooks,
            client_side: is_client_side(spec, read_by_helm, is_refused),
        },
        chart: Arc::clone(chart),
        inputs: facts.inputs.clone(),
        deployed: seen.deployed().cloned(),
        before: facts.documents(),
        after,
        hooks: rendered
            .map(|rendered| hooks::runs(case, &rendered.hooks, events))
            .unwrap_or_default(),
        pruning,
        adjustment,
        tidy_since: facts
            .revisions()
            .map(Revision::number)
            .min()
            .filter(|_| needs_tidying && seen.is_installed()),
    })
}

/// A server-side apply would never remove a field that Tiller, or an early Helm 3, wrote under another manager's name.
fn is_client_side(spec: &Spec, base: Option<&Revision>, is_refused: bool) -> bool {
    match spec.server_side {
        ServerSide::Auto => is_refused || base.is_some_and(|base| !base.stored.record.server_side),
        chosen => chosen == ServerSide::False,
    }
}

/// From the latest revision back to the deployed one.
pub fn rollback(spec: &Spec, case: Case) -> Result<Vec<Step>> {
    let (facts, target) = (case.facts, case.target);
    let (to, failed) = facts
        .deployed
        .as_ref()
        .zip(facts.latest())
        .context("there is no revision to roll back to")?;
    let resources = resources::sort_out(target, failed.number(), &facts.listings);
    let pruning = pruning::prune(
        case,
        &resources,
        &Holdings::of(&to.documents, &target.namespace),
        true,
    )?;
    let hooks = hooks::runs(case, &to.hooks, &["pre-rollback", "post-rollback"]);
    let cleared = hooks::clear_the_way(case, &hooks);
    let rollback = Step::Rollback(Rollback {
        to: to.number(),
        revision: facts.seen.next_revision(),
        client_side: is_client_side(spec, Some(to), false),
        hooks,
        adjustment: pruning::adjustment(
            case,
            failed,
            &resources,
            &pruning::unmarked_live(&pruning),
        )?,
    });
    Ok(cleared.into_iter().chain([rollback]).collect())
}
