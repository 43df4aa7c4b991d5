//! A release as a request spells it.

use super::additions::{ManifestBody, PatchFields};
use super::drift_ignore::DriftIgnore;
use super::provider::ProviderFields;
use super::references::{ExportFields, ValuesFromFields};
use super::settings::{ScalarText, SetListEntry, Settings};
use crate::base::error::refusal;
use crate::chart::ChartFields;
use crate::helm::records::Driver;
use crate::helm::tiller_access::ClientTls;
use crate::kube::conditions::ConditionFields;
use crate::plan::token::IfStale;
use crate::protocol::{Common, Seconds};
use crate::values::Map;
use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// One Helm release. Every field may also be given as a string, as Terraform sends it.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields, title = "tillerman release")]
pub struct ReleaseRequest {
    /// Name of the release.
    pub name: String,
    #[serde(flatten)]
    pub fields: Fields,
    /// What apply does when the plan behind `change` no longer holds. Default: `fail`.
    pub if_stale: Option<IfStale>,
    #[serde(flatten)]
    pub common: Common,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct Fields {
    /// Namespace of the release. Default: `default`.
    pub namespace: Option<String>,
    /// Create the namespace if it is missing. It is never deleted. Default: true.
    pub create_namespace: Option<bool>,
    #[serde(flatten)]
    pub chart: ChartFields,
    /// Secrets and ConfigMaps to read values from, at plan and again at apply. They stay out of Terraform's state.
    pub values_from: Option<Vec<ValuesFromFields>>,
    /// A YAML text, an object, or a list of these; later wins.
    pub values: Option<Layers>,
    /// terraform-provider-helmcmd's name for a YAML text of values. It comes after `values`.
    pub overrides: Option<Layers>,
    /// Like `values`, and after them, but never shown.
    #[schemars(extend("writeOnly" = true))]
    pub sensitive_values: Option<Layers>,
    /// hashicorp/helm's list of `{name, value, type}`, or a map from a Helm path to a value. In the map, `true`, `3` and `null` are typed as by `--set`; commas, braces and backslashes are plain text.
    pub set: Option<Settings<Value>>,
    /// From a Helm path to a string. Applied after `set`.
    pub set_string: Option<BTreeMap<String, String>>,
    /// hashicorp/helm's list of `{name, value}`, in which each value is a list. Applied after `set_string`.
    pub set_list: Option<Vec<SetListEntry>>,
    /// A list as for `set`, or a map from a Helm path to a string. It is never shown. Applied after `set_list`.
    #[schemars(extend("writeOnly" = true))]
    pub set_sensitive: Option<Settings<ScalarText>>,
    /// These are the keys or indexes of `set` that `sensitive_fields` covers. `protocol` fills this
    /// in while it decodes.
    #[serde(default)]
    #[schemars(skip)]
    pub sensitive_in_set: BTreeSet<String>,
    /// These are the indexes of `set_list` that `sensitive_fields` covers.
    #[serde(default)]
    #[schemars(skip)]
    pub sensitive_in_set_list: BTreeSet<String>,
    /// These are the keys of `set_string` that `sensitive_fields` covers.
    #[serde(default)]
    #[schemars(skip)]
    pub sensitive_in_set_string: BTreeSet<String>,
    /// Whether `sensitive_fields` covers a part of `values` or `overrides`.
    #[serde(default)]
    #[schemars(skip)]
    pub sensitive_in_values: bool,
    /// From a Helm path to the name of an environment variable, whose value stays out of Terraform's state. Applied last.
    pub set_from_env: Option<BTreeMap<String, String>>,
    /// Objects, or YAML texts of objects, that are installed beside the chart or with no chart. They are not templates.
    pub manifests: Option<Vec<ManifestBody>>,
    /// Changes to the rendered objects, made in this order after `post_renderer`. Each must match an object. Helm 3 and 4.
    pub patches: Option<Vec<PatchFields>>,
    /// What must become true after an install, an upgrade or a repair, such as that a Certificate is `Ready`.
    pub wait_for: Option<Vec<ConditionFields>>,
    /// From a name to a field of a live object, for the result `exports`. Apply waits for each.
    pub exports: Option<BTreeMap<String, ExportFields>>,
    /// Wait until the objects are ready, and on destroy until they are gone. Default: true.
    pub wait: Option<bool>,
    /// With `wait`, also wait until Jobs have completed. Helm 3 and 4.
    pub wait_for_jobs: Option<bool>,
    /// Stop waiting when a new pod crashes again and again, or its image cannot be pulled. Helm 3 and 4.
    pub fail_fast: Option<bool>,
    /// Wait, whatever `wait` says, and if that or anything else fails, roll an upgrade back or uninstall a first install.
    pub atomic: Option<bool>,
    /// Delete the objects that a failed upgrade created.
    pub cleanup_on_fail: Option<bool>,
    /// How many revisions to keep; 0 keeps all. Helm 3 and 4. Default: 10.
    pub max_history: Option<u32>,
    /// Run none of the chart's hooks.
    pub no_hooks: Option<bool>,
    /// Replace objects on upgrade instead of patching them. Helm 3 and 4.
    pub force_update: Option<bool>,
    /// Adopt objects that exist and are not this release's. Helm 3.17 and later.
    pub take_ownership: Option<bool>,
    /// Do not let Helm check the manifest against the cluster's OpenAPI schema. Helm 2 never does.
    pub disable_openapi_validation: Option<bool>,
    /// Do not check the values against the chart's `values.schema.json`. Helm 3.16 and later.
    pub skip_schema_validation: Option<bool>,
    /// A program that rewrites the rendered manifest, or a list of the program and its arguments. Helm 3 and 4.
    pub post_renderer: Option<CommandLine>,
    /// Add the subcharts' notes to the chart's. Changing it is no change.
    pub render_subchart_notes: Option<bool>,
    /// Stored with each new revision. Changing it is no change.
    pub description: Option<String>,
    /// Run the chart's tests after each install or upgrade. Until they pass, the release is not in sync.
    pub run_tests: Option<bool>,
    /// On destroy, keep the release's records.
    pub keep_history: Option<bool>,
    /// On destroy, leave the release installed.
    pub keep_on_destroy: Option<bool>,
    /// Leave the release as it is. The plan warns of what it would do, and a destroy is refused.
    pub paused: Option<bool>,
    /// Refuse an uninstall, and an upgrade that would delete a claim, volume, Namespace, CRD or StatefulSet. It is stored in the cluster, and turned off by an apply of its own.
    pub deletion_protection: Option<bool>,
    /// How Helm 4 applies: `true` on the server, `false` as Helm 3 does. Default: `auto`, which turns to `false` where the server refuses.
    pub server_side: Option<ServerSide>,
    /// What to do with the chart's CRDs. They are never deleted. Default: `create`.
    pub crds: Option<CrdPolicy>,
    /// What to do when a live object differs from the stored manifest. Default: `repair`.
    pub drift: Option<DriftPolicy>,
    /// Objects and fields that others may change.
    pub drift_ignore: Option<Vec<DriftIgnore>>,
    /// The age at which a pending revision is taken to be abandoned. Default: 1800.
    pub stale_after: Option<Seconds>,
    /// Take over a release of this name that is of another chart.
    pub adopt: Option<bool>,
    /// The kind of object that holds the records. Helm 3 and 4. Default: `secret`.
    pub driver: Option<Driver>,
    /// Tiller's namespace. Helm 3 and 4 look there for a release that is not migrated yet. Default: `kube-system`.
    pub tiller_namespace: Option<String>,
    /// Tiller's `host:port`. Left out: Helm forwards a port. Helm 2.
    #[schemars(length(min = 1))]
    pub tiller_host: Option<String>,
    /// terraform-provider-helmcmd's name for `tiller_host`.
    #[schemars(length(min = 1))]
    pub host: Option<String>,
    /// The client's side of Tiller's TLS. Helm 2.
    pub tiller_tls: Option<ClientTls>,
    /// How long to try to reach Tiller. Helm 2. Default: 5.
    pub tiller_connection_timeout: Option<Seconds>,
    #[serde(flatten)]
    pub provider: ProviderFields,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Layers {
    One(Layer),
    Many(Vec<Layer>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Layer {
    Text(String),
    Object(Map),
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum CommandLine {
    One(String),
    Many(Vec<String>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CrdPolicy {
    #[default]
    Create,
    Upgrade,
    Skip,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DriftPolicy {
    #[default]
    Repair,
    Warn,
    Ignore,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ServerSide {
    #[default]
    Auto,
    True,
    False,
}

/// These methods read the settings that also have a name from hashicorp/helm.
impl Fields {
    pub fn no_hooks(&self) -> Result<bool> {
        let theirs = ("disable_webhooks", self.provider.disable_webhooks);
        Ok(agreed(("no_hooks", self.no_hooks), theirs)?.unwrap_or(false))
    }

    pub fn crds(&self) -> Result<CrdPolicy> {
        let skips = (self.provider.skip_crds == Some(true)).then_some(CrdPolicy::Skip);
        Ok(agreed(("crds", self.crds), ("skip_crds", skips))?.unwrap_or_default())
    }

    /// Returns the post-renderer's program and its arguments.
    pub fn post_renderer(&self) -> Result<Option<Vec<String>>> {
        let ours = self.post_renderer.as_ref().map(|it| it.as_slice().to_vec());
        let theirs = self.provider.postrender.as_ref();
        // hashicorp/helm treats an empty path as no post-renderer.
        let theirs = theirs
            .filter(|it| !it.binary_path.is_empty())
            .map(|it| [std::slice::from_ref(&it.binary_path), &it.args].concat());
        agreed(("post_renderer", ours), ("postrender", theirs))
    }
}

fn agreed<T: PartialEq>(ours: (&str, Option<T>), theirs: (&str, Option<T>)) -> Result<Option<T>> {
    match (ours.1, theirs.1) {
        (Some(one), Some(other)) if one != other => Err(refusal(
            format!(
                "`{}` and `{}` are one setting, and they disagree",
                ours.0, theirs.0
            ),
            format!("give only `{}`", ours.0),
        )),
        (one, other) => Ok(one.or(other)),
    }
}

impl Layers {
    pub fn as_slice(&self) -> &[Layer] {
        match self {
            Self::One(layer) => std::slice::from_ref(layer),
            Self::Many(layers) => layers,
        }
    }
}

impl CommandLine {
    pub fn as_slice(&self) -> &[String] {
        match self {
            Self::One(word) => std::slice::from_ref(word),
            Self::Many(words) => words,
        }
    }
}
