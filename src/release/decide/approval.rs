//! Holds an apply to the approved plan: to the release that the plan saw, and to the effects that
//! it named.

use super::Planner;
use crate::base::text;
use crate::kube::stale;
use crate::manifest;
use crate::plan::token::{self, Basis, Work};
use crate::plan::{ChangeAction, Effect, EffectKind, Update};
use crate::protocol::Action;
use crate::release::goal::IfUnplanned;
use crate::release::history::History;
use crate::release::plan::Plan;
use crate::release::spec::Spec;
use crate::release::state::State;
use anyhow::Result;
use std::collections::BTreeSet;

/// Returns what the token `id` stores about one release's plan.
pub fn basis(id: &str, spec: Option<&Spec>, history: &History, plan: &Plan) -> Basis {
    let record = history.record().map(|record| {
        format!(
            "{:?} {:?} {}",
            record.first_deployed, record.last_deployed, record.status
        )
    });
    let deploy = plan.deploy();
    let runs_hooks = deploy.is_some_and(|deploy| {
        deploy
            .effects
            .iter()
            .any(|effect| effect.kind.action() == ChangeAction::Hook)
    });
    let work = match plan.action {
        _ if plan.awaited().is_some() => Work::Unknown,
        Action::Uninstall => Work::Uninstall,
        _ if runs_hooks => Work::DeployWithHooks,
        _ if deploy.is_some() => Work::Deploy,
        _ => Work::Repair,
    };
    let post_renderer = spec.and_then(|spec| spec.post_renderer_digest.as_ref());
    let inputs = deploy.map(|deploy| {
        token::short_digest(id, [&deploy.chart.digest].into_iter().chain(post_renderer))
    });
    let salt = salt(history);
    let named = plan
        .effects()
        .filter(|effect| !(work.deploys() && follows_from_inputs(effect)));
    let mut effects = BTreeSet::from_iter(named.flat_map(|effect| token::keys(&salt, effect)));
    let unread = deploy.iter().flat_map(|deploy| &deploy.unread);
    effects.extend(unread.map(|id| token::key_of_unread(&salt, id, ChangeAction::Update)));
    Basis {
        work,
        revision: history.revision(),
        record: record
            .map(|record| token::short_digest(id, [record]))
            .unwrap_or_default(),
        inputs: inputs.unwrap_or_default(),
        effects,
    }
}

/// Whether the effect needs no key in the token. The token already fixes the chart and the
/// revision, and these effects follow from those.
fn follows_from_inputs(effect: &Effect) -> bool {
    matches!(
        effect.kind,
        EffectKind::Create | EffectKind::Update(Update::Declared, _)
    )
}

/// Returns the time of the first install, to the nanosecond. No plan prints it, and upgrades do not
/// change it.
fn salt(history: &History) -> String {
    format!(
        "{:?}",
        history.record().and_then(|record| record.first_deployed)
    )
}

