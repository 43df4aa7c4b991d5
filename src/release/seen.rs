//! What the records and the marker say of one release.

use super::spec::Target;
use crate::helm::records::lease::Slot;
use crate::helm::records::marker::{self, Marker};
use crate::helm::records::store::{Store, Stored};
use crate::helm::records::{Backend, Format, Record, Status};
use crate::helm::release::Mode;
use crate::tiller::diagnosis::TillerProblem;
use jiff::Timestamp;
use std::sync::Arc;

#[derive(Clone, Default)]
pub struct Seen {
    /// `None` if only Tiller may read the records.
    pub store: Option<Store>,
    pub latest: Option<Arc<Stored>>,
    /// The newest deployed revision, if that is not the latest.
    pub earlier_deployed: Option<Arc<Stored>>,
    pub has_superseded: bool,
    pub elsewhere: Option<Elsewhere>,
    pub slot: Slot,
    /// The slot's marker, unless that is of an earlier release of this name.
    pub marker: Option<Marker>,
    /// Whoever applies may be unable to edit the records.
    pub is_read_only: bool,
    /// The Tiller process that began the pending revision has ended.
    pub has_lost_its_tiller: bool,
    /// Why Tiller would not talk to this Helm.
    pub refusal: Option<TillerProblem>,
    pub warnings: Vec<String>,
}

/// The release is there, but not where this Helm would look.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Elsewhere {
    OtherDriver(Backend),
    /// Tiller in this namespace holds it, unmigrated.
    Tiller(String),
    /// It has gone from Helm 2 to Helm 3.
    Migrated,
    /// Tiller's names are not per namespace, and this one is taken in that one.
    OtherNamespace(String),
    /// Tiller is set to this storage, and so does not see the records.
    TillerStorage(Backend),
}

impl Seen {
    pub fn record(&self) -> Option<&Record> {
        self.latest.as_ref().map(|latest| &latest.record)
    }

    pub fn status(&self) -> Option<Status> {
        self.record().map(|record| record.status)
    }

    /// The latest, or 0.
    pub fn revision(&self) -> u32 {
        self.record().map_or(0, |record| record.revision)
    }

    pub fn next_revision(&self) -> u32 {
        self.revision().saturating_add(1)
    }

    /// Whether no record has been written between the two looks.
    pub fn has_same_records(&self, other: &Self) -> bool {
        let mark = |seen: &Self| {
            let version = seen
                .latest
                .as_ref()
                .map(|latest| latest.object.resource_version().map(str::to_owned));
            (
                seen.revision(),
                seen.status(),
                version,
                seen.elsewhere.clone(),
            )
        };
        mark(self) == mark(other)
    }

    /// An upgrade over a failed install would skip the install hooks, and Helm 2 refuses it.
    pub fn deploy_mode(&self) -> Mode {
        let was_upgrade = |record: &Record| {
            record.format == Format::Helm3 && record.first_deployed != record.last_deployed
        };
        match self.record() {
            None => Mode::Install,
            Some(_) if self.deployed().is_some() => Mode::Upgrade,
            Some(latest) if self.is_installed() && self.has_superseded && was_upgrade(latest) => {
                Mode::Upgrade
            }
            Some(_) => Mode::Reinstall,
        }
    }

    /// Completes "waiting for …".
    pub fn pending(&self) -> String {
        format!(
            "revision {}, which is {}",
            self.revision(),
            self.status().unwrap_or_default()
        )
    }

    /// Seconds since the latest revision was begun.
    pub fn age(&self, now: Timestamp) -> u64 {
        let latest = self.latest.as_ref();
        let begun = latest.and_then(|latest| {
            latest
                .record
                .last_deployed
                .or_else(|| latest.object.created())
        });
        begun
            .and_then(|begun| u64::try_from(now.duration_since(begun).as_secs()).ok())
            .unwrap_or(0)
    }

    /// Whether the latest revision is pending and may still have a Helm behind it.
    pub fn is_busy(&self, target: &Target, now: Timestamp) -> bool {
        self.status().is_some_and(Status::is_pending)
            && self.age(now) < target.stale_after.as_secs()
            && !self.is_abandoned(now)
            && !self.has_lost_its_tiller
    }

    /// Whether the latest revision is the work of a tillerman that is gone, and its Helm with it.
    pub fn is_abandoned(&self, now: Timestamp) -> bool {
        self.latest
            .as_ref()
            .is_some_and(|latest| self.slot.has_abandoned(latest, now))
    }

    pub fn is_deployed(&self) -> bool {
        self.status() == Some(Status::Deployed)
    }

    pub fn is_installed(&self) -> bool {
        self.status()
            .is_some_and(|status| status != Status::Uninstalled)
    }

    pub fn deployed(&self) -> Option<&Arc<Stored>> {
        match self.status()? {
            Status::Deployed => self.latest.as_ref(),
            Status::Uninstalled => None,
            _ => self.earlier_deployed.as_ref(),
        }
    }

    /// Whether someone has removed the marker's release and given another its name.
    pub fn has_outlived(&self, marker: &Marker) -> bool {
        let Some(latest) = self.record() else {
            return false;
        };
        let mut records = self
            .latest
            .iter()
            .chain(&self.earlier_deployed)
            .map(|stored| &stored.record);
        let since = marker::nanoseconds(latest.first_deployed);
        marker.namespace != latest.namespace
            || !records.any(|record| record.chart.name == marker.chart)
            || marker
                .first_deployed
                .zip(since)
                .is_some_and(|(noted, actual)| noted != actual)
    }
}

impl Elsewhere {
    /// What is the case, and the remedy.
    pub fn describe(&self) -> (String, String) {
        match self {
            Self::OtherDriver(backend) => (
                format!("its records are kept with the driver {}, where this `driver` would hide them", backend.word()),
                format!("set `driver` to {}", backend.word()),
            ),
            Self::Tiller(namespace) => (
                format!("Tiller in {namespace} still holds it, and it is not migrated"),
                "run `tillerman migrate apply` first; in Terraform, let this module depend on the migrate module".into(),
            ),
            Self::Migrated => ("it has been migrated: Helm 3 holds it now".into(), "point `helm` at Helm 3 or 4".into()),
            Self::OtherNamespace(namespace) => (
                format!("Tiller already has a release of this name in the namespace {namespace}"),
                "Tiller's names are unique across namespaces; choose another, or give that namespace".into(),
            ),
            Self::TillerStorage(backend) => (
                format!("Tiller's storage is {}, so it does not see this release's records", backend.word()),
                "set Tiller's `storage` back".into(),
            ),
        }
    }
}
