//! The plan that takes a release to its declared state.

use super::case::{Case, Progress};
use super::{crds, deploy, drift, hooks, reason, records, tidy};
use crate::base::error::failure;
use crate::base::text;
use crate::kube::live::Live;
use crate::manifest::compare::has_grown;
use crate::manifest::{self, Document};
use crate::protocol::Action;
use crate::release::facts::{Facts, Render, Revision};
use crate::release::ownership::Standing;
use crate::release::plan::{Plan, Step};
use crate::release::resources::Holdings;
use crate::release::spec::Spec;
use anyhow::Result;

/// Asks in a fixed order: whose it is, lock, status and inputs, and then the live objects.
pub fn plan(spec: &Spec, case: Case, standing: &Standing, progress: &Progress) -> Result<Plan> {
    let (facts, seen) = (case.facts, &case.facts.seen);
    refuse_if_not_ours(spec, case)?;
    let mut plan = match (&facts.chart, &facts.deployed) {
        _ if seen.is_busy(case.target, facts.now) => {
            let reason = format!("busy: {}; apply waits for it", reason::busy(facts));
            Plan::new(
                Action::Unknown,
                reason,
                vec![Step::AwaitHelm(seen.pending())],
            )
        }
        _ if spec.awaited_source.is_some() => {
            let source = spec.awaited_source.clone().unwrap_or_default();
            let reason = format!("the values are not known yet; apply waits for {source}");
            Plan::new(Action::Unknown, reason, vec![Step::AwaitHelm(source)])
        }
        (Some(chart), _) if facts.needs_deploy() => {
            let (action, reason) = reason::for_deploy(facts);
            let steps = [
                deploy::steps(spec, case, progress, chart)?,
                forecast(spec, case, progress),
            ]
            .concat();
            Plan::new(action, reason, steps)
        }
        (_, Some(deployed)) => without_revision(spec, case, progress, deployed)?,
        (_, None) => anyhow::bail!("the chart was not loaded"),
    };
    protect(spec, case, standing, &mut plan);
    let works_on_crds = plan
        .steps
        .iter()
        .any(|step| matches!(step, Step::Deploy(_) | Step::WriteCrds { .. }));
    plan.warnings = [
        standing.warnings.clone(),
        crds::warnings(spec, &facts.crds, works_on_crds),
        facts.warnings.clone(),
        deprecation(facts).into_iter().collect(),
        drift::warnings(spec, facts),
        grown_claims(case),
        render_warning(&facts.render).into_iter().collect(),
    ]
    .concat();
    Ok(plan)
}

fn refuse_if_not_ours(spec: &Spec, Case { facts, .. }: Case) -> Result<()> {
    let seen = &facts.seen;
    if let Some((cause, remedy)) = seen
        .elsewhere
        .as_ref()
        .map(|elsewhere| elsewhere.describe())
    {
        return Err(failure(cause, remedy));
    }
    let installed = seen
        .deployed()
        .or(seen.latest.as_ref())
        .filter(|_| seen.is_installed() && !spec.adopt);
    match installed
        .map(|stored| &stored.record.chart.name)
        .zip(facts.chart.as_ref())
    {
        Some((installed, wanted)) if *installed != wanted.name => Err(failure(
            format!(
                "a release of this name exists, and is of the chart {installed}, not {}",
                wanted.name
            ),
            "choose another name, or set `adopt`, which replaces its objects with this chart's and deletes the rest",
        )),
        _ => Ok(()),
    }
}

/// What follows a deploy, as far as it can be known before.
fn forecast(spec: &Spec, case: Case, progress: &Progress) -> Vec<Step> {
    let (home, rendered) = (&case.target.namespace, case.facts.rendered());
    let repair = drift::repair(spec, case.facts, progress).map(|mut repair| {
        if let Some(wanted) = rendered.map(|rendered| Holdings::of(&rendered.documents, home)) {
            repair.drifts.retain(|drift| {
                repair
                    .documents
                    .get(drift.document)
                    .is_some_and(|each| wanted.has_document(each, home))
            });
        }
        Step::Repair(repair)
    });
    let tests = rendered
        .filter(|_| spec.run_tests)
        .map(|rendered| Step::Test(hooks::runs(case, &rendered.hooks, &["test"])));
    repair.into_iter().chain(tests).collect()
}

