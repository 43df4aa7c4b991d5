//! All requests of a run go through one `kubectl proxy`, on a socket that only this user can open.
//! kubectl does the authenticating; a request then costs no process.

use super::sharing::{SOCKET, SharedProxy};
use crate::base::deadline::Deadline;
use crate::base::digest::Digest;
use crate::base::error::failure;
use crate::process::scratch::{self, PrivateFile};
use crate::process::{Child, Command, Program};
use anyhow::{Result, bail};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::Duration;
use tempfile::TempDir;

/// How a child process finds the cluster. kubectl and Helm always get the same one.
#[derive(Clone, Debug)]
pub enum Kubeconfig {
    /// The context is always named, so that a `kubectl config use-context` during the run changes
    /// nothing.
    Files {
        paths: Vec<PathBuf>,
        context: String,
    },
    Inline(PrivateFile),
    /// The child uses the service account of the pod that tillerman runs in.
    InCluster,
}

impl Kubeconfig {
    /// `context_flag` is the program's name for the flag that chooses a context.
    pub fn configure(&self, command: Command, context_flag: &str) -> Result<Command> {
        // KUBECONFIG is left set, because a credential plugin may read it. `--kubeconfig` overrides
        // it for the child itself.
        let command = command.env_without(|name| name == "KUBERNETES_MASTER");
        Ok(match self {
            Self::Files { paths, context } => {
                let command = command.option(context_flag, context);
                match paths.as_slice() {
                    // A single path is passed as a flag, because it may contain the ':' that
                    // separates the entries of KUBECONFIG.
                    [only] => command.option("--kubeconfig", only),
                    several => command.env("KUBECONFIG", std::env::join_paths(several)?),
                }
            }
            Self::Inline(file) => command.option("--kubeconfig", file.path()).sharing(file),
            Self::InCluster => command,
        })
    }
}

/// Returns the name under which a kubectl proxy is shared. Two runs get the same name only if they
/// have the same parent process and would start an identical kubectl.
pub fn offer_name(kubectl: &Program, kubeconfig: &Kubeconfig) -> Option<String> {
    let (paths, context) = match kubeconfig {
        Kubeconfig::Files { paths, context } => (paths.clone(), context.as_str()),
        Kubeconfig::Inline(file) => (vec![file.path()], ""),
        Kubeconfig::InCluster => (Vec::new(), ""),
    };
    let mut digest = Digest::default();
    digest
        .add(std::os::unix::process::parent_id().to_be_bytes())
        .add(std::env::current_dir().ok()?.as_os_str().as_encoded_bytes())
        .add(kubectl.path().as_os_str().as_encoded_bytes())
        .add(context);
    for path in paths {
        digest.add(path.as_os_str().as_encoded_bytes());
        digest.add(std::fs::read(path).ok()?);
    }
    for (name, value) in std::env::vars_os() {
        digest.add(name.as_encoded_bytes());
        digest.add(value.as_encoded_bytes());
    }
    Some(format!("kubectl-{}", digest.finish()))
}

pub struct Proxy {
    child: Child,
    folder: TempDir,
    offer: Option<SharedProxy>,
    /// This keeps the thread that started kubectl alive, since kubectl dies with that thread.
    _starter: mpsc::Sender<()>,
    /// This is how many bytes kubectl had printed when the server last answered.
    settled: AtomicUsize,
}

impl Proxy {
    /// Starts kubectl. With an `offer_name`, other runs may send their reads through it.
    pub fn start(
        kubectl: &Program,
        kubeconfig: &Kubeconfig,
        offer_name: Option<&str>,
    ) -> Result<Self> {
        let folder = scratch::dir()?;
        let offer = offer_name.and_then(|name| SharedProxy::make(name, folder.path()));
        let command = kubectl
            .command()
            // kubectl's default would reject `namespaces/pods/secrets/executor` as an exec into a
            // pod.
            .args(["proxy", "--accept-hosts=.*", "--reject-paths=^$"])
            .option("--unix-socket", folder.path().join(SOCKET))
            .env("KUBERC", "off")
            .dying_with_this_thread();
        let command = kubeconfig.configure(command, "--context")?;
        let ((tell, started), (_starter, dropped)) = (mpsc::channel(), mpsc::channel());
        std::thread::Builder::new().spawn(move || {
            let _ = tell.send(command.start());
            let _ = dropped.recv();
        })?;
        Ok(Self {
            child: started.recv()??,
            folder,
            offer,
            _starter,
            settled: AtomicUsize::new(0),
        })
    }

    /// Opens a new connection, and waits for kubectl to listen if it has only just started.
    pub fn connect(&self) -> Result<UnixStream> {
        let deadline = Deadline::after(Duration::from_secs(60));
        loop {
            if let Ok(stream) = UnixStream::connect(self.folder.path().join(SOCKET)) {
                return Ok(stream);
            }
            if let Some(ended) = self.child.wait(Duration::ZERO)? {
                let message = match ended.stderr.trim() {
                    "" => "it printed no error",
                    message => message,
                };
                return Err(scratch::blame_if_full(failure(
                    format!("kubectl stopped: {message}"),
                    "check the connection settings, and that `kubectl` names a real kubectl",
                )));
            }
            if deadline.passed() {
                bail!(
                    "kubectl proxy did not start within {}s",
                    deadline.length().as_secs()
                );
            }
            // The pause grows, because ten modules that each poll every millisecond slow down the
            // kubectls that they wait for.
            deadline.sleep((deadline.elapsed() / 8).max(Duration::from_millis(4)))?;
        }
    }

    /// Returns the last lines that kubectl or its credential plugin printed. An old kubectl says
    /// nowhere else why a request failed.
    pub fn last_log_lines(&self) -> String {
        let log = self.child.stderr_so_far().unwrap_or_default();
        let newest = log.lines().next_back();
        let is_wanted = |line: &&str| without_log_prefix(line) == *line || Some(*line) == newest;
        last_lines(log.lines().filter(is_wanted).map(without_log_prefix))
    }

    /// What a credential plugin has printed since the server last answered.
    pub fn prompt(&self) -> Option<String> {
        let log = self.child.stderr_so_far().ok()?;
        let lines = log.get(self.settled.load(Ordering::Relaxed)..)?.lines();
        let message = last_lines(lines.filter(|line| without_log_prefix(line) == *line));
        Some(message).filter(|message| !message.is_empty())
    }

    pub fn forget_prompt(&self) {
        let printed = self.child.stderr_so_far().map_or(0, |log| log.len());
        self.settled.store(printed, Ordering::Relaxed);
    }
}

fn last_lines<'a>(lines: impl DoubleEndedIterator<Item = &'a str>) -> String {
    let mut last = Vec::new();
    for line in lines.rev().map(str::trim).take(100) {
        if !line.is_empty() && !last.contains(&line) && last.len() < 8 {
            last.insert(0, line);
        }
    }
    last.join("; ")
}

impl Drop for Proxy {
    fn drop(&mut self) {
        drop(self.offer.take());
        self.child.kill();
    }
}

/// Drops a klog prefix such as `E0102 15:04:05.000000 123 file.go:12] `.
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
