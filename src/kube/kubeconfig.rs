//! Reads just enough of a kubeconfig to know the server, and whether a plugin supplies the
//! credentials.

use crate::base::error::failure;
use crate::base::{folders, limits, text};
use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;
use std::path::{Path, PathBuf};
use url::Url;

/// Where kubectl looks when it is given no file.
pub fn default_paths() -> Vec<PathBuf> {
    match folders::from_variable("KUBECONFIG") {
        Some(list) => std::env::split_paths(&list).collect(),
        None => vec![folders::expand("~/.kube/config")],
    }
}

/// Parses an API server's address. As with kubectl, the scheme may be left out.
pub fn server_url(address: &str) -> Option<Url> {
    let address = address.trim();
    let full = match address.contains("://") {
        true => address.to_owned(),
        false => format!("https://{address}"),
    };
    // An empty host is refused here, because the URL parser would take the start of the path for
    // the host.
    let url = Url::parse(&full).ok().filter(|_| !full.contains(":///"))?;
    matches!(url.scheme(), "http" | "https").then_some(url)
}

/// Treats an empty string as unset, since kubeconfigs and cluster modules give "" for what they do
/// not use.
pub fn filled(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

/// Several kubeconfig files. As in kubectl, the first file that sets something wins.
pub struct KubeconfigFiles(Vec<KubeconfigFile>);

#[derive(Debug, PartialEq)]
pub struct ChosenContext {
    pub context: String,
    pub server: Url,
    pub has_plugin: bool,
}

/// One kubeconfig file. Its lists are optional, because Go writes `null` for an empty one.
#[derive(Default, Deserialize)]
struct KubeconfigFile {
    #[serde(rename = "current-context")]
    current_context: Option<String>,
    contexts: Option<Vec<NamedEntry>>,
    clusters: Option<Vec<NamedEntry>>,
    users: Option<Vec<NamedEntry>>,
}

#[derive(Deserialize)]
struct NamedEntry {
    #[serde(default)]
    name: String,
    #[serde(alias = "context", alias = "cluster", alias = "user")]
    body: Option<EntryBody>,
}

#[derive(Deserialize)]
struct EntryBody {
    cluster: Option<String>,
    user: Option<String>,
    server: Option<String>,
    exec: Option<IgnoredAny>,
    #[serde(rename = "auth-provider")]
    auth_provider: Option<IgnoredAny>,
}

impl KubeconfigFile {
    fn read(path: &Path) -> Result<Self> {
        let what = format!("the kubeconfig {}", path.display());
        let file = std::fs::File::open(path).with_context(|| format!("cannot open {what}"))?;
        let bytes = limits::read_at_most(file, limits::REQUEST_BYTES, &what)?;
        let text = text::decode(&bytes).with_context(|| format!("cannot read {what}"))?;
        // The parser's message may quote a credential, so only its line number is passed on.
        Self::parse(&text).map_err(|error| {
            let line = error.location().map_or(1, |place| place.line());
            failure(
                format!("{what} is not valid at line {line}"),
                "`kubectl config view` says more",
            )
        })
    }

    /// Like kubectl, this reads only the first document.
    fn parse(text: &str) -> serde_yaml::Result<Self> {
        let first = serde_yaml::Deserializer::from_str(text).next();
        let parsed = first.map(Option::deserialize).transpose()?;
        Ok(parsed.flatten().unwrap_or_default())
    }
}

impl KubeconfigFiles {
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let files = paths.iter().map(|path| KubeconfigFile::read(path));
        files.collect::<Result<_>>().map(Self)
    }

    /// Chooses the context that is `wanted`, or else the current one.
    pub fn choose(&self, wanted: Option<&str>) -> Result<ChosenContext> {
        let contexts = || self.all(|file| &file.contexts);
        let remedy = || match text::some_of(contexts().map(|context| &context.name), 10) {
            none if none.is_empty() => {
                "it has no contexts at all; check that it is the right file".to_owned()
            }
            names => format!("set `kube_context` or `config_context` to one of: {names}"),
        };
        let name = wanted
            .or_else(|| self.0.iter().find_map(|file| filled(&file.current_context)))
            .ok_or_else(|| failure("it has no current context", remedy()))?;
        let context = contexts()
            .find(|context| context.name == name)
            .ok_or_else(|| failure(format!("it has no context {name:?}"), remedy()))?;
        let context = context.body.as_ref();
        let server = context
            .and_then(|context| self.server_of(filled(&context.cluster)?))
            .with_context(|| {
                format!("its context {name:?} names no server, or its address is not valid")
            })?;
        let user =
            context.and_then(|context| self.find(|file| &file.users, filled(&context.user)?));
        Ok(ChosenContext {
            context: name.to_owned(),
            server,
            has_plugin: user.is_some_and(|user| user.exec.or(user.auth_provider).is_some()),
        })
    }

    pub fn server_of(&self, cluster: &str) -> Option<Url> {
        server_url(filled(&self.find(|file| &file.clusters, cluster)?.server)?)
    }

    fn all(
        &self,
        list: fn(&KubeconfigFile) -> &Option<Vec<NamedEntry>>,
    ) -> impl Iterator<Item = &NamedEntry> {
        self.0
            .iter()
            .filter_map(move |file| list(file).as_ref())
            .flatten()
    }

    fn find(
        &self,
        list: fn(&KubeconfigFile) -> &Option<Vec<NamedEntry>>,
        name: &str,
    ) -> Option<&EntryBody> {
        self.all(list).find(|one| one.name == name)?.body.as_ref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: &str = "\
contexts: [{name: a, context: {cluster: one, user: u}}, {name: b, context: {cluster: none}}]
clusters: null
";
    const SECOND: &str = "\
current-context: a
contexts: [{name: a, context: {cluster: two}}]
clusters: [{name: one, cluster: {server: 'https://one'}}]
users: [{name: u, user: {exec: {command: login}}}]
";

    #[test]
    fn the_first_file_and_document_win_and_nothing_falls_back_to_localhost() {
        for ending in [
            "",
            "---",
            "---\n# end\n",
            "...\n",
            "---\ncurrent-context: b",
        ] {
            let parse = |text| KubeconfigFile::parse(&format!("---\n{text}{ending}")).unwrap();
            let files = KubeconfigFiles(vec![parse(FIRST), parse(SECOND)]);
            let expected = ChosenContext {
                context: "a".into(),
                server: "https://one".parse().unwrap(),
                has_plugin: true,
            };
            assert_eq!(files.choose(None).unwrap(), expected);
            assert!(files.choose(Some("b")).is_err());
            assert!(files.choose(Some("c")).is_err());
        }
        assert!(
            KubeconfigFiles(vec![KubeconfigFile::default()])
                .choose(None)
                .is_err()
        );
    }
}
