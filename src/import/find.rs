//! Finds the releases that are meant, in either format and either kind of storage.

use super::ImportRequest;
use crate::base::error::{Advice, failure};
use crate::base::{limits, parallel, progress, text};
use crate::helm::records::store::{self, ListedRecord, Store};
use crate::helm::records::{Driver, Format, Record, Status};
use crate::kube::{Cluster, Query, unless_forbidden};
use crate::protocol::{check_name, check_namespace, defaults};
use anyhow::{Context, Result};
use std::collections::{BTreeMap, BTreeSet};

pub struct FoundRelease {
    pub store: Store,
    /// The deployed revision, or else the last one.
    pub record: Record,
    pub last_revision: u32,
    pub last_status: Status,
    /// In words, the modules and stacks that declare it and are not in the given state.
    pub other_declarers: Vec<String>,
    migrated: bool,
}

struct Search<'a> {
    cluster: &'a Cluster,
    request: &'a ImportRequest,
    /// What this user may not list.
    refused: BTreeSet<String>,
}

pub fn all(cluster: &Cluster, request: &ImportRequest) -> Result<Vec<FoundRelease>> {
    let (mut live, _, refused) = search(cluster, request)?;
    if live.is_empty() {
        return Err(match refused.is_empty() {
            true => failure(
                "there is no release, of any Helm, where the flags allow it to be",
                "check the flags and the context",
            ),
            false => failure(
                format!("no release was found, but this user may not list {refused}"),
                "give --namespace, and for Helm 2 --tiller-namespace",
            ),
        });
    }
    live.sort_by_cached_key(|found| (found.record.namespace.clone(), found.record.name.clone()));
    let is_same = |one: &FoundRelease, other: &FoundRelease| {
        (&one.record.namespace, &one.record.name) == (&other.record.namespace, &other.record.name)
    };
    if let Some([one, other, ..]) = live.chunk_by(is_same).find(|same| same.len() > 1) {
        return Err(failure(
            format!(
                "{} is ambiguous:{}{}",
                one.record.name,
                one.choice(),
                other.choice()
            ),
            "add the flags of the one that is meant",
        ));
    }
    note(&refused);
    live.into_iter().map(FoundRelease::checked).collect()
}

/// Returns the installed releases, the uninstalled or migrated ones, and what this user may not list.
fn search(
    cluster: &Cluster,
    request: &ImportRequest,
) -> Result<(Vec<FoundRelease>, Vec<FoundRelease>, String)> {
    let mut search = Search {
        cluster,
        request,
        refused: BTreeSet::new(),
    };
    let (live, gone) = search
        .everywhere()?
        .into_iter()
        .partition(|found| !found.migrated && found.last_status != Status::Uninstalled);
    Ok((live, gone, text::some_of(&search.refused, 6)))
}

fn note(refused: &str) {
    if !refused.is_empty() {
        progress::say(format!("note: this user may not list {refused}"));
    }
}

pub fn one(cluster: &Cluster, request: &ImportRequest, name: &str) -> Result<FoundRelease> {
    let (mut live, gone, refused) = search(cluster, request)?;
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
            note(&refused);
            found.checked()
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

impl FoundRelease {
    /// The name and the namespace go into comments and a label, where HCL cannot escape anything, so they must be
    /// valid.
    fn checked(self) -> Result<Self> {
        check_name("the stored name", &self.record.name, limits::RELEASE_NAME)?;
        check_namespace("the stored namespace", &self.record.namespace)?;
        Ok(self)
    }

    /// A line that describes the release, with the flags that select it.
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
            self.store.driver.word()
        )
    }
}

impl Search<'_> {
    fn everywhere(&mut self) -> Result<Vec<FoundRelease>> {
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
        } else {
            let migrated = all.iter().filter(|found| found.migrated);
            let migrated = BTreeSet::from_iter(
                migrated.map(|old| (old.record.namespace.clone(), old.record.name.clone())),
            );
            for home in BTreeSet::from_iter(migrated.iter().map(|(home, _)| home)) {
                let mut new = self.look(Format::Helm3, None, Some(home), &[])?;
                new.retain(|new| migrated.contains(&(home.clone(), new.record.name.clone())));
                all.extend(new);
            }
        }
        Ok(all)
    }

    /// Without a `namespace`, it looks in all namespaces, or in the `usual` ones if that is forbidden.
    fn look(
        &mut self,
        format: Format,
        only_driver: Option<Driver>,
        namespace: Option<&str>,
        usual: &[&str],
    ) -> Result<Vec<FoundRelease>> {
        let mut stores = BTreeMap::new();
        for driver in Driver::BOTH {
            if only_driver.is_some_and(|only| only != driver) {
                continue;
            }
            if !self.list(format, driver, namespace, &mut stores)? && namespace.is_none() {
                for namespace in usual {
                    self.list(format, driver, Some(namespace), &mut stores)?;
                }
            }
        }
        let opened = parallel::map(&Vec::from_iter(stores), 8, |((store, name), listed)| {
            store
                .with_history(self.cluster, name, listed, |history| self.open(store.clone(), history))
                .hint("if that release is not meant, narrow the search with --namespace, --tiller-namespace or --driver")
        });
        opened.into_iter().filter_map(Result::transpose).collect()
    }

    /// Adds the releases' histories, and says whether this user may look.
    fn list(
        &mut self,
        format: Format,
        driver: Driver,
        namespace: Option<&str>,
        stores: &mut BTreeMap<(Store, String), Vec<ListedRecord>>,
    ) -> Result<bool> {
        let selector = match &self.request.name {
            Some(name) => format.selector_of(name),
            None => format.selector().to_owned(),
        };
        let query = Query::labelled(selector).metadata_only();
        let resource = driver.resource();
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
            let namespace = record.namespace_or("").to_owned();
            by_namespace.entry(namespace).or_default().push(record);
        }
        for (namespace, objects) in by_namespace {
            let store = Store {
                format,
                driver,
                namespace,
            };
            for (name, history) in store::histories(format, objects) {
                stores.insert((store.clone(), name), history);
            }
        }
        Ok(true)
    }

    fn open(&self, store: Store, history: &[ListedRecord]) -> Result<Option<FoundRelease>> {
        let Some(last) = history.last() else {
            return Ok(None);
        };
        let mut this_life = history
            .iter()
            .rev()
            .take_while(|each| each.status != Status::Uninstalled);
        let deployed = this_life.find(|each| each.status == Status::Deployed);
        let stored = store.open(self.cluster, deployed.unwrap_or(last).clone())?;
        Ok(Some(FoundRelease {
            migrated: store.format == Format::Helm2
                && history.iter().any(ListedRecord::is_migrated),
            store,
            record: stored.record,
            last_revision: last.revision,
            last_status: last.status,
            other_declarers: Vec::new(),
        }))
    }
}
