//! From decisions and observations to answers.

use super::current::CurrentTiller;
use super::decide::TillerPlan;
use super::installed::Installed;
use super::steps::{KeptObject, ObjectChange};
use crate::plan::token;
use crate::plan::{Diff, Effect, EffectKind, Redaction};
use crate::protocol::{Answer, Common};

pub fn decision(decision: &TillerPlan, common: &Common) -> Answer {
    let reasons = [
        &decision.widenings[..],
        std::slice::from_ref(&decision.reason),
    ];
    let mut answer = Answer::new(decision.action, reasons.concat().join("; "));
    answer.warnings = [&decision.widenings[..], &decision.warnings].concat();
    describe(&mut answer, &decision.steps, &decision.kept, common);
    answer
}

/// Lists each object that is written, deleted or kept.
pub fn describe(answer: &mut Answer, steps: &[ObjectChange], kept: &[KeptObject], common: &Common) {
    let written = steps.iter().flat_map(ObjectChange::effects);
    let kept = kept.iter().map(|KeptObject { object, why }| {
        Effect::new(EffectKind::Keep((*why).to_owned()), object, None, "")
    });
    let effects = Vec::from_iter(written.chain(kept));
    let redaction = Redaction {
        show_values: common.show_values,
        ..Redaction::default()
    };
    if !effects.is_empty() {
        answer.describe(
            "",
            &Diff {
                effects: &effects,
                namespace: "",
                redaction,
            },
        );
    }
}

/// The change token of a plan that has nothing to do.
pub fn token(current: &CurrentTiller) -> String {
    let stored = current
        .state
        .as_ref()
        .and_then(|state| state.change.clone());
    let uids = current.tiller.iter().filter_map(|it| it.deployment.uid());
    stored.unwrap_or_else(|| token::derived_id(uids))
}

pub fn with_facts(answer: Answer, tiller: Option<&Installed>) -> Answer {
    let Some(tiller) = tiller else { return answer };
    let version = tiller.version.as_ref().map(ToString::to_string);
    answer
        .with("service_account", &tiller.service_account)
        .with("image", &tiller.image)
        .with("version", version.unwrap_or_default())
        .with("ready", tiller.is_rolled_out())
}

/// Adds the missing keys. Terraform needs every key, even without a Tiller or a cluster.
pub fn complete(answer: Answer, namespace: &str) -> Answer {
    answer
        .with("namespace", namespace)
        .or("service_account", "")
        .or("image", "")
        .or("version", "")
        .or("ready", false)
}
