//! What the records and the marker say of each release. History is not decoded.

use super::{READERS, elsewhere, through_helm};
use crate::base::error::failure;
use crate::base::parallel;
use crate::helm::records::lease::Slot;
use crate::helm::records::marker::{self, Held, Marker};
use crate::helm::records::store::{self, Entry, Store, Stored};
use crate::helm::records::{Backend, Format, Record, Status};
use crate::kube::unless_forbidden;
use crate::manifest::object;
use crate::release::context::Run;
use crate::release::spec::Target;
use anyhow::{Context, Result};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Seen {
    /// `None` if only Tiller may read the records.
    pub store: Option<Store>,
    pub latest: Option<Stored>,
    /// The newest deployed revision, if that is not the latest.
    pub earlier_deployed: Option<Stored>,
    pub has_superseded: bool,
    pub elsewhere: Option<Elsewhere>,
    pub slot: Slot,
    /// The slot's marker, unless that is of an earlier release of this name.
    pub marker: Option<Marker>,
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

    pub fn next_revision(&self) -> u32 {
        self.record()
            .map_or(1, |record| record.revision.saturating_add(1))
    }

    pub fn is_deployed(&self) -> bool {
        self.status() == Some(Status::Deployed)
    }

    pub fn is_installed(&self) -> bool {
        self.status()
            .is_some_and(|status| status != Status::Uninstalled)
    }

    pub fn deployed(&self) -> Option<&Stored> {
        match self.status()? {
            Status::Deployed => self.latest.as_ref(),
            Status::Uninstalled => None,
            _ => self.earlier_deployed.as_ref(),
        }
    }

    /// Whether someone has removed the marker's release and given another its name.
    fn has_outlived(&self, marker: &Marker) -> bool {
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

/// One store's answer about the names that were asked for.
#[derive(Default)]
struct Listing {
    current: store::Histories,
    /// Every revision, but only of the releases whose newest one is not a deployed one.
    full: store::Histories,
    markers: BTreeMap<String, serde_json::Value>,
}

/// A few requests for each namespace, however many releases it has.
pub fn see(run: &Run, targets: &[&Target]) -> Result<Vec<Seen>> {
    let mut names: BTreeMap<Store, Vec<&str>> = BTreeMap::new();
    for target in targets {
        for store in stores(run, target) {
            names.entry(store).or_default().push(&target.name);
        }
    }
    let names: Vec<_> = names.into_iter().collect();
    let listed = parallel::map(&names, READERS, |(store, names)| match store.format {
        Format::Helm3 => list(run, store, names).map(Some),
        Format::Helm2 => unless_forbidden(list(run, store, names)),
    });
    let mut listings = BTreeMap::new();
    for ((store, _), listing) in names.iter().zip(listed) {
        listings.extend(listing?.map(|listing| (store, listing)));
    }
    let seen = parallel::map(targets, READERS, |target| {
        let stores = stores(run, target);
        let readable: Vec<_> = stores
            .iter()
            .filter_map(|store| Some((store, listings.get(store)?)))
            .collect();
        let mut seen = match choose(run, target, &readable, readable.len() == stores.len())? {
            Some((store, listing)) => open(run, target, store, listing, &readable)?,
            None => through_helm::see(run, target)?,
        };
        let marker = seen.slot.held.as_ref().map(|held| &held.marker);
        seen.marker = marker.filter(|marker| !seen.has_outlived(marker)).cloned();
        Ok(seen)
    });
    let named = |(seen, target): (Result<Seen>, &&Target)| seen.with_context(|| target.to_string());
    let mut seen = seen
        .into_iter()
        .zip(targets)
        .map(named)
        .collect::<Result<Vec<_>>>()?;
    elsewhere::look(run, targets, &mut seen)?;
    Ok(seen)
}

fn stores(run: &Run, target: &Target) -> Vec<Store> {
    if run.helm.uses_tiller() {
        let store = |backend| Store {
            format: Format::Helm2,
            backend,
            namespace: target.tiller.namespace.clone(),
        };
        Backend::BOTH.map(store).into()
    } else {
        vec![Store {
            format: Format::Helm3,
            backend: target.driver,
            namespace: target.namespace.clone(),
        }]
    }
}

fn list(run: &Run, store: &Store, names: &[&str]) -> Result<Listing> {
    let (markers, records): (Vec<_>, Vec<_>) = store
        .current_objects(run.cluster, names)?
        .into_iter()
        .partition(marker::is_marker);
    let current = store::histories(store.format, records);
    let newest = |name: &str| current.get(name)?.last().map(|entry| entry.status);
    let unsettled: Vec<&str> = names
        .iter()
        .copied()
        .filter(|name| newest(name) != Some(Status::Deployed))
        .collect();
    let full = if unsettled.is_empty() {
        BTreeMap::new()
    } else {
        store.histories(run.cluster, Some(&unsettled))?
    };
    let by_name = |object| {
        (
            object::label(&object, "name")
                .unwrap_or_default()
                .to_owned(),
            object,
        )
    };
    Ok(Listing {
        current,
        full,
        markers: markers.into_iter().map(by_name).collect(),
    })
}

impl Listing {
    fn history(&self, name: &str) -> &[Entry] {
        self.full
            .get(name)
            .or_else(|| self.current.get(name))
            .map_or(&[], Vec::as_slice)
    }

    /// The entry with its payload, if that came with the listing and is as new.
    fn whole<'a>(&'a self, entry: &'a Entry) -> &'a Entry {
        let version = |entry: &'a Entry| object::text(&entry.object, "/metadata/resourceVersion");
        let mut listed = self.current.get(&entry.release).into_iter().flatten();
        listed
            .find(|listed| listed.revision == entry.revision && version(listed) == version(entry))
            .unwrap_or(entry)
    }
}

type Candidate<'a> = (&'a Store, &'a Listing);

/// The store that holds the release or would hold it. `None` if that may be one we cannot read.
fn choose<'a>(
    run: &Run,
    target: &Target,
    readable: &[Candidate<'a>],
    all_readable: bool,
) -> Result<Option<Candidate<'a>>> {
    if !run.helm.uses_tiller() {
        return Ok(readable.first().copied());
    }
    let configured = run
        .tiller(&target.tiller.namespace)?
        .map(|tiller| tiller.storage.backend());
    // Such a Tiller keeps its records in a database or in memory.
    if configured == Some(None) {
        return Ok(None);
    }
    let tillers_own = readable
        .iter()
        .find(|(store, _)| Some(store.backend) == configured.flatten());
    let holders: Vec<_> = readable
        .iter()
        .filter(|(_, listing)| !listing.history(&target.name).is_empty())
        .collect();
    let chosen = match holders.as_slice() {
        [] => tillers_own.or(readable.first().filter(|_| all_readable)),
        [only] => Some(*only),
        _ => Some(tillers_own.ok_or_else(|| {
            failure(
                format!(
                    "{} has records of it in both ConfigMaps and Secrets",
                    target.tiller.namespace
                ),
                "Tiller reads only one kind; back up and delete the other",
            )
        })?),
    };
    Ok(chosen.copied())
}

fn open(
    run: &Run,
    target: &Target,
    store: &Store,
    listing: &Listing,
    readable: &[Candidate],
) -> Result<Seen> {
    let history = listing.history(&target.name);
    let decode = |entry: &Entry| store.open(run.cluster, listing.whole(entry).clone());
    let (latest, earlier) = history.split_last().unzip();
    let unsettled = latest.is_some_and(|entry| entry.status != Status::Deployed);
    let mut earlier = earlier.filter(|_| unsettled).unwrap_or_default().iter();
    // The marker is written before the first record shows which storage Tiller uses.
    let marker = readable
        .iter()
        .find_map(|(store, listing)| Some((store.backend, listing.markers.get(&target.name)?)));
    let held = marker
        .map(|(backend, object)| Held::decode(backend, object.clone()))
        .transpose()?;
    Ok(Seen {
        store: Some(store.clone()),
        latest: latest.map(decode).transpose()?,
        earlier_deployed: earlier
            .rfind(|entry| entry.status == Status::Deployed)
            .map(decode)
            .transpose()?,
        has_superseded: history
            .iter()
            .any(|entry| entry.status == Status::Superseded),
        elsewhere: (store.format == Format::Helm2 && history.iter().any(Entry::is_migrated))
            .then_some(Elsewhere::Migrated),
        slot: Slot {
            namespace: store.namespace.clone(),
            backend: held.as_ref().map_or(store.backend, |held| held.backend),
            held,
        },
        ..Seen::default()
    })
}
