//! Reading the records of Helm 3 and 4.

use crate::helm::records::store::{ListedRecord, Store, StoredRecord};
use crate::helm::records::{Format, Status};
use crate::kube::Cluster;
use crate::release::history::History;
use crate::release::history::Problem;
use crate::release::spec::Target;
use crate::release::{helm2, stores};
use anyhow::{Context, Result};

pub fn histories(cluster: &Cluster, targets: &[&Target]) -> Result<Vec<History>> {
    let wanted = targets
        .iter()
        .map(|target| (store(target), target.name.as_str()));
    let listings = stores::read_each(wanted, |store, names| {
        stores::list(cluster, store, names).map(Some)
    })?;
    let mut histories = stores::open_each(targets, |target| {
        let own = listings
            .get_key_value(&store(target))
            .context("its records were not read")?;
        stores::open(cluster, target, own.0, own.1, &[own])
    })?;
    let judge = |target: &Target,
                 store: &Store,
                 entries: &[ListedRecord],
                 history: &mut History| {
        match store.format {
            Format::Helm3 => {
                let driver = store.driver.word();
                let cause = format!(
                    "its records are kept with the driver {driver}, where this `driver` would hide them"
                );
                history
                    .elsewhere
                    .get_or_insert(Problem::new(cause, format!("set `driver` to {driver}")));
            }
            _ => helm2::note_unmigrated(cluster, target, store, entries, history)?,
        }
        Ok(())
    };
    stores::look_elsewhere(cluster, targets, &mut histories, other_stores, judge)?;
    Ok(histories)
}

fn store(target: &Target) -> Store {
    Store {
        format: Format::Helm3,
        driver: target.driver,
        namespace: target.namespace.clone(),
    }
}

/// Returns the stores that this Helm does not read. A release in one of them would be installed a
/// second time.
fn other_stores(target: &Target, history: &History) -> Vec<Store> {
    if history.is_installed() {
        return Vec::new();
    }
    let mut stores = Vec::from(stores::both(Format::Helm3, &target.namespace));
    stores.retain(|store| store.driver != target.driver);
    stores.extend(helm2::likely_stores(target));
    stores
}

pub fn unfinished_revisions(
    cluster: &Cluster,
    target: &Target,
    history: &History,
) -> Result<Vec<StoredRecord>> {
    let store = store(target);
    let mut revisions = Vec::new();
    for entry in stores::newest_entries(cluster, &store, &target.name)? {
        match entry.status {
            Status::Deployed | Status::Uninstalled => break,
            Status::Superseded if !revisions.is_empty() => {
                // A failed rollback marks the revision before it as superseded, although that
                // revision's objects are still there.
                if history.deployed().is_none() {
                    revisions.push(store.open(cluster, entry)?);
                }
                break;
            }
            _ => revisions.push(store.open(cluster, entry)?),
        }
    }
    Ok(revisions)
}
