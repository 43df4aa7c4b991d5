//! Which version of a chart is wanted. Ranges are not parsed here, since Helm has its own grammar
//! for them.

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum WantedVersion {
    Newest,
    Range(String),
    Exact(String),
    /// A dependency's version in the lock file, which must still be within its range.
    Locked {
        range: String,
        version: String,
    },
}

impl WantedVersion {
    pub fn parse(text: &str) -> Self {
        match text.trim() {
            "" => Self::Newest,
            text if semver::Version::parse(bare(text)).is_ok() => Self::Exact(text.to_owned()),
            text => Self::Range(text.to_owned()),
        }
    }

    pub fn with_prereleases() -> Self {
        Self::Range(">0.0.0-0".into())
    }

    pub fn exact(&self) -> Option<&str> {
        match self {
            Self::Exact(version) => Some(version),
            _ => None,
        }
    }

    /// Returns the one version that the request or a lock file names.
    pub fn settled(&self) -> Option<&str> {
        match self {
            Self::Exact(version) | Self::Locked { version, .. } => Some(version),
            _ => None,
        }
    }

    pub fn floats(&self) -> bool {
        matches!(self, Self::Newest | Self::Range(_))
    }

    /// Returns the argument for Helm's `--version`.
    pub fn constraint(&self) -> Option<String> {
        match self {
            Self::Newest => None,
            Self::Range(text) | Self::Exact(text) => Some(text.clone()),
            Self::Locked { range, version } => {
                let parts = range.split("||");
                let parts = parts.map(|part| format!("{}, ={version}", part.trim()));
                Some(parts.collect::<Vec<_>>().join(" || "))
            }
        }
    }
}

/// Drops a leading `v`.
pub fn bare(version: &str) -> &str {
    version.strip_prefix('v').unwrap_or(version)
}

/// Whether Helm would accept `version` for the exact version `wanted`.
pub fn satisfies(version: &str, wanted: &str) -> bool {
    let without_build = version.split('+').next().unwrap_or_default();
    [version, without_build].map(bare).contains(&bare(wanted))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_version_is_exact() {
        for text in ["1.2.3", "v1.2.3", "1.2.3-rc.1+b7"] {
            assert_eq!(WantedVersion::parse(text).exact(), Some(text));
        }
        for text in ["", "1.2", "1.x", "^1.2.3", ">=1.0.0 <2.0.0"] {
            assert!(WantedVersion::parse(text).floats(), "{text}");
        }
    }

    #[test]
    fn a_lock_narrows_each_alternative() {
        let locked = WantedVersion::Locked {
            range: "^1 || ^2".into(),
            version: "2.1.0".into(),
        };
        assert_eq!(locked.constraint().unwrap(), "^1, =2.1.0 || ^2, =2.1.0");
    }
}
