//! The lease, which lets only one run at a time change a release. Helm's own lock, a pending
//! revision, covers only one Helm command, while a recovery takes several steps. The lease is
//! stored in the marker.

use super::marker::{self, Announcement, LeaseHolder, Marker, StoredMarker};
use crate::base::digest;
use crate::base::error::failure;
use crate::base::parallel;
use crate::base::parallel::lock;
use crate::helm::records::store::StoredRecord;
use crate::kube::Driver;
use crate::kube::{Cluster, Fault, unless_conflict, unless_forbidden, unless_missing};
use anyhow::{Context, Result};
use jiff::Timestamp;
use std::sync::Mutex;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

const RENEWAL: Duration = Duration::from_secs(4);
const EXPIRY_SECONDS: u64 = 20;
/// Work stops this long after the last renewal, so that Helm has time to exit before the lease
/// expires.
const LONGEST_UNRENEWED: Duration = Duration::from_secs(13);

/// Where a release's marker is, or would be.
#[derive(Clone, Debug)]
pub struct MarkerLocation {
    pub namespace: String,
    pub driver: Driver,
    pub stored: Option<StoredMarker>,
}

impl Default for MarkerLocation {
    fn default() -> Self {
        Self {
            namespace: String::new(),
            driver: Driver::Secret,
            stored: None,
        }
    }
}

pub enum Written {
    Yes(Box<MarkerLocation>),
    /// Another run wrote first.
    Overtaken,
    Forbidden,
}

impl StoredMarker {
    pub fn is_leased(&self, now: Timestamp) -> bool {
        let holder = self.marker.lease.as_ref();
        holder.is_some_and(|holder| now.as_second().abs_diff(holder.renewed) < EXPIRY_SECONDS)
    }
}

impl MarkerLocation {
    pub fn is_leased(&self, now: Timestamp) -> bool {
        self.stored
            .as_ref()
            .is_some_and(|stored| stored.is_leased(now))
    }

    /// Whether this revision was made by a tillerman run that has since ended or lost its lease.
    pub fn has_abandoned(&self, stored: &StoredRecord, now: Timestamp) -> bool {
        let announced = self
            .stored
            .as_ref()
            .and_then(|stored| stored.marker.announced.as_ref());
        announced.is_some_and(|announced| announced.is_of(stored)) && !self.is_leased(now)
    }

    /// Writes `marker`, unless another run has written the marker since it was read.
    pub fn write(&self, cluster: &Cluster, marker: &Marker) -> Result<Written> {
        self.write_as(cluster, marker, None)
    }

    /// Deletes the marker. Returns false if another run has written it since it was read.
    pub fn clear(&self, cluster: &Cluster) -> Result<bool> {
        let Some(stored) = &self.stored else {
            return Ok(true);
        };
        let deleted = unless_conflict(cluster.delete(&self.driver.resource(), &stored.object));
        Ok(deleted
            .context("cannot remove tillerman's marker")?
            .is_some())
    }

    fn write_as(
        &self,
        cluster: &Cluster,
        marker: &Marker,
        holder: Option<&str>,
    ) -> Result<Written> {
        let (resource, object) = (
            self.driver.resource(),
            marker.encode(self.driver, self.stored.as_ref())?,
        );
        let written = match self.stored {
            // A destroy may have deleted the marker since it was read.
            Some(_) => unless_missing(cluster.replace(&resource, &self.namespace, &object))
                .and_then(|written| written.ok_or_else(|| Fault::Conflict.error("", "it is gone"))),
            None => cluster.create(&resource, &self.namespace, &object),
        };
        let object = match unless_forbidden(unless_conflict(written))
            .context("cannot store tillerman's marker")?
        {
            None => return Ok(Written::Forbidden),
            Some(Some(object)) => Some(object),
            Some(None) => cluster.get(
                &resource,
                &self.namespace,
                &marker::object_name(&marker.name),
            )?,
        };
        let Some(object) = object else {
            return Ok(Written::Overtaken);
        };
        let stored = StoredMarker::decode(self.driver, object)?;
        // A write that is retried after a broken connection can conflict with its own first try,
        // which counts as success.
        let written = stored.marker == *marker;
        // If this run still holds the lease, the conflict came from a lost response or from a tool
        // that annotated the object, so the write is tried again.
        let lease = stored.marker.lease.as_ref();
        let still_ours = lease.is_some_and(|lease| Some(lease.id.as_str()) == holder)
            && self
                .stored
                .as_ref()
                .is_some_and(|before| stored.object != before.object);
        let location = Self {
            stored: Some(stored),
            ..self.clone()
        };
        match (written, still_ours) {
            (true, _) => Ok(Written::Yes(Box::new(location))),
            (false, true) => location.write_as(cluster, marker, holder),
            (false, false) => Ok(Written::Overtaken),
        }
    }
}

pub struct Lease<'a> {
    cluster: &'a Cluster,
    state: Mutex<LeaseState>,
    id: String,
    lost: AtomicBool,
    /// This is when the last successful renewal was sent. It has its own lock, since a renewal that
    /// hangs holds the lock on `state`.
    renewed: Mutex<Option<Instant>>,
}

struct LeaseState {
    /// This is `None` for a user who may not write the marker, and who then works without a lease.
    location: Option<MarkerLocation>,
    marker: Marker,
    /// This run has started the Helm that the marker announces, and that Helm is still running.
    helm_runs: bool,
}

