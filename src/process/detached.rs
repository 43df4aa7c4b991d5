//! Starts the shell scripts that outlive tillerman.

use anyhow::{Context, Result};
use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::Path;

pub struct Script {
    /// The name under which `ps` shows the script.
    pub name: &'static str,
    pub text: &'static str,
}

impl Script {
    /// Starts the script in `folder`, with `argument` as `$1`. It has a process group of its own, so
    /// that a signal to tillerman's group does not reach it.
    pub fn start(
        &self,
        folder: &Path,
        argument: impl AsRef<OsStr>,
        stdin: impl Into<OwnedFd>,
    ) -> Result<()> {
        let path = std::env::var("PATH").unwrap_or_default();
        duct::cmd!("/bin/sh", "-c", self.text, self.name, argument.as_ref())
            .dir(folder)
            .full_env([("PATH", format!("/usr/bin:/bin:{path}"))])
            .stdin_file(stdin.into())
            .stdout_null()
            .stderr_null()
            .before_spawn(|command| {
                command.process_group(0);
                Ok(())
            })
            .start()
            .context("cannot start /bin/sh")?;
        Ok(())
    }
}
