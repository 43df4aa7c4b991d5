//! The ways in which a request to the API server fails.

use crate::base::error::{self, Advice};
use crate::base::phrases::{self, Row};
use crate::base::secret;
use anyhow::Result;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Nothing listens at the address.
    Refused,
    /// There is no route, the name does not resolve, or the server does not answer.
    NoAnswer,
    /// The connection broke midway.
    Dropped,
    /// The server or a proxy answered 429 or 5xx. That does not mean that the cluster is gone.
    Overloaded,
    /// The conversion webhook of a custom resource failed.
    Unconverted,
    BadCertificate,
    CredentialPlugin,
    Unauthorized,
    Forbidden,
    NotFound,
    /// A 404 that is not about an object. The API is not served, or the server is not Kubernetes.
    NoSuchPath,
    /// The object exists already, or has changed since it was read.
    Conflict,
    /// The `continue` token of a paged list has expired.
    Expired,
    /// The server refuses the request for any other reason.
    Rejected,
}

#[derive(Debug)]
pub struct ApiError {
    pub fault: Fault,
    server: String,
    /// This is the message of the server or of kubectl.
    pub detail: String,
}

impl Fault {
    /// Returns the fault behind `error`, if the error came from a request to the API server.
    pub fn of(error: &anyhow::Error) -> Option<Self> {
        error::find::<ApiError>(error).map(|found| found.fault)
    }

    pub fn is_network(self) -> bool {
        matches!(self, Self::Refused | Self::NoAnswer | Self::Dropped)
    }

    /// Classifies the status code of an answer from the API server.
    pub(super) fn from_status(status: u16) -> Self {
        match status {
            401 => Self::Unauthorized,
            403 => Self::Forbidden,
            404 => Self::NotFound,
            409 => Self::Conflict,
            410 => Self::Expired,
            429 | 500.. => Self::Overloaded,
            _ => Self::Rejected,
        }
    }

    /// Classifies kubectl's message, which comes from Go's network library.
    pub(super) fn from_transport(message: &str) -> Option<Self> {
        const TABLE: &[Row<Fault>] = &[
            // This row comes first, because these messages may also contain an identity provider's
            // network error.
            (
                &[
                    "getting credentials",
                    "id-token",
                    "id_token",
                    "failed to refresh token",
                    "oidc: ",
                    "oauth2: ",
                    "access token command",
                    "acquiring a token",
                ],
                Fault::CredentialPlugin,
            ),
            (&["connection refused"], Fault::Refused),
            (
                &["x509:", "tls:", "HTTP response to HTTPS client"],
                Fault::BadCertificate,
            ),
            (
                &[
                    "dial tcp",
                    "i/o timeout",
                    "handshake timeout",
                    "connection timed out",
                    "no route to host",
                    "network is unreachable",
                ],
                Fault::NoAnswer,
            ),
            (
                &[
                    "connection reset",
                    "EOF",
                    "broken pipe",
                    "http2:",
                    "server closed",
                    "stream error",
                    "closed network connection",
                ],
                Fault::Dropped,
            ),
            (&["Proxy Authentication Required"], Fault::Rejected),
        ];
        phrases::look_up(message, TABLE)
    }

    pub fn error(self, server: &str, detail: impl Into<String>) -> anyhow::Error {
        let error = anyhow::Error::new(ApiError {
            fault: self,
            server: server.to_owned(),
            detail: detail.into(),
        });
        match self.remedy() {
            Some(remedy) => error.hint(remedy),
            None => error,
        }
    }

