//! Reads the stores that may hold releases, in parallel.

use crate::base::parallel;
use crate::helm::records::store::{self, ListedRecord, Store};
use crate::helm::records::{Driver, Format, Status};
use crate::kube::{AT_ONCE, Cluster, unless_forbidden};
use crate::manifest::Object;
use crate::ownership::lease::MarkerLocation;
use crate::ownership::marker::{self, StoredMarker};
use crate::release::history::History;
use crate::release::spec::Target;
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::sync::Arc;

pub fn both(format: Format, namespace: &str) -> [Store; 2] {
    Driver::BOTH.map(|driver| Store {
        format,
        driver,
        namespace: namespace.to_owned(),
    })
}

/// Reads each store once, for all the names that are wanted from it. A store for which `read`
/// returns `None` is left out.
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

/// Opens each release's history, and adds its marker unless that belongs to an earlier release of
/// the same name.
pub fn open_each(
    targets: &[&Target],
    open: impl Fn(&Target) -> Result<History> + Sync,
) -> Result<Vec<History>> {
    let history = parallel::map(targets, AT_ONCE, |target| {
        let mut history = open(target).with_context(|| target.to_string())?;
        let stored = || Some(history.marker_location.stored.as_ref()?.marker.clone());
        let marker = history.marker.clone().or_else(stored);
        history.marker = marker.filter(|marker| !history.has_outlived(marker));
        Ok(history)
    });
    history.into_iter().collect()
}

/// Looks for an installed release of the same name in the `other_stores`, and calls `judge` with
/// the records of each one. A store that the user may not read is skipped.
pub fn look_elsewhere(
    cluster: &Cluster,
    targets: &[&Target],
    history: &mut [History],
    other_stores: impl Fn(&Target, &History) -> Vec<Store>,
    judge: impl Fn(&Target, &Store, &[ListedRecord], &mut History) -> Result<()>,
) -> Result<()> {
    let wanted = targets.iter().zip(&*history).flat_map(|(target, history)| {
        other_stores(target, history)
            .into_iter()
            .map(|store| (store, target.name.as_str()))
    });
    let histories = read_each(wanted, |store, names| {
        unless_forbidden(store.histories(cluster, Some(names)))
    })?;
    let is_installed = |entries: &&Vec<ListedRecord>| {
        entries
            .last()
            .is_some_and(|latest| latest.status != Status::Uninstalled)
    };
    for (target, history) in targets.iter().zip(history) {
        for store in other_stores(target, history) {
            let entries = histories
                .get(&store)
                .and_then(|found| found.get(&target.name));
            if let Some(entries) = entries.filter(is_installed) {
                judge(target, &store, entries, history)?;
            }
        }
    }
    Ok(())
}

/// Deletes the records oldest first, so that after an interruption the newest still says that the
/// release is uninstalled.
pub fn delete_records(cluster: &Cluster, name: &str, history: &History) -> Result<()> {
    let store = history
        .store
        .as_ref()
        .context("the records may not be read")?;
    let entries = store.history(cluster, name)?;
    for entry in entries
        .iter()
        .filter(|entry| entry.revision <= history.revision())
    {
        let deleted = cluster.delete(&store.driver.resource(), &entry.object);
        deleted.context("cannot delete the release's records")?;
    }
    Ok(())
}

/// Lists the newest revisions, newest first. Older ones are left out, since each failed attempt
/// lists mostly the same objects as the one before.
pub fn newest_entries(cluster: &Cluster, store: &Store, name: &str) -> Result<Vec<ListedRecord>> {
    const MOST: usize = 20;
    Ok(store
        .history(cluster, name)?
        .into_iter()
        .rev()
        .take(MOST)
        .collect())
}

/// The records and markers that one store has for the names that were asked for.
#[derive(Default)]
pub struct Records {
    current: store::Histories,
    /// This has every revision, but only for the releases whose newest revision is not deployed.
    full: store::Histories,
    markers: BTreeMap<String, Object>,
}

pub fn list(cluster: &Cluster, store: &Store, names: &[&str]) -> Result<Records> {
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
    Ok(Records {
        current,
        full,
        markers: markers.into_iter().map(by_name).collect(),
    })
}

impl Records {
    pub fn history(&self, name: &str) -> &[ListedRecord] {
        self.full
            .get(name)
            .or_else(|| self.current.get(name))
            .map_or(&[], Vec::as_slice)
    }

    /// Returns the entry with its payload, if the listing included the payload of the same resource
    /// version.
    fn whole<'a>(&'a self, entry: &'a ListedRecord) -> &'a ListedRecord {
        let version = |entry: &'a ListedRecord| entry.object.resource_version();
        let mut listed = self.current.get(&entry.release).into_iter().flatten();
        listed
            .find(|listed| listed.revision == entry.revision && version(listed) == version(entry))
            .unwrap_or(entry)
    }
}

pub type ListedStore<'a> = (&'a Store, &'a Records);

pub fn open(
    cluster: &Cluster,
    target: &Target,
    store: &Store,
    listing: &Records,
    readable: &[ListedStore],
) -> Result<History> {
    let entries = listing.history(&target.name);
    let decode = |entry: &ListedRecord| {
        store
            .open(cluster, listing.whole(entry).clone())
            .map(Arc::new)
    };
    let (latest, earlier) = entries.split_last().unzip();
    let unsettled = latest.is_some_and(|entry| entry.status != Status::Deployed);
    let mut earlier = earlier.filter(|_| unsettled).unwrap_or_default().iter();
    // The marker is searched for under both drivers, because it is written before a first record
    // shows which one Tiller uses.
    let marker = readable
        .iter()
        .find_map(|(store, listing)| Some((store.driver, listing.markers.get(&target.name)?)));
    let stored = marker
        .map(|(driver, object)| StoredMarker::decode(driver, object.clone()))
        .transpose()?;
    Ok(History {
        store: Some(store.clone()),
        latest: latest.map(decode).transpose()?,
        earlier_deployed: earlier
            .rfind(|entry| entry.status == Status::Deployed)
            .map(decode)
            .transpose()?,
        has_superseded: entries
            .iter()
            .any(|entry| entry.status == Status::Superseded),

        marker_location: MarkerLocation {
            namespace: store.namespace.clone(),
            driver: stored.as_ref().map_or(store.driver, |stored| stored.driver),
            stored,
        },
        ..History::default()
    })
}
