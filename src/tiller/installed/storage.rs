//! Where a Tiller keeps its records.

use crate::kube::Driver;
use std::fmt;

/// The value of Tiller's `--storage`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Storage {
    Objects(Driver),
    Memory,
    /// Such as `sql`.
    Other(String),
}

impl Storage {
    pub(super) fn from_flag(flag: Option<&str>) -> Self {
        let Some(word) = flag else {
            return Self::Objects(Driver::ConfigMap);
        };
        match Driver::BOTH.into_iter().find(|it| it.word() == word) {
            Some(driver) => Self::Objects(driver),
            None if word == "memory" => Self::Memory,
            None => Self::Other(word.to_owned()),
        }
    }

    /// `None` if the records are outside the cluster's API.
    pub fn driver(&self) -> Option<Driver> {
        match self {
            Self::Objects(driver) => Some(*driver),
            Self::Memory | Self::Other(_) => None,
        }
    }
}

impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Objects(driver) => driver.word(),
            Self::Memory => "memory",
            Self::Other(word) => word,
        })
    }
}
