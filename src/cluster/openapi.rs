//! What the server's OpenAPI documents say of its own checks.

use super::Cluster;
use super::resource::group_path;
use super::transport::Call;
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default, Deserialize)]
struct Document {
    paths: BTreeMap<String, Path>,
}

#[derive(Deserialize)]
struct Path {
    patch: Option<Operation>,
}

#[derive(Deserialize)]
struct Operation {
    #[serde(rename = "x-kubernetes-group-version-kind")]
    subject: Option<Subject>,
    #[serde(default)]
    parameters: Vec<Parameter>,
}

#[derive(Deserialize)]
struct Subject {
    kind: String,
}

#[derive(Deserialize)]
struct Parameter {
    name: Option<String>,
}

impl Cluster {
    /// The kinds of `api_version` that the server can check for unknown fields. None if it does not say.
    pub fn kinds_with_field_validation(&self, api_version: &str) -> BTreeSet<String> {
        let target = format!("/openapi/v3{}", group_path(api_version));
        let document: Document = self
            .transport
            .send_once(&Call::get(&target))
            .unwrap_or_default();
        let patches = document.paths.into_values().filter_map(|path| path.patch);
        patches
            .filter(Operation::takes_field_validation)
            .filter_map(|patch| Some(patch.subject?.kind))
            .collect()
    }
}

impl Operation {
    fn takes_field_validation(&self) -> bool {
        let mut names = self.parameters.iter().map(|each| each.name.as_deref());
        names.any(|name| name == Some("fieldValidation"))
    }
}
