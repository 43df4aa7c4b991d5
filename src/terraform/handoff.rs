//! Carries a module's present credentials from its plan to its destroy step, which Terraform gives only old ones.
//!
//! Each note is a JSON file in a private folder of the user's. CI systems cache the configuration's
//! folder and `~/.cache`, so it is in neither.

use super::teardown::FieldsByPath;
use crate::base::digest::Digest;
use crate::base::folders;
use crate::process::{expiry, scratch};
use crate::protocol::Origin;
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// The start of each file's name. A new format gets a new one.
const FORMAT: &str = "2";
const LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Deserialize, Serialize)]
pub struct Note {
    /// Such as `release default/web`.
    pub subject: String,
    pub origin: Option<Origin>,
    pub fields: FieldsByPath,
}

/// The notes of one Terraform configuration.
pub struct Handoff {
    folder: PathBuf,
    prefix: String,
}

impl Handoff {
    /// For the configuration in the working folder, where Terraform starts its programs. `None` if it is turned off.
    pub fn here() -> Option<Self> {
        if std::env::var_os("TILLERMAN_HANDOFF").is_some_and(|value| value == "off") {
            return None;
        }
        let parent =
            folders::from_variable("XDG_RUNTIME_DIR").filter(|path| scratch::is_own_folder(path));
        let name = format!("tillerman.handoff.{}", rustix::process::geteuid().as_raw());
        let folder = parent.unwrap_or_else(std::env::temp_dir).join(name);
        Some(Self::new(folder, &std::env::current_dir().ok()?))
    }

    fn new(folder: PathBuf, configuration: &Path) -> Self {
        let configuration = short_digest(configuration.as_os_str().as_encoded_bytes());
        Self {
            folder,
            prefix: format!("{FORMAT}-{configuration}-"),
        }
    }

    pub fn leave(&self, note: &Note) -> Result<()> {
        self.write(note)?;
        expiry::remove_files_after(LIFETIME, &self.folder)
    }

    fn write(&self, note: &Note) -> Result<()> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.folder)?;
        ensure!(
            scratch::is_own_folder(&self.folder),
            "{} is not a private folder of this user's",
            self.folder.display()
        );
        let file = tempfile::NamedTempFile::new_in(&self.folder)?;
        serde_json::to_writer(std::io::BufWriter::new(&file), note)?;
        file.persist(self.path(&note.subject))?;
        Ok(())
    }

    /// The newest comes first. A damaged file is passed over.
    pub fn read(&self) -> Vec<Note> {
        let mut files = self.remove_expired();
        files.retain(|(_, name)| name.starts_with(&self.prefix));
        files.sort_by_key(|(written, _)| Reverse(*written));
        let open = |name| serde_json::from_slice(&fs::read(self.folder.join(name)).ok()?).ok();
        files.iter().filter_map(|(_, name)| open(name)).collect()
    }

    pub fn discard(&self, subject: &str) {
        // A note that cannot be removed now still expires.
        let _ = fs::remove_file(self.path(subject));
    }

    /// Covers every configuration, in case the process that should have removed them was killed.
    /// Returns the files that are left.
    pub fn remove_expired(&self) -> Vec<(SystemTime, String)> {
        if !scratch::is_own_folder(&self.folder) {
            return Vec::new();
        }
        let mut left = Vec::new();
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let Ok(written) = entry.metadata().and_then(|metadata| metadata.modified()) else {
                continue;
            };
            if written.elapsed().is_ok_and(|age| age > LIFETIME) {
                let _ = fs::remove_file(entry.path());
            } else {
                left.push((written, entry.file_name().to_string_lossy().into_owned()));
            }
        }
        left
    }

    fn path(&self, subject: &str) -> PathBuf {
        let name = format!("{}{}", self.prefix, short_digest(subject.as_bytes()));
        self.folder.join(name)
    }
}

fn short_digest(bytes: &[u8]) -> String {
    Digest::default().add(bytes).finish_short()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::PermissionsExt;

    fn handoff(parent: &Path, configuration: &str) -> Handoff {
        Handoff::new(parent.join("notes"), Path::new(configuration))
    }

    fn write(handoff: &Handoff, subject: &str) -> Result<PathBuf> {
        handoff.write(&Note {
            subject: subject.into(),
            origin: None,
            fields: FieldsByPath::new(),
        })?;
        Ok(handoff.path(subject))
    }

    fn subjects(handoff: &Handoff) -> Vec<String> {
        handoff
            .read()
            .into_iter()
            .map(|note| note.subject)
            .collect()
    }

    #[test]
    fn a_note_is_private_and_only_for_its_configuration() {
        let parent = tempfile::tempdir().unwrap();
        let own = handoff(parent.path(), "/one");
        let path = write(&own, "web").unwrap();
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(subjects(&own), ["web"]);
        assert!(subjects(&handoff(parent.path(), "/two")).is_empty());

        fs::set_permissions(&own.folder, fs::Permissions::from_mode(0o777)).unwrap();
        assert!(write(&own, "db").is_err() && subjects(&own).is_empty());
    }

    #[test]
    fn the_newest_comes_first_and_expired_or_damaged_ones_are_passed_over() {
        let parent = tempfile::tempdir().unwrap();
        let own = handoff(parent.path(), "/one");
        let [_, older, damaged, expired] =
            ["new", "older", "damaged", "expired"].map(|subject| write(&own, subject).unwrap());
        for (path, age) in [(&older, LIFETIME / 2), (&expired, LIFETIME * 2)] {
            let file = fs::File::open(path).unwrap();
            file.set_modified(SystemTime::now() - age).unwrap();
        }
        fs::write(damaged, "{").unwrap();
        assert_eq!(subjects(&own), ["new", "older"]);
        assert!(!expired.exists());
    }
}
