//! Which cluster a request means. kubectl falls back to localhost when it is unsure, so the
//! choice is made and checked here.

use super::ambient;
use super::kubeconfig::{self, KubeconfigFiles, filled};
use super::kubectl::Kubeconfig;
use crate::base::error::{Advice, refusal};
use crate::base::secret::{self, Secret};
use crate::base::{folders, text};
use crate::process::scratch::PrivateFile;
use crate::protocol::{Common, ExecPlugin, Kubernetes};
use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use std::fmt;
use std::path::{Path, PathBuf};
use url::{Position, Url};

#[derive(Clone, Debug)]
pub struct Connection {
    pub kubeconfig: Kubeconfig,
    /// The API server's URL.
    pub server: Url,
    /// A credential plugin supplies the credentials, and can refresh them.
    pub has_plugin: bool,
}

/// The kubeconfig does not exist. The same Terraform apply may be about to write it.
#[derive(Debug)]
pub struct NoKubeconfig(String);

impl fmt::Display for NoKubeconfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the kubeconfig {} does not exist", self.0)
    }
}

impl std::error::Error for NoKubeconfig {}

impl Connection {
    pub fn resolve(common: &Common) -> Result<Self> {
        match &common.kubernetes {
            Some(_) if common.kubeconfig.is_some() || common.kube_context.is_some() => {
                Err(refusal(
                    "`kubernetes` is given together with `kubeconfig` or `kube_context`",
                    "give the cluster in one way only",
                ))
            }
            Some(given) => match &given.host {
                Some(host) => Self::inline(host, given),
                None => Self::from_providers_files(given),
            },
            None if common.kubeconfig.is_some() || common.kube_context.is_some() => {
                let path = common.kubeconfig.as_deref().map(folders::expand);
                Self::from_files(path.map(|path| vec![path]), common.kube_context.as_deref())
            }
            None => {
                let default = Self::from_files(None, None);
                ambient::check(default.as_ref().ok().map(|found| &found.server))?;
                default
            }
        }
    }

    /// Describes the cluster as in `prod (https://10.0.0.1:6443)`, without any credentials in the
    /// address.
    pub fn description(&self) -> String {
        let scheme = self.server.scheme();
        let (authority, prefix) = self.authority_and_prefix();
        match &self.kubeconfig {
            Kubeconfig::Files { context, .. } => {
                format!("{context} ({scheme}://{authority}{prefix})")
            }
            _ => format!("{scheme}://{authority}{prefix}"),
        }
    }

    /// Returns the server's host and port, and the path prefix that its API has behind a gateway.
    pub fn authority_and_prefix(&self) -> (&str, &str) {
        (
            &self.server[Position::BeforeHost..Position::AfterPort],
            self.server.path().trim_end_matches('/'),
        )
    }

    fn inline(host: &str, given: &Kubernetes) -> Result<Self> {
        if filled(&given.config_path)
            .or(filled(&given.config_context))
            .is_some()
        {
            return Err(two_ways());
        }
        let is_plain = |url: &Url| {
            url[Position::BeforeUsername..Position::BeforeHost].is_empty()
                && url[Position::AfterPath..].is_empty()
        };
        let server = kubeconfig::server_url(host).filter(is_plain);
        let server = server.ok_or_else(|| {
            refusal(
                "`kubernetes.host` is not an address",
                "give it as https://HOST[:PORT], without credentials",
            )
        })?;
        let authority = pem(
            "cluster_ca_certificate",
            filled(&given.cluster_ca_certificate),
        )?;
        if given.insecure && authority.is_some() {
            return Err(refusal(
                "`kubernetes` has both `insecure` and `cluster_ca_certificate`",
                "drop `insecure`",
            ));
        }
        let document = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "inline",
            "contexts": [{"name": "inline", "context": {"cluster": "inline", "user": "inline"}}],
            "clusters": [{"name": "inline", "cluster": {
                "server": server.as_str().trim_end_matches('/'),
                "certificate-authority-data": authority,
                "insecure-skip-tls-verify": given.insecure,
                "tls-server-name": filled(&given.tls_server_name),
                "proxy-url": exposed(&given.proxy_url),
            }}],
            "users": [{"name": "inline", "user": user(given, server.scheme() == "https")?}],
        });
        Ok(Self {
            kubeconfig: Kubeconfig::Inline(PrivateFile::new(document.to_string())?),
            server,
            has_plugin: given.exec.is_some(),
        })
    }

    /// Reads `config_path` and `config_context`. As in hashicorp/helm, the `KUBE_*` variables
    /// supply whichever is left out.
    fn from_providers_files(given: &Kubernetes) -> Result<Self> {
        let (path, context) = (
            given.config_path.as_deref(),
            given.config_context.as_deref(),
        );
        if path.or(context).is_none() || path == Some("") || context == Some("") {
            return Err(refusal(
                "`kubernetes` names no cluster, or its `config_path` or `config_context` is empty",
                "give `kubernetes.host` or `kubernetes.config_path`, and null for what is not used",
            ));
        }
        if has_inline_settings(given) {
            return Err(two_ways());
        }
        let paths = path.map(|path| vec![folders::expand(path)]);
        let context = context
            .map(str::to_owned)
            .or_else(ambient::providers_context);
        Self::from_files(paths.or_else(ambient::providers_paths), context.as_deref())
    }

    fn from_files(named: Option<Vec<PathBuf>>, context: Option<&str>) -> Result<Self> {
        let nothing_named =
            named.is_none() && context.is_none() && folders::from_variable("KUBECONFIG").is_none();
        let named = named.unwrap_or_else(kubeconfig::default_paths);
        let paths: Vec<PathBuf> = named
            .iter()
            .filter(|path| path.try_exists().unwrap_or(true))
            .map(std::path::absolute)
            .collect::<Result<_, _>>()?;
        let listed = text::some_of(named.iter().map(|path| path.display()), 5);
        if paths.is_empty() {
            return match Self::in_cluster().filter(|_| nothing_named) {
                Some(connection) => Ok(connection),
                None => Err(NoKubeconfig(listed))
                    .hint("give `kubeconfig` or `kubernetes`, or set KUBECONFIG"),
            };
        }
        let chosen = KubeconfigFiles::read(&paths)?
            .choose(context)
            .with_context(|| format!("cannot use the kubeconfig {listed}"))?;
        Ok(Self {
            kubeconfig: Kubeconfig::Files {
                paths,
                context: chosen.context,
            },
            server: chosen.server,
            has_plugin: chosen.has_plugin,
        })
    }

    fn in_cluster() -> Option<Self> {
        let host = std::env::var("KUBERNETES_SERVICE_HOST")
            .ok()
            .filter(|host| !host.is_empty())?;
        let port = std::env::var("KUBERNETES_SERVICE_PORT")
            .ok()
            .filter(|port| !port.is_empty())?;
        let host = if host.contains(':') {
            format!("[{host}]")
        } else {
            host
        };
        let mounted = Path::new("/var/run/secrets/kubernetes.io/serviceaccount/token").is_file();
        let server = kubeconfig::server_url(&format!("{host}:{port}"))?;
        mounted.then_some(Self {
            kubeconfig: Kubeconfig::InCluster,
            server,
            has_plugin: false,
        })
    }
}

