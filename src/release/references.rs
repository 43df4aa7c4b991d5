//! The objects that a request points at: those that values come from, and those whose fields are exported.

use crate::base::error::{Advice, refusal};
use crate::kube::conditions::field_path;
use crate::kube::{Reference, check_object_name};
use crate::protocol::check_namespace;
use crate::values::ValuePath;
use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct ValuesFromFields {
    /// The kind of object. What comes from a Secret is sensitive.
    kind: SourceKind,
    /// Its name.
    name: String,
    /// Its namespace. Default: the release's.
    namespace: Option<String>,
    /// The key in its data. Default: `values.yaml`.
    #[schemars(length(min = 1))]
    key: Option<String>,
    /// The Helm path to put the key's text at. Left out: the text is YAML, and is merged.
    path: Option<String>,
    /// Go on without it if the object or the key does not exist.
    #[serde(default)]
    optional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum SourceKind {
    Secret,
    ConfigMap,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct ExportFields {
    /// A kind other than Secret, such as `Service`, or with its group, `Gateway.gateway.networking.k8s.io`.
    #[schemars(length(min = 1))]
    kind: String,
    /// The object's name.
    name: String,
    /// Its namespace. Default: the release's.
    namespace: Option<String>,
    /// The field, such as `status.loadBalancer.ingress[0].ip`.
    path: String,
}

#[derive(Clone)]
pub struct ValuesFrom {
    pub kind: SourceKind,
    pub name: String,
    pub namespace: String,
    pub key: String,
    pub path: Option<ValuePath>,
    pub optional: bool,
}

/// A source of values, and the text that was found there.
pub type Sourced<'a> = (&'a ValuesFrom, String);

#[derive(Clone)]
pub struct Export {
    pub output: String,
    pub object: Reference,
    pub path: ValuePath,
}

impl ValuesFrom {
    pub fn new(fields: &ValuesFromFields, release_namespace: &str) -> Result<Self> {
        check_object_name(&fields.name)?;
        Ok(Self {
            kind: fields.kind,
            name: fields.name.clone(),
            namespace: namespace(fields.namespace.as_deref(), release_namespace)?,
            key: fields.key.as_deref().unwrap_or("values.yaml").to_owned(),
            path: fields.path.as_deref().map(path).transpose()?,
            optional: fields.optional,
        })
    }

    pub fn object(&self) -> String {
        format!("the {:?} {}/{}", self.kind, self.namespace, self.name)
    }

    pub fn description(&self) -> String {
        format!("the key {:?} of {}", self.key, self.object())
    }
}

impl Export {
    pub fn new(output: &str, fields: &ExportFields, release_namespace: &str) -> Result<Self> {
        let object = Reference::new(
            &fields.kind,
            &fields.name,
            fields.namespace.as_deref().unwrap_or(release_namespace),
        )?;
        if ["Secret", "Secrets"]
            .iter()
            .any(|kind| object.kind.matches("", kind))
        {
            return Err(refusal(
                "a Secret cannot be exported, since that would print it and put it in Terraform's state",
                "export its name, and let whatever needs it read it, as `values_from` does",
            ));
        }
        Ok(Self {
            output: output.to_owned(),
            object,
            path: field_path(&fields.path)?,
        })
    }
}

fn namespace(given: Option<&str>, release_namespace: &str) -> Result<String> {
    let namespace = given.unwrap_or(release_namespace);
    check_namespace("namespace", namespace)?;
    Ok(namespace.to_owned())
}

fn path(text: &str) -> Result<ValuePath> {
    text.parse()
        .context("`path` is not a path such as a.b[0].c")
        .bad_request()
}
