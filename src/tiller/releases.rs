//! The releases that still need a Tiller, by where their records are kept.

use super::installed::Storage;
use crate::helm::records::store::{ListedRecord, Store};
use crate::helm::records::{Driver, Format, Status};
use crate::kube::{Cluster, unless_forbidden};
use crate::manifest::Object;
use anyhow::Result;
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};

pub struct TillerReleases {
    /// A storage that cannot be read has no entry.
    names: BTreeMap<Driver, BTreeSet<String>>,
    /// The metadata of each release's newest record.
    newest: Vec<Object>,
}

/// Whether a release with this newest revision is neither deleted nor migrated.
fn needs_tiller(newest: &ListedRecord) -> bool {
    newest.status != Status::Uninstalled && !newest.is_migrated()
}

impl TillerReleases {
    pub fn read(cluster: &Cluster, namespace: &str) -> Result<Self> {
        let (mut names, mut newest) = (BTreeMap::new(), Vec::new());
        for driver in Driver::BOTH {
            let store = Store {
                format: Format::Helm2,
                driver,
                namespace: namespace.to_owned(),
            };
            if let Some(mut histories) = unless_forbidden(store.histories(cluster, None))? {
                histories.retain(|_, history| history.last().is_some_and(needs_tiller));
                let resource = driver.resource();
                newest.extend(histories.values().filter_map(|it| it.last()).map(|entry| {
                    let metadata = &entry.object["metadata"];
                    Object::from(
                        json!({"apiVersion": "v1", "kind": resource.kind, "metadata": metadata}),
                    )
                }));
                names.insert(driver, histories.into_keys().collect());
            }
        }
        Ok(Self { names, newest })
    }

    pub fn kept_in(&self, storage: &Storage) -> Option<&BTreeSet<String>> {
        self.names.get(&storage.driver()?)
    }

    /// Another storage that has releases, and their names.
    pub fn elsewhere_than(&self, storage: &Storage) -> Option<(Storage, &BTreeSet<String>)> {
        let mut all = self
            .names
            .iter()
            .map(|(other, names)| (Storage::Objects(*other), names));
        all.find(|(other, names)| other != storage && !names.is_empty())
    }

    pub fn newest_records(&self) -> &[Object] {
        &self.newest
    }

    pub fn all(&self) -> BTreeSet<&String> {
        self.names.values().flatten().collect()
    }
}
