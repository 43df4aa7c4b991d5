//! Asking Tiller what only Helm 2 can ask.

use super::errors;
use super::release::Client;
use crate::base::error::failure;
use crate::process::{Command, Output};
use anyhow::{Context, Result};
use semver::Version;
use serde::Deserialize;
use std::time::Duration;

/// A line of `helm history`.
#[derive(Debug, Deserialize)]
pub struct Revision {
    pub revision: u32,
    /// Like `Fri Dec 25 11:24:52 2026`, in UTC.
    pub updated: String,
    pub status: String,
    /// `NAME-VERSION`.
    pub chart: String,
    #[serde(default, rename = "appVersion")]
    pub app_version: String,
    #[serde(default)]
    pub description: String,
}

impl Client<'_> {
    /// Finds out in seconds what any other command would wait minutes to say.
    pub fn check_tiller(&self) -> Result<()> {
        let output = self.ask(self.online(&["version"])?.args(["--server", "--short"]))?;
        let place = self
            .tiller
            .host
            .clone()
            .unwrap_or_else(|| format!("namespace {}", self.tiller.namespace));
        let server = super::detect::parse(&output.stdout).filter(|_| output.success).ok_or_else(|| {
            let tls = match self.tiller.tls {
                Some(_) => "that it uses TLS, and that each side trusts the other's certificate (`tiller_tls`)",
                None => "whether it demands TLS (`tiller_tls`)",
            };
            let words = errors::words(&output);
            let remedy = match errors::remedy_for_reaching_tiller(&words) {
                Some(remedy) => remedy.to_owned(),
                None => format!("a TLS mismatch looks the same as no Tiller: check that it runs, {tls}; `tiller_connection_timeout` allows more time"),
            };
            failure(format!("cannot reach Tiller at {place}: {words}"), remedy)
        })?;
        self.check_tiller_version(&server)
    }

    pub fn check_tiller_version(&self, server: &Version) -> Result<()> {
        let client = &self.helm.version;
        if (client.major, client.minor) <= (server.major, server.minor) {
            return Ok(());
        }
        Err(failure(
            format!("the Helm client {client} is newer than Tiller {server}, which refuses it"),
            format!(
                "upgrade Tiller (its `version`), or point `helm` at a {}.{} client",
                server.major, server.minor
            ),
        ))
    }

    /// Oldest first; empty if Tiller does not know the release.
    pub fn history(&self) -> Result<Vec<Revision>> {
        let output = self.ask(
            self.online(&["history"])?
                .args(["--output=json", self.name])
                .env("TZ", "UTC"),
        )?;
        if !output.success
            && output
                .stderr
                .contains(&format!("release: {:?} not found", self.name))
        {
            return Ok(Vec::new());
        }
        let text = self.answer(output)?;
        if text.trim().is_empty() {
            return Ok(Vec::new());
        }
        let mut history: Vec<Revision> =
            serde_json::from_str(&text).context("cannot read the output of `helm history`")?;
        history.sort_by_key(|line| line.revision);
        Ok(history)
    }

    /// `part` is `values` or `manifest`.
    pub fn get(&self, part: &str, revision: u32) -> Result<String> {
        let command = self
            .online(&["get", part])?
            .option("--revision", revision.to_string());
        self.answer(self.ask(command.arg(self.name))?)
    }

    pub fn release_namespace(&self) -> Result<String> {
        let exactly = format!("^{}$", self.name.replace('.', "\\."));
        let text = self.answer(self.ask(self.online(&["list"])?.args([
            "--all",
            "--output=json",
            &exactly,
        ]))?)?;
        let list: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
        let namespace = list
            .pointer("/Releases/0/Namespace")
            .and_then(|namespace| namespace.as_str());
        namespace
            .map(str::to_owned)
            .context("`helm list` does not show the release")
    }

    /// Removes the records of a release that is already deleted.
    pub fn purge(&self) -> Result<()> {
        self.answer(self.ask(self.online(&["delete"])?.args(["--purge", self.name]))?)
            .map(drop)
    }

    fn ask(&self, command: Command) -> Result<Output> {
        command.run(self.tiller.connection_timeout * 2 + Duration::from_secs(60))
    }

    fn answer(&self, output: Output) -> Result<String> {
        if output.success {
            Ok(output.stdout)
        } else {
            Err(self.failure(&output))
        }
    }

    /// Helm's words, with the remedy if they are known ones.
    pub fn failure(&self, output: &Output) -> anyhow::Error {
        super::failure::Failure::of(output).into_error(self.helm.uses_tiller())
    }
}
