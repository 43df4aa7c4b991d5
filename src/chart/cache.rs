//! Keeps downloaded archives between runs. The cache only saves time, so any error in it is treated
//! as a miss.

use crate::base::deadline::{Deadline, Poll};
use crate::base::digest::Digest;
use crate::base::limits::MIB;
use crate::base::{folders, progress};
use anyhow::Result;
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// A new cache format needs a new folder name.
const FOLDER: &str = "charts-v1";
const ENTRY: &str = "chart";
const PARTIAL: &str = "partial";
const CAPACITY: u64 = 512 * MIB as u64;
/// A partial file of this age was left by a process that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

pub struct Cache {
    folder: Option<PathBuf>,
    capacity: u64,
}

/// A digest of everything that identifies an archive.
pub struct CacheKey(String);

impl CacheKey {
    pub fn new(parts: &[&str]) -> Self {
        let mut digest = Digest::default();
        for part in parts {
            digest.add(part);
        }
        Self(digest.finish())
    }

    /// Returns the checksum that is an entry's first line. It covers the key too, so that a
    /// misplaced file is a miss.
    fn seal(&self, archive: &[u8]) -> String {
        Digest::default().add(&self.0).add(archive).finish() + "\n"
    }
}

impl Default for Cache {
    fn default() -> Self {
        Self {
            folder: folders::cache().map(|root| root.join(FOLDER)),
            capacity: CAPACITY,
        }
    }
}

impl Cache {
    /// Returns the cached archive, or else fetches and stores it. Processes that want the same
    /// entry take turns, so that only the first one fetches.
    pub fn get_or_fetch(
        &self,
        key: &CacheKey,
        deadline: Deadline,
        fetch: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        if let Some(archive) = self.get(key) {
            return Ok(archive);
        }
        let _turn = self.take_turn(key, Deadline::after(deadline.remaining() / 2));
        if let Some(archive) = self.get(key) {
            return Ok(archive);
        }
        let archive = fetch()?;
        self.put(key, &archive);
        Ok(archive)
    }

