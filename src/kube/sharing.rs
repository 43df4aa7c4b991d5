//! Shares one kubectl proxy among runs that only read. Terraform plans ten modules at once, and
//! starting kubectl and its credential plugin is much of what each costs.
//!
//! The run that owns the proxy publishes it as a symbolic link in its temporary folder. A borrower
//! takes a shared lock on the socket's folder, and the owner waits briefly for those locks before
//! it exits. If the owner fails or exits anyway, the borrower starts its own kubectl.

use crate::base::deadline::Deadline;
use crate::base::{folders, limits};
use crate::process::scratch;
use std::fs::{File, TryLockError};
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub const SOCKET: &str = "api";
/// After its own work is done, the owner accepts new borrowers for this long.
const OPEN_FOR: Duration = Duration::from_secs(1);
/// The owner waits this long for its borrowers to finish, and a borrower waits this long for an
/// answer.
const PATIENCE: Duration = Duration::from_secs(3);
const BETWEEN_LOOKS: Duration = Duration::from_millis(4);

/// Runs that start together take turns to look for a proxy, so that only the first one starts its
/// own. Another user could hold this lock, so a run that has waited this long goes on without it.
const WAIT_FOR_TURN: Duration = Duration::from_millis(250);

/// Waits for this run's turn, which lasts until the result is dropped.
pub fn take_turn() -> Option<File> {
    let lock = File::open(folders::temporary()).ok()?;
    is_locked_within(&lock, WAIT_FOR_TURN).then_some(lock)
}

fn is_locked_within(lock: &File, time: Duration) -> bool {
    let deadline = Deadline::after(time);
    while let Err(error) = lock.try_lock() {
        let is_held = matches!(error, TryLockError::WouldBlock);
        if !is_held || deadline.passed() || deadline.sleep(BETWEEN_LOOKS).is_err() {
            return false;
        }
    }
    true
}

/// A proxy that other runs may borrow. Dropping it waits for the borrowers, so drop it before
/// kubectl is stopped.
pub struct SharedProxy {
    link: PathBuf,
    folder: PathBuf,
    lock: File,
}

impl SharedProxy {
    /// `folder` is the temporary folder in which kubectl will make its socket.
    pub fn make(name: &str, folder: &Path) -> Option<Self> {
        let (link, lock) = (folder.with_file_name(name), File::open(folder).ok()?);
        std::os::unix::fs::symlink(folder.file_name()?, &link).ok()?;
        Some(Self {
            link,
            folder: folder.to_owned(),
            lock,
        })
    }
}

impl Drop for SharedProxy {
    fn drop(&mut self) {
        let is_left = is_locked_within(&self.lock, OPEN_FOR);
        let _ = std::fs::remove_file(&self.link);
        let _ = is_left || is_locked_within(&self.lock, PATIENCE);
        let _ = std::fs::remove_dir_all(&self.folder);
    }
}

pub struct BorrowedProxy {
    run: PathBuf,
    folder: PathBuf,
    lock: File,
}

impl BorrowedProxy {
    pub fn take(name: &str) -> Option<Self> {
        scratch::folders_of_runs().find_map(|run| {
            let folder = run.join(run.join(name).read_link().ok()?);
            let lock = File::open(&folder).ok()?;
            lock.try_lock_shared().ok()?;
            Some(Self { run, folder, lock })
        })
    }

    /// Sends a request and returns the whole response, or `None` if the proxy does not answer or is
    /// gone. The request must be safe to send again.
    pub fn exchange(&self, request: &str) -> Option<Vec<u8>> {
        let deadline = Deadline::after(PATIENCE);
        let mut stream = loop {
            match UnixStream::connect(self.folder.join(SOCKET)) {
                Ok(stream) => break stream,
                Err(_) if deadline.passed() || !self.is_still_shared() => return None,
                Err(_) => deadline.sleep(BETWEEN_LOOKS * 2).ok()?,
            }
        };
        stream.set_read_timeout(Some(PATIENCE)).ok()?;
        stream.write_all(request.as_bytes()).ok()?;
        let answer = limits::read_at_most(stream, limits::UNPACKED_BYTES, "the answer");
        answer.ok().filter(|_| self.is_still_shared())
    }

    /// Releases the lock, so that the owner no longer waits for this run.
    pub fn release(&self) {
        let _ = self.lock.unlock();
    }

    /// Whether the owner's folder is still there and still this user's. Once the owner has exited,
    /// another user could make a folder of the same name.
    fn is_still_shared(&self) -> bool {
        self.folder.exists() && scratch::is_own_folder(&self.run)
    }
}
