//! What is wrong with an installed Tiller, and the remedy.

use super::installed::image::{self, LAST_VERSION};
use super::installed::{AccountStatus, Installed, SELECTOR, Storage};
use crate::base::error::failure;
use semver::Version;

/// Something that is wrong with a Tiller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TillerProblem {
    pub cause: String,
    pub remedy: String,
}

impl TillerProblem {
    pub fn into_error(self) -> anyhow::Error {
        failure(self.cause, self.remedy)
    }
}

impl Installed {
    /// What keeps Tiller from working, each in one line.
    pub fn faults(&self) -> Vec<String> {
        self.diagnose().into_iter().map(|f| f.cause).collect()
    }

    /// What keeps Tiller from working, with the remedies.
    pub fn diagnose(&self) -> Vec<TillerProblem> {
        let (namespace, account) = (&self.namespace, &self.service_account);
        let apply = |effect| {
            format!(
                "apply its module if Terraform manages it, or else run `tillerman tiller apply` with its settings; that {effect}"
            )
        };
        let mut faults = Vec::new();
        let mut add = |cause, remedy| faults.push(TillerProblem { cause, remedy });
        match self.account {
            AccountStatus::Missing => add(
                format!(
                    "Tiller's service account {namespace}/{account} is missing, so Helm says Unauthorized"
                ),
                apply("restores it and restarts Tiller"),
            ),
            AccountStatus::Recreated => add(
                format!(
                    "Tiller's service account {namespace}/{account} is newer than its pod, whose token died with the old one, so Helm says Unauthorized"
                ),
                apply("restarts Tiller"),
            ),
            AccountStatus::Unknown | AccountStatus::Sound { .. } => {}
        }
        if !self.token_mounted {
            add(
                format!(
                    "Tiller in {namespace} has no token mounted, so it cannot reach the API server"
                ),
                apply("mounts it"),
            );
        }
        if self.deployment["spec"]["replicas"] == 0 {
            add(
                format!("Tiller in {namespace} is scaled to 0"),
                apply("scales it up"),
            );
        } else if !self.ready && image::is_gone(&self.image) {
            add(
                format!(
                    "Tiller in {namespace} is not ready, and its image {} can no longer be pulled",
                    self.image
                ),
                image::moved_hint(&self.image),
            );
        } else if !self.ready {
            add(
                format!("Tiller in {namespace} has no ready pod"),
                format!("see why with `kubectl -n {namespace} describe pods -l {SELECTOR}`"),
            );
        }
        faults
    }

    /// What works today, but is unsafe or will not last.
    pub fn risks(&self) -> Vec<TillerProblem> {
        let namespace = &self.namespace;
        let mut risks = Vec::new();
        let mut warn = |cause, remedy| risks.push(TillerProblem { cause, remedy });
        if let Some(who) = self.open_to() {
            let without = if self.tls {
                "a client certificate"
            } else {
                "TLS"
            };
            warn(
                format!(
                    "{who} can reach Tiller in {namespace} without {without}, and use its rights"
                ),
                apply_with(
                    "`listen` localhost and no `host_network`, or `tls` and a `ca_certificate`",
                ),
            );
        }
        if self.service_account == "default" {
            warn(
                format!(
                    "Tiller in {namespace} runs as `default`, as does every pod there that names no account"
                ),
                apply_with("`service_account` and `rbac`"),
            );
        }
        if image::is_gone(&self.image) && self.ready {
            warn(
                format!(
                    "{} can no longer be pulled, so Tiller in {namespace} will not start on another node",
                    self.image
                ),
                image::moved_hint(&self.image),
            );
        }
        if let Some(version) = self.version.as_ref().filter(|it| **it < LAST_VERSION) {
            warn(
                format!(
                    "Tiller {version} in {namespace} is older than the last release, {LAST_VERSION}"
                ),
                apply_with(&format!("`version` {LAST_VERSION}")),
            );
        }
        if self.storage == Storage::Memory {
            warn(
                format!(
                    "Tiller in {namespace} keeps its releases in memory, and forgets them when it restarts"
                ),
                "install them again under a Tiller with configmap or secret storage".to_owned(),
            );
        }
        if self.ready && !self.is_rolled_out() {
            warn(
                format!("the last change to Tiller in {namespace} has not rolled out"),
                "`tillerman tiller apply` waits for it, and says what holds it up".to_owned(),
            );
        }
        risks
    }

    /// The problem if only one of Tiller and the client uses TLS.
    pub fn tls_mismatch(&self, client_has_tls: bool) -> Option<TillerProblem> {
        let (state, remedy) = match self.tls {
            true => ("demands TLS", "give `tiller_tls`"),
            false => ("has no TLS", "drop `tiller_tls`"),
        };
        (self.tls != client_has_tls).then(|| TillerProblem {
            cause: format!("Tiller in {} {state}", self.namespace),
            remedy: remedy.to_owned(),
        })
    }

    /// Tiller refuses a client of a newer minor version.
    pub fn refusal_of(&self, client: &Version) -> Option<TillerProblem> {
        let version = self.version.as_ref().filter(|it| it.minor < client.minor)?;
        Some(TillerProblem {
            cause: format!(
                "Tiller {version} in {} refuses this Helm {client}, which is newer",
                self.namespace
            ),
            remedy: format!(
                "{}; or point `helm` at a 2.{} client",
                apply_with(&format!("`version` {client}")),
                version.minor
            ),
        })
    }
}

/// The remedy for a problem that these settings of Tiller would fix.
pub fn apply_with(fields: &str) -> String {
    format!(
        "give Tiller {fields}: in its module if Terraform manages it, or else with `tillerman tiller apply`"
    )
}
