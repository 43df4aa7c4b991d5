//! Undoes Helm 4's reformatting of a manifest for a post-renderer.
//!
//! Helm 4 parses the manifest and writes it again before the post-renderer, and once more
//! afterwards. That changes what is deployed: a string at the end of a document loses its last
//! newline, a folded string gains blank lines, and a `List` loses its annotations. The gate must
//! change nothing, so it restores these from a render that had no post-renderer.

use crate::manifest::{self, Document, Object, ObjectId, ownership};
use anyhow::Result;
use serde_json::{Value, json};
use std::collections::HashMap;

/// Helm 4 notes in this annotation which template an object is from, and removes it afterwards.
const TEMPLATE: &str = "postrenderer.helm.sh/postrender-filename";

/// Restores the line ends and the `helm.sh/` annotations that the objects of `text` have in
/// `exact`.
pub fn undo(text: &str, exact: &[Document]) -> Result<String> {
    let by_id = exact
        .iter()
        .filter_map(|each| Some((ObjectId::of(&each.object)?, each)));
    let by_id = HashMap::<_, _>::from_iter(by_id);
    manifest::replace_objects(text, |object| {
        let exact = as_single_document(by_id.get(&ObjectId::of(object)?)?);
        let mut restored = object.clone();
        restore_line_ends(&mut restored, &exact);
        let annotations = exact["metadata"]["annotations"]
            .as_object()
            .into_iter()
            .flatten();
        for (key, value) in annotations.filter(|(key, _)| key.starts_with("helm.sh/")) {
            restored.merge_metadata(json!({"annotations": {key: value}}));
        }
        Some(restored)
    })
}

/// Returns the document's object. An item of a `List` gets the list's resource policy, because Helm
/// 4 stores the items one by one.
pub fn as_single_document(document: &Document) -> Object {
    let mut object = document.object.clone();
    if document.list.as_ref().is_some_and(ownership::is_kept) {
        object.merge_metadata(json!({"annotations": {ownership::RESOURCE_POLICY: "keep"}}));
    }
    object
}

/// Moves the template's name from Helm's annotation to the document.
pub fn take_template_name(document: &mut Document) {
    let Some(template) = document.object.annotation(TEMPLATE) else {
        return;
    };
    document.source = Some(template.to_owned());
    if let Some(Value::Object(annotations)) = document.object.pointer_mut("/metadata/annotations") {
        annotations.remove(TEMPLATE);
    }
}

/// Whether two texts differ in nothing but their line ends.
pub fn differ_only_in_line_ends(one: &str, other: &str) -> bool {
    one.split('\n')
        .flat_map(str::chars)
        .eq(other.split('\n').flat_map(str::chars))
}

fn filled_lines(text: &str) -> impl Iterator<Item = &str> {
    text.split('\n').filter(|line| !line.is_empty())
}

fn restore_line_ends(value: &mut Value, exact: &Value) {
    match (value, exact) {
        (Value::Object(map), _) => map
            .iter_mut()
            .for_each(|(key, inner)| restore_line_ends(inner, &exact[key])),
        (Value::Array(items), _) => items
            .iter_mut()
            .enumerate()
            .for_each(|(at, inner)| restore_line_ends(inner, &exact[at])),
        (Value::String(text), Value::String(exact)) if differ_only_in_line_ends(text, exact) => {
            text.clone_from(exact)
        }
        // A generated value, such as a certificate, differs in each render, but has the same shape.
        (Value::String(text), Value::String(exact))
            if filled_lines(text).count() == filled_lines(exact).count() =>
        {
            let generated = std::mem::take(text);
            let mut own = filled_lines(&generated);
            let lines = exact.split('\n').map(|line| {
                if line.is_empty() {
                    line
                } else {
                    own.next().unwrap_or_default()
                }
            });
            *text = Vec::from_iter(lines).join("\n");
        }
        (Value::String(text), Value::String(exact))
            if exact.ends_with('\n') && !text.ends_with('\n') =>
        {
            text.push('\n')
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_ends_and_the_policy_of_a_list_come_back() {
        let head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";
        let exact = format!(
            "{head}data:\n  folded: >\n    a\n      b\n  random: |\n    one\n---\nkind: List\nmetadata: {{annotations: {{helm.sh/resource-policy: keep}}}}\nitems: [{{apiVersion: v1, kind: Secret, metadata: {{name: b}}}}]\n"
        );
        let respelt = format!(
            "{head}data:\n  folded: >\n    a\n\n      b\n  random: |-\n    two\n---\n{{apiVersion: v1, kind: Secret, metadata: {{name: b}}}}\n"
        );
        let restored = undo(&respelt, &manifest::parse(&exact).unwrap()).unwrap();
        let restored = manifest::parse(&restored).unwrap();
        assert_eq!(
            restored[0].object["data"],
            json!({"folded": "a\n  b\n", "random": "two\n"})
        );
        assert!(ownership::is_kept(&restored[1].object));
    }

    #[test]
    fn a_generated_text_keeps_its_words_and_gets_the_charts_line_ends() {
        let mut text = json!("abc two\n\n\n  three");
        restore_line_ends(&mut text, &json!("xyz two\n\n  three\n"));
        assert_eq!(text, "abc two\n\n  three\n");
    }
}
