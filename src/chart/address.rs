//! The URL of a repository, a registry or an archive, apart from the secrets written into it.

use crate::base::error::refusal;
use crate::base::secret::{self, Secret};
use crate::helm::repositories::Login;
use anyhow::Result;
use percent_encoding::percent_decode_str;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub scheme: String,
    /// With the port.
    pub host: String,
    /// Empty, or with a slash at its start and none at its end.
    pub path: String,
    /// It may hold a signature.
    pub query: Option<Secret>,
    pub login: Option<Login>,
}

impl Address {
    /// `None` if `text` is not a URL.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        let is_scheme = |c: char| c.is_ascii_alphanumeric() || "+-".contains(c);
        let parts = text.split_once("://");
        let Some((scheme, rest)) = parts.filter(|(scheme, _)| scheme.chars().all(is_scheme)) else {
            return Ok(None);
        };
        let scheme = scheme.to_ascii_lowercase();
        let (rest, query) = split(rest, '?');
        let at_path = rest.find('/').and_then(|at| rest.split_at_checked(at));
        let (authority, path) = at_path.unwrap_or((rest, ""));
        // The addresses of Helm's downloader plugins have rules of their own.
        let is_plugin = !matches!(scheme.as_str(), "http" | "https" | "oci");
        let (login, host) = match authority.rsplit_once('@') {
            Some((user, host)) if !is_plugin || user.contains(':') => (Some(login(user)), host),
            _ => (None, authority),
        };
        if scheme.is_empty() || (!is_plugin && !is_host(host)) {
            return Err(refusal(
                "a URL has no valid host and port",
                "in a password inside a URL, write / as %2F, ? as %3F and # as %23",
            ));
        }
        Ok(Some(Self {
            host: host.to_owned(),
            path: path.trim_end_matches('/').to_owned(),
            query: query.map(Secret::new),
            login,
            scheme,
        }))
    }

    pub fn is_registry(&self) -> bool {
        self.scheme == "oci"
    }

    /// Without the login and the query.
    pub fn public(&self) -> String {
        format!("{}://{}{}", self.scheme, self.host, self.path)
    }

    /// Without the login, and only for a private file.
    pub fn with_query(&self) -> String {
        match &self.query {
            Some(query) => format!("{}?{}", self.public(), query.expose()),
            None => self.public(),
        }
    }

    /// The part of the query that chooses among contents, such as a git `?ref=`. The rest may be
    /// a signature, which changes while the content stays.
    pub fn selector(&self) -> String {
        let query = self
            .query
            .iter()
            .flat_map(|query| query.expose().split('&'));
        let selectors =
            query.filter(|pair| matches!(split(pair, '=').0, "ref" | "at" | "branch" | "tag"));
        selectors.map(|pair| format!("?{pair}")).collect()
    }

    /// The address above this one, and the last part of the path.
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

fn is_host(host: &str) -> bool {
    let after_ipv6 = host.rsplit(']').next().unwrap_or_default();
    let port = split(after_ipv6, ':').1;
    !host.is_empty() && port.is_none_or(|port| port.parse::<u16>().is_ok())
}

fn login(user: &str) -> Login {
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (username, password) = split(user, ':');
    let password = password.unwrap_or_default();
    // With no password, the name is a token.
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