    fn remedy(self) -> Option<&'static str> {
        Some(match self {
            Self::Refused | Self::NoAnswer | Self::Dropped => {
                "check the address and that the cluster runs; if it is gone for good, or not made yet, \
                 set if_unreachable = \"skip\" or TILLERMAN_IF_UNREACHABLE=skip"
            }
            Self::BadCertificate => {
                "check the cluster's CA certificate, `tls_server_name` and the client certificate"
            }
            Self::CredentialPlugin => {
                "log in again; an exec plugin, run by hand, must print an ExecCredential without \
                 asking anything"
            }
            Self::Unauthorized => {
                "the token or certificate is wrong or has expired; `exec` and `token_env` stay fresh"
            }
            Self::Forbidden => {
                "grant this user that permission; `tillerman doctor` lists what is missing"
            }
            Self::NoSuchPath => "check that this is the address of a Kubernetes API server",
            Self::Expired => "the list took so long that the server gave it up; run it again",
            Self::Overloaded
            | Self::Unconverted
            | Self::NotFound
            | Self::Conflict
            | Self::Rejected => return None,
        })
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            fault,
            server,
            detail,
        } = self;
        let detail = &secret::hide_fragments(detail);
        match fault {
            Fault::Refused => write!(
                f,
                "the API server at {server} refused the connection: {detail}"
            ),
            Fault::NoAnswer => write!(f, "the API server at {server} cannot be reached: {detail}"),
            Fault::Dropped => write!(
                f,
                "the connection to the API server at {server} broke: {detail}"
            ),
            Fault::Overloaded | Fault::Unconverted | Fault::NoSuchPath => {
                write!(f, "the API server at {server} failed: {detail}")
            }
            Fault::BadCertificate => write!(
                f,
                "bad certificate for the API server at {server}: {detail}"
            ),
            Fault::CredentialPlugin => write!(f, "the credential plugin failed: {detail}"),
            Fault::Unauthorized => write!(
                f,
                "unauthorized: the API server at {server} does not accept the credentials: {detail}"
            ),
            Fault::Forbidden => write!(f, "forbidden: {detail}"),
            Fault::NotFound | Fault::Conflict | Fault::Expired | Fault::Rejected => {
                f.write_str(detail)
            }
        }
    }
}

impl std::error::Error for ApiError {}

pub(super) fn unless<T>(fault: Fault, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if Fault::of(&error) == Some(fault) => Ok(None),
        other => other.map(Some),
    }
}

/// Turns a 404 into `None`.
pub fn unless_missing<T>(result: Result<T>) -> Result<Option<T>> {
    unless(Fault::NotFound, result)
}

/// Turns a 403 into `None`.
pub fn unless_forbidden<T>(result: Result<T>) -> Result<Option<T>> {
    unless(Fault::Forbidden, result)
}

/// Turns a 409 into `None`.
pub fn unless_conflict<T>(result: Result<T>) -> Result<Option<T>> {
    unless(Fault::Conflict, result)
}

/// Cuts the API server's message where it starts to quote the request, which may hold secrets.
pub fn without_values(error: anyhow::Error) -> anyhow::Error {
    const QUOTES: [&str; 6] = [
        " value:",
        "{",
        "cannot be handled",
        "cannot unmarshal",
        "expected ",
        "\n",
    ];
    let answer = error::find::<ApiError>(&error).filter(|found| !found.fault.is_network());
    let Some(ApiError { detail, .. }) = answer else {
        return error;
    };
    let start = QUOTES.iter().filter_map(|sign| detail.find(sign)).min();
    match start.and_then(|start| detail.get(..start)) {
        Some(message) => anyhow::anyhow!("{} ...", secret::hide_fragments(message)),
        None => error,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_that_fails_is_not_a_cluster_that_is_gone() {
        for (message, fault) in [
            (
                "failed to refresh token: dial tcp 10.0.0.9:443: connect: connection refused",
                Fault::CredentialPlugin,
            ),
            (
                "No valid id-token, and cannot refresh without refresh-token",
                Fault::CredentialPlugin,
            ),
            (
                "error executing access token command \"gcloud\"",
                Fault::CredentialPlugin,
            ),
            ("Proxy Authentication Required", Fault::Rejected),
            (
                "dial tcp 10.0.0.1:443: connect: connection refused",
                Fault::Refused,
            ),
            (
                "read tcp 10.0.0.2:5->10.0.0.1:443: read: connection timed out",
                Fault::NoAnswer,
            ),
            ("stream error: stream ID 3; INTERNAL_ERROR", Fault::Dropped),
        ] {
            assert_eq!(Fault::from_transport(message), Some(fault), "{message}");
        }
    }
}