/// The deployed revision is the wanted one. The first kind of work gives the plan its action.
fn without_revision(
    spec: &Spec,
    case: Case,
    progress: &Progress,
    deployed: &Revision,
) -> Result<Plan> {
    let (facts, revision) = (case.facts, deployed.number());
    let mut plan = Plan::new(
        Action::None,
        format!("revision {revision} is in sync"),
        Vec::new(),
    );
    let mut add = |action, reason: &str, steps: Vec<Step>| {
        if plan.steps.is_empty() && !steps.is_empty() {
            (plan.action, plan.reason) = (action, reason.to_owned());
        }
        plan.steps.extend(steps);
    };
    let edited = reason::removed_apis(facts)
        .unwrap_or_else(|| "an interrupted run left a stored manifest adjusted".into());
    add(
        Action::Recover,
        &edited,
        records::restore_manifests(case, false),
    );
    let description = spec
        .sensitive_description
        .as_ref()
        .filter(|wanted| progress.has_deployed && **wanted != deployed.stored.record.description);
    let described = description.map(|text| records::describe(&deployed.stored, text));
    add(
        Action::Recover,
        "the description is not stored yet",
        Vec::from_iter(described),
    );
    let leftovers = tidy::leftovers(case, deployed, progress.has_tidied)?.map(Step::Tidy);
    add(
        Action::Recover,
        "earlier revisions left objects or fields behind",
        Vec::from_iter(leftovers),
    );
    let crds = crds::write(spec, &facts.crds).filter(|_| crds::are_behind(spec, facts));
    add(
        Action::Repair,
        "the cluster's CRDs differ from the chart's",
        Vec::from_iter(crds),
    );
    if let Some(repair) = drift::repair(spec, facts, progress) {
        let reason = format!(
            "{} changed or deleted outside Helm",
            text::count(repair.drifts.len(), "object")
        );
        add(Action::Repair, &reason, vec![Step::Repair(repair)]);
    }
    if progress.awaits_readiness && case.target.wait {
        add(
            Action::Repair,
            "the repaired objects must become ready",
            vec![Step::AwaitReady(deployed.documents.clone())],
        );
    }
    if spec.run_tests
        && facts
            .seen
            .marker
            .as_ref()
            .is_some_and(|marker| marker.untested)
    {
        let tests = hooks::runs(case, &deployed.hooks, &["test"]);
        let steps = hooks::clear_the_way(case, &tests)
            .into_iter()
            .chain([Step::Test(tests)]);
        add(
            Action::Recover,
            &format!("the tests of revision {revision} have not passed"),
            steps.collect(),
        );
    }
    Ok(plan)
}

/// It comes on before all else, and goes off after. Leaving the field out undoes nobody else's.
fn protect(spec: &Spec, case: Case, standing: &Standing, plan: &mut Plan) {
    let wanted = spec
        .deletion_protection
        .unwrap_or(case.is_protected() && standing.is_shared);
    if wanted == case.is_protected() || plan.awaited_helm().is_some() {
        return;
    }
    if plan.action == Action::None {
        let state = if wanted { "on" } else { "off" };
        (plan.action, plan.reason) = (
            Action::Repair,
            format!("deletion protection is turned {state}"),
        );
    }
    let first = plan
        .steps
        .iter()
        .take_while(|step| step.precedes_lease())
        .count();
    plan.steps.insert(
        if wanted { first } else { plan.steps.len() },
        Step::Protect(wanted),
    );
}

/// It is said when that version of the chart is chosen, and not in every plan after.
pub fn deprecation(facts: &Facts) -> Option<String> {
    let chart = facts.chart.as_ref().filter(|chart| chart.is_deprecated())?;
    let installed = facts.seen.deployed().map(|it| &it.record.chart.version);
    (installed != Some(&chart.version)).then(|| format!("the chart {} is deprecated", chart.name))
}

/// Helm would try to shrink them.
fn grown_claims(Case { target, facts, .. }: Case) -> Vec<String> {
    let id = |document: &Document| manifest::locate(&document.object, &target.namespace);
    let documents = facts
        .rendered()
        .into_iter()
        .flat_map(|rendered| rendered.documents.iter());
    let claims = documents.filter(|each| each.object.kind() == "PersistentVolumeClaim");
    let grown = claims.filter(|claim| {
        facts.listings.iter().any(|listing| {
            matches!(&listing.live, Live::Found(_, live) if id(&listing.document) == id(claim) && has_grown(&claim.object, live))
        })
    });
    let warning = |claim: &Document| {
        let name = claim.object.name();
        format!(
            "PersistentVolumeClaim {name} has been grown and cannot shrink, so the upgrade will fail; give the chart its present size"
        )
    };
    grown.map(warning).collect()
}

fn render_warning(render: &Render) -> Option<String> {
    match render {
        Render::InDoubt(words) => Some(format!(
            "the objects cannot be shown, since the chart fails without something that it looks for in the cluster; this apply may yet bring it, or this Helm could not ask: {words}"
        )),
        Render::Done(rendered) => rendered.obstacle.as_ref().map(|words| {
            format!("Helm will refuse, unless the object is gone by then or `take_ownership` is set: {words}")
        }),
        Render::NotNeeded | Render::Failed(_) => None,
    }
}
