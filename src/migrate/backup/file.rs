//! The backup file. Only its owner can read it, and it never appears half written.

use crate::base::deadline::{Deadline, Poll};
use crate::base::error::refusal;
use crate::base::folders;
use anyhow::{Context, Result, bail};
use rustix::fs::{AtFlags, CWD, linkat};
use std::fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::io::{ErrorKind, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

const PRIVATE: u32 = 0o600;

pub struct BackupFile {
    path: PathBuf,
    folder: PathBuf,
    /// The folder, locked against another run that adds to the same file.
    lock: File,
}

impl BackupFile {
    pub fn lock(path: &str, timeout: Duration) -> Result<Self> {
        let path = std::path::absolute(folders::expand(path))?;
        let path = fs::canonicalize(&path).unwrap_or(path);
        let is_usable = fs::symlink_metadata(&path).map_or(true, |found| found.is_file());
        let Some(folder) = path.parent().filter(|_| is_usable).map(Path::to_owned) else {
            return Err(refusal(
                "it is not a regular file",
                "name a file, such as helm2-backup.json",
            ));
        };
        let mut folders = DirBuilder::new();
        folders.recursive(true).mode(0o700).create(&folder)?;
        let lock = File::open(&folder)?;
        let locked = Deadline::after(timeout).poll(|| match lock.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(Poll::Waiting(format!(
                "another run's backup in {}",
                folder.display()
            ))),
            // Some network file systems have no locks on folders.
            _ => Ok(Poll::Ready(())),
        })?;
        if let Poll::Waiting(what) = locked {
            bail!("gave up waiting for {what}");
        }
        let backup = Self { path, folder, lock };
        let _ = fs::remove_file(backup.staged());
        Ok(backup)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Opens the earlier backup. An empty file, as `mktemp` makes, counts as none.
    pub fn earlier(&self) -> Result<Option<File>> {
        match File::open(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error.into()),
            Ok(file) => Ok((file.metadata()?.len() > 0).then_some(file)),
        }
    }

    /// A temporary file without a name, so that a kill leaves no secrets behind.
    pub fn draft(&self) -> Result<File> {
        let draft = tempfile::tempfile_in(&self.folder)?;
        draft.set_permissions(Permissions::from_mode(PRIVATE))?;
        Ok(draft)
    }

    /// Gives the backup that is there a second name: the first of `FILE.1`, `FILE.2`, … that is free.
    pub fn set_aside(&self) -> Result<PathBuf> {
        let mut names = (1_u32..).map(|number| self.path.with_added_extension(number.to_string()));
        let free = names.find(|name| fs::symlink_metadata(name).is_err());
        let aside = free.context("no name is free")?;
        fs::hard_link(&self.path, &aside).or_else(|_| fs::rename(&self.path, &aside))?;
        Ok(aside)
    }

    pub fn publish(&self, mut draft: File) -> Result<()> {
        draft.sync_all()?;
        // A link cannot replace a file, so a later backup is linked under another name and then renamed.
        if !link(&draft, &self.path) {
            let staged = self.staged();
            let stage = link(&draft, &staged).then_some(Ok(()));
            stage
                .unwrap_or_else(|| copy(&mut draft, &staged))
                .and_then(|()| fs::rename(&staged, &self.path))
                .inspect_err(|_| drop(fs::remove_file(&staged)))?;
        }
        // Not every file system can flush a folder.
        let _ = self.lock.sync_all();
        Ok(())
    }

    fn staged(&self) -> PathBuf {
        self.path.with_added_extension("tillerman-new")
    }
}

/// Names a file that has no name. Only Linux can, and not on every file system.
fn link(file: &File, name: &Path) -> bool {
    let from = format!("/proc/self/fd/{}", file.as_raw_fd());
    linkat(CWD, from, CWD, name, AtFlags::SYMLINK_FOLLOW).is_ok()
}

fn copy(draft: &mut File, name: &Path) -> std::io::Result<()> {
    let mut options = OpenOptions::new();
    let mut named = options
        .write(true)
        .create_new(true)
        .mode(PRIVATE)
        .open(name)?;
    draft.rewind()?;
    std::io::copy(draft, &mut named)?;
    named.sync_all()
}
