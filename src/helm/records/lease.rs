//! One run at a time changes a release. Helm's own lock, a pending revision, covers only one Helm
//! command; a recovery is several steps, and this lease in the marker covers them all.

use super::Backend;
use super::marker::{self, Announcement, Held, Holder, Marker};
use super::store::Stored;
use crate::base::digest;
use crate::base::error::failure;
use crate::base::parallel::lock;
use crate::kube::{Cluster, unless_conflict, unless_forbidden};
use anyhow::{Context, Result};
use jiff::Timestamp;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

const RENEWAL: Duration = Duration::from_secs(4);
const EXPIRY_SECONDS: u64 = 20;
/// Work stops this long after the last renewal, which leaves Helm time to end before the lease does.
const LONGEST_UNRENEWED: Duration = Duration::from_secs(15);

/// Where a release's marker is, or would be.
#[derive(Clone, Debug)]
pub struct Slot {
    pub namespace: String,
    pub backend: Backend,
    pub held: Option<Held>,
}

impl Default for Slot {
    fn default() -> Self {
        Self {
            namespace: String::new(),
            backend: Backend::Secret,
            held: None,
        }
    }
}

pub enum Written {
    Yes(Box<Slot>),
    /// Another run wrote first.
    Overtaken,
    Forbidden,
}

impl Held {
    pub fn is_leased(&self, now: Timestamp) -> bool {
        let holder = self.marker.lease.as_ref();
        holder.is_some_and(|holder| now.as_second().abs_diff(holder.renewed) < EXPIRY_SECONDS)
    }
}

impl Slot {
    pub fn is_leased(&self, now: Timestamp) -> bool {
        self.held.as_ref().is_some_and(|held| held.is_leased(now))
    }

    /// Whether a run that has since ended, or lost its lease, made this revision.
    pub fn has_abandoned(&self, stored: &Stored, now: Timestamp) -> bool {
        let announced = self
            .held
            .as_ref()
            .and_then(|held| held.marker.announced.as_ref());
        announced.is_some_and(|announced| announced.is_of(stored)) && !self.is_leased(now)
    }

    /// Writes `marker`, provided that the slot still holds what it held when it was read.
    pub fn write(&self, cluster: &Cluster, marker: &Marker) -> Result<Written> {
        self.write_as(cluster, marker, None)
    }

    fn write_as(
        &self,
        cluster: &Cluster,
        marker: &Marker,
        holder: Option<&str>,
    ) -> Result<Written> {
        let (resource, object) = (
            self.backend.resource(),
            marker.encode(self.backend, self.held.as_ref())?,
        );
        let written = match self.held {
            Some(_) => cluster.replace(&resource, &self.namespace, &object),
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
        let held = Held::decode(self.backend, object)?;
        // A write that is sent again after a broken connection conflicts with itself.
        let written = held.marker == *marker;
        // Neither does a lost answer end a lease, nor a tool that annotates the object.
        let lease = held.marker.lease.as_ref();
        let still_ours = lease.is_some_and(|lease| Some(lease.id.as_str()) == holder)
            && self
                .held
                .as_ref()
                .is_some_and(|before| held.object != before.object);
        let slot = Self {
            held: Some(held),
            ..self.clone()
        };
        match (written, still_ours) {
            (true, _) => Ok(Written::Yes(Box::new(slot))),
            (false, true) => slot.write_as(cluster, marker, holder),
            (false, false) => Ok(Written::Overtaken),
        }
    }

    pub fn clear(&self, cluster: &Cluster) -> Result<()> {
        if let Some(held) = &self.held {
            cluster
                .delete(&self.backend.resource(), &held.object)
                .context("cannot remove tillerman's marker")?;
        }
        Ok(())
    }
}

pub struct Lease<'a> {
    cluster: &'a Cluster,
    state: Mutex<State>,
    id: String,
    lost: AtomicBool,
    /// When the last renewal that succeeded was sent. Apart from `state`, which a renewal locks
    /// for as long as it hangs.
    renewed: Mutex<Option<Instant>>,
}

