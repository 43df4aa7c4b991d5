//! The Helm calls that bring an index or a chart, or check a signature.
//!
//! Each runs with a repository list and a cache of its own. So nothing of the user's is
//! changed, no `helm init` is needed, and calls at the same time cannot mix up their charts.

use super::repositories::{self, Access, Login};
use super::{Generation, Helm, errors};
use crate::base::deadline::Deadline;
use crate::base::error::{self, Advice, failure};
use crate::base::limits::{MIB, UNPACKED_BYTES, read_at_most};
use crate::process::scratch::{self, PrivateFile};
use crate::process::{Command, Output};
use crate::values;
use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fmt, fs};
use tempfile::TempDir;

/// The alias of the one repository that a call knows. Helm's errors show it.
const ALIAS: &str = "repository";
const CONFIG: &str = "repository/repositories.yaml";
const CACHE: &str = "repository/cache";
const DOWNLOADS: &str = "downloads";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Verify {
    /// Left out: Helm's default.
    pub keyring: Option<PathBuf>,
}

#[derive(Clone, Copy)]
pub struct Fetcher<'a> {
    pub helm: &'a Helm,
    /// The request's `helm_home`.
    pub home: Option<&'a Path>,
    pub deadline: Deadline,
}

/// A failed call. What it says has its secrets hidden, so it is known by [`raw_words`].
struct FetchFailure {
    shown: String,
    raw: String,
}

impl fmt::Display for FetchFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

impl fmt::Debug for FetchFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for FetchFailure {}

/// All that Helm printed, in lower case: to tell one failure from another, and never to print.
pub fn raw_message(error: &anyhow::Error) -> String {
    let raw = error::find::<FetchFailure>(error).map(|failed| failed.raw.as_str());
    (error::cause(error) + raw.unwrap_or_default()).to_lowercase()
}

/// Which version to pull, and whether to check its signature.
pub struct Pull<'a> {
    pub constraint: Option<String>,
    pub verify: Option<&'a Verify>,
}

