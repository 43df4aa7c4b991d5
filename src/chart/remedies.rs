//! Hints for failed downloads, chosen by Helm's message.

use crate::base::error::Advice;
use crate::base::phrases::{self, Row};
use crate::base::text;
use crate::helm::fetch::raw_message;
use crate::helm::repositories::STABLE;
use anyhow::Error;

const INCUBATOR: &str = "https://charts.helm.sh/incubator";

const PRERELEASES: &str = "a pre-release counts only with `devel` in place of `chart_version`, or with a range that ends in -0, such as ^1.2.0-0";

/// Hosts that were shut down, and where their charts are now.
const MOVED: [(&str, &str); 4] = [
    ("kubernetes-charts.storage.googleapis.com", STABLE),
    (
        "kubernetes-charts-incubator.storage.googleapis.com",
        INCUBATOR,
    ),
    (
        "storage.googleapis.com/kubernetes-charts-incubator",
        INCUBATOR,
    ),
    ("storage.googleapis.com/kubernetes-charts", STABLE),
];

/// The phrases are in lower case, and the first row that matches is used.
const REMEDIES: &[Row<&str>] = &[
    (
        &["certificate required", "bad certificate"],
        "the server wants a client certificate: set `repository_cert_file` and `repository_key_file`",
    ),
    (
        &["unknown authority", "is not trusted"],
        "set `repository_ca_file` to the certificate of the server's CA",
    ),
    (
        &["http response to https client"],
        "for a registry without TLS set `plain_http`; for a repository write http://",
    ),
    (
        &[
            "unauthorized",
            "forbidden",
            "credential not found",
            "authorization failed",
            "access denied",
        ],
        "check `repository_username` and its password, and that the account may read this chart; archives on another host need `pass_credentials`",
    ),
    (
        &["provenance"],
        "`verify` needs the chart's .prov file, published beside its archive",
    ),
    (
        &["keyring", "openpgp"],
        "`keyring` must hold the signer's public key, as `gpg --export` writes it",
    ),
    (
        &[
            "index.yaml : 404",
            "no api version",
            "error converting yaml",
            "error unmarshaling",
        ],
        "`repository` must be the address of the folder that holds index.yaml",
    ),
    (&["could not locate a version matching"], PRERELEASES),
    (
        &["improper constraint"],
        "give a version such as 1.2.0 or a range such as ^1.2; for the newest, leave it out",
    ),
    (
        &["protocol handler", "scheme \""],
        "install the Helm plugin for that kind of address",
    ),
];

pub fn for_download(error: Error) -> Error {
    let said = raw_message(&error);
    if let Some((_, now)) = MOVED.iter().find(|(host, _)| said.contains(host)) {
        return error.hint(format!(
            "that repository was shut down; its charts are at {now}"
        ));
    }
    match phrases::look_up(&said, REMEDIES) {
        Some(remedy) => error.hint(remedy),
        None => error,
    }
}

pub fn for_version(error: Error, versions: &[&str]) -> Error {
    let said = raw_message(&error);
    if versions.is_empty() || !said.contains("no chart version found") {
        return error;
    }
    let is_prerelease = |version: &&str| version.split('+').next().is_some_and(|v| v.contains('-'));
    let error = if versions.iter().any(is_prerelease) {
        error.hint(PRERELEASES)
    } else {
        error
    };
    error.hint(format!("the repository has {}", text::some_of(versions, 8)))
}

pub fn for_alias(alias: &str) -> String {
    let url = match alias {
        "stable" => STABLE,
        "incubator" => INCUBATOR,
        _ => "its URL",
    };
    format!("set `repository` to {url} and `chart` to the plain name, or run `helm repo add`")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::error;

    #[test]
    fn a_dead_repository_is_given_its_new_address() {
        for (host, now) in MOVED {
            let said = format!("failed to fetch https://{host}/index.yaml : 403 Forbidden");
            let error = for_download(Error::msg(said));
            assert!(matches!(error::hints(&error)[..], [hint] if hint.ends_with(now)));
        }
    }
}
