//! The arguments and variables of hashicorp/helm's `helm_release` that have another name here, or no meaning.

use crate::base::error::refusal;
use crate::protocol::{Common, Verb, defaults};
use crate::values::Map;
use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Default, Deserialize, JsonSchema)]
pub struct ProviderFields {
    /// hashicorp/helm's name for `no_hooks`.
    pub disable_webhooks: Option<bool>,
    /// hashicorp/helm's way to say `crds = "skip"`.
    pub skip_crds: Option<bool>,
    /// hashicorp/helm's form of `post_renderer`.
    pub postrender: Option<Postrender>,
    /// From hashicorp/helm. It changes nothing: a failed or uninstalled release is always installed again.
    pub replace: Option<bool>,
    /// From hashicorp/helm. It changes nothing: a release that exists is always taken over.
    pub upgrade_install: Option<bool>,
    /// From hashicorp/helm. It changes nothing: an upgrade always starts from the chart's defaults.
    pub reset_values: Option<bool>,
    /// From hashicorp/helm. True is refused, since the request holds all the values.
    pub reuse_values: Option<bool>,
    /// From hashicorp/helm. True is refused; put a checksum in the pod template instead.
    pub recreate_pods: Option<bool>,
    /// From hashicorp/helm. True is refused; run `helm lint` instead.
    pub lint: Option<bool>,
    /// From hashicorp/helm. True is refused; use `crds` instead.
    pub disable_crd_hooks: Option<bool>,
    /// From hashicorp/helm. It is refused; use `values_from` or `set_from_env` instead.
    #[schemars(extend("writeOnly" = true))]
    pub set_wo: Option<Vec<Map>>,
    /// From hashicorp/helm. It changes nothing: a new value is seen without a counter.
    pub set_wo_revision: Option<u32>,
    /// From hashicorp/helm. It is refused; use `timeout` instead.
    pub timeouts: Option<Map>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Postrender {
    /// The program.
    pub binary_path: String,
    /// Its arguments.
    #[serde(default)]
    pub args: Vec<String>,
}

impl ProviderFields {
    pub fn refuse_unsupported(&self) -> Result<()> {
        let unsupported = [
            (
                "reuse_values",
                // hashicorp/helm ignores `reuse_values` if `reset_values` is set.
                self.reuse_values == Some(true) && self.reset_values != Some(true),
                "the request must hold all the values, or the upgrade drops the others. Copy those that `helm get values NAME -o yaml` prints into `values`, and then remove `reuse_values`",
            ),
            (
                "recreate_pods",
                self.recreate_pods == Some(true),
                "remove it. To restart pods when their configuration changes, put a checksum of that in the pod template's annotations",
            ),
            (
                "lint",
                self.lint == Some(true),
                "remove it: a chart that does not render fails the plan anyway. For the other checks, run `helm lint`",
            ),
            (
                "disable_crd_hooks",
                self.disable_crd_hooks == Some(true),
                "remove it. To install no CRDs, set `crds` to \"skip\"",
            ),
            (
                "set_wo",
                self.set_wo.iter().flatten().next().is_some(),
                "to keep a value out of Terraform's state, read it from a Secret with `values_from`, or from the environment with `set_from_env`",
            ),
            (
                "timeouts",
                self.timeouts.iter().flatten().next().is_some(),
                "remove it, and give `timeout`, which limits each wait",
            ),
        ];
        match unsupported.into_iter().find(|(_, is_asked, _)| *is_asked) {
            Some((field, _, remedy)) => Err(refusal(
                format!("hashicorp/helm's `{field}` has no equivalent here"),
                remedy,
            )),
            None => Ok(()),
        }
    }
}

/// Refuses a request that leaves its namespace or driver to an environment variable. hashicorp/helm
/// and Helm read those variables and tillerman does not, so it would look in the wrong place and
/// install a second copy.
pub fn check_environment(
    verb: Verb,
    common: &Common,
    has_namespace: bool,
    has_driver: bool,
) -> Result<()> {
    if verb == Verb::Destroy || common.plan_destroy {
        return Ok(());
    }
    // The driver `memory` is harmless, because it stores nothing and so there is no first copy.
    let settings: [(_, _, _, &[&str]); 2] = [
        (
            "HELM_NAMESPACE",
            "namespace",
            has_namespace,
            &["", defaults::NAMESPACE],
        ),
        (
            "HELM_DRIVER",
            "driver",
            has_driver,
            &["", "secret", "secrets", "memory"],
        ),
    ];
    for (variable, field, is_given, harmless) in settings {
        let value = std::env::var(variable).unwrap_or_default();
        if !is_given && !harmless.contains(&value.as_str()) {
            return Err(refusal(
                format!(
                    "the environment's {variable} is {value:?}, but tillerman goes by the request, which has no `{field}`"
                ),
                format!("set `{field}`, or unset {variable}"),
            ));
        }
    }
    Ok(())
}
