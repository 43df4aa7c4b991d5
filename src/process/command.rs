//! Builds, starts and waits for child processes.

use super::guard;
use super::scratch::{self, PrivateFile};
use crate::base::deadline::{self, Deadline};
use crate::base::error::failure;
use crate::base::{folders, limits, progress, secret};
use anyhow::{Context, Result, bail};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Pid, Signal, kill_process_group};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A child gets this long between TERM and KILL, because Helm marks its revision as failed before
/// it exits.
const GRACE: Duration = Duration::from_secs(10);
/// A child gets only this long if it must be gone before the release's lease ends.
const URGENT_GRACE: Duration = Duration::from_secs(4);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Program {
    /// Messages call the program by this name, which is its field in the request.
    name: &'static str,
    path: PathBuf,
}

impl Program {
    /// Finds the program `given` in the request's `field`. Without one, it looks on PATH for a
    /// program named like the field.
    pub fn find(field: &'static str, given: Option<&str>) -> Result<Self> {
        let wanted = given.unwrap_or(field);
        let path = if wanted.contains('/') {
            Some(folders::expand(wanted))
                .filter(|path| is_executable(path))
                .ok_or_else(|| {
                    failure(
                        format!("there is no program at {wanted}"),
                        format!("correct `{field}`, and check that the file is executable"),
                    )
                })?
        } else {
            std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
                .filter(|folder| !folder.as_os_str().is_empty())
                .map(|folder| folder.join(wanted))
                .find(|path| is_executable(path))
                .ok_or_else(|| {
                    failure(
                        format!("the program {wanted} was not found on PATH"),
                        format!("install it where Terraform runs, or give its path in `{field}`"),
                    )
                })?
        };
        Ok(Self {
            name: field,
            path: std::path::absolute(path)?,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn command(&self) -> Command {
        let inherited = std::env::vars_os()
            .filter(|(name, _)| !secret::is_secret_variable(&name.to_string_lossy()));
        Command {
            program: self.clone(),
            arguments: Vec::new(),
            environment: inherited.collect(),
            input: Vec::new(),
            shared: Vec::new(),
            may_finish: false,
            dies_with_thread: false,
            saves_memory: false,
        }
    }
}

fn is_executable(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

#[derive(Clone)]
#[must_use]
pub struct Command {
    program: Program,
    arguments: Vec<OsString>,
    environment: BTreeMap<OsString, OsString>,
    input: Vec<u8>,
    shared: Vec<PrivateFile>,
    may_finish: bool,
    dies_with_thread: bool,
    saves_memory: bool,
}

impl Command {
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.arguments.push(argument.as_ref().to_owned());
        self
    }

    pub fn args(self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        arguments.into_iter().fold(self, Self::arg)
    }

    /// Adds `--name=value` as one argument, so that the value cannot be taken for a flag.
    pub fn option(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        let mut word = OsString::from(format!("{name}="));
        word.push(value);
        self.arg(word)
    }

    pub fn option_if(self, name: &str, value: Option<impl AsRef<OsStr>>) -> Self {
        match value {
            Some(value) => self.option(name, value),
            None => self,
        }
    }

    pub fn flag_if(self, flag: &str, wanted: bool) -> Self {
        self.args(wanted.then_some(flag))
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.environment
            .insert(name.into(), value.as_ref().to_owned());
        self
    }

    pub fn env_without(mut self, unwanted: impl Fn(&str) -> bool) -> Self {
        self.environment
            .retain(|name, _| !unwanted(&name.to_string_lossy()));
        self
    }

    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    /// Lets the child open `file.path()`.
    pub fn sharing(mut self, file: &PrivateFile) -> Self {
        self.shared.push(file.clone());
        self
    }

    /// Lets the child finish if tillerman is stopped. Use it for short work that TERM would leave
    /// half done.
    pub fn uninterrupted(mut self) -> Self {
        self.may_finish = true;
        self
    }

    /// Makes the kernel kill the child when this thread ends, which works only on Linux. A server
    /// needs this, since it would run forever if the guard were killed along with tillerman.
    pub fn dying_with_this_thread(mut self) -> Self {
        self.dies_with_thread = true;
        self
    }

    /// Leaves Go's garbage collector at its default. Use it for a child that mostly waits, and so
    /// would gain nothing from rarer collections.
    pub fn saving_memory(mut self) -> Self {
        self.saves_memory = true;
        self
    }

    /// Runs to the end. An exit code other than 0 is no error here: see `Output::success`.
    pub fn run(self, timeout: Duration) -> Result<Output> {
        self.run_watching(timeout, || Ok(()))
    }

    /// Like `run`, but calls `watch` ten times a second, and stops the child if that fails.
    pub fn run_watching(
        self,
        timeout: Duration,
        mut watch: impl FnMut() -> Result<()>,
    ) -> Result<Output> {
        let deadline = Deadline::after(timeout);
        let subcommand = self.arguments.first().map(|word| word.to_string_lossy());
        let what = format!("{} {}", self.program.name, subcommand.unwrap_or_default());
        let child = self.start()?;
        loop {
            if let Some(output) = child.wait(Duration::from_millis(100))? {
                return Ok(output);
            }
            deadline::check_interrupt()?;
            if deadline.passed() {
                bail!(
                    "`{what}` did not finish within {}s, and was stopped",
                    timeout.as_secs()
                );
            }
            if let Err(error) = watch() {
                child.stop(URGENT_GRACE);
                return Err(error);
            }
        }
    }

    pub fn start(mut self) -> Result<Child> {
        deadline::check_interrupt()?;
        // With Go's default, kubectl and Helm spend a quarter of their short lives collecting
        // garbage.
        if !self.saves_memory {
            self.environment
                .entry("GOGC".into())
                .or_insert("400".into());
        }
        progress::debug(|| {
            let words = self.arguments.iter().map(|word| word.to_string_lossy());
            format!(
                "run {} {}",
                self.program.path.display(),
                words.collect::<Vec<_>>().join(" ")
            )
        });
        let (guard, shared) = (guard::get()?, self.shared.clone());
        let (may_finish, dies_with_thread) = (self.may_finish, self.dies_with_thread);
        // The child writes to files and not to pipes. If tillerman is killed, a pipe would kill
        // Helm with SIGPIPE as it reports the cancellation, before it has marked its revision as
        // failed.
        let (stdout, stderr) = (scratch::unnamed(b"")?, scratch::unnamed(b"")?);
        let expression = duct::cmd(&self.program.path, &self.arguments)
            .full_env(&self.environment)
            .stdin_file(scratch::unnamed(&self.input)?)
            .stdout_file(stdout.try_clone()?)
            .stderr_file(stderr.try_clone()?)
            .unchecked()
            .before_spawn(move |command| {
                let shared = shared.clone();
                let prepare = move || {
                    guard.announce_self(may_finish);
                    if dies_with_thread {
                        #[cfg(target_os = "linux")]
                        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
                    }
                    for descriptor in shared.iter().filter_map(PrivateFile::descriptor) {
                        fcntl_setfd(descriptor, FdFlags::empty())?;
                    }
                    Ok(())
                };
                // SAFETY: `prepare` makes only async-signal-safe calls, and allocates nothing.
                #[expect(unsafe_code, reason = "nothing safe runs between fork and exec")]
                unsafe {
                    command.process_group(0).pre_exec(prepare)
                };
                Ok(())
            });
        let handle = expression
            .start()
            .with_context(|| format!("cannot start {}", self.program.path.display()))?;
        Ok(Child {
            handle,
            stdout,
            stderr,
            may_finish,
            _shared: self.shared,
        })
    }
}

/// A running program in a process group of its own. Dropping it stops the group.
pub struct Child {
    handle: duct::Handle,
    stdout: File,
    stderr: File,
    may_finish: bool,
    _shared: Vec<PrivateFile>,
}

impl Child {
    /// Returns the child's output if it ends within `patience`.
    pub fn wait(&self, patience: Duration) -> Result<Option<Output>> {
        let Some(ended) = self.handle.wait_timeout(patience)? else {
            return Ok(None);
        };
        Ok(Some(Output {
            success: ended.status.success(),
            killed: ended.status.code().is_none(),
            stdout: contents(&self.stdout)?,
            stderr: self.stderr_so_far()?,
        }))
    }

    pub fn stderr_so_far(&self) -> Result<String> {
        contents(&self.stderr)
    }

    pub fn kill(&self) {
        self.signal(Signal::KILL);
    }

    fn signal(&self, signal: Signal) {
        let ids = self.handle.pids().into_iter();
        for group in ids.filter_map(|id| Pid::from_raw(id.try_into().ok()?)) {
            let _ = kill_process_group(group, signal);
        }
    }

    fn stop(&self, grace: Duration) {
        self.signal(Signal::TERM);
        if !self.ends_within(grace) {
            self.kill();
            self.ends_within(GRACE);
        }
    }

    fn ends_within(&self, patience: Duration) -> bool {
        !matches!(self.handle.wait_timeout(patience), Ok(None))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let patience = if self.may_finish {
            GRACE
        } else {
            Duration::ZERO
        };
        if !self.ends_within(patience) {
            self.stop(GRACE);
        }
        if let Ok(guard) = guard::get() {
            self.handle
                .pids()
                .into_iter()
                .for_each(|group| guard.forget(group));
        }
    }
}

/// Reads the file without moving its offset, which the child shares.
fn contents(file: &File) -> Result<String> {
    let length = usize::try_from(file.metadata()?.len())?;
    if length > limits::UNPACKED_BYTES {
        bail!(
            "a program printed more than the limit of {} MiB",
            limits::UNPACKED_BYTES / limits::MIB
        );
    }
    let mut bytes = vec![0; length];
    file.read_exact_at(&mut bytes, 0)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub struct Output {
    pub success: bool,
    /// A signal ended the child.
    pub killed: bool,
    pub stdout: String,
    pub stderr: String,
}
