//! What a hook's annotations say.

use crate::manifest::Object;

const EVENTS: &str = "helm.sh/hook";
pub const DELETE_POLICY: &str = "helm.sh/hook-delete-policy";

fn words<'a>(object: &'a Object, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let list = object.annotation(key).into_iter();
    list.flat_map(|list| list.split(',')).map(str::trim)
}

pub fn is_hook(object: &Object) -> bool {
    object.annotation(EVENTS).is_some()
}

/// `event` is like `pre-install`. Helm takes `test-success` for `test`.
pub fn runs_on(object: &Object, event: &str) -> bool {
    words(object, EVENTS).any(|word| {
        word.trim_end_matches("-success")
            .eq_ignore_ascii_case(event)
    })
}

pub fn has_policy(object: &Object, policy: &str) -> bool {
    words(object, DELETE_POLICY).any(|word| word.eq_ignore_ascii_case(policy))
}

/// Whether Helm deletes the object of the last run before it makes the next. Helm 3 and 4 also do
/// that `by_default`, for a hook with no policy.
pub fn is_replaced(object: &Object, by_default: bool) -> bool {
    has_policy(object, "before-hook-creation")
        || by_default && words(object, DELETE_POLICY).next().is_none()
}

/// Hooks run in the order of their weights.
pub fn weight(object: &Object) -> i64 {
    let weight = object.annotation("helm.sh/hook-weight");
    weight.and_then(|text| text.parse().ok()).unwrap_or(0)
}

/// Whether it runs a program, which may write to other objects.
pub fn runs_a_program(kind: &str) -> bool {
    matches!(kind, "Job" | "Pod")
}