impl<'a> Lease<'a> {
    /// Stores `marker` with this run as the holder of its lease. Returns `None` if another run
    /// wrote first.
    pub fn take(
        cluster: &'a Cluster,
        location: &MarkerLocation,
        mut marker: Marker,
        announcement: Option<Announcement>,
    ) -> Result<Option<Self>> {
        let helm_runs = announcement.is_some();
        let running = |announced| Announcement {
            running_at: cluster.now().as_second(),
            ..announced
        };
        marker.announced = announcement.map(running).or(marker.announced);
        let (id, sent) = (digest::random_id()?, Instant::now());
        marker.lease = Some(LeaseHolder {
            id: id.clone(),
            renewed: cluster.now().as_second(),
        });
        let location = match location.write(cluster, &marker)? {
            Written::Yes(location) => Some(*location),
            Written::Forbidden => None,
            Written::Overtaken => return Ok(None),
        };
        Ok(Some(Self {
            cluster,
            id,
            renewed: Mutex::new(location.is_some().then_some(sent)),
            state: Mutex::new(LeaseState {
                location,
                marker,
                helm_runs,
            }),
            lost: AtomicBool::new(false),
        }))
    }

    pub fn is_stored(&self) -> bool {
        lock(&self.state).location.is_some()
    }

    pub fn marker(&self) -> Marker {
        lock(&self.state).marker.clone()
    }

    /// Changes the marker in memory. The next write stores the change.
    pub fn note(&self, change: impl FnOnce(&mut Marker)) {
        change(&mut lock(&self.state).marker);
    }

    /// Stores the marker now, together with the revision that Helm is about to make, if there is
    /// one.
    pub fn announce(&self, announcement: Option<Announcement>) -> Result<()> {
        if announcement.is_some() {
            let mut state = lock(&self.state);
            (state.helm_runs, state.marker.announced) = (true, announcement);
        }
        self.renew()
    }

    /// Notes that Helm has ended. Unless Helm was `cut_short`, a pending revision of that number
    /// may be another Helm's, so the announcement is kept only if a label can tell the two apart.
    pub fn helm_has_ended(&self, cut_short: bool) {
        let mut state = lock(&self.state);
        state.helm_runs = false;
        let announced = state.marker.announced.take();
        state.marker.announced = announced
            .filter(|announced| cut_short || announced.attempt.is_some())
            .map(|announced| Announcement {
                running_at: self.cluster.now().as_second(),
                ..announced
            });
    }

    /// Fails if another run has taken the lease, or if it is about to expire. It sends no request.
    pub fn check(&self) -> Result<()> {
        if self.lost.load(Ordering::Relaxed) {
            return Err(failure(
                "another run has taken over the release",
                "apply again when it has finished",
            ));
        }
        if lock(&self.renewed).is_some_and(|sent| sent.elapsed() > LONGEST_UNRENEWED) {
            return Err(failure(
                format!(
                    "stopped, since the lease on the release could not be renewed for {}s",
                    LONGEST_UNRENEWED.as_secs()
                ),
                "apply again when the API server takes writes",
            ));
        }
        Ok(())
    }

    /// Stores the marker now. Fails if the lease has been lost.
    pub fn renew(&self) -> Result<()> {
        let mut state = lock(&self.state);
        let (now, helm_runs) = (self.cluster.now().as_second(), state.helm_runs);
        if let Some(holder) = &mut state.marker.lease {
            holder.renewed = now;
        }
        if let Some(announced) = state.marker.announced.as_mut().filter(|_| helm_runs) {
            announced.running_at = now;
        }
        let Some(location) = &state.location else {
            return Ok(());
        };
        let sent = Instant::now();
        match location.write_as(self.cluster, &state.marker, Some(&self.id))? {
            Written::Yes(location) => {
                state.location = Some(*location);
                *lock(&self.renewed) = Some(sent);
            }
            Written::Overtaken | Written::Forbidden => self.lost.store(true, Ordering::Relaxed),
        }
        self.check()
    }

    pub fn release(&self) -> Result<()> {
        self.note(|marker| marker.lease = None);
        self.renew()
    }

    /// Ends the lease by deleting the marker. It leaves a marker that another run has taken, and
    /// accepts one that went with the release's own Namespace.
    pub fn remove(&self) -> Result<()> {
        let mut state = lock(&self.state);
        state.marker.lease = None;
        let Some(location) = state.location.take() else {
            return Ok(());
        };
        // The marker is read again, because the response to a renewal may have been lost and the
        // known version may be outdated.
        let read = self.cluster.get(
            &location.driver.resource(),
            &location.namespace,
            &marker::object_name(&state.marker.name),
        );
        let stored = unless_forbidden(read)?
            .flatten()
            .map(|object| StoredMarker::decode(location.driver, object))
            .transpose()?;
        let is_ours = |stored: &StoredMarker| {
            stored
                .marker
                .lease
                .as_ref()
                .is_some_and(|holder| holder.id == self.id)
        };
        MarkerLocation {
            stored: stored.filter(is_ours),
            ..location
        }
        .clear(self.cluster)
        .map(drop)
    }
}

/// Runs `work`, and keeps renewing the lease once `work` has taken it.
pub fn renewing<T>(lease: &OnceLock<Lease>, work: impl FnOnce() -> T) -> T {
    let (running, ended) = channel::<()>();
    // A failed renewal is ignored here, since `check` and the holder's next write report it.
    let renew = move || {
        while ended.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout) {
            let _ = lease.get().map(Lease::renew);
        }
    };
    let ((), result) = parallel::both(renew, || {
        let result = work();
        drop(running);
        result
    });
    result
}
