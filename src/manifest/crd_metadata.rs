//! CRDs without their `spec`. The schemas in it are most of a large manifest, so leaving it out
//! saves most of the time that it takes to parse the manifest and to read its objects.

use crate::manifest::Object;
use std::collections::BTreeMap;

const KIND: &str = "CustomResourceDefinition";
const API_VERSION: &str = "apiextensions.k8s.io/v1";

/// Maps a CRD's UID to a generation at which its `spec` matched the manifest. The API server raises
/// the generation with every change of the `spec`.
pub type Generations = BTreeMap<String, u64>;

/// Removes the `spec` of each CRD from a manifest's text, without parsing it. A CRD that is written
/// in an unusual way stays whole.
pub fn without_specs(text: &str) -> String {
    let (kind, version) = (
        format!("kind: {KIND}"),
        format!("apiVersion: {API_VERSION}"),
    );
    let mut crd_metadata = String::new();
    for section in text.split_inclusive("\n---") {
        let has = |wanted: &str| section.lines().any(|line| line.trim_end() == wanted);
        if !section.contains(&kind) || !has(&kind) || !has(&version) {
            crd_metadata.push_str(section);
            continue;
        }
        let mut in_spec = false;
        crd_metadata.extend(section.split_inclusive('\n').filter(|line| {
            if !line.starts_with([' ', '\t', '#', '\r', '\n']) {
                in_spec = line.trim_end() == "spec:";
            }
            !in_spec
        }));
    }
    crd_metadata
}

pub fn named(name: &str) -> Object {
    serde_json::json!({"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": name}}).into()
}

pub fn is_crd(object: &Object) -> bool {
    object["kind"] == KIND && object["apiVersion"] == API_VERSION
}

pub fn is_metadata_only(object: &Object) -> bool {
    is_crd(object) && object.get("spec").is_none()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::parse;

    #[test]
    fn only_the_spec_of_a_crd_is_left_out() {
        let head = format!("apiVersion: {API_VERSION}\nkind: {KIND}\n");
        let spec = "spec:\n  group: a.io\n\n# why\n  text: |\n    spec:\n";
        let others = format!(
            "---\napiVersion: v1\nkind: ConfigMap\ndata:\n  crd: |\n    kind: {KIND}\n{spec}\
             ---\n{head}metadata: {{name: c}}\nspec: {{group: a.io}}\n"
        );
        let text = format!(
            "---\n# Source: a\n{head}{spec}metadata:\n  name: a\n---\n{head}metadata: {{name: b}}\n{spec}{others}"
        );
        for text in [text.replace('\n', "\r\n"), text] {
            let mut expected = parse(&text).unwrap();
            for crd in &mut expected[..2] {
                crd.object.as_object_mut().unwrap().remove("spec").unwrap();
            }
            assert_eq!(parse(&without_specs(&text)).unwrap(), expected);
        }
    }
}
