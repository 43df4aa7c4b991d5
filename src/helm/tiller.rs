//! The Helm 2 commands that query Tiller.

use super::errors;
use super::release::Client;
use super::tiller_access::TillerAccess;
use crate::base::error::failure;
use crate::process::{Command, Output};
use anyhow::{Context, Result};
use semver::Version;
use serde::Deserialize;
use std::time::Duration;

impl TillerAccess {
    /// Returns the hint for a failure to reach Tiller. Helm's message is the same for every TLS
    /// mismatch, so the hint lists what to check.
    fn remedy(&self, message: &str) -> String {
        const BY_HAND: &str = "or run `kubectl port-forward` yourself and set `tiller_host`";
        if let Some(remedy) = errors::remedy_for_reaching_tiller(message) {
            return remedy.to_owned();
        }
        // Helm could not reach the API server although kubectl did, so the cause is a kubeconfig
        // setting that Helm 2 does not know.
        if message.contains("/api/v1/namespaces/") {
            return match message.contains("x509:") {
                true => format!(
                    "Helm 2 ignores `tls_server_name`: address the cluster by a name that is in its certificate, {BY_HAND}"
                ),
                false => format!(
                    "Helm 2 ignores `proxy_url`: if the cluster is behind a proxy, set HTTPS_PROXY, {BY_HAND}"
                ),
            };
        }
        let tls = match &self.tls {
            None => "whether it demands TLS (`tiller_tls`)".to_owned(),
            Some(tls) => {
                let host = self.host.as_deref().and_then(|it| it.rsplit_once(':'));
                let dialled = host.map_or("127.0.0.1", |(host, _)| host);
                format!(
                    "that each side trusts the other's certificate (`tiller_tls`), and that Tiller's is for {}, or else set `server_name` there to a name that it is for",
                    tls.server_name.as_deref().unwrap_or(dialled)
                )
            }
        };
        format!(
            "a TLS mismatch looks the same as no Tiller: check that it runs, {tls}; `tiller_connection_timeout` allows more time"
        )
    }
}

/// A line of `helm history`.
#[derive(Debug, Deserialize)]
pub struct HistoryLine {
    pub revision: u32,
    /// The time is like `Fri Dec 25 11:24:52 2026`, in UTC.
    pub updated: String,
    pub status: String,
    /// The chart is given as `NAME-VERSION`.
    pub chart: String,
    #[serde(default, rename = "appVersion")]
    pub app_version: String,
    #[serde(default)]
    pub description: String,
}

impl Client<'_> {
    /// Checks that Tiller answers and accepts this client. It fails within seconds, where other
    /// commands would wait for minutes.
    pub fn check_tiller(&self) -> Result<()> {
        let output = self.ask(self.online(&["version"])?.args(["--server", "--short"]))?;
        let place = self
            .tiller
            .host
            .clone()
            .unwrap_or_else(|| format!("namespace {}", self.tiller.namespace));
        let server = super::detect::parse(&output.stdout)
            .filter(|_| output.success)
            .ok_or_else(|| {
                let message = errors::message(&output);
                let remedy = self.tiller.remedy(&output.stderr);
                failure(format!("cannot reach Tiller at {place}: {message}"), remedy)
            })?;
        self.check_tiller_version(&server)
    }

    fn check_tiller_version(&self, server: &Version) -> Result<()> {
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

    /// Returns the revisions, oldest first. The list is empty if Tiller does not know the release.
    pub fn history(&self) -> Result<Vec<HistoryLine>> {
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
        let mut history: Vec<HistoryLine> =
            serde_json::from_str(&text).context("cannot read the output of `helm history`")?;
        history.sort_by_key(|line| line.revision);
        Ok(history)
    }

    /// Runs `helm get`. `part` is `values` or `manifest`.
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

    /// Rolls back to `revision` without hooks, only to store a new description.
    pub fn repeat(&self, revision: u32, description: &str) -> Result<()> {
        let command = self.online(&["rollback"])?.arg("--no-hooks");
        let command = command.option("--description", description);
        self.answer(self.ask(command.args([self.name, &revision.to_string()]))?)
            .map(drop)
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

    /// Makes the error for a failed Helm, with a hint if its message is a known one.
    pub fn failure(&self, output: &Output) -> anyhow::Error {
        super::failure::Failure::of(output).into_error(self.helm.uses_tiller())
    }
}
