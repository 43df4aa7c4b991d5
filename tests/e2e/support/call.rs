//! Running a program, to its end or in the background.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::{Outcome, eventually};

/// Longer than tillerman's default timeout, so that its own message is seen first.
const LONGEST_RUN: Duration = Duration::from_secs(360);

/// A run that has not begun. Stdin is empty unless it is given.
#[derive(Clone)]
#[must_use = "nothing happens until `run` or `spawn`"]
pub struct Call {
    program: PathBuf,
    args: Vec<OsString>,
    environment: BTreeMap<OsString, OsString>,
    folder: PathBuf,
    stdin: Vec<u8>,
}

impl Call {
    pub(super) fn new(
        program: PathBuf,
        environment: BTreeMap<OsString, OsString>,
        folder: PathBuf,
    ) -> Self {
        Self {
            program,
            args: Vec::new(),
            environment,
            folder,
            stdin: Vec::new(),
        }
    }

    pub fn arg(self, arg: impl Into<OsString>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.environment.insert(name.into(), value.into());
        self
    }

    pub fn env_remove(mut self, name: &str) -> Self {
        self.environment.remove(&OsString::from(name));
        self
    }

    pub fn current_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = folder.into();
        self
    }

    pub fn stdin(mut self, content: impl Into<Vec<u8>>) -> Self {
        self.stdin = content.into();
        self
    }

    /// For what this type does not offer, such as a terminal on stdin.
    pub fn to_command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.args).current_dir(&self.folder);
        command.env_clear().envs(&self.environment);
        command
    }

    pub fn run(self) -> Outcome {
        self.spawn().wait()
    }

    pub fn spawn(self) -> Running {
        // Files, since a pipe would stay open for as long as any orphan lives.
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        let label = format!("{} {:?}", self.program.display(), self.args);
        let mut child = self
            .to_command()
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(stdout.try_clone().unwrap())
            .stderr(stderr.try_clone().unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {label}: {error}"));
        let mut stdin = child.stdin.take().unwrap();
        // A program may rightly end without reading it all.
        std::thread::spawn(move || stdin.write_all(&self.stdin));
        Running {
            label,
            child,
            stdout,
            stderr,
        }
    }
}

/// A program at work, as the leader of a new process group. Dropping it early kills that group.
pub struct Running {
    label: String,
    child: Child,
    stdout: File,
    stderr: File,
}

impl Running {
    pub fn pid(&self) -> i32 {
        self.child.id().try_into().unwrap()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Stdout and then stderr, so far.
    pub fn output(&self) -> String {
        text_of(&self.stdout) + &text_of(&self.stderr)
    }

    /// Waits until the program has printed `text`, and fails if it ends without.
    #[track_caller]
    pub fn wait_for_output(&mut self, text: &str) {
        eventually(&format!("{} to print {text:?}", self.label), || {
            !self.is_running() || self.output().contains(text)
        });
        let output = self.output();
        assert!(output.contains(text), "ended without {text:?}:\n{output}");
    }

    /// Signals the program alone, such as with `libc::SIGTERM`.
    pub fn signal(&mut self, signal: i32) {
        self.send(self.pid(), signal);
    }

    /// Signals its whole process group, as a terminal's Ctrl-C or a cancelled CI job does.
    pub fn signal_group(&mut self, signal: i32) {
        self.send(-self.pid(), signal);
    }

    fn send(&mut self, target: i32, signal: i32) {
        if self.is_running() {
            // SAFETY: `kill` takes no pointers. The child is not reaped, so the id is still its own.
            unsafe { libc::kill(target, signal) };
        }
    }

    /// SIGKILL to the program alone, as Terraform cancels.
    pub fn kill(mut self) -> Outcome {
        self.signal(libc::SIGKILL);
        self.wait()
    }

    pub fn wait(mut self) -> Outcome {
        let started = Instant::now();
        while self.is_running() {
            let waited = started.elapsed();
            assert!(
                waited < LONGEST_RUN,
                "{} hangs:\n{}",
                self.label,
                self.output()
            );
            std::thread::sleep(
                (waited / 20).clamp(Duration::from_millis(2), Duration::from_millis(50)),
            );
        }
        Outcome {
            command: self.label.clone(),
            code: self.child.wait().unwrap().code(),
            stdout: text_of(&self.stdout),
            stderr: text_of(&self.stderr),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.signal_group(libc::SIGKILL);
        let _ = self.child.wait();
    }
}

/// Reads without moving the offset, which the writer shares.
fn text_of(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len().try_into().unwrap()];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}
