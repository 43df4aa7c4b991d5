//! Enforces `deletion_protection`. It checks a plan's effects, so it applies whether Helm,
//! tillerman or a controller would do the deleting.

use super::Planner;
use crate::base::error::failure;
use crate::base::text;
use crate::manifest::{self, kinds};
use crate::plan::{Effect, EffectKind, Update};
use crate::protocol::Action;
use crate::release::plan::{Plan, Step};
use crate::release::rules::GateView;
use crate::release::spec::Spec;
use crate::release::state::{Render, State};
use anyhow::Result;

impl Planner<'_> {
    pub(super) fn is_protected(&self) -> bool {
        self.history.is_protected()
    }

    /// Whether the effects come from a render that may differ from Helm's, which the gate will see.
    pub(super) fn has_unsure_render(&self, state: &State) -> bool {
        let is_unsure =
            matches!(state, State::OutOfSync(state) if matches!(state.render, Render::Unsure(..)));
        is_unsure && self.rules.gate_view() != GateView::Nothing
    }

    /// Adds the step that turns protection on, before all other work, or off, after it. A request
    /// without the field leaves it on if another declarer shares the release.
    pub(super) fn set_protection(&self, spec: &Spec, plan: &mut Plan) {
        let wanted = spec
            .deletion_protection
            .unwrap_or(self.is_protected() && self.ownership.is_shared);
        if wanted == self.is_protected() || plan.awaited().is_some() {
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

    pub(super) fn check_protection(&self, mut plan: Plan, state: &State) -> Result<Plan> {
        match self.breach(&plan, state) {
            Some(error) if self.has_unsure_render(state) => {
                plan.warnings.push(format!(
                    "if the real manifest is like this one, the apply will stop: {}",
                    crate::base::error::cause(&error)
                ));
                Ok(plan)
            }
            Some(error) => Err(error),
            None => Ok(plan),
        }
    }

    fn breach(&self, plan: &Plan, state: &State) -> Option<anyhow::Error> {
        let label = |effect: &Effect| manifest::label(&effect.id, &self.target.namespace);
        let guarded = || {
            plan.effects()
                .filter(|effect| kinds::is_protected(&effect.id.kind))
        };
        let other_owners = &state.inventory()?.related.other_owners;
        for effect in guarded() {
            if let EffectKind::Update(Update::Adoption(Some(owner)), _) = &effect.kind
                && other_owners
                    .get(owner)
                    .is_some_and(|marker| marker.deletion_protection)
                && !self.goal.peers.staying.contains_key(owner)
            {
                return Some(failure(
                    format!(
                        "this apply would take {} from the release {owner}, which has `deletion_protection`",
                        label(effect)
                    ),
                    format!(
                        "if that is meant, first set `deletion_protection` to false on {owner}"
                    ),
                ));
            }
        }
        if !self.is_protected() && self.goal.spec?.deletion_protection != Some(true) {
            return None;
        }
        // Objects that this run's own deploy made are not protected, so that a failed deploy can be
        // undone.
        let began_at = self
            .journal
            .start
            .as_ref()
            .map_or(u32::MAX, |(history, _)| history.revision());
        let going = guarded().filter(|effect| {
            effect
                .deletion()
                .is_some_and(|deletion| deletion.made_by_revision <= began_at)
        });
        let going = text::some_of(going.map(label), 10);
        if !going.is_empty() {
            return Some(refusal(&format!("this apply would delete {going}")));
        }
        let is_blind = plan.deploy().is_some()
            && state.manifest().is_none()
            && self.rules.gate_view() == GateView::Nothing;
        let listed = state.inventory()?.deployed_documents().iter();
        let at_risk = is_blind
            && listed
                .into_iter()
                .any(|each| kinds::is_protected(each.object.kind()));
        at_risk
            .then(|| refusal("this apply cannot be rendered beforehand, and so might delete data"))
    }
}

pub(super) fn refusal(what: &str) -> anyhow::Error {
    failure(
        format!("it has `deletion_protection`, and {what}"),
        "if that is meant, first set `deletion_protection` to false in an apply of its own",
    )
}
