//! The fields of every request.

use super::Seconds;
use crate::base::error::refusal;
use crate::base::secret::Secret;
use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Common {
    /// Path of the kubeconfig file. Left out: as kubectl finds it.
    #[schemars(length(min = 1))]
    pub kubeconfig: Option<String>,
    /// Context in the kubeconfig. Left out: its current one.
    #[schemars(length(min = 1))]
    pub kube_context: Option<String>,
    /// hashicorp/helm's block: the address and credentials of the cluster, or a kubeconfig.
    pub kubernetes: Option<Kubernetes>,
    /// The kubectl program. Default: `kubectl` on PATH.
    #[schemars(length(min = 1))]
    pub kubectl: Option<String>,
    /// The Helm program; its major version is detected. Default: `helm` on PATH.
    #[schemars(length(min = 1))]
    pub helm: Option<String>,
    /// How long each wait may take: seconds, or a duration such as `5m`. Default: 300.
    pub timeout: Option<Seconds>,
    /// Say each command that is run and each request that is sent.
    pub debug: bool,
    /// Show old and new free text in a plan: values, ConfigMap data, `env`, `args`, annotations and custom resources. Secrets never show.
    pub show_values: bool,
    /// The command is `diff`.
    #[serde(skip)]
    pub with_hunks: bool,
    /// With `skip`, a cluster that cannot be reached makes plan answer `unknown` and destroy warn and succeed. Default: `TILLERMAN_IF_UNREACHABLE`, or `fail`.
    pub if_unreachable: Option<IfUnreachable>,
    /// The token from the plan, which apply stores. Sent by the modules.
    #[schemars(length(max = 1048576))]
    pub change: Option<String>,
    /// Who applies. A destroy with an owner leaves alone what another applied last. Sent by the modules.
    #[schemars(length(min = 1, max = 253))]
    pub owner: Option<String>,
    /// Which Terraform state declares it. Unlike `owner`, it is known at plan time. Sent by the modules.
    pub origin: Option<Origin>,
    /// The result `cluster_id` of an earlier plan. A destroy is refused on any other cluster. Sent by the modules.
    #[schemars(length(max = 64))]
    pub cluster_id: Option<String>,
    /// Stands in for a `cluster_id` that is not known. On any other cluster, a destroy that finds nothing is refused. Sent by the modules.
    #[schemars(length(max = 64))]
    pub first_cluster_id: Option<String>,
    /// Make `plan` say what `destroy` would do.
    pub plan_destroy: bool,
    /// Fill a module's sensitive outputs `notes` and `values`, by adding the result `outputs` to a release's plan and status.
    pub with_outputs: bool,
    /// JSON pointers to parts of this request that are secret, such as `/set/pin`. Sent by the modules.
    pub sensitive_fields: Vec<String>,
    /// The oldest tillerman that understands this request. Sent by the modules.
    pub module_version: Option<String>,
}

#[derive(Clone, Debug, Eq, Deserialize, Serialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Origin {
    /// The workspace and the root module's folder, in words.
    #[schemars(length(min = 1, max = 4096))]
    pub place: String,
    /// When that state first planned the module. A state that is lost and made again has another.
    #[schemars(length(max = 4096))]
    pub since: String,
    /// If it is given, this and `since` tell one origin from another, and `place` may change with the checkout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 4096))]
    pub workspace: Option<String>,
}

impl PartialEq for Origin {
    fn eq(&self, other: &Self) -> bool {
        self.since == other.since
            && self.workspace == other.workspace
            && (self.workspace.is_some() || self.place == other.place)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IfUnreachable {
    Fail,
    Skip,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Kubernetes {
    /// Address of the API server. Without a scheme, https is meant.
    #[schemars(length(min = 1))]
    pub host: Option<String>,
    /// Path of a kubeconfig file, in place of `host` and the credentials. Default: `KUBE_CONFIG_PATH`, or as kubectl finds it.
    pub config_path: Option<String>,
    /// Context in that kubeconfig. Default: `KUBE_CTX`, or its current one.
    pub config_context: Option<String>,
    /// Bearer token.
    pub token: Option<Secret>,
    /// Environment variable that holds the bearer token, which then stays out of Terraform's state.
    pub token_env: Option<String>,
    /// User for basic authentication.
    pub username: Option<String>,
    /// Password for basic authentication.
    pub password: Option<Secret>,
    /// Client certificate, as PEM text.
    pub client_certificate: Option<String>,
    /// Key of the client certificate, as PEM text.
    pub client_key: Option<Secret>,
    /// Certificate of the authority that signed the server's, as PEM text.
    pub cluster_ca_certificate: Option<String>,
    /// Do not check the server's certificate.
    #[serde(default)]
    pub insecure: bool,
    /// Name to expect in the server's certificate.
    pub tls_server_name: Option<String>,
    /// URL of an http, https or socks5 proxy.
    pub proxy_url: Option<Secret>,
    /// A program that prints credentials.
    pub exec: Option<ExecPlugin>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct ExecPlugin {
    /// Version of the ExecCredential that it prints. Default: `client.authentication.k8s.io/v1beta1`.
    pub api_version: Option<String>,
    /// The program.
    #[schemars(length(min = 1))]
    pub command: String,
    /// Its arguments.
    #[serde(default)]
    pub args: Vec<String>,
    /// Variables added to its environment.
    #[serde(default)]
    pub env: BTreeMap<String, Secret>,
}

impl Common {
    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(Seconds(300)).duration()
    }

    pub fn skips_unreachable(&self) -> Result<bool> {
        const VARIABLE: &str = "TILLERMAN_IF_UNREACHABLE";
        let variable = std::env::var(VARIABLE).unwrap_or_default();
        // `skip` in the variable overrides the request, because a destroy uses a request that
        // Terraform stored long ago and the user cannot edit.
        match variable.as_str() {
            "skip" => Ok(true),
            "" | "fail" => Ok(self.if_unreachable == Some(IfUnreachable::Skip)),
            _ => Err(refusal(
                format!("{VARIABLE} has an unknown value"),
                "set it to skip or fail",
            )),
        }
    }
}
