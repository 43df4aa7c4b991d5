//! Where a request comes from: stdin, a file, or the environment.

use crate::base::error::{Advice, refusal};
use crate::base::{limits, text};
use crate::protocol::request;
use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use std::io::{IsTerminal, Read};
use std::path::PathBuf;

const VARIABLE: &str = "TILLERMAN_REQUEST";

#[derive(clap::Args)]
pub struct RequestSource {
    /// Read the request from this JSON or YAML file, not from stdin
    #[arg(long, value_name = "FILE", conflicts_with = "from_env")]
    pub file: Option<PathBuf>,
    /// Read the request from TILLERMAN_REQUEST, since local-exec has no stdin
    #[arg(long)]
    pub from_env: bool,
}

impl RequestSource {
    pub fn read(&self) -> Result<Value> {
        self.read_unmarked().bad_request()
    }

    /// Reads the request of a command that can do without one. Stdin is read only if `from_stdin`
    /// is set.
    pub fn read_optional(&self, from_stdin: bool) -> Result<Value> {
        if self.file.is_some() || self.from_env {
            return self.read();
        }
        let text = match from_stdin && !std::io::stdin().is_terminal() {
            true => read_text(std::io::stdin().lock(), "the request").bad_request()?,
            false => String::new(),
        };
        request::parse_json(if text.trim().is_empty() { "{}" } else { &text })
    }

    fn read_unmarked(&self) -> Result<Value> {
        if let Some(path) = &self.file {
            let what = format!("the request {}", path.display());
            let file = std::fs::File::open(path).with_context(|| format!("cannot open {what}"))?;
            return request::parse_json_or_yaml(&read_text(file, &what)?);
        }
        if self.from_env {
            return request::parse_json(&from_environment()?);
        }
        if std::io::stdin().is_terminal() {
            return Err(refusal(
                "stdin is a terminal, and no request was given",
                "pipe one JSON object in, or use --file or --from-env; --help has an example",
            ));
        }
        request::parse_json(&read_text(std::io::stdin().lock(), "the request")?)
    }
}

fn read_text(reader: impl Read, what: &str) -> Result<String> {
    let bytes = limits::read_at_most(reader, limits::REQUEST_BYTES, what)?;
    text::decode(&bytes).with_context(|| format!("cannot read {what}"))
}

/// Reads the request from the environment. Linux limits one variable to 128 KiB, so in place of
/// JSON it may hold `gzip:N`. The request is then gzipped, in base64, and split over the variables
/// numbered 1 to N.
fn from_environment() -> Result<String> {
    let variable = |name: &str| {
        let value = std::env::var(name).ok();
        value.ok_or_else(|| {
            refusal(
                format!("{name} is not set, or is not text"),
                "put the request's JSON there, in the provisioner's `environment`",
            )
        })
    };
    let head = variable(VARIABLE)?;
    let Some(parts) = head.strip_prefix("gzip:") else {
        return read_text(head.as_bytes(), VARIABLE);
    };
    let parts: usize = parts
        .parse()
        .with_context(|| format!("{VARIABLE} has no count after `gzip:`"))?;
    let encoded = (1..=parts)
        .map(|part| variable(&format!("{VARIABLE}_{part}")))
        .collect::<Result<String>>()?;
    let packed = STANDARD
        .decode(encoded)
        .ok()
        .with_context(|| format!("the parts of {VARIABLE} are not base64"))?;
    read_text(
        flate2::read::GzDecoder::new(packed.as_slice()),
        "the request",
    )
}
