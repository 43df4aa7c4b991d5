//! Terraform cancels with SIGKILL to tillerman alone, which runs no handler. So a small shell
//! process holds a pipe from us; when the pipe closes, it ends our children and removes our
//! temporary folder.

use anyhow::{Context, Result, anyhow};
use std::io::{PipeWriter, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// Reads `+GROUP` (stop it), `~GROUP` (let it finish) and `-GROUP` (it has ended).
/// Helm needs a moment after TERM to mark its revision failed, so KILL comes ten seconds later.
const SCRIPT: &str = r#"
trap '' INT TERM HUP
live=
while read -r news; do
  case $news in
  -*) rest=; for one in $live; do [ "${one#?}" = "${news#?}" ] || rest="$rest $one"; done; live=$rest ;;
  *) live="$live $news" ;;
  esac
done
for one in $live; do case $one in +*) kill -s TERM -- "-${one#?}" ;; esac; done
tries=0
for one in $live; do
  while kill -s 0 -- "-${one#?}" && [ $((tries += 1)) -le 100 ]; do sleep 0.1; done
  [ "$tries" -le 100 ] || kill -s KILL -- "-${one#?}"
done
rm -rf -- "$1"
"#;

/// A Unix socket's path must fit in about a hundred bytes.
const LONGEST_TEMP_PATH: usize = 60;

pub struct Guard {
    pipe: PipeWriter,
    folder: PathBuf,
}

static GUARD: OnceLock<Result<Guard, String>> = OnceLock::new();

pub fn get() -> Result<&'static Guard> {
    let guard = GUARD.get_or_init(|| start().map_err(|error| format!("{error:#}")));
    guard.as_ref().map_err(|cause| anyhow!("{cause}"))
}

/// Removes the temporary folder now, so that it is gone when we are.
pub fn shut_down() {
    if let Some(Ok(guard)) = GUARD.get() {
        let _ = std::fs::remove_dir_all(&guard.folder);
    }
}

fn start() -> Result<Guard> {
    let parent = std::path::absolute(std::env::temp_dir())
        .ok()
        .filter(|path| path.as_os_str().len() <= LONGEST_TEMP_PATH)
        .unwrap_or_else(|| PathBuf::from("/tmp"));
    let folder = parent.join(format!(
        "tillerman-{:016x}",
        getrandom::u64().map_err(|error| anyhow!("{error}"))?
    ));
    let (reader, pipe) = std::io::pipe()?;
    duct::cmd!("/bin/sh", "-c", SCRIPT, "tillerman-guard", &folder)
        .full_env([(
            "PATH",
            format!(
                "/usr/bin:/bin:{}",
                std::env::var("PATH").unwrap_or_default()
            ),
        )])
        .stdin_file(reader)
        .stdout_null()
        .stderr_null()
        .before_spawn(|command| {
            command.process_group(0);
            Ok(())
        })
        .start()
        .context("cannot start /bin/sh")?;
    // Only now, so that no kill can come between the folder and its guard.
    std::fs::DirBuilder::new()
        .mode(0o700)
        .create(&folder)
        .with_context(|| format!("cannot make a temporary folder in {}", parent.display()))?;
    Ok(Guard { pipe, folder })
}

impl Guard {
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn pipe(&self) -> RawFd {
        self.pipe.as_raw_fd()
    }

    pub fn forget(&self, group: u32) {
        let _ = (&self.pipe).write_all(format!("-{group}\n").as_bytes());
    }
}

/// Called by a child between fork and exec, so that no kill can come before it is known.
/// Only async-signal-safe calls are allowed there: nothing here allocates.
pub fn announce_self(pipe: RawFd, may_finish: bool) {
    let mut line = std::io::Cursor::new([0_u8; 16]);
    let mark = if may_finish { '~' } else { '+' };
    let _ = writeln!(line, "{mark}{}", std::process::id());
    // SAFETY: the position is within the buffer, and `pipe` stays open until exec.
    unsafe {
        libc::write(
            pipe,
            line.get_ref().as_ptr().cast(),
            line.position() as usize,
        )
    };
}
