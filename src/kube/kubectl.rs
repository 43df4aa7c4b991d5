//! All requests of a run go through one `kubectl proxy`, on a socket that only this user can open.
//! kubectl does the authenticating; a request then costs no process.

use crate::base::deadline::Deadline;
use crate::base::error::failure;
use crate::process::scratch::{self, PrivateFile};
use crate::process::{Child, Command, Program};
use anyhow::{Result, bail};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;
use tempfile::TempDir;

/// How a child finds the cluster. kubectl and Helm always get the same one.
#[derive(Clone, Debug)]
pub enum Kubeconfig {
    /// The context is always named, so that a `use-context` meanwhile changes nothing.
    Files {
        paths: Vec<PathBuf>,
        context: String,
    },
    Inline(PrivateFile),
    /// The service account of the pod that we run in.
    InCluster,
}

impl Kubeconfig {
    /// `context_flag` is the program's name for the flag that chooses a context.
    pub fn configure(&self, command: Command, context_flag: &str) -> Result<Command> {
        let command =
            command.env_without(|name| matches!(name, "KUBECONFIG" | "KUBERNETES_MASTER"));
        Ok(match self {
            Self::Files { paths, context } => {
                let command = command.option(context_flag, context);
                match paths.as_slice() {
                    // A path may hold the ':' that separates the variable's entries.
                    [only] => command.option("--kubeconfig", only),
                    several => command.env("KUBECONFIG", std::env::join_paths(several)?),
                }
            }
            Self::Inline(file) => command.option("--kubeconfig", file.path()).sharing(file),
            Self::InCluster => command,
        })
    }
}

pub struct Proxy {
    child: Child,
    folder: TempDir,
}

impl Proxy {
    pub fn start(kubectl: &Program, kubeconfig: &Kubeconfig) -> Result<Self> {
        let folder = scratch::dir()?;
        let command = kubectl
            .command()
            // The default would reject `namespaces/pods/secrets/executor` as an exec into a pod.
            .args(["proxy", "--accept-hosts=.*", "--reject-paths=^$"])
            .option("--unix-socket", folder.path().join("api"))
            .env("KUBERC", "off");
        let child = kubeconfig.configure(command, "--context")?.start()?;
        Ok(Self { child, folder })
    }

    /// A new connection. The first waits until kubectl listens.
    pub fn connect(&self) -> Result<UnixStream> {
        let deadline = Deadline::after(Duration::from_secs(60));
        loop {
            if let Ok(stream) = UnixStream::connect(self.folder.path().join("api")) {
                return Ok(stream);
            }
            if let Some(ended) = self.child.wait(Duration::ZERO)? {
                let words = match ended.stderr.trim() {
                    "" => "it printed no error",
                    words => words,
                };
                return Err(failure(
                    format!("kubectl stopped: {words}"),
                    "check the connection settings, and that `kubectl` names a real kubectl",
                ));
            }
            if deadline.passed() {
                bail!(
                    "kubectl proxy did not start within {}s",
                    deadline.length().as_secs()
                );
            }
            // Ten modules that each look every millisecond slow down the kubectls they wait for.
            deadline.sleep((deadline.elapsed() / 8).max(Duration::from_millis(4)))?;
        }
    }

    /// The last lines that kubectl or its credential plugin printed. An old kubectl says only
    /// there why a request failed.
    pub fn last_words(&self) -> String {
        let log = self.child.stderr_so_far().unwrap_or_default();
        let mut lines: Vec<&str> = log.lines().rev().take(3).map(without_log_prefix).collect();
        lines.reverse();
        lines.dedup();
        lines.join("; ")
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.child.signal(libc::SIGKILL);
    }
}

/// Drops `E0102 15:04:05.000000 123 file.go:12] `.
fn without_log_prefix(line: &str) -> &str {
    match line.split_once("] ") {
        Some((prefix, rest)) if prefix.contains(".go:") => rest,
        _ => line,
    }
}

/// kubectl's own version, such as `v1.34.3`.
pub fn version(kubectl: &Program) -> Result<String> {
    let command = kubectl
        .command()
        .args(["version", "--client", "--output=json"]);
    let output = command.run(Duration::from_secs(30))?;
    let report: serde_json::Value = serde_json::from_str(&output.stdout).unwrap_or_default();
    match report
        .pointer("/clientVersion/gitVersion")
        .and_then(|version| version.as_str())
    {
        Some(version) => Ok(version.to_owned()),
        None => bail!("{} does not answer like kubectl", kubectl.path().display()),
    }
}
