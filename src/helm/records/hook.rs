//! The hooks and tests of a revision. The enums serialize in Helm 3's words.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq)]
pub struct Hook {
    pub name: String,
    pub kind: String,
    pub path: String,
    pub manifest: String,
    pub events: Vec<HookEvent>,
    pub weight: i64,
    pub delete_policies: Vec<DeletePolicy>,
    pub last_run: HookRun,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum HookEvent {
    PreInstall,
    PostInstall,
    PreDelete,
    PostDelete,
    PreUpgrade,
    PostUpgrade,
    PreRollback,
    PostRollback,
    /// Helm 2 calls this event `test-success`.
    Test,
    /// Only Helm 2 has this event, for a test that passes if its pod fails.
    TestFailure,
    /// Only Helm 2 has this event.
    CrdInstall,
    #[serde(other)]
    Unknown,
}

impl HookEvent {
    pub fn exists_in_helm3(self) -> bool {
        !matches!(self, Self::TestFailure | Self::CrdInstall | Self::Unknown)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum DeletePolicy {
    HookSucceeded,
    HookFailed,
    BeforeHookCreation,
    /// Helm 3 stores whatever the annotation says.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HookRun {
    pub started: Option<Timestamp>,
    pub completed: Option<Timestamp>,
    pub phase: HookPhase,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub enum HookPhase {
    #[default]
    #[serde(rename = "")]
    NotRun,
    Running,
    Succeeded,
    Failed,
    #[serde(other)]
    Unknown,
}

impl fmt::Debug for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hook")
            .field("kind", &self.kind)
            .field("name", &self.name)
            .field("events", &self.events)
            .finish_non_exhaustive()
    }
}