struct State {
    /// `None` for a user who may not write it, and who then works without a lease.
    slot: Option<Slot>,
    marker: Marker,
    /// The Helm of the marker's announcement is this run's, and has not ended.
    helm_runs: bool,
}

impl<'a> Lease<'a> {
    /// Stores `marker` with this run as its holder. `None` if another run wrote first.
    pub fn take(cluster: &'a Cluster, slot: &Slot, mut marker: Marker) -> Result<Option<Self>> {
        let (id, sent) = (digest::random_id()?, Instant::now());
        marker.lease = Some(Holder {
            id: id.clone(),
            renewed: cluster.now().as_second(),
        });
        let slot = match slot.write(cluster, &marker)? {
            Written::Yes(slot) => Some(*slot),
            Written::Forbidden => None,
            Written::Overtaken => return Ok(None),
        };
        Ok(Some(Self {
            cluster,
            id,
            renewed: Mutex::new(slot.is_some().then_some(sent)),
            state: Mutex::new(State {
                slot,
                marker,
                helm_runs: false,
            }),
            lost: AtomicBool::new(false),
        }))
    }

    pub fn is_stored(&self) -> bool {
        lock(&self.state).slot.is_some()
    }

    pub fn marker(&self) -> Marker {
        lock(&self.state).marker.clone()
    }

    /// Changes the marker; the next write stores it.
    pub fn note(&self, change: impl FnOnce(&mut Marker)) {
        change(&mut lock(&self.state).marker);
    }

    /// Stores that Helm is about to make `revision`. Returns the value for the record's
    /// `ATTEMPT_LABEL`, if this Helm `takes_labels`.
    pub fn announce(&self, revision: u32, takes_labels: bool) -> Result<Option<String>> {
        let attempt = takes_labels.then(digest::random_id).transpose()?;
        let mut state = lock(&self.state);
        state.helm_runs = true;
        state.marker.announced = Some(Announcement {
            revision,
            attempt: attempt.clone(),
            running_at: 0,
        });
        drop(state);
        self.renew()?;
        Ok(attempt)
    }

    /// A Helm that was not `cut_short` may have given way to another's revision of that number,
    /// which only a label tells from its own.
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

    /// Fails if the lease is in other hands, or about to run out. Sends no request.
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
        let Some(slot) = &state.slot else {
            return Ok(());
        };
        let sent = Instant::now();
        match slot.write_as(self.cluster, &state.marker, Some(&self.id))? {
            Written::Yes(slot) => {
                state.slot = Some(*slot);
                *lock(&self.renewed) = Some(sent);
            }
            Written::Overtaken | Written::Forbidden => self.lost.store(true, Ordering::Relaxed),
        }
        self.check()
    }

    /// Keeps the lease alive for as long as `work` takes.
    pub fn hold<T>(&self, work: impl FnOnce() -> T) -> T {
        let (running, ended) = channel::<()>();
        std::thread::scope(|scope| {
            // A lost lease shows at `check`, and at the holder's own next write.
            scope.spawn(move || {
                while ended.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout) {
                    let _ = self.renew();
                }
            });
            let result = work();
            drop(running);
            result
        })
    }

    pub fn release(self) -> Result<()> {
        self.note(|marker| marker.lease = None);
        self.renew()
    }

    /// Ends the lease by removing the marker.
    pub fn remove(self) -> Result<()> {
        // The marker may be another run's by now, or gone with the release's own Namespace.
        if let Err(error) = self.renew() {
            let lost = self.lost.load(Ordering::Relaxed);
            return if lost { Ok(()) } else { Err(error) };
        }
        let state = lock(&self.state);
        state
            .slot
            .as_ref()
            .map_or(Ok(()), |slot| slot.clear(self.cluster))
    }
}
