//! From decisions and observations to answers.

use super::decide::Decision;
use super::installed::Installed;
use super::observe::Found;
use crate::manifest::object;
use crate::protocol::{Answer, Common, change};

pub fn decision(decision: &Decision, common: &Common) -> Answer {
    let mut answer = Answer::new(decision.action, &decision.reason);
    let steps = decision.steps.iter();
    answer.diff = steps.map(|step| step.line(common.show_values)).collect();
    answer.warnings.clone_from(&decision.warnings);
    answer
}

/// The token for when there is nothing to do.
pub fn token(found: &Found) -> String {
    let stored = found.state.as_ref().and_then(|state| state.change.clone());
    let uids = found.tiller.iter().map(|it| object::uid(&it.deployment));
    stored.unwrap_or_else(|| change::derived(uids))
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

/// Every answer has every key, also without a Tiller or without a cluster.
pub fn complete(answer: Answer, namespace: &str) -> Answer {
    answer
        .with("namespace", namespace)
        .or("service_account", "")
        .or("image", "")
        .or("version", "")
        .or("ready", false)
}
