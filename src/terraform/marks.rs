//! Which parts of a request Terraform marks sensitive, from what a module's `sensitive.tf` found.

use serde_json::Value;
use std::collections::BTreeSet;

/// Terraform prints these as part of a resource's address anyway.
const NEVER_HIDDEN: [&str; 3] = ["/kind", "/name", "/namespace"];
const VALUES: [&str; 6] = [
    "values",
    "set",
    "set_list",
    "set_string",
    "manifests",
    "patches",
];

/// `marked` points to every value that is marked or has a marked one inside. Returns the innermost of them.
pub fn innermost(marked: &[String]) -> Vec<String> {
    let parents = marked.iter().filter_map(|at| Some(at.rsplit_once('/')?.0));
    let skipped = BTreeSet::from_iter(parents.chain(NEVER_HIDDEN));
    let innermost = marked.iter().filter(|at| !skipped.contains(at.as_str()));
    innermost.cloned().collect()
}

/// For a Terraform that cannot say what is marked: every field that holds a chart's values, objects or a patch of an object.
pub fn all_values(request: &Value) -> Vec<String> {
    let members = request["releases"].as_object().into_iter().flatten();
    let members = members.map(|(name, _)| format!("/releases/{name}"));
    let releases = members.chain([String::new(), "/defaults".to_owned()]);
    releases
        .flat_map(|release| VALUES.map(|field| format!("{release}/{field}")))
        .chain(request.get("kind").map(|_| "/patch".to_owned()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_collection_is_secret_only_if_it_is_marked_as_a_whole() {
        let marked = [
            "/name",
            "/set",
            "/set/a~1b",
            "/set_string",
            "/values",
            "/values/0",
            "/values/0/db",
        ];
        assert_eq!(
            innermost(&marked.map(String::from)),
            ["/set/a~1b", "/set_string", "/values/0/db"]
        );
    }

    #[test]
    fn without_marks_the_values_of_every_member_are_secret() {
        let secret = all_values(&json!({"releases": {"web": {}}}));
        for pointer in ["/values", "/defaults/set", "/releases/web/set_list"] {
            assert!(secret.iter().any(|found| found == pointer));
        }
    }
}
