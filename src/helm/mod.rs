//! Runs Helm 2, 3 and 4, and reads their release records.

pub(crate) mod additions;
mod detect;
pub(crate) mod errors;
pub(crate) mod failure;
pub(crate) mod features;
pub(crate) mod fetch;
pub(crate) mod gate;
pub mod records;
pub(crate) mod release;
pub(crate) mod repositories;
pub(crate) mod respelling;
pub(crate) mod tiller;
pub(crate) mod tiller_access;

use crate::process::{Command, Program};
use crate::values::YamlRules;
use semver::Version;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Generation {
    Two,
    Three,
    Four,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Helm {
    pub program: Program,
    pub version: Version,
    pub generation: Generation,
}

impl Helm {
    /// Whether this Helm is `major.minor` or later.
    pub fn at_least(&self, major: u64, minor: u64) -> bool {
        (self.version.major, self.version.minor) >= (major, minor)
    }

    /// Whether a template that writes to `.Values` also changes the defaults that are stored.
    pub fn stores_altered_defaults(&self) -> bool {
        self.generation == Generation::Three && !self.at_least(3, 13)
    }

    pub fn yaml_rules(&self) -> YamlRules {
        match self.generation {
            Generation::Two => YamlRules::HELM2,
            Generation::Three => YamlRules::HELM3,
            Generation::Four => YamlRules::HELM4,
        }
    }

    pub fn command(&self) -> Command {
        isolated(&self.program)
    }
}

/// Returns a command without the environment variables that would point Helm at another cluster,
/// namespace or driver than the one that tillerman reads, or make it print manifests.
fn isolated(program: &Program) -> Command {
    program.command().env_without(|name| {
        ["HELM_KUBE", "HELM_DRIVER", "HELM_TLS_"]
            .iter()
            .any(|prefix| name.starts_with(prefix))
            || matches!(
                name,
                "HELM_NAMESPACE"
                    | "HELM_DEBUG"
                    | "HELM_MAX_HISTORY"
                    | "HELM_HOST"
                    | "TILLER_NAMESPACE"
            )
    })
}
