//! Where a Tiller keeps its records.

use crate::kube::Backend;
use std::fmt;

/// The value of Tiller's `--storage`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Storage {
    Objects(Backend),
    Memory,
    /// Such as `sql`.
    Other(String),
}

impl Storage {
    pub(super) fn from_flag(flag: Option<&str>) -> Self {
        let Some(word) = flag else {
            return Self::Objects(Backend::ConfigMap);
        };
        match Backend::BOTH.into_iter().find(|it| it.word() == word) {
            Some(backend) => Self::Objects(backend),
            None if word == "memory" => Self::Memory,
            None => Self::Other(word.to_owned()),
        }
    }

    /// `None` if the records are outside the cluster's API.
    pub fn backend(&self) -> Option<Backend> {
        match self {
            Self::Objects(backend) => Some(*backend),
            Self::Memory | Self::Other(_) => None,
        }
    }
}

impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Objects(backend) => backend.word(),
            Self::Memory => "memory",
            Self::Other(word) => word,
        })
    }
}
