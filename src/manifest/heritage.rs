//! Labels that hold `.Release.Service`, which is `Tiller` to Helm 2 and `Helm` to Helm 3 and 4.

use super::{Document, object};
use serde_json::Value;

pub const TILLER: &str = "Tiller";

/// Whether the value `Tiller` is in a field that cannot safely change to `Helm`. Selectors and
/// volume claim templates are immutable, and a changed label in a pod template restarts the pods.
pub fn binds_to_tiller(documents: &[Document]) -> bool {
    documents.iter().any(|Document { object, .. }| {
        let mut claims = object::items(object, "/spec/volumeClaimTemplates").iter();
        has_label(&object["spec"], TILLER)
            || claims.any(|claim| !keys_with(&claim["metadata"]["annotations"], TILLER).is_empty())
    })
}

pub fn has_helms_label(documents: &[Document]) -> bool {
    documents.iter().any(|it| has_label(&it.object, "Helm"))
}

/// Whether any label or selector, at any depth, has this value.
fn has_label(node: &Value, wanted: &str) -> bool {
    match node {
        Value::Array(items) => items.iter().any(|item| has_label(item, wanted)),
        Value::Object(fields) => fields.iter().any(|(key, inner)| {
            let holds_labels = key == "labels" || key.to_lowercase().ends_with("selector");
            (holds_labels && !keys_with(inner, wanted).is_empty()) || has_label(inner, wanted)
        }),
        _ => false,
    }
}

/// Returns the keys that have this value in a map of labels, or in a selector of either form.
pub fn keys_with<'a>(selector: &'a Value, wanted: &str) -> Vec<&'a str> {
    let maps = [selector, &selector["matchLabels"]].map(Value::as_object);
    let pairs = maps.into_iter().flatten().flatten();
    let equal = pairs.filter_map(|(key, value)| (value == wanted).then_some(key.as_str()));
    let expressions = object::items(selector, "/matchExpressions").iter();
    let among = expressions
        .filter(|each| object::items(each, "/values").iter().any(|v| v == wanted))
        .map(|each| object::text(each, "/key"));
    equal.chain(among).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn only_labels_that_cannot_change_freely_bind() {
        let binds = |spec: Value| {
            let object = json!({"metadata": {"labels": {"heritage": TILLER}}, "spec": spec});
            binds_to_tiller(&[Document {
                list: None,
                source: None,
                object: object.into(),
            }])
        };
        let labels = json!({"heritage": TILLER});
        let labelled = json!({"metadata": {"labels": labels}});
        assert!(!binds(json!({"name": TILLER})));
        assert!(binds(json!({"selector": {"matchLabels": labels}})));
        assert!(binds(json!({"volumeClaimTemplates": [labelled]})));
        assert!(binds(json!({"template": labelled})));
        let annotated = json!({"metadata": {"annotations": labels}});
        assert!(binds(json!({"volumeClaimTemplates": [annotated]})));
    }
}
