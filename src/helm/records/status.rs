//! The status of a revision, and how each record format spells it.

use std::fmt;

use super::Format;

/// The numbers are Helm 2's codes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Status {
    #[default]
    Unknown = 0,
    Deployed = 1,
    Uninstalled = 2,
    Superseded = 3,
    Failed = 4,
    Uninstalling = 5,
    PendingInstall = 6,
    PendingUpgrade = 7,
    PendingRollback = 8,
}

impl Status {
    pub const ALL: [Self; 9] = [
        Self::Unknown,
        Self::Deployed,
        Self::Uninstalled,
        Self::Superseded,
        Self::Failed,
        Self::Uninstalling,
        Self::PendingInstall,
        Self::PendingUpgrade,
        Self::PendingRollback,
    ];

    /// Returns Helm 3's name for the status, which results use for every Helm.
    pub fn as_str(self) -> &'static str {
        self.label(Format::Helm3)
    }

    pub fn is_pending(self) -> bool {
        matches!(
            self,
            Self::PendingInstall | Self::PendingUpgrade | Self::PendingRollback
        )
    }

    /// The value of a record's status label.
    pub fn label(self, format: Format) -> &'static str {
        let (helm2, helm3) = match self {
            Self::Unknown => ("UNKNOWN", "unknown"),
            Self::Deployed => ("DEPLOYED", "deployed"),
            Self::Uninstalled => ("DELETED", "uninstalled"),
            Self::Superseded => ("SUPERSEDED", "superseded"),
            Self::Failed => ("FAILED", "failed"),
            Self::Uninstalling => ("DELETING", "uninstalling"),
            Self::PendingInstall => ("PENDING_INSTALL", "pending-install"),
            Self::PendingUpgrade => ("PENDING_UPGRADE", "pending-upgrade"),
            Self::PendingRollback => ("PENDING_ROLLBACK", "pending-rollback"),
        };
        match format {
            Format::Helm2 => helm2,
            Format::Helm3 => helm3,
        }
    }

    /// A label that Helm does not use gives `Unknown`.
    pub fn from_label(format: Format, label: &str) -> Self {
        let mut all = Self::ALL.into_iter();
        all.find(|status| status.label(format) == label)
            .unwrap_or_default()
    }

    /// From Helm 2's number, in a record or in `helm status --output json`.
    pub fn from_code(code: u64) -> Self {
        let mut all = Self::ALL.into_iter();
        all.find(|&status| status as u64 == code)
            .unwrap_or_default()
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