impl Fetcher<'_> {
    /// The repository's index, once Helm has found it valid.
    pub fn index(&self, url: &str, access: &Access) -> Result<Vec<u8>> {
        let home = PrivateHome::new(self)?;
        let update = home.command_with(url, access)?.args(["repo", "update"]);
        let output = self.run(update)?;
        // Before Helm 4 a failure exits 0, unless given a flag that not every Helm has.
        if !home.index().exists() || output.stdout.contains("Unable to get an update") {
            return Err(update_failure(&output));
        }
        read_at_most(fs::File::open(home.index())?, UNPACKED_BYTES, "the index")
    }

    /// The archive that Helm chooses from `index`, which stands in for the repository's own.
    pub fn pull(
        &self,
        url: &str,
        access: &Access,
        index: &[u8],
        name: &str,
        pull: &Pull,
    ) -> Result<Vec<u8>> {
        let home = PrivateHome::new(self)?;
        // Its URLs may be signed.
        let command = link_private(home.command_with(url, access)?, index, &home.index())?;
        // Helm holds a download in a buffer that doubles, and would keep each earlier one. With
        // a whole index to parse, a limit would only make it slow.
        let limit = if index.len() < MIB { "64MiB" } else { "off" };
        let command = command.env("GOMEMLIMIT", limit);
        self.succeed(self.pull_command(&home, command, &format!("{ALIAS}/{name}"), pull))?;
        home.archive()
    }

    /// Whether `index` has a version in `range`, by the grammar of Helm 3 or 4. Nothing is fetched.
    pub fn has_version(&self, index: &[u8], range: &str) -> Result<bool> {
        let home = PrivateHome::new(self)?;
        let command = home.command_with("unused", &Access::default())?;
        let search = link_private(command, index, &home.index())?
            .args(["search", "repo", "--output=json"])
            .option("--version", range);
        let output = self.run(search)?;
        ensure!(output.success, errors::message(&output));
        Ok(output.stdout.contains('{'))
    }

    /// With no login in `access`, the user's own logins and credential helpers apply.
    pub fn pull_from_registry(
        &self,
        host: &str,
        reference: &str,
        access: &Access,
        pull: &Pull,
    ) -> Result<Vec<u8>> {
        let home = PrivateHome::new(self)?;
        let certificate = access.client_certificate.as_ref();
        let mut command = home.command();
        if let Some(login) = &access.login {
            let config = PrivateFile::new(registry_config(host, login).to_string())?;
            command = command
                .env("HELM_REGISTRY_CONFIG", config.path())
                .sharing(&config);
        }
        // An older Helm takes plain HTTP for granted on loopback, and has no flag for other hosts.
        let has_flag = self.helm.at_least(3, 13);
        let command = self
            .pull_command(&home, command, reference, pull)
            .flag_if("--plain-http", access.plain_http && has_flag)
            .option_if("--ca-file", access.ca_file.as_ref())
            .option_if("--cert-file", certificate.map(|(file, _)| file))
            .option_if("--key-file", certificate.map(|(_, file)| file));
        match self.succeed(command) {
            Err(error)
                if access.plain_http && !has_flag && raw_message(&error).contains("https://") =>
            {
                Err(error.hint("before Helm 3.13, `plain_http` works only for localhost"))
            }
            outcome => outcome.and_then(|()| home.archive()),
        }
    }

    /// Checks a copy of the bytes, so that those are what is signed whatever becomes of their file.
    pub fn verify(
        &self,
        name: &Path,
        archive: &[u8],
        provenance: &[u8],
        verify: &Verify,
    ) -> Result<()> {
        let home = PrivateHome::new(self)?;
        let path = home.path(DOWNLOADS).join(name);
        fs::write(&path, archive)?;
        fs::write(path.with_added_extension("prov"), provenance)?;
        let command = home.command().arg("verify").arg(path);
        self.succeed(command.option_if("--keyring", verify.keyring.as_ref()))
    }

    pub fn check_registry_support(&self, reference: &str, access: &Access) -> Result<()> {
        let needs = [
            (true, 9, "pull from an OCI registry"),
            (
                access.has_tls_files(),
                12,
                "use a CA file or a client certificate with a registry",
            ),
            (reference.contains('@'), 17, "pull a chart by its digest"),
        ];
        let mut unmet = needs
            .into_iter()
            .filter(|(needed, minor, _)| *needed && !self.helm.at_least(3, *minor));
        unmet.next().map_or(Ok(()), |(_, minor, what)| {
            let cause = format!("Helm {} cannot {what}", self.helm.version);
            Err(failure(cause, format!("set `helm` to Helm 3.{minor} or later")).bad_request())
        })
    }

    fn pull_command(
        &self,
        home: &PrivateHome,
        command: Command,
        reference: &str,
        pull: &Pull,
    ) -> Command {
        let (verb, constraint) = match self.helm.generation {
            Generation::Two => ("fetch", pull.constraint.as_deref().map(with_commas)),
            _ => ("pull", pull.constraint.clone()),
        };
        command
            .args([verb, reference])
            .option("--destination", home.path(DOWNLOADS))
            .option_if("--version", constraint)
            .flag_if("--verify", pull.verify.is_some())
            .option_if(
                "--keyring",
                pull.verify.and_then(|verify| verify.keyring.as_ref()),
            )
    }

    fn run(&self, command: Command) -> Result<Output> {
        command.run(self.deadline.remaining())
    }

    fn succeed(&self, command: Command) -> Result<()> {
        let output = self.run(command)?;
        if output.success {
            return Ok(());
        }
        // The index is fresh, and updating the user's would change nothing.
        let shown = errors::message(&output).replace(" (try 'helm repo update')", "");
        let raw = output
            .stderr
            .split_once("Error: ")
            .unwrap_or_default()
            .1
            .to_owned();
        Err(FetchFailure { shown, raw }.into())
    }
}

/// Laid out as Helm 2's home. Later Helms are told each of its parts.
struct PrivateHome<'a> {
    helm: &'a Helm,
    folder: TempDir,
}

