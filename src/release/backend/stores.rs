//! Reading the stores that may hold releases, side by side.

use crate::base::parallel;
use crate::helm::records::lease::Slot;
use crate::helm::records::marker::{self, Held};
use crate::helm::records::store::{self, Entry, Store};
use crate::helm::records::{Backend, Format, Status};
use crate::kube::{AT_ONCE, Cluster, unless_forbidden};
use crate::manifest::Object;
use crate::release::seen::{Elsewhere, Seen};
use crate::release::spec::Target;
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::sync::Arc;

pub fn both(format: Format, namespace: &str) -> [Store; 2] {
    Backend::BOTH.map(|backend| Store {
        format,
        backend,
        namespace: namespace.to_owned(),
    })
}

/// Asks each store once, for all the names that concern it. `read` gives `None` for one to pass over.
pub fn read_each<'a, T: Send>(
    wanted: impl IntoIterator<Item = (Store, &'a str)>,
    read: impl Fn(&Store, &[&str]) -> Result<Option<T>> + Sync,
) -> Result<BTreeMap<Store, T>> {
    let mut names: BTreeMap<Store, Vec<&str>> = BTreeMap::new();
    for (store, name) in wanted {
        names.entry(store).or_default().push(name);
    }
    let names = Vec::from_iter(names);
    let answers = parallel::map(&names, AT_ONCE, |(store, names)| read(store, names));
    let mut found = BTreeMap::new();
    for ((store, _), answer) in names.into_iter().zip(answers) {
        found.extend(answer?.map(|answer| (store, answer)));
    }
    Ok(found)
}

/// Opens each release, and gives it its marker unless that is of an earlier release of its name.
pub fn open_each(
    targets: &[&Target],
    open: impl Fn(&Target) -> Result<Seen> + Sync,
) -> Result<Vec<Seen>> {
    let seen = parallel::map(targets, AT_ONCE, |target| {
        let mut seen = open(target).with_context(|| target.to_string())?;
        let held = || Some(seen.slot.held.as_ref()?.marker.clone());
        let marker = seen.marker.clone().or_else(held);
        seen.marker = marker.filter(|marker| !seen.has_outlived(marker));
        Ok(seen)
    });
    seen.into_iter().collect()
}

/// Hands `judge` each history in the `other_stores` that is of an installed release of the same
/// name. A store that is forbidden is passed over.
pub fn look_elsewhere(
    cluster: &Cluster,
    targets: &[&Target],
    seen: &mut [Seen],
    other_stores: impl Fn(&Target, &Seen) -> Vec<Store>,
    judge: impl Fn(&Target, &Store, &[Entry], &mut Seen) -> Result<()>,
) -> Result<()> {
    let wanted = targets.iter().zip(&*seen).flat_map(|(target, seen)| {
        other_stores(target, seen)
            .into_iter()
            .map(|store| (store, target.name.as_str()))
    });
    let histories = read_each(wanted, |store, names| {
        unless_forbidden(store.histories(cluster, Some(names)))
    })?;
    let is_installed = |history: &&Vec<Entry>| {
        history
            .last()
            .is_some_and(|latest| latest.status != Status::Uninstalled)
    };
    for (target, seen) in targets.iter().zip(seen) {
        for store in other_stores(target, seen) {
            let history = histories
                .get(&store)
                .and_then(|found| found.get(&target.name));
            if let Some(history) = history.filter(is_installed) {
                judge(target, &store, history, seen)?;
            }
        }
    }
    Ok(())
}

/// Oldest first: while any is left, the newest says that the release is uninstalled.
pub fn delete_records(cluster: &Cluster, store: &Store, name: &str, seen: &Seen) -> Result<()> {
    let history = store.history(cluster, name)?;
    for entry in history
        .iter()
        .filter(|entry| entry.revision <= seen.revision())
    {
        let deleted = cluster.delete(&store.backend.resource(), &entry.object);
        deleted.context("cannot delete the release's records")?;
    }
    Ok(())
}

/// One store's answer about the names that were asked for.
#[derive(Default)]
pub struct Listing {
    current: store::Histories,
    /// Every revision, but only of the releases whose newest one is not a deployed one.
    full: store::Histories,
    markers: BTreeMap<String, Object>,
}

pub fn list(cluster: &Cluster, store: &Store, names: &[&str]) -> Result<Listing> {
    let (markers, records): (Vec<_>, Vec<_>) = store
        .current_objects(cluster, names)?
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
        store.histories(cluster, Some(&unsettled))?
    };
    let by_name = |object: Object| (object.label("name").unwrap_or_default().to_owned(), object);
    Ok(Listing {
        current,
        full,
        markers: markers.into_iter().map(by_name).collect(),
    })
}

impl Listing {
    pub fn history(&self, name: &str) -> &[Entry] {
        self.full
            .get(name)
            .or_else(|| self.current.get(name))
            .map_or(&[], Vec::as_slice)
    }

    /// The entry with its payload, if that came with the listing and is as new.
    fn whole<'a>(&'a self, entry: &'a Entry) -> &'a Entry {
        let version = |entry: &'a Entry| entry.object.resource_version();
        let mut listed = self.current.get(&entry.release).into_iter().flatten();
        listed
            .find(|listed| listed.revision == entry.revision && version(listed) == version(entry))
            .unwrap_or(entry)
    }
}

pub type Candidate<'a> = (&'a Store, &'a Listing);

pub fn open(
    cluster: &Cluster,
    target: &Target,
    store: &Store,
    listing: &Listing,
    readable: &[Candidate],
) -> Result<Seen> {
    let history = listing.history(&target.name);
    let decode = |entry: &Entry| {
        store
            .open(cluster, listing.whole(entry).clone())
            .map(Arc::new)
    };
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
