//! How Helm 2 reaches Tiller.

use crate::base::secret::Secret;
use crate::process::Command;
use crate::process::scratch::PrivateFile;
use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TillerAccess {
    pub namespace: String,
    /// Without a host, Helm forwards a port to Tiller's pod.
    pub host: Option<String>,
    pub tls: Option<ClientTls>,
    pub connection_timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct ClientTls {
    /// Certificate of the authority that signed Tiller's, as PEM text.
    pub ca_certificate: Option<String>,
    /// The client's certificate, as PEM text.
    pub certificate: String,
    /// The client's key, as PEM text.
    pub key: Secret,
    /// Check Tiller's certificate. Default: true if `ca_certificate` is given.
    pub verify: Option<bool>,
    /// Name to expect in Tiller's certificate. Default: `127.0.0.1`, where a port-forward ends, or the host in `tiller_host`.
    pub server_name: Option<String>,
}

impl TillerAccess {
    pub(super) fn configure(&self, command: Command) -> Result<Command> {
        let mut command = command
            .option("--tiller-namespace", &self.namespace)
            .option(
                "--tiller-connection-timeout",
                self.connection_timeout.as_secs().to_string(),
            )
            .option_if("--host", self.host.as_ref());
        let Some(tls) = &self.tls else {
            return Ok(command);
        };
        let files = [
            ("--tls-cert", Some(tls.certificate.as_str())),
            ("--tls-key", Some(tls.key.expose())),
            ("--tls-ca-cert", tls.ca_certificate.as_deref()),
        ];
        for (flag, content) in files {
            if let Some(content) = content {
                let file = PrivateFile::new(content)?;
                command = command.option(flag, file.path()).sharing(&file);
            }
        }
        Ok(command
            .arg("--tls")
            .flag_if(
                "--tls-verify",
                tls.verify.unwrap_or(tls.ca_certificate.is_some()),
            )
            .option_if("--tls-hostname", tls.server_name.as_ref()))
    }
}