impl<'a> PrivateHome<'a> {
    fn new(fetcher: &Fetcher<'a>) -> Result<Self> {
        let home = Self {
            helm: fetcher.helm,
            folder: scratch::dir()?,
        };
        fs::create_dir_all(home.path(CACHE))?;
        fs::create_dir(home.path(DOWNLOADS))?;
        // For downloaders, such as that of s3://.
        if let Some(users) = repositories::helm2_home(fetcher.home) {
            symlink(
                std::path::absolute(users)?.join("plugins"),
                home.path("plugins"),
            )?;
        }
        Ok(home)
    }

    fn path(&self, part: &str) -> PathBuf {
        self.folder.path().join(part)
    }

    fn index(&self) -> PathBuf {
        self.path(CACHE).join(format!("{ALIAS}-index.yaml"))
    }

    fn command(&self) -> Command {
        let command = self.helm.command();
        match self.helm.generation {
            Generation::Two => command.env("HELM_HOME", self.folder.path()),
            _ => command
                .env("HELM_REPOSITORY_CONFIG", self.path(CONFIG))
                .env("HELM_REPOSITORY_CACHE", self.path(CACHE))
                .env("HELM_CONTENT_CACHE", self.path("content")),
        }
    }

    /// A command that knows one repository.
    fn command_with(&self, url: &str, access: &Access) -> Result<Command> {
        let file = repositories::file_with(ALIAS, url, access, &self.index());
        link_private(
            self.command(),
            values::to_yaml(&file).as_bytes(),
            &self.path(CONFIG),
        )
    }

    fn archive(&self) -> Result<Vec<u8>> {
        let saved = fs::read_dir(self.path(DOWNLOADS))?
            .flatten()
            .map(|entry| entry.path());
        // The other file, if there is one, has this name and then `.prov`.
        let path = saved.min().context("Helm succeeded, but saved no chart")?;
        read_at_most(fs::File::open(path)?, UNPACKED_BYTES, "the download")
    }
}

/// Helm 2 takes `>=1, <2`, but not `>=1 <2`.
fn with_commas(range: &str) -> String {
    let mut spelt = String::new();
    for word in range.split_whitespace() {
        let after_version = spelt.ends_with(|c: char| c.is_alphanumeric() || c == '*');
        if after_version && !word.starts_with([',', '|', '-']) {
            spelt.push(',');
        }
        spelt.extend([" ", word]);
    }
    spelt.trim_start().to_owned()
}

/// Puts a link at a path that Helm insists on, to content that is not on disk.
fn link_private(command: Command, content: &[u8], path: &Path) -> Result<Command> {
    let file = PrivateFile::new(content)?;
    symlink(file.path(), path)?;
    Ok(command.sharing(&file))
}

/// The cause is on stdout, on the line after `...Unable to get an update from …`.
fn update_failure(output: &Output) -> anyhow::Error {
    let after = output.stdout.split_once("):\n\t").map(|(_, after)| after);
    let cause = after.and_then(|after| after.split("\nUpdate Complete").next());
    let shown = cause.map_or_else(|| errors::message(output), errors::clean);
    let raw = cause.unwrap_or(&output.stderr).to_owned();
    FetchFailure { shown, raw }.into()
}

fn registry_config(host: &str, login: &Login) -> Value {
    let pair = format!("{}:{}", login.username, login.password.expose());
    let auth = json!({"auth": BASE64_STANDARD.encode(pair)});
    match host {
        // Docker Hub's login goes by this older name.
        "docker.io" | "registry-1.docker.io" => {
            json!({"auths": {host: auth, "https://index.docker.io/v1/": auth}})
        }
        _ => json!({"auths": {host: auth}}),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn helm_2_gets_a_comma_between_the_conditions_of_a_range() {
        assert_eq!(with_commas(">=1.0 <2.0"), ">=1.0, <2.0");
        assert_eq!(
            with_commas(">= 1.*  != 1.2.0-rc || ^3"),
            ">= 1.*, != 1.2.0-rc || ^3"
        );
        for range in ["1.2.3", ">=1, <2", ">=1 , <2", "1.0 - 2.0", "^1 || ~ 2"] {
            assert_eq!(with_commas(range), range);
        }
    }
}