fn two_ways() -> anyhow::Error {
    refusal(
        "`kubernetes` has both a kubeconfig and an address or credentials of its own",
        "give either `config_path` and `config_context`, or `host` and what goes with it",
    )
}

fn has_inline_settings(given: &Kubernetes) -> bool {
    let texts = [
        &given.token_env,
        &given.username,
        &given.client_certificate,
        &given.cluster_ca_certificate,
        &given.tls_server_name,
    ];
    let secrets = [
        &given.token,
        &given.password,
        &given.client_key,
        &given.proxy_url,
    ];
    texts.into_iter().any(|text| filled(text).is_some())
        || secrets.into_iter().any(|secret| exposed(secret).is_some())
        || given.insecure
        || given.exec.is_some()
}

fn exposed(secret: &Option<Secret>) -> Option<&str> {
    secret
        .as_ref()
        .map(Secret::expose)
        .filter(|text| !text.is_empty())
}

fn pem(field: &str, text: Option<&str>) -> Result<Option<String>> {
    match text {
        Some(text) if !text.contains("-----BEGIN ") => Err(refusal(
            format!("`kubernetes.{field}` is not PEM text"),
            "give the text itself: file() for a path, base64decode() for a cluster's base64 output",
        )),
        text => Ok(text.map(|text| STANDARD.encode(&*text::decode_lossy(text.as_bytes())))),
    }
}

fn user(given: &Kubernetes, needs_credentials: bool) -> Result<Value> {
    let conflict = |cause: &str| {
        Err(refusal(
            format!("`kubernetes` has {cause}"),
            "give one of: token or token_env; username and password; client_certificate and client_key; exec",
        ))
    };
    let from_variable = filled(&given.token_env)
        .map(|name| secret::from_environment("`kubernetes.token_env`", name))
        .transpose()?;
    let token = match (exposed(&given.token), exposed(&from_variable)) {
        (Some(_), Some(_)) => return conflict("both `token` and `token_env`"),
        // A token read from a file ends in a newline, which no header may hold.
        (inline, named) => inline.or(named).map(|token| Secret::new(token.trim())),
    };
    let username = filled(&given.username);
    let certificate = pem("client_certificate", filled(&given.client_certificate))?;
    let key = pem("client_key", exposed(&given.client_key))?;
    if certificate.is_some() != key.is_some() {
        return conflict("only one of `client_certificate` and `client_key`");
    }
    if token.is_some() && username.is_some() {
        return conflict("both a token and a username");
    }
    if needs_credentials
        && token.is_none()
        && username.is_none()
        && key.is_none()
        && given.exec.is_none()
    {
        return conflict("no credentials");
    }
    Ok(json!({
        "token": exposed(&token),
        "username": username,
        "password": exposed(&given.password),
        "client-certificate-data": certificate,
        "client-key-data": key,
        "exec": given.exec.as_ref().map(exec).transpose()?,
    }))
}

fn exec(plugin: &ExecPlugin) -> Result<Value> {
    // The path is made absolute, because kubectl would resolve a relative one against the
    // kubeconfig's folder.
    let command = if plugin.command.contains('/') {
        std::path::absolute(folders::expand(&plugin.command))?
    } else {
        PathBuf::from(&plugin.command)
    };
    let variables = plugin
        .env
        .iter()
        .map(|(name, value)| json!({"name": name, "value": value.expose()}));
    Ok(json!({
        "apiVersion": filled(&plugin.api_version).unwrap_or("client.authentication.k8s.io/v1beta1"),
        "command": command.to_string_lossy(),
        "args": plugin.args,
        "env": variables.collect::<Vec<_>>(),
        "interactiveMode": "Never",
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gateways_path_is_kept() {
        let connection = Connection {
            kubeconfig: Kubeconfig::InCluster,
            server: "https://gateway:8443/k8s/c-1/".parse().unwrap(),
            has_plugin: false,
        };
        assert_eq!(
            connection.authority_and_prefix(),
            ("gateway:8443", "/k8s/c-1")
        );
    }
}
