//! Observes many releases at once, and plans each. Nothing here writes to the cluster.

use super::context::Run;
use super::decide::{self, decide};
use super::goal::{Goal, IfUnplanned, Peer, Peers};
use super::history::History;
use super::inventory::ObjectSet;
use super::journal::Journal;
use super::observe::{self, Purpose};
use super::plan::Plan;
use super::report::Report;
use super::secrecy::Secrecy;
use super::spec::{Spec, Target};
use super::state::{Observation, State};
use crate::base::parallel;
use crate::kube;
use crate::ownership::{self, Ownership, Requester, marker};
use crate::plan::token::{self, Token};
use crate::protocol::Answer;
use anyhow::{Context, Result};

/// A release with its observation and its plan.
pub struct PlannedRelease<'a> {
    pub target: &'a Target,
    /// This is `None` if the release is to be removed.
    pub spec: Option<&'a Spec>,
    pub seen: Observation,
    pub ownership: Ownership,
    pub plan: Plan,
}

pub struct PlannedReleases<'a> {
    pub wanted: Vec<Result<PlannedRelease<'a>>>,
    pub unwanted: Vec<Result<PlannedRelease<'a>>>,
    pub peers: Peers,
}

pub fn plan_all<'a>(
    run: &Run,
    wanted: &[(&'a Spec, &History)],
    unwanted: &[&'a Target],
    requester: &Requester,
    purpose: Purpose,
) -> Result<PlannedReleases<'a>> {
    let freed = Vec::from_iter(
        wanted
            .iter()
            .map(|(_, history)| history.once_name_is_free()),
    );
    let expected = wanted
        .iter()
        .zip(&freed)
        .map(|((spec, history), freed)| (*spec, freed.as_ref().unwrap_or(history)));
    let staying = observe::all_wanted(run, &Vec::from_iter(expected), purpose)?;
    let histories = Vec::from_iter(unwanted.iter().zip(run.deployer.histories(unwanted)?));
    let going = parallel::map(&histories, 8, |(target, history)| {
        observe::recorded(run, target, history)
    });

    let mut peers = Peers::default();
    for ((spec, _), seen) in wanted.iter().zip(&staying) {
        peers
            .staying
            .insert(spec.target.id(), peer(spec, seen.as_ref().ok()));
    }
    for (target, seen) in unwanted.iter().zip(&going) {
        let will_uninstall = seen.as_ref().is_ok_and(|seen| {
            decide::will_uninstall(target, &seen.history, &seen.ownership(target, requester))
        });
        peers.leaving.extend(will_uninstall.then(|| target.id()));
    }

    let plan = |target: &'a Target, spec, seen: Result<Observation>| {
        let goal = Goal {
            target,
            spec,
            requester,
            peers: &peers,
            approval: None,
            if_unplanned: IfUnplanned::Refuse,
            is_forecast: true,
        };
        let planned = seen.and_then(|seen| {
            let plan = decide(goal, run.deployer.rules(), &seen, &Journal::default())?;
            Ok(PlannedRelease {
                target,
                spec,
                ownership: seen.ownership(target, requester),
                seen,
                plan,
            })
        });
        planned.with_context(|| target.to_string())
    };
    Ok(PlannedReleases {
        wanted: wanted
            .iter()
            .zip(staying)
            .map(|((spec, _), seen)| plan(&spec.target, Some(*spec), seen))
            .collect(),
        unwanted: unwanted
            .iter()
            .zip(going)
            .map(|(target, seen)| plan(target, None, seen))
            .collect(),
        peers,
    })
}

fn peer(spec: &Spec, seen: Option<&Observation>) -> Peer {
    let (release_namespace, state) = (&spec.target.namespace, seen.map(|seen| &seen.state));
    let inventory = state.and_then(State::inventory);
    let holds = inventory
        .map(|inventory| ObjectSet::of(inventory.deployed_documents(), release_namespace))
        .unwrap_or_default();
    let will_hold = match state {
        Some(State::InSync(_)) => Some(holds.clone()),
        _ if spec.target.paused => Some(holds.clone()),
        _ => state
            .and_then(State::manifest)
            .map(|manifest| ObjectSet::of(&manifest.documents, release_namespace)),
    };
    Peer {
        will_hold,
        holds,
        takes_ownership: spec.options.take_ownership,
    }
}

