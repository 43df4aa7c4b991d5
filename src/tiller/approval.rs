//! Holding an apply to the changes that its plan has named. Pure.

use super::decide::TillerPlan;
use super::steps::ObjectChange;
use crate::base::text;
use crate::kube::{Approval, ClusterId, stale};
use crate::plan::token::{self, Basis, Token};
use anyhow::Result;

/// A request has one Tiller, so the token needs no name for it.
const SUBJECT: &str = "tiller";

/// A new token that allows the plan's changes on this cluster.
pub fn token_for(cluster: &ClusterId, plan: &TillerPlan) -> Result<String> {
    let mut token = Token::new(token::fresh_id()?, cluster, &[]);
    let effects = plan.steps.iter().flat_map(keys).collect();
    token.allow(
        SUBJECT.to_owned(),
        Basis {
            effects,
            ..Basis::default()
        },
    );
    Ok(token.to_string())
}

pub fn check(approval: &Approval, plan: &TillerPlan) -> Result<()> {
    approval.check_cluster()?;
    let allowed = approval.basis(SUBJECT).cloned().unwrap_or_default().effects;
    let unnamed = plan
        .steps
        .iter()
        .filter(|step| !keys(step).iter().all(|key| allowed.contains(key)));
    match text::some_of(unnamed.map(|step| &step.id), 10) {
        none if none.is_empty() => Ok(()),
        unnamed => Err(stale(format!(
            "it did not name all that is now to be done to {unnamed}"
        ))),
    }
}

/// An update is allowed field by field, so that it undoes no edit that came after the plan.
fn keys(step: &ObjectChange) -> Vec<String> {
    let mut keys = Vec::new();
    for effect in step.effects() {
        keys.extend(
            effect
                .fields()
                .is_empty()
                .then(|| token::key("", &effect, None)),
        );
        keys.extend(
            effect
                .fields()
                .iter()
                .map(|field| token::key("", &effect, Some(field))),
        );
    }
    keys
}
