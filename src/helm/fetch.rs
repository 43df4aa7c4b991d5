//! The Helm calls that download an index or a chart, or check a signature.
//!
//! Each call has its own repository list and cache. That way the user's files are not changed, no
//! `helm init` is needed, and parallel calls cannot mix up their charts.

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

/// Each call's one repository has this alias, which appears in Helm's errors.
const ALIAS: &str = "repository";
const CONFIG: &str = "repository/repositories.yaml";
const CACHE: &str = "repository/cache";
const DOWNLOADS: &str = "downloads";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Verify {
    /// Without a keyring, Helm uses its default one.
    pub keyring: Option<PathBuf>,
}

#[derive(Clone, Copy)]
pub struct Fetcher<'a> {
    pub helm: &'a Helm,
    /// The request's `helm_home`.
    pub home: Option<&'a Path>,
    pub deadline: Deadline,
}

/// The error of a failed Helm call. Secrets are hidden in its message, so use [`raw_message`] to
/// classify it.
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

/// Returns Helm's original message in lower case. It may hold secrets, so use it only to classify a
/// failure.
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
    /// Downloads the repository's index with `helm repo update`, which also validates it.
    pub fn index(&self, url: &str, access: &Access) -> Result<Vec<u8>> {
        let home = PrivateHome::new(self)?;
        let update = home.command_with(url, access)?.args(["repo", "update"]);
        let output = self.run(update)?;
        // Before Helm 4, a failed update exits with 0 unless it gets a flag that not every Helm
        // has.
        if !home.index().exists() || output.stdout.contains("Unable to get an update") {
            return Err(update_failure(&output));
        }
        read_at_most(fs::File::open(home.index())?, UNPACKED_BYTES, "the index")
    }

    /// Downloads the archive that Helm chooses from `index`, which it uses in place of the
    /// repository's own index.
    pub fn pull(
        &self,
        url: &str,
        access: &Access,
        index: &[u8],
        name: &str,
        pull: &Pull,
    ) -> Result<Vec<u8>> {
        let home = PrivateHome::new(self)?;
        // The index is kept off the disk, because its URLs may hold signatures.
        let command = link_private(home.command_with(url, access)?, index, &home.index())?;
        // Helm downloads into a buffer that doubles, and without a memory limit it keeps each
        // earlier one. If it must also parse a large index, a limit would only slow it down.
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

    /// Pulls from an OCI registry. If `access` has no login, Helm uses the user's own logins and
    /// credential helpers.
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
        // Before 3.13, Helm has no `--plain-http`, and uses plain HTTP only for loopback addresses.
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

    /// Verifies a private copy of the archive, so that the bytes that are checked are the ones that
    /// will be installed.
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
        // Helm's advice is removed, because the index is fresh and updating the user's would change
        // nothing.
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

/// A temporary Helm home with Helm 2's layout. Helm 3 and 4 get the path of each part in a
/// variable.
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
        // The user's plugins are linked in, because they include downloaders such as the one for
        // s3://.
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

    /// Returns a Helm command that knows only this repository.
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
        // The only other file here can be the archive's `.prov` file, whose name sorts after the
        // archive's.
        let path = saved.min().context("Helm succeeded, but saved no chart")?;
        read_at_most(fs::File::open(path)?, UNPACKED_BYTES, "the download")
    }
}

/// Puts commas between the parts of a range, because Helm 2 accepts `>=1, <2` but not `>=1 <2`.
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

/// Makes `path` a link to a private file with `content`, for a secret that Helm reads only from
/// that path.
fn link_private(command: Command, content: &[u8], path: &Path) -> Result<Command> {
    let file = PrivateFile::new(content)?;
    symlink(file.path(), path)?;
    Ok(command.sharing(&file))
}

/// Makes the error of a failed `helm repo update`. Helm prints the cause on stdout, on the line
/// after `...Unable to get an update from …`.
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
        // Helm looks up Docker Hub's login under this older address.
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
