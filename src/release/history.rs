//! What the records and the marker say of one release.

use super::spec::Target;

use crate::helm::records::store::{Store, StoredRecord};
use crate::helm::records::{Record, Status};
use crate::ownership::lease::MarkerLocation;
use crate::ownership::marker::{self, Applied, Marker};
use jiff::Timestamp;
use std::sync::Arc;

#[derive(Clone, Default)]
pub struct History {
    /// `None` if this user may not read the records, so that Helm was asked for them.
    pub store: Option<Store>,
    pub latest: Option<Arc<StoredRecord>>,
    /// The newest deployed revision, if that is not the latest.
    pub earlier_deployed: Option<Arc<StoredRecord>>,
    pub has_superseded: bool,
    /// The release exists, but not where this Helm would look.
    pub elsewhere: Option<Problem>,
    /// The records are of a release in this other namespace, which must go before its name is free.
    pub name_is_taken_in: Option<String>,
    pub marker_location: MarkerLocation,
    /// The stored marker, unless that is of an earlier release of this name.
    pub marker: Option<Marker>,
    /// Whoever applies may be unable to edit the records.
    pub is_read_only: bool,
    /// The server that began the pending revision, if it has ended since.
    pub ended_server: Option<&'static str>,
    /// Why a deploy would be refused, unless the same Terraform apply puts that right first.
    pub refusal: Option<Problem>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub cause: String,
    pub remedy: String,
}

impl Problem {
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            remedy: remedy.into(),
        }
    }
}

impl History {
    /// For the plan of a release that changes its namespace and keeps its name: the history as it
    /// will be once whoever declares the release in the old namespace has uninstalled it.
    pub fn once_name_is_free(&self) -> Option<Self> {
        let is_declared = self
            .marker
            .as_ref()
            .is_some_and(|marker| marker.owner.is_some());
        let namespace = self.name_is_taken_in.as_ref().filter(|_| is_declared)?;
        let warning = format!(
            "a release of this name is in the namespace {namespace}; the apply fails unless it has uninstalled that one first"
        );
        Some(Self {
            store: self.store.clone(),
            refusal: self.refusal.clone(),
            warnings: vec![warning],
            ..Self::default()
        })
    }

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
        let version = |history: &Self| {
            history
                .latest
                .as_ref()
                .and_then(|latest| latest.object.resource_version().map(str::to_owned))
        };
        (
            self.revision(),
            self.status(),
            version(self),
            &self.elsewhere,
        ) == (
            other.revision(),
            other.status(),
            version(other),
            &other.elsewhere,
        )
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
            && self.abandoned_by(now).is_none()
    }

    /// Who began the latest revision, if they are known to be gone.
    pub fn abandoned_by(&self, now: Timestamp) -> Option<&'static str> {
        let is_ours = self
            .marker_location
            .has_abandoned(self.latest.as_ref()?, now);
        is_ours.then_some("the run").or(self.ended_server)
    }

    /// Whether someone else has used the revision number that a killed run had announced.
    pub fn contradicts_announcement(&self) -> bool {
        let announced = self
            .marker
            .as_ref()
            .and_then(|marker| marker.announced.as_ref());
        let labelled = announced.filter(|announced| {
            announced.attempt.is_some() && announced.revision == self.revision()
        });
        labelled
            .zip(self.latest.as_ref())
            .is_some_and(|(announced, latest)| !announced.is_of(latest))
    }

    /// Whether Helm would refuse to make another revision.
    pub fn is_stuck(&self) -> bool {
        self.status()
            .is_some_and(|status| status.is_pending() || status == Status::Uninstalling)
    }

    pub fn is_deployed(&self) -> bool {
        self.status() == Some(Status::Deployed)
    }

    pub fn is_installed(&self) -> bool {
        self.status()
            .is_some_and(|status| status != Status::Uninstalled)
    }

    pub fn is_protected(&self) -> bool {
        self.marker
            .as_ref()
            .is_some_and(|marker| marker.deletion_protection)
    }

    pub fn deployed(&self) -> Option<&Arc<StoredRecord>> {
        match self.status()? {
            Status::Deployed => self.latest.as_ref(),
            Status::Uninstalled => None,
            _ => self.earlier_deployed.as_ref(),
        }
    }

    /// What the marker notes of the deployed revision's inputs, unless it notes another's.
    pub fn applied(&self) -> Option<&Applied> {
        let applied = self.marker.as_ref()?.applied.as_ref()?;
        (applied.record == self.deployed()?.fingerprint()).then_some(applied)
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
