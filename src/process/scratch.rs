//! Temporary files that outlive no run, however it ends.

use super::guard;
use crate::base::digest::Digest;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{Seek, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tempfile::{TempDir, TempPath};

/// A new private folder, removed when dropped and in any case at the end of the run.
pub fn dir() -> Result<TempDir> {
    tempfile::tempdir_in(guard::get()?.folder()).context("cannot make a temporary folder")
}

/// A file with no name, holding `content`, positioned at its start.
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
    use std::os::fd::FromRawFd;
    // SAFETY: the name is a valid C string, and a descriptor that is returned has no other owner.
    unsafe {
        let descriptor = libc::memfd_create(c"tillerman".as_ptr(), libc::MFD_CLOEXEC);
        (descriptor >= 0).then(|| File::from_raw_fd(descriptor))
    }
}

#[cfg(not(target_os = "linux"))]
fn in_memory() -> Option<File> {
    None
}

/// A secret that a child must read from a path. Give it to the child with `Command::sharing`.
#[derive(Clone, Debug)]
pub struct PrivateFile(Arc<Place>);

#[derive(Debug)]
enum Place {
    Unnamed(File),
    Named(TempPath),
}

impl PrivateFile {
    pub fn new(content: impl AsRef<[u8]>) -> Result<Self> {
        // Only on Linux does each open of /dev/fd/N read from the start, as Helm needs.
        let place = if cfg!(target_os = "linux") {
            Place::Unnamed(unnamed(content.as_ref())?)
        } else {
            let mut file = tempfile::NamedTempFile::new_in(guard::get()?.folder())?;
            file.write_all(content.as_ref())?;
            Place::Named(file.into_temp_path())
        };
        Ok(Self(Arc::new(place)))
    }

    pub fn path(&self) -> PathBuf {
        match &*self.0 {
            Place::Unnamed(file) => format!("/dev/fd/{}", file.as_raw_fd()).into(),
            Place::Named(path) => path.to_path_buf(),
        }
    }

    pub(super) fn descriptor(&self) -> Option<RawFd> {
        match &*self.0 {
            Place::Unnamed(file) => Some(file.as_raw_fd()),
            Place::Named(_) => None,
        }
    }
}

/// Lets a later run on the same machine prove that this one, and all it started, has ended:
/// the temporary folder goes only after the last child.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Presence {
    machine: String,
    folder: String,
}

impl Presence {
    pub fn of_this_run() -> Result<Self> {
        let folder = guard::get()?.folder();
        Ok(Self {
            machine: machine(folder).unwrap_or_default(),
            folder: folder.to_string_lossy().into_owned(),
        })
    }

    pub fn has_provably_ended(&self) -> bool {
        let folder = Path::new(&self.folder);
        machine(folder).as_ref() == Some(&self.machine)
            && folder.try_exists().is_ok_and(|exists| !exists)
    }
}

/// The same only for processes that see the same parent of `folder`.
fn machine(folder: &Path) -> Option<String> {
    let parent = folder.parent()?.metadata().ok()?;
    let mut digest = Digest::default();
    digest
        .add(std::fs::read("/proc/sys/kernel/random/boot_id").ok()?)
        .add(
            std::fs::read_link("/proc/self/ns/mnt")
                .ok()?
                .to_string_lossy()
                .as_bytes(),
        )
        .add(parent.dev().to_be_bytes())
        .add(parent.ino().to_be_bytes());
    Some(digest.finish())
}
