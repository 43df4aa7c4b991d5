//! Helm's storage drivers.

use super::Resource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The kind of object that holds release records.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Driver {
    Secret,
    ConfigMap,
}

impl Driver {
    pub const BOTH: [Self; 2] = [Self::ConfigMap, Self::Secret];

    pub fn resource(self) -> Resource {
        match self {
            Self::Secret => Resource::SECRET,
            Self::ConfigMap => Resource::CONFIG_MAP,
        }
    }

    /// Returns the driver's name as requests, Helm and Tiller spell it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Secret => "secret",
            Self::ConfigMap => "configmap",
        }
    }
}
