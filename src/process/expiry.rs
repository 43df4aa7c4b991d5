//! Removes files when they expire, which may be long after tillerman has ended.

use super::detached::Script;
use anyhow::Result;
use std::fs::File;
use std::path::Path;
use std::time::Duration;

/// The script runs in the folder, and ends once the folder is empty or gone. `$1` is the lifetime
/// in minutes.
const SCRIPT: Script = Script {
    name: "tillerman-expiry",
    text: r#"
while find . -type f -mmin "+$1" -exec rm -f {} + && [ -n "$(ls -A)" ]; do sleep 10; done
"#,
};

/// Leaves a shell behind that removes each file in `folder` once it is `lifetime` old.
/// The shell holds a lock on the folder, so there is only one at a time.
pub fn remove_files_after(lifetime: Duration, folder: &Path) -> Result<()> {
    let lock = File::open(folder)?;
    if lock.try_lock().is_err() {
        return Ok(());
    }
    let minutes = (lifetime.as_secs() / 60).to_string();
    SCRIPT.start(folder, minutes, lock)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::deadline::Deadline;
    use std::time::SystemTime;

    #[test]
    fn an_expired_file_goes_and_a_fresh_one_stays() {
        let folder = tempfile::tempdir().unwrap();
        let [expired, fresh] = ["expired", "fresh"].map(|name| folder.path().join(name));
        let hour = Duration::from_secs(3600);
        File::create(&fresh).unwrap();
        let file = File::create(&expired).unwrap();
        file.set_modified(SystemTime::now() - hour * 2).unwrap();

        remove_files_after(hour, folder.path()).unwrap();
        let deadline = Deadline::after(Duration::from_secs(30));
        while expired.exists() && !deadline.passed() {
            std::thread::sleep(Duration::from_millis(10));
        }
        assert!(!expired.exists() && fresh.exists());
        assert!(File::open(folder.path()).unwrap().try_lock().is_err());
    }
}