impl Planner<'_> {
    /// Returns what the approved plan allows for this release, or `None` if it allows anything.
    fn approved(&self) -> Option<Basis> {
        let start = self.journal.start.as_ref().map(|(history, _)| history);
        match self.goal.approval?.basis(&self.target.id()) {
            Some(basis) if basis.work == Work::Unknown => None,
            Some(basis) if !self.was_removed_since(basis) => Some(basis.clone()),
            // Work has begun that no plan named, so it is a first install, or a deploy of values
            // that were read only by the apply.
            _ => start.map(|start| Basis {
                work: Work::DeployWithHooks,
                revision: start.revision(),
                ..Basis::default()
            }),
        }
    }

    /// Whether the release's former declarer has uninstalled it since the plan, so that this one
    /// must install it. A destroy also removes the marker, which tells it apart from `helm
    /// uninstall`.
    fn was_removed_since(&self, basis: &Basis) -> bool {
        let history = self
            .journal
            .start
            .as_ref()
            .map_or(self.history, |(history, _)| history);
        let is_declarer = self.goal.spec.is_some() && !self.goal.requester.is_anonymous();
        let is_gone = !history.is_installed() && history.marker_location.stored.is_none();
        is_declarer && is_gone && basis.revision > 0 && basis.work != Work::Uninstall
    }

    fn allows(&self, approved: &Basis, effect: &Effect) -> bool {
        let salt = salt(
            self.journal
                .start
                .as_ref()
                .map_or(self.history, |(history, _)| history),
        );
        let has = |key: &String| approved.effects.contains(key);
        let deploys =
            approved.work.deploys() || self.goal.spec.is_some_and(|spec| spec.has_late_values);
        // An apply may remove what it has made itself, also when it is run again after a failure.
        let is_own_work = effect.deletion().is_some_and(|deletion| {
            deletion.made_by_revision > approved.revision
                || deletion.is_hook_leftover && approved.work != Work::Deploy
        });
        is_own_work
            || deploys && follows_from_inputs(effect)
            || token::keys(&salt, effect).iter().all(has)
            || has(&token::key_of_unread(
                &salt,
                &effect.id,
                effect.kind.action(),
            ))
    }

    /// Returns the part of `effects` that the approved plan allows. The rest is left for the next
    /// plan, and is counted in `left_out`.
    pub(super) fn allowed_part(&self, effects: Vec<Effect>, left_out: &mut usize) -> Vec<Effect> {
        let Some(approved) = self.approved() else {
            return effects;
        };
        let part = |mut effect: Effect| {
            if self.allows(&approved, &effect) {
                return Some(effect);
            }
            *left_out += 1;
            let whole = effect.clone();
            let EffectKind::Update(Update::Drift, fields) = &mut effect.kind else {
                return None;
            };
            fields.retain(|field| {
                approved
                    .effects
                    .contains(&token::key("", &whole, Some(field)))
            });
            (!fields.is_empty()).then_some(effect)
        };
        effects.into_iter().filter_map(part).collect()
    }

    /// Fails if the approved plan no longer holds.
    pub(super) fn hold_to_approval(&self, plan: Plan, state: &State) -> Result<Plan> {
        let Some(approval) = self.goal.approval else {
            return Ok(plan);
        };
        approval.check_cluster()?;
        if plan.action == Action::None || plan.awaited().is_some() {
            return Ok(plan);
        }
        if !self.journal.has_begun() {
            match approval.basis(&self.target.id()) {
                Some(basis) if basis.work == Work::Unknown || self.was_removed_since(basis) => {
                    return Ok(plan);
                }
                Some(basis)
                    if (basis.work == Work::Uninstall) != (plan.action == Action::Uninstall) =>
                {
                    return Ok(postponed(plan));
                }
                Some(basis) => self.check_start(&approval.id, basis, &plan)?,
                None => return self.unplanned(plan),
            }
        }
        let Some(approved) = self.approved().filter(|_| !self.has_unsure_render(state)) else {
            return Ok(plan);
        };
        let unnamed = plan
            .effects()
            .filter(|effect| !self.allows(&approved, effect));
        match text::some_of(unnamed.map(|effect| self.in_words(effect)), 10) {
            none if none.is_empty() => Ok(plan),
            unnamed => Err(stale(format!("it did not name {unnamed}"))),
        }
    }

    fn unplanned(&self, plan: Plan) -> Result<Plan> {
        match (self.goal.if_unplanned, plan.action) {
            (IfUnplanned::Refuse, Action::Install) => Ok(plan),
            (IfUnplanned::Refuse, _) if plan.deploy().is_some() => Err(stale(format!(
                "it had nothing to do, and now {}",
                plan.reason
            ))),
            _ => Ok(postponed(plan)),
        }
    }

    fn check_start(&self, id: &str, approved: &Basis, plan: &Plan) -> Result<()> {
        let now = basis(id, self.goal.spec, self.history, plan);
        if (approved.revision, &approved.record) != (now.revision, &now.record)
            && !self.was_left_by(id)
        {
            return Err(stale(self.what_moved(approved)));
        }
        let Some(deploy) = plan.deploy() else {
            return Ok(());
        };
        let has_late_values = self.goal.spec.is_some_and(|spec| spec.has_late_values);
        let only_late_values =
            has_late_values && self.history.is_deployed() && !deploy.inputs.beyond_values();
        match approved.work.deploys() {
            true if approved.inputs != now.inputs => Err(stale(
                "the content of the chart, or the post-renderer, has changed since",
            )),
            false if !only_late_values => Err(stale(format!(
                "it made no new revision, and now {}",
                plan.reason
            ))),
            _ => Ok(()),
        }
    }

    fn what_moved(&self, approved: &Basis) -> String {
        let saw = match approved.revision {
            0 => "no release".to_owned(),
            revision => format!("revision {revision}"),
        };
        match self.history.record() {
            None => format!("it saw {saw}, and the release is gone"),
            Some(record) if record.revision == approved.revision => format!(
                "{saw} has been changed or made anew since, and is {}",
                record.status
            ),
            Some(record) => format!(
                "it saw {saw}, and now there is revision {}, which is {}",
                record.revision, record.status
            ),
        }
    }

    /// Whether the release is as an earlier apply of the token `id` left it.
    fn was_left_by(&self, id: &str) -> bool {
        let history = self.history;
        let reached = history
            .marker
            .as_ref()
            .and_then(|marker| marker.reached.as_ref());
        !history.contradicts_announcement()
            && reached.is_some_and(|reached| {
                reached.change == id && history.revision() <= reached.revision
            })
    }

    fn in_words(&self, effect: &Effect) -> String {
        let label = manifest::label(&effect.id, &self.target.namespace);
        match &effect.kind {
            EffectKind::Delete(_) => format!("the deletion of {label}"),
            EffectKind::Update(Update::Drift, _) => format!("the undoing of an edit to {label}"),
            EffectKind::Update(Update::Adoption(_) | Update::Obstacle(_), _) => {
                format!("{label}, which exists and is not this release's")
            }
            EffectKind::Restore => format!("making the deleted {label} again"),
            _ => format!("the change to {label}"),
        }
    }
}

fn postponed(plan: Plan) -> Plan {
    let mut nothing = Plan::new(
        Action::None,
        format!("left for the next plan: {}", plan.reason),
        Vec::new(),
    );
    nothing.warnings = plan.warnings;
    nothing.warnings.push(format!(
        "left for the next plan, since this one did not name it: {}",
        plan.reason
    ));
    nothing.postpones = true;
    nothing
}
