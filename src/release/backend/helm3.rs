//! Helm 3 and 4, which keep their records in the release's namespace.

use super::interface::{Habits, ReleaseBackend};
use super::stores;
use crate::helm::records::Format;
use crate::helm::records::store::{Entry, Store};
use crate::kube::Cluster;
use crate::release::seen::{Elsewhere, Seen};
use crate::release::spec::Target;
use anyhow::{Context, Result};

pub struct Helm3<'a> {
    pub cluster: &'a Cluster,
}

impl ReleaseBackend for Helm3<'_> {
    fn habits(&self) -> Habits {
        Habits::default()
    }

    fn see(&self, targets: &[&Target]) -> Result<Vec<Seen>> {
        let cluster = self.cluster;
        let wanted = targets
            .iter()
            .map(|target| (store(target), target.name.as_str()));
        let listings = stores::read_each(wanted, |store, names| {
            stores::list(cluster, store, names).map(Some)
        })?;
        let mut seen = stores::open_each(targets, |target| {
            let own = listings
                .get_key_value(&store(target))
                .context("its records were not read")?;
            stores::open(cluster, target, own.0, own.1, &[own])
        })?;
        let judge = |target: &_, store: &_, history: &_, seen: &mut _| {
            self.judge(target, store, history, seen)
        };
        stores::look_elsewhere(cluster, targets, &mut seen, other_stores, judge)?;
        Ok(seen)
    }

    fn delete_records(&self, target: &Target, seen: &Seen) -> Result<()> {
        stores::delete_records(self.cluster, &store(target), &target.name, seen)
    }
}

fn store(target: &Target) -> Store {
    Store {
        format: Format::Helm3,
        backend: target.driver,
        namespace: target.namespace.clone(),
    }
}

/// Where a release may be that this Helm would not see, and so would install a second time.
fn other_stores(target: &Target, seen: &Seen) -> Vec<Store> {
    if seen.is_installed() {
        return Vec::new();
    }
    let mut stores = Vec::from(stores::both(Format::Helm3, &target.namespace));
    stores.retain(|store| store.backend != target.driver);
    stores.extend(stores::both(Format::Helm2, &target.tiller.namespace));
    // A team's own Tiller lives in the namespace that it serves.
    if target.namespace != target.tiller.namespace {
        stores.extend(stores::both(Format::Helm2, &target.namespace));
    }
    stores
}

impl Helm3<'_> {
    fn judge(
        &self,
        target: &Target,
        store: &Store,
        history: &[Entry],
        seen: &mut Seen,
    ) -> Result<()> {
        let found = match (store.format, history.last()) {
            (Format::Helm3, _) => Elsewhere::OtherDriver(store.backend),
            (Format::Helm2, Some(latest)) if !history.iter().any(Entry::is_migrated) => {
                let namespace = store.open(self.cluster, latest.clone())?.record.namespace;
                if namespace != target.namespace {
                    seen.warnings.push(format!(
                        "Tiller in {} has a release of the same name in the namespace {namespace}",
                        store.namespace
                    ));
                    return Ok(());
                }
                Elsewhere::Tiller(store.namespace.clone())
            }
            _ => return Ok(()),
        };
        seen.elsewhere.get_or_insert(found);
        Ok(())
    }
}