    fn path(&self, key: &CacheKey) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(&key.0).with_extension(ENTRY))
    }

    pub fn get(&self, key: &CacheKey) -> Option<Vec<u8>> {
        let path = self.path(key)?;
        let mut seal = super::folder::read_file(&path).ok()?;
        let archive = seal.split_off(seal.iter().position(|byte| *byte == b'\n')? + 1);
        // The file's time is updated, because the least recently used entries are dropped first.
        let _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
        (seal == key.seal(&archive).as_bytes()).then_some(archive)
    }

    pub fn put(&self, key: &CacheKey, archive: &[u8]) {
        let (Some(folder), Some(path)) = (self.made_folder(), self.path(key)) else {
            return;
        };
        let write = || -> std::io::Result<()> {
            let mut file = tempfile::NamedTempFile::with_suffix_in(format!(".{PARTIAL}"), folder)?;
            file.write_all(key.seal(archive).as_bytes())?;
            file.write_all(archive)?;
            file.persist(path)?;
            self.trim(folder)
        };
        if let Err(error) = write() {
            progress::debug(|| format!("cannot write to the chart cache: {error}"));
        }
    }

    fn made_folder(&self) -> Option<&Path> {
        let folder = self.folder.as_deref()?;
        let mut builder = fs::DirBuilder::new();
        builder.recursive(true).mode(0o700).create(folder).ok()?;
        Some(folder)
    }

    /// Locks the key until the returned file is closed. All keys share 256 lock files, so that
    /// these never need to be removed.
    fn take_turn(&self, key: &CacheKey, patience: Deadline) -> Option<File> {
        let path = self.made_folder()?.join(key.0.get(..2)?);
        let lock = File::create(path.with_extension("lock")).ok()?;
        let waited = patience.poll(|| match lock.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(Poll::Waiting("another download".into())),
            _ => Ok(Poll::Ready(())),
        });
        waited.ok().map(|_| lock)
    }

    fn trim(&self, folder: &Path) -> std::io::Result<()> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            // Another process may have removed the file since it was listed.
            let Ok(about) = path.metadata() else { continue };
            let used = about.modified()?;
            match path.extension().and_then(|ending| ending.to_str()) {
                Some(ENTRY) => entries.push((used, about.len(), path)),
                Some(PARTIAL) if used.elapsed().is_ok_and(|age| age > ABANDONED_AFTER) => {
                    let _ = fs::remove_file(path);
                }
                _ => {}
            }
        }
        entries.sort();
        let mut total = 0;
        for (_, size, path) in entries.into_iter().rev() {
            total += size;
            if total > self.capacity {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::parallel;
    use std::sync::atomic::{AtomicUsize, Ordering};

    fn cache_in(folder: &Path, capacity: u64) -> Cache {
        Cache {
            folder: Some(folder.to_owned()),
            capacity,
        }
    }

    fn age(path: &Path, seconds: u64) {
        let then = SystemTime::now() - Duration::from_secs(seconds);
        File::open(path).unwrap().set_modified(then).unwrap();
    }

    fn long() -> Deadline {
        Deadline::after(Duration::from_secs(600))
    }

    #[test]
    fn an_entry_of_the_first_format_opens() {
        let folder = tempfile::tempdir().unwrap();
        let name = "a26b3c926ba2fa7176ac164cab52bdea913ef337dd5b80af9fadfdb32dff3651.chart";
        let entry = "4b8f9a2afe5dbf9407e3ddabfcb816d60ae18adf562edfa89126401df7ab542f\narchive";
        fs::write(folder.path().join(name), entry).unwrap();
        let key = CacheKey::new(&["https://charts.example.com", "web", "1.0.0"]);
        let found = cache_in(folder.path(), CAPACITY).get(&key);
        assert_eq!(found.unwrap(), b"archive");
    }

    #[test]
    fn a_cut_changed_or_misplaced_entry_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let cache = cache_in(folder.path(), CAPACITY);
        let [key, other] = [CacheKey::new(&["a"]), CacheKey::new(&["b"])];
        cache.put(&key, b"archive");
        let path = cache.path(&key).unwrap();
        let whole = fs::read_to_string(&path).unwrap();
        fs::write(cache.path(&other).unwrap(), &whole).unwrap();
        assert_eq!(cache.get(&other), None);
        for damaged in ["", &whole[..whole.len() - 1], &whole.replace("ive", "ivx")] {
            fs::write(&path, damaged).unwrap();
            assert_eq!(cache.get(&key), None);
        }
    }

    #[test]
    fn what_was_used_longest_ago_goes_first() {
        let folder = tempfile::tempdir().unwrap();
        let cache = cache_in(folder.path(), 2500);
        let keys = ["a", "b", "c"].map(|name| CacheKey::new(&[name]));
        for (key, seconds) in [(&keys[0], 200), (&keys[1], 100)] {
            cache.put(key, &[0; 1000]);
            age(&cache.path(key).unwrap(), seconds);
        }
        let [abandoned, busy] = ["a.partial", "b.partial"].map(|name| folder.path().join(name));
        fs::write(&abandoned, "").unwrap();
        fs::write(&busy, "").unwrap();
        age(&abandoned, 7200);

        cache.get(&keys[0]).unwrap();
        cache.put(&keys[2], &[0; 1000]);
        assert_eq!(
            keys.map(|key| cache.get(&key).is_some()),
            [true, false, true]
        );
        assert!(busy.exists() && !abandoned.exists());
    }

    #[test]
    fn many_who_want_one_entry_fetch_it_once() {
        let folder = tempfile::tempdir().unwrap();
        let fetches = AtomicUsize::new(0);
        parallel::map(&[(); 8], 8, |()| {
            let cache = cache_in(folder.path(), CAPACITY);
            let found = cache.get_or_fetch(&CacheKey::new(&["a"]), long(), || {
                fetches.fetch_add(1, Ordering::SeqCst);
                Ok(b"archive".to_vec())
            });
            assert_eq!(found.unwrap(), b"archive");
        });
        assert_eq!(fetches.into_inner(), 1);
    }

    #[test]
    fn a_stuck_holder_or_an_unusable_folder_only_costs_a_fetch() {
        let folder = tempfile::tempdir().unwrap();
        let key = CacheKey::new(&["a"]);
        let cache = cache_in(folder.path(), CAPACITY);
        let _stuck = cache.take_turn(&key, long()).unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        for cache in [cache, cache_in(&file.path().join("below"), CAPACITY)] {
            let found = cache.get_or_fetch(&key, Deadline::after(Duration::ZERO), || Ok(vec![7]));
            assert_eq!(found.unwrap(), [7]);
        }
    }
}
