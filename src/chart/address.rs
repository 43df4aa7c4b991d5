//! The URL of a repository, a registry or an archive, with its login and query kept apart as
//! secrets.

use crate::base::error::refusal;
use crate::base::secret::{self, Secret};
use crate::helm::repositories::Login;
use anyhow::Result;
use percent_encoding::percent_decode_str;
use url::{Position, Url};

const UNKNOWN_SCHEME: &str = "as-written+";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub scheme: String,
    /// The host includes the port.
    pub host: String,
    /// The path is empty, or starts with a slash and does not end in one.
    pub path: String,
    /// The query is a secret, because it may hold a signature.
    pub query: Option<Secret>,
    pub login: Option<Login>,
}

impl Address {
    /// Returns `None` if `text` is not a URL.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        if !is_url(text) {
            return Ok(None);
        }
        // The scheme is disguised, so that the parser keeps the host's case and a port of 443. Helm
        // sends a login only to a host that is spelt exactly as the repository's.
        let url = Url::parse(&format!("{UNKNOWN_SCHEME}{text}")).map_err(|_| invalid())?;
        let scheme = url.scheme().trim_start_matches(UNKNOWN_SCHEME);
        let is_plugin = !matches!(scheme, "http" | "https" | "oci");
        if scheme.is_empty() || url.fragment().is_some() || !is_plugin && !url.has_host() {
            return Err(invalid());
        }
        // In the URL of a downloader plugin, a user without a password is part of the host, as in
        // git+ssh://git@HOST.
        let has_login = url.password().is_some() || !is_plugin && !url.username().is_empty();
        let host_start = match has_login {
            true => Position::BeforeHost,
            false => Position::BeforeUsername,
        };
        Ok(Some(Self {
            scheme: scheme.to_owned(),
            host: url[host_start..Position::AfterPort].to_owned(),
            path: url.path().trim_end_matches('/').to_owned(),
            query: url.query().map(Secret::new),
            login: has_login.then(|| login(&url)),
        }))
    }

    pub fn is_registry(&self) -> bool {
        self.scheme == "oci"
    }

    /// Returns the URL without its login and query, which is safe to print.
    pub fn public(&self) -> String {
        format!("{}://{}{}", self.scheme, self.host, self.path)
    }

    /// Returns the URL with its query. That may be a secret, so write it only to a private file.
    pub fn with_query(&self) -> String {
        match &self.query {
            Some(query) => format!("{}?{}", self.public(), query.expose()),
            None => self.public(),
        }
    }

    /// Returns the part of the query that selects the content, such as git's `?ref=`. The rest may
    /// be a signature, which changes while the content stays the same.
    pub fn selector(&self) -> String {
        let query = self
            .query
            .iter()
            .flat_map(|query| query.expose().split('&'));
        let selectors =
            query.filter(|pair| matches!(split(pair, '=').0, "ref" | "at" | "branch" | "tag"));
        selectors.map(|pair| format!("?{pair}")).collect()
    }

    /// Splits the address into its parent and the last part of its path.
    pub fn split_last(&self) -> Option<(Self, &str)> {
        let (path, last) = self.path.rsplit_once('/')?;
        let above = Self {
            path: path.to_owned(),
            query: None,
            ..self.clone()
        };
        Some((above, last))
    }
}

pub fn split(text: &str, separator: char) -> (&str, Option<&str>) {
    let parts = text.split_once(separator);
    parts.map_or((text, None), |(before, after)| (before, Some(after)))
}

/// Unlike a path or a chart's name, a URL starts with `SCHEME://`.
pub fn is_url(text: &str) -> bool {
    let is_scheme = |c: char| c.is_ascii_alphanumeric() || "+-".contains(c);
    let scheme = text.split_once("://").map(|(scheme, _)| scheme);
    scheme.is_some_and(|scheme| scheme.chars().all(is_scheme))
}

fn invalid() -> anyhow::Error {
    refusal(
        "a URL has no valid host and port, or has a `#`",
        "in a password inside a URL, write / as %2F, ? as %3F and # as %23",
    )
}

fn login(url: &Url) -> Login {
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (username, password) = (url.username(), url.password().unwrap_or_default());
    // A username without a password is a token, and so is the secret.
    let hidden = if password.is_empty() {
        username
    } else {
        password
    };
    secret::register(hidden);
    secret::register(&decoded(hidden));
    Login {
        username: decoded(username),
        password: Secret::new(decoded(password)),
    }
}
