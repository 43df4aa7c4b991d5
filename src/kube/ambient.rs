//! Environment variables that choose the cluster for hashicorp/helm or for Helm, but not for
//! kubectl. A user who has set one expects it to count, so tillerman must not silently use
//! kubectl's current context instead.

use super::kubeconfig::{self, KubeconfigFiles};
use crate::base::error::refusal;
use crate::base::folders;
use anyhow::Result;
use std::path::PathBuf;
use url::{Position, Url};

/// An environment variable, and the request field that has the same purpose.
type Variable = (&'static str, &'static str);

/// The variables that one program reads. Within each list, the first that is set wins.
struct ClusterVariables {
    paths: &'static [Variable],
    context: &'static [Variable],
    cluster: &'static [Variable],
    server: &'static [Variable],
}

const PROVIDER: ClusterVariables = ClusterVariables {
    paths: &[
        ("KUBE_CONFIG_PATHS", "kubeconfig"),
        ("KUBE_CONFIG_PATH", "kubeconfig"),
    ],
    context: &[("KUBE_CTX", "kube_context")],
    cluster: &[("KUBE_CTX_CLUSTER", "kube_context")],
    server: &[("KUBE_HOST", "kubernetes.host")],
};

const HELM: ClusterVariables = ClusterVariables {
    paths: &[],
    context: &[("HELM_KUBECONTEXT", "kube_context")],
    cluster: &[],
    server: &[("HELM_KUBEAPISERVER", "kubernetes.host")],
};

pub fn providers_paths() -> Option<Vec<PathBuf>> {
    PROVIDER.paths()
}

pub fn providers_context() -> Option<String> {
    first(PROVIDER.context)
}

/// Refuses a request that names no cluster if these variables point at another server than
/// `default`, which is kubectl's.
pub fn check(default: Option<&Url>) -> Result<()> {
    for convention in [&PROVIDER, &HELM] {
        let ClusterVariables {
            paths,
            context,
            cluster,
            server,
        } = convention;
        let all = [paths, context, cluster, server]
            .into_iter()
            .copied()
            .flatten();
        let set = all.filter(|(name, _)| value(name).is_some());
        let (names, mut fields): (Vec<&str>, Vec<&str>) = set.copied().unzip();
        if names.is_empty() {
            continue;
        }
        let theirs = convention.server();
        if theirs
            .as_ref()
            .zip(default)
            .is_some_and(|(a, b)| plain(a) == plain(b))
        {
            continue;
        }
        fields.dedup();
        let (names, fields) = (names.join(" and "), fields.join("` and `"));
        let theirs = theirs.map_or("a cluster that cannot be found".into(), |one| plain(&one));
        let ours = default.map_or("none".into(), plain);
        return Err(refusal(
            format!(
                "the environment's {names} would lead to {theirs}, but tillerman goes by the request, \
                 which names no cluster, and then by kubectl's current context, which is {ours}"
            ),
            format!("name the cluster in `{fields}`, or unset {names}"),
        ));
    }
    Ok(())
}

impl ClusterVariables {
    fn paths(&self) -> Option<Vec<PathBuf>> {
        Some(first(self.paths)?.split(':').map(folders::expand).collect())
    }

    fn server(&self) -> Option<Url> {
        if let Some(server) = first(self.server) {
            return kubeconfig::server_url(&server);
        }
        let mut paths = self.paths().unwrap_or_else(kubeconfig::default_paths);
        paths.retain(|path| path.exists());
        let files = KubeconfigFiles::read(&paths).ok()?;
        match first(self.cluster) {
            Some(cluster) => files.server_of(&cluster),
            None => Some(files.choose(first(self.context).as_deref()).ok()?.server),
        }
    }
}

fn first(variables: &[Variable]) -> Option<String> {
    variables.iter().find_map(|(name, _)| value(name))
}

fn value(name: &str) -> Option<String> {
    Some(folders::from_variable(name)?.to_string_lossy().into_owned())
}

/// Returns the server's address without its scheme and login, so that two spellings compare equal.
fn plain(server: &Url) -> String {
    let address = &server[Position::BeforeHost..Position::AfterPath];
    address.trim_end_matches('/').to_owned()
}
