//! Helm's `repositories.yaml`: reading the user's, and writing a private one.

use super::Generation;
use crate::base::folders::{self, from_variable};
use crate::base::secret::{self, Secret};
use crate::base::text;
use crate::values::{self, YamlRules};
use anyhow::{Context, Result};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use url::Url;

/// `helm init` adds this repository as `stable`.
pub const STABLE: &str = "https://charts.helm.sh/stable";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Login {
    pub username: String,
    pub password: Secret,
}

/// The credentials and TLS settings for a repository or registry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Access {
    pub login: Option<Login>,
    pub ca_file: Option<PathBuf>,
    /// The files of a certificate and of its key.
    pub client_certificate: Option<(PathBuf, PathBuf)>,
    pub plain_http: bool,
    pub insecure: bool,
    /// The login is also sent to other hosts that the index names for an archive.
    pub pass_credentials: bool,
}

impl Access {
    pub fn has_tls_files(&self) -> bool {
        self.ca_file.is_some() || self.client_certificate.is_some()
    }

    /// Takes each setting that is missing here from `fallback`.
    pub fn or(self, fallback: Self) -> Self {
        Self {
            login: self.login.or(fallback.login),
            ca_file: self.ca_file.or(fallback.ca_file),
            client_certificate: self.client_certificate.or(fallback.client_certificate),
            plain_http: self.plain_http || fallback.plain_http,
            insecure: self.insecure || fallback.insecure,
            pass_credentials: self.pass_credentials || fallback.pass_credentials,
        }
    }
}

/// A repository that the user has added.
pub struct AddedRepository {
    pub alias: String,
    pub url: String,
    pub access: Access,
}

/// Helm 2's home, which `given` overrides.
pub(super) fn helm2_home(given: Option<&Path>) -> Option<PathBuf> {
    let home = given
        .map(Path::to_owned)
        .or_else(|| from_variable("HELM_HOME"));
    home.or_else(|| Some(folders::home()?.join(".helm")))
}

fn users_file(generation: Generation, home: Option<&Path>) -> Option<PathBuf> {
    if generation == Generation::Two {
        return Some(helm2_home(home)?.join("repository/repositories.yaml"));
    }
    let below_home = if cfg!(target_os = "macos") {
        "Library/Preferences/helm"
    } else {
        ".config/helm"
    };
    let folder = from_variable("HELM_CONFIG_HOME")
        .or_else(|| Some(from_variable("XDG_CONFIG_HOME")?.join("helm")))
        .or_else(|| Some(folders::home()?.join(below_home)));
    from_variable("HELM_REPOSITORY_CONFIG").or_else(|| Some(folder?.join("repositories.yaml")))
}

/// Lists the user's repositories. A Helm 2 without a home gets the one that `helm init` would add.
///
/// Helm 3 and 4 also get the repositories in Helm 2's home, after their own, so that a migrated
/// release can keep its alias.
pub fn added(generation: Generation, home: Option<&Path>) -> Result<Vec<AddedRepository>> {
    if generation != Generation::Two {
        let of_helm2 = listed(Generation::Two, home).ok().flatten();
        return Ok(listed(generation, home)?
            .into_iter()
            .chain(of_helm2)
            .flatten()
            .collect());
    }
    let stable = || {
        vec![AddedRepository {
            alias: "stable".into(),
            url: STABLE.into(),
            access: Access::default(),
        }]
    };
    Ok(listed(generation, home)?.unwrap_or_else(stable))
}

/// The address that the user has added as `alias` to any Helm.
pub fn url_of(alias: &str, home: Option<&Path>) -> Option<String> {
    let generations = [Generation::Three, Generation::Two].into_iter();
    let lists = generations.filter_map(|generation| listed(generation, home).ok()?);
    Some(lists.flatten().find(|one| one.alias == alias)?.url)
}

fn listed(generation: Generation, home: Option<&Path>) -> Result<Option<Vec<AddedRepository>>> {
    let Some(path) = users_file(generation, home).filter(|path| path.exists()) else {
        return Ok(None);
    };
    let read = || values::parse_values(&text::decode(&std::fs::read(&path)?)?, YamlRules::HELM3);
    let file = read().with_context(|| format!("cannot read {}", path.display()))?;
    let entries = file.get("repositories").and_then(Value::as_array);
    Ok(Some(
        entries.into_iter().flatten().filter_map(entry).collect(),
    ))
}

fn entry(entry: &Value) -> Option<AddedRepository> {
    let text = |name: &str| match entry.get(name)? {
        Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    };
    let path = |name| text(name).map(PathBuf::from);
    let flag = |name: &str| entry.get(name) == Some(&Value::Bool(true));
    let login = text("username").zip(text("password"));
    Some(AddedRepository {
        alias: text("name")?,
        url: text("url")?,
        access: Access {
            login: login.map(|(username, password)| Login {
                username,
                password: Secret::new(password),
            }),
            ca_file: path("caFile"),
            client_certificate: path("certFile").zip(path("keyFile")),
            plain_http: false,
            insecure: flag("insecure_skip_tls_verify"),
            pass_credentials: flag("pass_credentials_all"),
        },
    })
}

/// Makes a `repositories.yaml` with one repository, which any Helm can read. `cache` is the path of
/// the index, and only Helm 2 reads it.
pub(super) fn file_with(alias: &str, url: &str, access: &Access, cache: &Path) -> Value {
    let login = access.login.as_ref();
    let certificate = access.client_certificate.as_ref();
    json!({"apiVersion": "v1", "repositories": [{
        "name": alias,
        "url": url_for(url, access),
        "cache": cache.to_string_lossy(),
        "username": login.map(|login| &login.username),
        "password": login.map(|login| login.password.expose()),
        "caFile": access.ca_file.as_ref().map(|file| file.to_string_lossy()),
        "certFile": certificate.map(|(file, _)| file.to_string_lossy()),
        "keyFile": certificate.map(|(_, file)| file.to_string_lossy()),
        "insecure_skip_tls_verify": access.insecure,
        "pass_credentials_all": access.pass_credentials,
    }]})
}

/// Puts a username without a password into the URL, because Helm does not send it otherwise. Such a
/// username is a token.
pub fn url_for(url: &str, access: &Access) -> String {
    let login = access.login.as_ref();
    let Some(token) = login.filter(|login| login.password.expose().is_empty()) else {
        return url.to_owned();
    };
    let Ok(mut with_token) = Url::parse(url) else {
        return url.to_owned();
    };
    // The token is encoded first, because `set_username` would leave a `%` as it is.
    let token = utf8_percent_encode(&token.username, NON_ALPHANUMERIC).to_string();
    secret::register(&token);
    match with_token.set_username(&token) {
        Ok(()) => with_token.into(),
        Err(()) => url.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn helm_2_knows_stable_until_its_home_says_otherwise() {
        let home = tempfile::tempdir().unwrap();
        let urls = || {
            let all = added(Generation::Two, Some(home.path())).unwrap();
            Vec::from_iter(all.into_iter().map(|one| one.url))
        };
        assert_eq!(urls(), [STABLE]);
        let folder = home.path().join("repository");
        std::fs::create_dir(&folder).unwrap();
        let file = "repositories: [{name: stable, url: 'https://example.com'}]";
        std::fs::write(folder.join("repositories.yaml"), file).unwrap();
        assert_eq!(urls(), ["https://example.com"]);
    }
}
