//! The guard, a small shell process that cleans up after tillerman is killed.
//!
//! Terraform cancels by sending SIGKILL to tillerman alone, so no handler can run. The guard reads
//! a pipe from tillerman, and when that pipe closes it ends tillerman's children and removes the
//! temporary folder.

use super::detached::Script;
use crate::base::error::failure;
use crate::base::folders;
use anyhow::{Context, Result, anyhow};
use std::io::{PipeWriter, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// The script reads the lines `+GROUP` (stop this process group), `~GROUP` (let it finish) and
/// `-GROUP` (it has ended). It sends KILL ten seconds after TERM, because Helm needs a moment to
/// mark its revision as failed. It writes `kill -SIGNAL -GROUP`, the only form that both BusyBox
/// and dash accept.
const SCRIPT: Script = Script {
    name: "tillerman-guard",
    text: r#"
trap '' INT TERM HUP
live=
while read -r news; do
  case $news in
  -*) rest=; for one in $live; do [ "${one#?}" = "${news#?}" ] || rest="$rest $one"; done; live=$rest ;;
  *) live="$live $news" ;;
  esac
done
for one in $live; do case $one in +*) kill -TERM "-${one#?}" ;; esac; done
tries=0
for one in $live; do
  while kill -0 "-${one#?}" && [ $((tries += 1)) -le 100 ]; do sleep 0.1; done
  [ "$tries" -le 100 ] || kill -KILL "-${one#?}"
done
rm -rf -- "$1"
"#,
};

pub const NEEDS_ROOM: &str = "set TMPDIR to a folder that can be written to and has room";
pub const FOLDER_PREFIX: &str = "tillerman-";

pub struct Guard {
    pipe: PipeWriter,
    folder: PathBuf,
}

static GUARD: OnceLock<Result<Guard, String>> = OnceLock::new();

pub fn get() -> Result<&'static Guard> {
    let guard = GUARD.get_or_init(|| start().map_err(|error| format!("{error:#}")));
    guard.as_ref().map_err(|cause| failure(cause, NEEDS_ROOM))
}

/// Removes the temporary folder now, so that it is gone by the time that tillerman exits.
pub fn shut_down() {
    if let Some(Ok(guard)) = GUARD.get() {
        let _ = std::fs::remove_dir_all(&guard.folder);
    }
}

fn start() -> Result<Guard> {
    let parent = folders::temporary();
    let folder = parent.join(format!(
        "{FOLDER_PREFIX}{:016x}",
        getrandom::u64().map_err(|error| anyhow!("{error}"))?
    ));
    let (reader, pipe) = std::io::pipe()?;
    SCRIPT.start(Path::new("."), &folder, reader)?;
    // The folder is made after the guard has started, so that a kill cannot leave it behind.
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

    /// Tells the guard of a new child. The child calls this between fork and exec, so that it never
    /// runs unknown to the guard. Only async-signal-safe calls are allowed there, so nothing here
    /// allocates.
    pub fn announce_self(&self, may_finish: bool) {
        let mut line = std::io::Cursor::new([0_u8; 16]);
        let mark = if may_finish { '~' } else { '+' };
        let _ = writeln!(line, "{mark}{}", std::process::id());
        let written = line.get_ref().get(..line.position() as usize);
        let _ = (&self.pipe).write_all(written.unwrap_or_default());
    }

    pub fn forget(&self, group: u32) {
        let _ = (&self.pipe).write_all(format!("-{group}\n").as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Read;
    use std::os::unix::process::CommandExt;
    use std::process::{Command, Stdio};

    fn stops_a_group_and_removes_the_folder(shell: &[&str]) {
        let folder = tempfile::tempdir().unwrap();
        // Like Helm, this child needs the folder for a moment after TERM.
        let slow = r#"trap 'sleep 0.3; test -d "$0"; exit $?' TERM; echo; for _ in $(seq 200); do sleep 0.1; done; exit 1"#;
        let mut child = Command::new("sh");
        let child = child.args(["-c", slow]).arg(folder.path()).process_group(0);
        let mut child = child
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let mut guard = Command::new(shell[0]);
        guard.args(&shell[1..]).args(["-c", SCRIPT.text, "guard"]);
        let guard = guard.arg(folder.path()).stderr(Stdio::null());
        let mut guard = guard.stdin(Stdio::piped()).spawn().unwrap();
        writeln!(guard.stdin.take().unwrap(), "+{}", child.id()).unwrap();
        assert!(child.wait().unwrap().success());
        assert!(guard.wait().unwrap().success() && !folder.path().exists());
    }

    #[test]
    fn the_script_works_in_sh_and_bash() {
        stops_a_group_and_removes_the_folder(&["/bin/sh"]);
        stops_a_group_and_removes_the_folder(&["bash", "--posix"]);
    }

    #[test]
    #[ignore = "needs `busybox` on PATH"]
    fn the_script_works_in_busybox() {
        stops_a_group_and_removes_the_folder(&["busybox", "sh"]);
    }
}
