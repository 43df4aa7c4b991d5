//! Where the user's files are.

use std::path::PathBuf;

/// A Unix socket's path must fit in about a hundred bytes.
const LONGEST_TEMP_PATH: usize = 60;

/// A path from the environment. An empty variable counts as unset.
pub fn from_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

pub fn home() -> Option<PathBuf> {
    from_variable("HOME")
}

/// Expands a leading `~/` as a shell would.
pub fn expand(path: &str) -> PathBuf {
    match (path.strip_prefix("~/"), home()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => PathBuf::from(path),
    }
}

/// Returns the cache folder. It may not exist or be writable, so nothing may depend on it.
pub fn cache() -> Option<PathBuf> {
    from_variable("TILLERMAN_CACHE").or_else(|| {
        let base = from_variable("XDG_CACHE_HOME").or_else(|| Some(home()?.join(".cache")))?;
        Some(base.join("tillerman"))
    })
}

/// Returns the folder in which every run makes its own temporary folder.
pub fn temporary() -> PathBuf {
    std::path::absolute(std::env::temp_dir())
        .ok()
        .filter(|path| path.as_os_str().len() <= LONGEST_TEMP_PATH)
        // Helm 4 takes a colon in the folder of the gate's plugin for the end of that path.
        .filter(|path| !path.to_string_lossy().contains(':'))
        .unwrap_or_else(|| PathBuf::from("/tmp"))
}
