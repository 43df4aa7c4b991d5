//! The ways in which a request to the API server fails.

use crate::base::error::{self, Advice};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Nothing listens at the address.
    Refused,
    /// No route, no such name, or no answer.
    NoAnswer,
    /// The connection broke midway, or a gateway has no server behind it.
    Dropped,
    /// 429, or a 5xx of the server itself.
    Overloaded,
    BadCertificate,
    CredentialPlugin,
    Unauthorized,
    Forbidden,
    NotFound,
    /// A 404 that is about no object: an API that is not served, or a server that is no Kubernetes.
    NoSuchPath,
    /// It exists already, or has changed since it was read.
    Conflict,
    /// The server will not take this request.
    Rejected,
}

#[derive(Debug)]
pub struct ApiError {
    pub fault: Fault,
    server: String,
    /// The server's or kubectl's own words.
    pub detail: String,
}

impl Fault {
    /// The fault behind `error`, if it came from the API server or the way there.
    pub fn of(error: &anyhow::Error) -> Option<Self> {
        error::find::<ApiError>(error).map(|found| found.fault)
    }

    pub fn is_network(self) -> bool {
        matches!(self, Self::Refused | Self::NoAnswer | Self::Dropped)
    }

    /// From an answer that the API server itself gave.
    pub(super) fn from_status(status: u16) -> Self {
        match status {
            401 => Self::Unauthorized,
            403 => Self::Forbidden,
            404 => Self::NotFound,
            409 => Self::Conflict,
            429 | 500.. => Self::Overloaded,
            _ => Self::Rejected,
        }
    }

    /// From the words of kubectl, which are those of Go's network library.
    pub(super) fn from_transport(words: &str) -> Option<Self> {
        let table: [(&[&str], Self); 5] = [
            (&["getting credentials"], Self::CredentialPlugin),
            (&["connection refused"], Self::Refused),
            (
                &["x509:", "tls:", "HTTP response to HTTPS client"],
                Self::BadCertificate,
            ),
            (
                &["dial tcp", "i/o timeout", "handshake timeout"],
                Self::NoAnswer,
            ),
            (
                &[
                    "connection reset",
                    "EOF",
                    "broken pipe",
                    "http2:",
                    "server closed",
                ],
                Self::Dropped,
            ),
        ];
        let mut rows = table.into_iter();
        rows.find_map(|(signs, fault)| {
            signs
                .iter()
                .any(|sign| words.contains(sign))
                .then_some(fault)
        })
    }

    pub(super) fn error(self, server: &str, detail: impl Into<String>) -> anyhow::Error {
        let error = anyhow::Error::new(ApiError {
            fault: self,
            server: server.to_owned(),
            detail: detail.into(),
        });
        match self {
            Self::Refused | Self::NoAnswer | Self::Dropped => error.hint(
                "check the address and that the cluster runs; if it is gone for good, or not made yet, set if_unreachable = \"skip\" or TILLERMAN_IF_UNREACHABLE=skip",
            ),
            Self::BadCertificate => error.hint("check the cluster's CA certificate, `tls_server_name` and the client certificate"),
            Self::CredentialPlugin => error.hint("run the exec plugin by hand; it must print an ExecCredential without asking anything"),
            Self::Unauthorized => error.hint("the token or certificate is wrong or has expired; `exec` and `token_env` stay fresh"),
            Self::Forbidden => error.hint("grant this user that permission; `tillerman doctor` lists what is missing"),
            Self::NoSuchPath => error.hint("check that this is the address of a Kubernetes API server"),
            Self::Overloaded | Self::NotFound | Self::Conflict | Self::Rejected => error,
        }
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            fault,
            server,
            detail,
        } = self;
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
            Fault::Overloaded | Fault::NoSuchPath => {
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
            Fault::NotFound | Fault::Conflict | Fault::Rejected => f.write_str(detail),
        }
    }
}

impl std::error::Error for ApiError {}

/// The server's words up to where it starts to quote what it was sent.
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
        Some(words) => anyhow::anyhow!("{words} ..."),
        None => error,
    }
}
