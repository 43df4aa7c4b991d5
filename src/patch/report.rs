//! A patch's plan as a result, and the token that holds an apply to it. Pure.

use super::decide::PatchPlan;
use super::request::PatchSpec;
use crate::base::text;
use crate::kube::{Approval, ClusterId, stale};
use crate::manifest::ObjectId;
use crate::ownership::patches::AppliedPatch;
use crate::plan::token::{self, Basis, Token, Work};
use crate::plan::{Diff, Redaction};
use crate::protocol::{Action, Answer};
use anyhow::Result;
use std::collections::BTreeSet;

/// A request has one patch, so the token needs no name for it.
const SUBJECT: &str = "patch";

pub fn answer(spec: &PatchSpec, id: &ObjectId, plan: &PatchPlan) -> Answer {
    let fields = text::count(plan.edits.len(), "field");
    let reason = match plan.action {
        Action::None => format!("{id} has what the patch says"),
        Action::Repair => format!("{id} has lost {fields} of the patch"),
        Action::Upgrade => format!("the patch of {id} has changed"),
        Action::Uninstall if plan.edits.is_empty() => format!("{id} holds nothing to put back"),
        Action::Uninstall => format!("{id} gets back what it had in {fields}"),
        _ => format!("{id} lacks {fields} of the patch"),
    };
    let mut answer = Answer::new(plan.action, reason);
    answer.warnings.clone_from(&plan.warnings);
    if let Some(effect) = plan.effect() {
        let redaction = Redaction {
            show_values: spec.show_values,
            ..Redaction::default()
        };
        answer.describe(
            "",
            &Diff {
                effects: &[effect],
                namespace: "",
                redaction,
            },
        );
    }
    about(answer, id)
}

pub fn about(answer: Answer, id: &ObjectId) -> Answer {
    answer
        .with("kind", &id.kind)
        .with("namespace", id.namespace.as_deref().unwrap_or_default())
}

/// Terraform needs every key, even without a cluster.
pub fn with_every_key(answer: Answer, spec: &PatchSpec) -> Answer {
    answer
        .with("name", &spec.object.name)
        .or("kind", &spec.object.kind.kind)
        .or("namespace", &spec.object.namespace)
        .or("status", "unknown")
}

/// The token for an object that is not there yet. Nothing is known of it, so it binds only the cluster.
pub fn token_of_unknown(cluster: &ClusterId) -> Result<String> {
    let mut token = Token::new(token::fresh_id()?, cluster, &[]);
    token.allow(
        SUBJECT.to_owned(),
        Basis {
            work: Work::Unknown,
            ..Basis::default()
        },
    );
    Ok(token.to_string())
}

/// A token that allows what any of these plans does.
pub fn token_for<'p>(
    cluster: &ClusterId,
    id: String,
    plans: impl Iterator<Item = &'p PatchPlan>,
) -> String {
    let mut token = Token::new(id, cluster, &[]);
    token.allow(
        SUBJECT.to_owned(),
        Basis {
            effects: plans.flat_map(keys).collect(),
            ..Basis::default()
        },
    );
    token.to_string()
}

/// The id of a token that is the same on every read, and is not the stored one.
pub fn derived_id(plan: &PatchPlan, stored: Option<&AppliedPatch>) -> String {
    let change = stored.and_then(|own| own.change.as_deref());
    token::derived_id([plan.live.uid(), change].map(Option::unwrap_or_default))
}

/// An apply may write only the fields that its plan named, and only in the object that the plan saw.
pub fn check(approval: &Approval, plan: &PatchPlan, id: &ObjectId) -> Result<()> {
    let basis = approval.basis(SUBJECT).cloned().unwrap_or_default();
    match basis.work == Work::Unknown || keys(plan).is_subset(&basis.effects) {
        true => Ok(()),
        false => Err(stale(format!(
            "{id} has been changed or made anew since, and the patch would now change fields that the plan did not name"
        ))),
    }
}

fn keys(plan: &PatchPlan) -> BTreeSet<String> {
    let effect = plan.effect();
    let keys = effect.iter().flat_map(|effect| {
        effect
            .fields()
            .iter()
            .map(|field| token::key("", effect, Some(field)))
    });
    keys.collect()
}
