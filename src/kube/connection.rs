//! Which cluster a request means. kubectl falls back to localhost when it is unsure, so the
//! choice is made and checked here.

use super::kubectl::Kubeconfig;
use crate::base::error::{Advice, failure, refusal};
use crate::base::secret::{self, Secret};
use crate::base::{folders, limits, text};
use crate::process::scratch::PrivateFile;
use crate::protocol::{Common, ExecPlugin, Kubernetes};
use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};
use std::fmt;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct Connection {
    pub kubeconfig: Kubeconfig,
    /// The API server's URL.
    pub server: String,
}

/// The kubeconfig does not exist, perhaps only not yet.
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
            Some(inline) => Self::inline(inline),
            None => Self::from_files(common),
        }
    }

    /// Like `prod (https://10.0.0.1:6443)`, without any credentials in the address.
    pub fn description(&self) -> String {
        let scheme = self
            .server
            .split_once("://")
            .map_or("https", |(scheme, _)| scheme);
        let (authority, prefix) = self.authority_and_prefix();
        match &self.kubeconfig {
            Kubeconfig::Files { context, .. } => {
                format!("{context} ({scheme}://{authority}{prefix})")
            }
            _ => format!("{scheme}://{authority}{prefix}"),
        }
    }

    /// The server's host and port, and the path below which its API lies, as behind a gateway.
    pub fn authority_and_prefix(&self) -> (&str, &str) {
        let rest = self
            .server
            .split_once("://")
            .map_or(self.server.as_str(), |(_, rest)| rest);
        let (authority, prefix) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        (
            authority.rsplit('@').next().unwrap_or(authority),
            prefix.trim_end_matches('/'),
        )
    }

    fn inline(given: &Kubernetes) -> Result<Self> {
        let host = given.host.trim();
        let server = if host.contains("://") {
            host.to_owned()
        } else {
            format!("https://{host}")
        };
        let authority = server
            .split_once("://")
            .filter(|(scheme, _)| matches!(*scheme, "http" | "https"));
        let odd = |c: char| c.is_whitespace() || c.is_control() || "@?#".contains(c);
        if !authority.is_some_and(|(_, rest)| {
            !rest.is_empty() && !rest.starts_with([':', '/']) && !rest.contains(odd)
        }) {
            return Err(refusal(
                "`kubernetes.host` is not an address",
                "give it as https://HOST[:PORT], without credentials",
            ));
        }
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
                "server": server,
                "certificate-authority-data": authority,
                "insecure-skip-tls-verify": given.insecure,
                "tls-server-name": filled(&given.tls_server_name),
                "proxy-url": exposed(&given.proxy_url),
            }}],
            "users": [{"name": "inline", "user": user(given, server.starts_with("https"))?}],
        });
        Ok(Self {
            kubeconfig: Kubeconfig::Inline(PrivateFile::new(document.to_string())?),
            server,
        })
    }

    fn from_files(common: &Common) -> Result<Self> {
        let named: Vec<PathBuf> = match (&common.kubeconfig, folders::from_variable("KUBECONFIG")) {
            (Some(path), _) => vec![folders::expand(path)],
            (None, Some(list)) => std::env::split_paths(&list).collect(),
            (None, None) => vec![folders::expand("~/.kube/config")],
        };
        let paths: Vec<PathBuf> = named
            .iter()
            .filter(|path| path.try_exists().unwrap_or(true))
            .map(std::path::absolute)
            .collect::<Result<_, _>>()?;
        let listed = text::some_of(named.iter().map(|path| path.display()), 5);
        if paths.is_empty() {
            let nothing_named = common.kubeconfig.is_none()
                && common.kube_context.is_none()
                && folders::from_variable("KUBECONFIG").is_none();
            return match Self::in_cluster().filter(|_| nothing_named) {
                Some(connection) => Ok(connection),
                None => Err(NoKubeconfig(listed))
                    .hint("give `kubeconfig` or `kubernetes`, or set KUBECONFIG"),
            };
        }
        let files: Vec<File> = paths
            .iter()
            .map(|path| File::read(path))
            .collect::<Result<_>>()?;
        let (context, server) = choose(&files, common.kube_context.as_deref())
            .with_context(|| format!("cannot use the kubeconfig {listed}"))?;
        Ok(Self {
            kubeconfig: Kubeconfig::Files { paths, context },
            server,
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
        mounted.then(|| Self {
            kubeconfig: Kubeconfig::InCluster,
            server: format!("https://{host}:{port}"),
        })
    }
}

/// Cluster modules give "" for the credentials that they do not use.
fn filled(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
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
        text => Ok(text.map(|text| STANDARD.encode(text.trim_start_matches('\u{feff}')))),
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
    // kubectl would look for a relative path beside the kubeconfig.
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

/// As much of a kubeconfig as says where the server is. Go writes `null` for what is empty.
#[derive(Default, Deserialize)]
struct File {
    #[serde(rename = "current-context")]
    current_context: Option<String>,
    contexts: Option<Vec<Named>>,
    clusters: Option<Vec<Named>>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
    #[serde(alias = "context", alias = "cluster")]
    body: Option<Body>,
}

#[derive(Deserialize)]
struct Body {
    cluster: Option<String>,
    server: Option<String>,
}

impl File {
    fn read(path: &Path) -> Result<Self> {
        let what = format!("the kubeconfig {}", path.display());
        let file = std::fs::File::open(path).with_context(|| format!("cannot open {what}"))?;
        let bytes = limits::read_at_most(file, limits::REQUEST_BYTES, &what)?;
        let text = text::decode(&bytes).with_context(|| format!("cannot read {what}"))?;
        // The parser's message may quote a credential, so only the place is passed on.
        let parsed: Option<Self> = serde_yaml::from_str(&text).map_err(|error| {
            let line = error.location().map_or(1, |place| place.line());
            failure(
                format!("{what} is not valid at line {line}"),
                "`kubectl config view` says more",
            )
        })?;
        Ok(parsed.unwrap_or_default())
    }
}

/// The context and its server. As in kubectl, the first file to set a thing wins.
fn choose(files: &[File], wanted: Option<&str>) -> Result<(String, String)> {
    let contexts = || files.iter().flat_map(|file| file.contexts.iter().flatten());
    let mut clusters = files.iter().flat_map(|file| file.clusters.iter().flatten());
    let remedy = || match text::some_of(contexts().map(|context| &context.name), 10) {
        none if none.is_empty() => {
            "it has no contexts at all; check that it is the right file".to_owned()
        }
        names => format!("set `kube_context` to one of: {names}"),
    };
    let name = wanted
        .or_else(|| files.iter().find_map(|file| filled(&file.current_context)))
        .ok_or_else(|| failure("it has no current context", remedy()))?;
    let context = contexts()
        .find(|context| context.name == name)
        .ok_or_else(|| failure(format!("it has no context {name:?}"), remedy()))?;
    let cluster = context.body.as_ref().and_then(|body| filled(&body.cluster));
    let server = clusters
        .find(|candidate| Some(candidate.name.as_str()) == cluster)
        .and_then(|cluster| filled(&cluster.body.as_ref()?.server))
        .with_context(|| format!("its context {name:?} names no server"))?;
    Ok((name.to_owned(), server.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(text: &str) -> File {
        serde_yaml::from_str(text).unwrap()
    }

    #[test]
    fn the_first_file_wins_and_nothing_falls_back_to_localhost() {
        let first = file(
            "contexts: [{name: a, context: {cluster: one}}, {name: b, context: {cluster: none}}]\nclusters: null",
        );
        let second = file(
            "current-context: a\ncontexts: [{name: a, context: {cluster: two}}]\nclusters: [{name: one, cluster: {server: 'https://one'}}]",
        );
        let files = [first, second];
        assert_eq!(
            choose(&files, None).unwrap(),
            ("a".into(), "https://one".into())
        );
        assert!(choose(&files, Some("b")).is_err());
        assert!(choose(&files, Some("c")).is_err());
        assert!(choose(&[File::default()], None).is_err());
    }

    #[test]
    fn a_gateways_path_is_kept() {
        let connection = Connection {
            kubeconfig: Kubeconfig::InCluster,
            server: "https://gateway:8443/k8s/c-1/".into(),
        };
        assert_eq!(
            connection.authority_and_prefix(),
            ("gateway:8443", "/k8s/c-1")
        );
    }
}
