//! What a hook's annotations say.

use crate::manifest::Object;

const EVENTS: &str = "helm.sh/hook";
const DELETE_POLICY: &str = "helm.sh/hook-delete-policy";

fn words<'a>(object: &'a Object, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let list = object.annotation(key).into_iter();
    list.flat_map(|list| list.split(',')).map(str::trim)
}

pub fn is_hook(object: &Object) -> bool {
    object.annotation(EVENTS).is_some()
}

/// Whether the hook runs on `event`, such as `pre-install`. Helm treats `test-success` as `test`.
pub fn runs_on(object: &Object, event: &str) -> bool {
    words(object, EVENTS).any(|word| {
        word.trim_end_matches("-success")
            .eq_ignore_ascii_case(event)
    })
}

pub fn has_policy(object: &Object, policy: &str) -> bool {
    words(object, DELETE_POLICY).any(|word| word.eq_ignore_ascii_case(policy))
}

/// Hooks run in the order of their weights.
pub fn weight(object: &Object) -> i64 {
    let weight = object.annotation("helm.sh/hook-weight");
    weight.and_then(|text| text.parse().ok()).unwrap_or(0)
}

/// Whether a hook of this kind runs a container, which may write to other objects.
pub fn runs_a_program(kind: &str) -> bool {
    matches!(kind, "Job" | "Pod")
}

pub fn has_any_policy(object: &Object) -> bool {
    words(object, DELETE_POLICY).next().is_some()
}

/// Whether a live Job or Pod has succeeded. Returns `None` while it has not ended.
pub fn outcome(live: &Object) -> Option<bool> {
    let conditions = super::object::items(live, "/status/conditions").iter();
    let holding = conditions
        .filter(|each| each["status"] == "True")
        .map(|each| &each["type"]);
    holding
        .chain([&live["status"]["phase"]])
        .find_map(|word| match word.as_str()? {
            "Complete" | "Succeeded" => Some(true),
            "Failed" => Some(false),
            _ => None,
        })
}
