//! Temporary files, which are removed however the run ends.

use super::guard;
use crate::base::error::{self, failure};
use crate::base::{folders, phrases};
use anyhow::{Context, Result};
use std::fs::File;
use std::io::{Seek, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tempfile::{TempDir, TempPath};

/// A new private folder, removed when dropped and in any case at the end of the run.
pub fn dir() -> Result<TempDir> {
    let made = tempfile::tempdir_in(guard::get()?.folder());
    made.context("cannot make a temporary folder")
        .map_err(blame_if_full)
}

/// Lists the temporary folders of all of this user's runs.
pub fn folders_of_runs() -> impl Iterator<Item = PathBuf> {
    let entries = folders::temporary().read_dir().into_iter().flatten();
    let named = entries.flatten().filter(|entry| {
        let name = entry.file_name();
        name.to_string_lossy().starts_with(guard::FOLDER_PREFIX)
    });
    named
        .map(|entry| entry.path())
        .filter(|path| is_own_folder(path))
}

/// Whether the path is a folder, and not a link, that only this user can open.
pub fn is_own_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| {
        found.is_dir()
            && found.uid() == rustix::process::geteuid().as_raw()
            && found.mode() & 0o077 == 0
    })
}

/// If the error says that a disk is full, this names the temporary folder as the cause.
pub fn blame_if_full(error: anyhow::Error) -> anyhow::Error {
    let said = error::cause(&error).to_lowercase();
    let is_full = phrases::any_in(&said, &["no space left on device", "quota exceeded"]);
    match guard::get().ok().and_then(|guard| guard.folder().parent()) {
        Some(parent) if is_full && !error::hints(&error).contains(&guard::NEEDS_ROOM) => failure(
            format!(
                "the temporary folder {} is full: {}",
                parent.display(),
                error::cause(&error)
            ),
            guard::NEEDS_ROOM,
        ),
        _ => error,
    }
}

/// Makes an anonymous file that holds `content` and is positioned at its start.
pub fn unnamed(content: &[u8]) -> Result<File> {
    let mut file = match in_memory() {
        Some(file) => file,
        None => {
            tempfile::tempfile_in(guard::get()?.folder()).context("cannot make a temporary file")?
        }
    };
    file.set_permissions(std::fs::Permissions::from_mode(0o600))?;
    file.write_all(content)
        .context("cannot write a temporary file")?;
    file.rewind()?;
    Ok(file)
}

#[cfg(target_os = "linux")]
fn in_memory() -> Option<File> {
    let flags = rustix::fs::MemfdFlags::CLOEXEC;
    rustix::fs::memfd_create("tillerman", flags)
        .ok()
        .map(File::from)
}

#[cfg(not(target_os = "linux"))]
fn in_memory() -> Option<File> {
    None
}

/// A secret that a child must read from a path. Give it to the child with `Command::sharing`.
#[derive(Clone, Debug)]
pub struct PrivateFile(Arc<Backing>);

#[derive(Debug)]
enum Backing {
    Unnamed(File),
    Named(TempPath),
}

impl PrivateFile {
    pub fn new(content: impl AsRef<[u8]>) -> Result<Self> {
        // Helm opens the path more than once, and only Linux starts each open of /dev/fd/N at the
        // beginning.
        let backing = if cfg!(target_os = "linux") {
            Backing::Unnamed(unnamed(content.as_ref())?)
        } else {
            let mut file = tempfile::NamedTempFile::new_in(guard::get()?.folder())?;
            file.write_all(content.as_ref())?;
            Backing::Named(file.into_temp_path())
        };
        Ok(Self(Arc::new(backing)))
    }

    pub fn path(&self) -> PathBuf {
        match &*self.0 {
            Backing::Unnamed(file) => format!("/dev/fd/{}", file.as_raw_fd()).into(),
            Backing::Named(path) => path.to_path_buf(),
        }
    }

    pub(super) fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        match &*self.0 {
            Backing::Unnamed(file) => Some(file.as_fd()),
            Backing::Named(_) => None,
        }
    }
}
