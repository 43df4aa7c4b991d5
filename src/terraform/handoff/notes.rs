//! Sealed files in Terraform's data folder, which carry credentials from a plan to a destroy.
//!
//! A file is `HEADER`, a nonce, and a [`Credentials`] as JSON under XChaCha20-Poly1305. Its key and its
//! name come from the connection's digest, so only a destroy on the same connection finds and opens it.

use super::stored::Credentials;
use crate::base::digest::Digest;
use crate::base::folders;
use anyhow::{Result, anyhow};
use chacha20poly1305::aead::{Aead, KeyInit};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use sha2::{Digest as _, Sha256};
use std::cmp::Reverse;
use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const HEADER: &[u8] = b"tillerman handoff 1\n";
const NONCE_BYTES: usize = 24;
const LIFETIME: Duration = Duration::from_secs(3600);

/// The notes about one connection.
pub struct Notes {
    folder: PathBuf,
    prefix: String,
    cipher: XChaCha20Poly1305,
}

impl Notes {
    /// `None` if there is nothing to hand over, no data folder, or the user has turned this off.
    pub fn of(connection: &str) -> Option<Self> {
        let data = folders::from_variable("TF_DATA_DIR").unwrap_or_else(|| ".terraform".into());
        let off = std::env::var_os("TILLERMAN_HANDOFF").is_some_and(|value| value == "off");
        (!connection.is_empty() && !off && data.is_dir()).then(|| Self::under(&data, connection))
    }

    fn under(data: &Path, connection: &str) -> Self {
        let key = Sha256::new()
            .chain_update(HEADER)
            .chain_update(connection)
            .finalize();
        Self {
            folder: data.join("tillerman"),
            prefix: short_digest(connection),
            cipher: XChaCha20Poly1305::new(&key),
        }
    }

    pub fn leave(&self, credentials: &Credentials) -> Result<()> {
        let mut nonce = [0; NONCE_BYTES];
        getrandom::fill(&mut nonce).map_err(|error| anyhow!("no source of randomness: {error}"))?;
        let sealed = self.cipher.encrypt(
            &XNonce::from(nonce),
            serde_json::to_vec(credentials)?.as_slice(),
        );
        let sealed = sealed.map_err(|_| anyhow!("they cannot be sealed"))?;

        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.folder)?;
        self.sweep();
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(&[HEADER, &nonce, &sealed].concat())?;
        file.persist(self.path(&credentials.holder))?;
        Ok(())
    }

    /// Newest first. A file that is damaged, or of another format, is passed over.
    pub fn read(&self) -> Vec<Credentials> {
        let mut files = self.sweep();
        files.retain(|(_, name)| name.starts_with(&self.prefix));
        files.sort_by_key(|(written, _)| Reverse(*written));
        files
            .iter()
            .filter_map(|(_, name)| self.open(name))
            .collect()
    }

    pub fn discard(&self, holder: &str) {
        // One that stays expires.
        let _ = fs::remove_file(self.path(holder));
    }

    fn open(&self, name: &str) -> Option<Credentials> {
        let bytes = fs::read(self.folder.join(name)).ok()?;
        let (nonce, sealed) = bytes
            .strip_prefix(HEADER)?
            .split_first_chunk::<NONCE_BYTES>()?;
        serde_json::from_slice(&self.cipher.decrypt(&XNonce::from(*nonce), sealed).ok()?).ok()
    }

    fn path(&self, holder: &str) -> PathBuf {
        self.folder
            .join(format!("{}-{}", self.prefix, short_digest(holder)))
    }

    /// Deletes the expired files of every connection, and lists the rest.
    fn sweep(&self) -> Vec<(SystemTime, String)> {
        let mut live = Vec::new();
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let Ok(written) = entry.metadata().and_then(|metadata| metadata.modified()) else {
                continue;
            };
            if written.elapsed().is_ok_and(|age| age > LIFETIME) {
                let _ = fs::remove_file(entry.path());
            } else {
                live.push((written, entry.file_name().to_string_lossy().into_owned()));
            }
        }
        live
    }
}

fn short_digest(text: &str) -> String {
    Digest::default().add(text).finish_short()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::PermissionsExt;

    fn leave(data: &Path, connection: &str, holder: &str) -> PathBuf {
        let notes = Notes::under(data, connection);
        notes
            .leave(&Credentials {
                holder: holder.into(),
                ..Credentials::default()
            })
            .unwrap();
        notes.path(holder)
    }

    fn holders(data: &Path, connection: &str) -> Vec<String> {
        let notes = Notes::under(data, connection).read();
        notes.into_iter().map(|note| note.holder).collect()
    }

    fn age(path: &Path, by: Duration) {
        let file = fs::File::options().write(true).open(path).unwrap();
        file.set_modified(SystemTime::now() - by).unwrap();
    }

    #[test]
    fn a_note_is_private_and_opens_only_for_its_connection() {
        let data = tempfile::tempdir().unwrap();
        let path = leave(data.path(), "one", "a-canary");
        assert_eq!(
            fs::metadata(&path).unwrap().permissions().mode() & 0o777,
            0o600
        );
        assert!(!String::from_utf8_lossy(&fs::read(&path).unwrap()).contains("a-canary"));
        assert_eq!(holders(data.path(), "one"), ["a-canary"]);

        fs::rename(path, Notes::under(data.path(), "two").path("a-canary")).unwrap();
        assert!(holders(data.path(), "two").is_empty());
    }

    #[test]
    fn the_newest_comes_first_and_expired_or_damaged_ones_are_passed_over() {
        let data = tempfile::tempdir().unwrap();
        let [_, older, damaged, expired] =
            ["new", "older", "damaged", "expired"].map(|holder| leave(data.path(), "one", holder));
        age(&older, LIFETIME / 2);
        age(&expired, LIFETIME * 2);
        fs::write(damaged, HEADER).unwrap();
        assert_eq!(holders(data.path(), "one"), ["new", "older"]);
        assert!(!expired.exists());
    }

    #[test]
    fn format_1_opens() {
        let data = tempfile::tempdir().unwrap();
        let notes = Notes::under(data.path(), "one");
        fs::create_dir(&notes.folder).unwrap();
        fs::write(
            notes.path("release default/web"),
            include_bytes!("../../../tests/data/terraform/handoff-1"),
        )
        .unwrap();
        assert_eq!(holders(data.path(), "one"), ["release default/web"]);
    }
}
