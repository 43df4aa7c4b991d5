//! The request, as it is sent. `checked` turns it into what the rest works from.

use crate::base::secret::Secret;
use crate::kube::Driver;
use crate::plan::token::IfStale;
use crate::protocol::Common;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::borrow::Cow;
use std::collections::BTreeMap;

/// A Tiller. The defaults are for one that tillerman makes; in one that it takes over, a field
/// that is left out keeps what that Tiller had then.
#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct TillerRequest {
    /// What apply does when the plan behind `change` no longer holds. Default: `fail`.
    pub if_stale: Option<IfStale>,
    #[serde(flatten)]
    pub common: Common,
    /// Where Tiller runs and keeps its records. Created if missing. Default: `kube-system`.
    pub namespace: Option<String>,
    /// The account that Tiller runs as. Created if missing. Default: `tiller`.
    pub service_account: Option<String>,
    /// Tiller's version, which chooses the image's tag. Default: `2.17.0`.
    pub version: Option<String>,
    /// Another name for `version`, which Terraform reserves in a module block.
    pub tiller_version: Option<String>,
    /// The whole image reference. Default: `ghcr.io/helm/tiller:vVERSION`.
    pub image: Option<String>,
    /// Another name for `image`.
    pub tiller_image: Option<String>,
    /// Allows a version older than the one that runs. Default: false.
    #[serde(default)]
    pub allow_downgrade: bool,
    /// The rights that tillerman gives Tiller's account. Default: `cluster-admin`.
    pub rbac: Option<Rbac>,
    /// With `rbac = "namespaced"`, where Tiller may work besides its own namespace. Created if missing.
    #[serde(default)]
    pub namespaces: Vec<String>,
    /// The users, groups and accounts who get just the rights to reach Tiller and read its records. A plain text is a user's name.
    pub users: Option<Vec<User>>,
    /// `localhost` has no Service, and is reached only by port-forward. Default: `localhost`.
    pub listen: Option<Listen>,
    /// Where Tiller keeps its records. A switch that would hide releases is refused. Default: `configmap`.
    pub storage: Option<Driver>,
    /// The most revisions kept of each release, or 0 for all. Default: 0.
    pub max_history: Option<u32>,
    /// Makes Tiller serve TLS. A new certificate restarts it.
    pub tls: Option<TlsFields>,
    /// The labels of the nodes on which Tiller may run.
    pub node_selector: Option<BTreeMap<String, String>>,
    /// The taints that Tiller's pod tolerates.
    pub tolerations: Option<Vec<Toleration>>,
    /// The container's requests and limits.
    pub resources: Option<ContainerResources>,
    /// The names of Secrets, in Tiller's namespace, with which the image is pulled.
    pub image_pull_secrets: Option<Vec<String>>,
    /// Runs Tiller on its node's network. Default: false.
    pub host_network: Option<bool>,
    /// Merged into the Deployment last. Lists of named items, such as containers, merge by name.
    pub patch: Option<Map<String, Value>>,
    /// Waits until Tiller is ready. Default: true.
    pub wait: Option<bool>,
    /// Lets destroy remove Tiller while releases remain. Their records stay. Default: false.
    #[serde(default)]
    pub force_destroy: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Rbac {
    ClusterAdmin,
    Namespaced,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Listen {
    Localhost,
    Cluster,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum User {
    Name(String),
    Subject(SubjectFields),
}

#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct SubjectFields {
    /// Default: `User`.
    pub kind: Option<SubjectKind>,
    /// The name, as the API server knows it.
    pub name: String,
    /// The namespace of a `ServiceAccount`. Default: Tiller's.
    pub namespace: Option<String>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum SubjectKind {
    User,
    Group,
    ServiceAccount,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct TlsFields {
    /// The authority whose client certificates Tiller accepts, as PEM text.
    pub ca_certificate: Option<String>,
    /// Tiller's certificate, as PEM text.
    pub certificate: String,
    /// Its private key, as PEM text.
    pub key: Option<Secret>,
    /// An environment variable that holds the key, which keeps it out of Terraform's state.
    pub key_env: Option<String>,
    /// Demands a client certificate. Default: true if there is a `ca_certificate`.
    pub verify: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Toleration {
    /// The taint's key. Left out, with the operator `Exists`, it matches every taint.
    pub key: Option<String>,
    /// Default: `Equal`.
    pub operator: Option<Operator>,
    /// The taint's value, for the operator `Equal`.
    pub value: Option<String>,
    /// Left out, it matches every effect.
    pub effect: Option<TaintEffect>,
    /// How long the pod stays on a node with a `NoExecute` taint.
    #[serde(rename = "tolerationSeconds")]
    pub toleration_seconds: Option<i64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    Equal,
    Exists,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct ContainerResources {
    /// Quantities by resource, such as `cpu` and `memory`.
    pub requests: Option<BTreeMap<String, Quantity>>,
    /// Quantities by resource.
    pub limits: Option<BTreeMap<String, Quantity>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Quantity(Value);

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": ["string", "number"],
            "minimum": 0,
            "pattern": r"^([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$",
            "examples": ["250m", "256Mi", 2],
        })
    }
}
