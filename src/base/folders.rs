//! Where the user's files are.

use std::path::PathBuf;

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
