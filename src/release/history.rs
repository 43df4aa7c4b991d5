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
    /// This is `None` if the user may not read the records, and Tiller was asked for them instead.
    pub store: Option<Store>,
    pub latest: Option<Arc<StoredRecord>>,
    /// The newest deployed revision, if that is not the latest.
    pub earlier_deployed: Option<Arc<StoredRecord>>,
    pub has_superseded: bool,
    /// The release exists, but not where this Helm would look.
    pub elsewhere: Option<Problem>,
    /// The records are those of a release in this other namespace, which must be uninstalled before
    /// the name is free.
    pub name_is_taken_in: Option<String>,
    pub marker_location: MarkerLocation,
    /// This is the stored marker, unless that belongs to an earlier release of the same name.
    pub marker: Option<Marker>,
    /// The user who applies may be unable to edit the records.
    pub is_read_only: bool,
    /// This names the server that began the pending revision, if that server has restarted since.
    pub ended_server: Option<&'static str>,
    /// This says why a deploy would be refused, unless the same Terraform apply fixes that first.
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
    /// Returns the history as it will be once the release of this name in another namespace is
    /// uninstalled. The plan of a release that changes its namespace uses it.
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

    /// Returns the latest revision's number, or 0 if there is none.
    pub fn revision(&self) -> u32 {
        self.record().map_or(0, |record| record.revision)
    }

    pub fn next_revision(&self) -> u32 {
        self.revision().saturating_add(1)
    }

    /// Whether no record has been written between the two observations.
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

    /// Describes the pending revision, to complete "waiting for …".
    pub fn pending(&self) -> String {
        format!(
            "revision {}, which is {}",
            self.revision(),
            self.status().unwrap_or_default()
        )
    }

    /// Returns the seconds since the latest revision began.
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

    /// Whether the latest revision is pending, and a Helm may still be working on it.
    pub fn is_busy(&self, target: &Target, now: Timestamp) -> bool {
        self.status().is_some_and(Status::is_pending)
            && self.age(now) < target.stale_after.as_secs()
            && self.abandoned_by(now).is_none()
    }

    /// Names the run or the server that began the latest revision, if that is known to be gone.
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

    /// Returns the marker's note of the inputs, if that note is about the deployed revision.
    pub fn applied(&self) -> Option<&Applied> {
        let applied = self.marker.as_ref()?.applied.as_ref()?;
        (applied.record == self.deployed()?.fingerprint()).then_some(applied)
    }

    /// Whether the marker is left from a release that someone has removed and replaced with another
    /// of the same name.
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
