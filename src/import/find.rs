//! Finds the one release that is meant, in either format and either kind of storage.

use super::Request;
use crate::base::error::failure;
use crate::base::{limits, progress, text};
use crate::helm::records::store::{self, Entry, Store};
use crate::helm::records::{Backend, Format, Record, Status};
use crate::kube::{Cluster, Query, unless_forbidden};
use crate::manifest::object;
use crate::protocol::{check_name, check_namespace, defaults};
use anyhow::{Context, Result};
use std::collections::{BTreeMap, BTreeSet};

pub struct Found {
    pub store: Store,
    /// The deployed revision, or else the last one.
    pub record: Record,
    pub last_revision: u32,
    pub last_status: Status,
    migrated: bool,
}

struct Search<'a> {
    cluster: &'a Cluster,
    request: &'a Request,
    /// What this user may not list.
    refused: BTreeSet<String>,
}

pub fn find(cluster: &Cluster, request: &Request) -> Result<Found> {
    let mut search = Search {
        cluster,
        request,
        refused: BTreeSet::new(),
    };
    let all = search.everywhere()?;
    let refused = text::some_of(&search.refused, 6);
    let (mut live, gone): (Vec<_>, Vec<_>) = all
        .into_iter()
        .partition(|found| !found.migrated && found.last_status != Status::Uninstalled);

    let name = &request.name;
    if live.len() > 1 {
        let places: String = live.iter().map(|found| found.choice()).collect();
        return Err(failure(
            format!(
                "{name} is ambiguous; {} releases have that name:{places}",
                live.len()
            ),
            "add the flags of the one that is meant",
        ));
    }
    match live.pop() {
        Some(found) => {
            if !refused.is_empty() {
                progress::say(format!("note: this user may not list {refused}"));
            }
            // Both go into comments and a label, where HCL has no escapes.
            check_name("the stored name", &found.record.name, limits::RELEASE_NAME)?;
            check_namespace("the stored namespace", &found.record.namespace)?;
            Ok(found)
        }
        None if !refused.is_empty() => Err(failure(
            format!("{name} was not found, but this user may not list {refused}"),
            "give --namespace, and for Helm 2 --tiller-namespace",
        )),
        None if !gone.is_empty() => Err(failure(
            format!("{name} has been uninstalled; only its history is left"),
            "there is nothing to import; a module block of that name installs it anew",
        )),
        None => Err(failure(
            format!("there is no release {name}, of any Helm, where the flags allow it to be"),
            "check the name, the flags and the context",
        )),
    }
}

impl Found {
    /// A line that says which it is, and the flags that pick it.
    fn choice(&self) -> String {
        let (chart, namespace) = (&self.record.chart, &self.record.namespace);
        let (helm, flag) = match self.store.format {
            Format::Helm2 => ("Helm 2", "--tiller-namespace"),
            Format::Helm3 => ("Helm 3 or 4", "--namespace"),
        };
        format!(
            "\n  {} {} in {namespace}, by {helm}: {flag} {} --driver {}",
            chart.name,
            chart.version,
            self.store.namespace,
            self.store.backend.word()
        )
    }
}

impl Search<'_> {
    fn everywhere(&mut self) -> Result<Vec<Found>> {
        let request = self.request;
        let (home, tiller) = (
            request.namespace.as_deref(),
            request.tiller_namespace.as_deref(),
        );
        let mut all = Vec::new();
        if tiller.is_some() || request.driver.is_none() {
            let usual = [Some(defaults::TILLER_NAMESPACE), home]
                .into_iter()
                .flatten();
            all = self.look(
                Format::Helm2,
                request.driver,
                tiller,
                &Vec::from_iter(usual),
            )?;
            all.retain(|found| home.is_none_or(|home| found.record.namespace == home));
        }
        if tiller.is_none() {
            all.extend(self.look(Format::Helm3, request.driver, home, &["default"])?);
        } else if let Some(old) = all.iter().find(|found| found.migrated) {
            let home = old.record.namespace.clone();
            all.extend(self.look(Format::Helm3, None, Some(&home), &[])?);
        }
        Ok(all)
    }

    /// With no namespace, in all of them, or else in the `usual` ones.
    fn look(
        &mut self,
        format: Format,
        driver: Option<Backend>,
        namespace: Option<&str>,
        usual: &[&str],
    ) -> Result<Vec<Found>> {
        let mut stores = BTreeMap::new();
        for backend in Backend::BOTH {
            if driver.is_some_and(|driver| driver != backend) {
                continue;
            }
            if !self.list(format, backend, namespace, &mut stores)? && namespace.is_none() {
                for namespace in usual {
                    self.list(format, backend, Some(namespace), &mut stores)?;
                }
            }
        }
        let opened = stores
            .into_iter()
            .map(|(store, history)| self.open(store, &history));
        opened.filter_map(Result::transpose).collect()
    }

    /// Adds the release's histories, and says whether this user may look.
    fn list(
        &mut self,
        format: Format,
        backend: Backend,
        namespace: Option<&str>,
        stores: &mut BTreeMap<Store, Vec<Entry>>,
    ) -> Result<bool> {
        let query = Query::labelled(format.selector_of(&self.request.name)).metadata_only();
        let resource = backend.resource();
        let listed = unless_forbidden(self.cluster.list(&resource, namespace, &query))
            .context("cannot look for the release's records")?;
        let Some(objects) = listed else {
            let place = namespace.unwrap_or("all namespaces");
            self.refused
                .insert(format!("{} in {place}", resource.plural));
            return Ok(false);
        };
        let mut by_namespace = BTreeMap::<String, Vec<_>>::new();
        for record in objects {
            let namespace = object::namespace(&record).to_owned();
            by_namespace.entry(namespace).or_default().push(record);
        }
        for (namespace, objects) in by_namespace {
            let history = store::histories(format, objects).into_values().flatten();
            let store = Store {
                format,
                backend,
                namespace,
            };
            stores.insert(store, history.collect());
        }
        Ok(true)
    }

    fn open(&self, store: Store, history: &[Entry]) -> Result<Option<Found>> {
        let Some(last) = history.last() else {
            return Ok(None);
        };
        let mut this_life = history
            .iter()
            .rev()
            .take_while(|each| each.status != Status::Uninstalled);
        let deployed = this_life.find(|each| each.status == Status::Deployed);
        let stored = store.open(self.cluster, deployed.unwrap_or(last).clone())?;
        Ok(Some(Found {
            migrated: store.format == Format::Helm2 && history.iter().any(Entry::is_migrated),
            store,
            record: stored.record,
            last_revision: last.revision,
            last_status: last.status,
        }))
    }
}