impl PlannedRelease<'_> {
    /// Returns the release's name and the chart version that was chosen, if the request left a
    /// choice.
    pub fn chosen_version(&self) -> Option<(&str, &str)> {
        chosen_version(self.spec?, &self.seen)
    }

    /// Lists the releases that have an object in one of this release's Namespaces, or of one of its
    /// CRDs.
    pub fn releases_inside(&self) -> impl Iterator<Item = &String> {
        let contents = self
            .seen
            .state
            .inventory()
            .into_iter()
            .flat_map(|inventory| inventory.related.contents.values());
        contents.flat_map(|contents| &contents.releases)
    }

    /// Returns the plan as an answer. It may run Helm to render with decoys.
    pub fn answer(&self, run: &Run) -> Answer {
        let Self {
            target,
            spec,
            seen,
            ownership,
            plan,
        } = self;
        let mut secrecy = match plan.steps.is_empty() {
            true => Secrecy::default(),
            false => Secrecy::of(*spec, seen, run.display.show_values),
        };
        if plan.effects().next().is_some() {
            observe::render_with_decoys(run, target, *spec, seen, &mut secrecy);
        }
        let report = Report {
            display: run.display,
            target,
            spec: *spec,
            seen,
            secrecy: &secrecy,
        };
        let answer = report.answer(plan);
        match (
            ownership.is_known && ownership.is_declared,
            ownership.is_shared,
        ) {
            (false, _) => answer,
            (true, false) => answer.with("declared", "alone"),
            (true, true) => answer.with("declared", "shared"),
        }
    }

    /// Fails if an apply for `goal` would be refused at its start.
    pub fn check_approval(&self, run: &Run, goal: Goal) -> Result<()> {
        let goal = Goal {
            is_forecast: true,
            ..goal
        };
        match decide(goal, run.deployer.rules(), &self.seen, &Journal::default()) {
            // Another run may have been changing the release while it was observed. The apply waits
            // for that run, and checks again.
            Err(_) if run.was_overtaken(self.target, &self.seen.history)? => Ok(()),
            plan => plan.map(drop).with_context(|| self.target.to_string()),
        }
    }
}

pub fn chosen_version<'a>(spec: &'a Spec, seen: &'a Observation) -> Option<(&'a str, &'a str)> {
    let chart = seen
        .state
        .chart()
        .filter(|_| spec.source.floats() && !spec.target.paused)?;
    Some((&spec.target.name, &chart.version))
}

/// Returns the token for plans that have work. It carries the chart versions that they chose, and
/// the effects that they allow.
pub fn token_for(run: &Run, planned: &[&PlannedRelease]) -> Result<String> {
    let versions = Vec::from_iter(planned.iter().filter_map(|each| each.chosen_version()));
    let mut token = Token::new(token::fresh_id()?, &run.cluster.identity()?, &versions);
    for each in planned
        .iter()
        .filter(|each| each.plan.action != crate::protocol::Action::None)
    {
        let basis = decide::basis(&token.id, each.spec, &each.seen.history, &each.plan);
        token.allow(each.target.id(), basis);
    }
    Ok(token.to_string())
}

/// Returns the token of a release with nothing to do. It changes only if an apply has a declarer to
/// store.
pub fn settled_token(
    run: &Run,
    target: &Target,
    history: &History,
    requester: &Requester,
    version: Option<(&str, &str)>,
) -> Result<String> {
    let since = history
        .record()
        .and_then(|record| marker::nanoseconds(record.first_deployed));
    let since = since.unwrap_or(0).to_string();
    // The marker's location is part of the id, so that a migrated release, which has no owner yet,
    // gets a new token.
    let location = &history.marker_location;
    let identity = [
        &target.namespace,
        &target.name,
        &location.namespace,
        location.driver.word(),
        &since,
    ];
    let marker = history.marker.as_ref();
    let last_owner = marker
        .filter(|_| requester.origin.is_some())
        .and_then(|marker| marker.owner.as_deref());
    let ownership = ownership::judge(&target.namespace, &target.name, marker, &[], requester);
    // An outdated token is part of the new id, so that the new token differs from any that the
    // state may hold.
    let (stored, outdated) = match ownership.is_declared {
        true => (ownership.token.as_deref(), None),
        false => (None, ownership.token.as_deref()),
    };
    let id = token::derived_id(identity.into_iter().chain(last_owner).chain(outdated));
    Ok(kube::settled_token(
        &run.cluster.identity()?,
        stored,
        id,
        version.as_slice(),
    ))
}
