//! Finds releases that are stuck, that no Tiller serves, or whose manifests have removed APIs.

use super::access::Scope;
use super::report::{DoctorFinding, DoctorReport, Topic};
use crate::base::error::Advice;
use crate::base::parallel;
use crate::base::text::{count, some_of};
use crate::helm::records::store::{ListedRecord, Store};
use crate::helm::records::{Driver, Format, Record, Status};
use crate::kube::{Cluster, Fault, Query, Resource, unless_forbidden};
use crate::manifest::removed_apis::{self, Removed};
use crate::protocol::Seconds;
use crate::tiller::installed::Installed;
use anyhow::{Context, Result};
use jiff::Timestamp;
use std::collections::{BTreeMap, BTreeSet};

/// A release's newest revision and its deployed one. Doctor never fetches the others.
struct CurrentRevisions {
    store: Store,
    newest: ListedRecord,
    deployed: Option<ListedRecord>,
}

/// The markers that migrated releases have left beside their Helm 2 records, each by its kind of
/// object, its namespace and its release. They say nothing about the release as it is now.
pub type Helm2Markers = BTreeSet<(Driver, String, String)>;

/// `tillers` is `None` if they could not be looked for.
pub fn examine(
    scope: &Scope,
    tillers: Option<&[Installed]>,
    stale_after: Seconds,
    report: &mut DoctorReport,
) -> Result<Helm2Markers> {
    let all = find(scope)?;
    let helm2_markers = helm2_markers(&all);
    let (migrated, releases): (Vec<_>, Vec<_>) = all
        .into_iter()
        .filter(|release| release.newest.status != Status::Uninstalled)
        .partition(|release| release.newest.is_migrated());
    report.releases = releases.len();
    let helm2 = releases
        .iter()
        .filter(|it| it.store.format == Format::Helm2);
    let mut findings = vec![DoctorFinding::info(format!(
        "found {} ({} on Helm 2){}",
        count(releases.len(), "release"),
        helm2.clone().count(),
        scope.caveat(&Driver::BOTH.map(Driver::resource)),
    ))];
    if !migrated.is_empty() {
        let number = count(migrated.len(), "migrated release");
        findings.push(DoctorFinding::info(format!(
            "Helm 2 records remain of {number}; migrate's `cleanup` removes them, or says why it keeps them"
        )));
    }
    if let Some(tillers) = tillers.filter(|_| scope.saw_all(&Resource::DEPLOYMENT)) {
        findings.extend(unserved(helm2, tillers));
    }
    let checked = parallel::map(&releases, 4, |release| {
        let found = check(scope.cluster, release, stale_after);
        found.unwrap_or_else(|error| vec![DoctorFinding::of_error(&error)])
    });
    for finding in findings.into_iter().chain(checked.into_iter().flatten()) {
        report.add(Topic::Releases, finding);
    }
    Ok(helm2_markers)
}

fn helm2_markers(releases: &[CurrentRevisions]) -> Helm2Markers {
    let marker = |driver, release: &CurrentRevisions| {
        (
            driver,
            release.store.namespace.clone(),
            release.newest.release.clone(),
        )
    };
    let migrated = releases.iter().filter(|it| it.newest.is_migrated());
    let mut markers = Helm2Markers::from_iter(
        migrated.flat_map(|it| Driver::BOTH.map(|driver| marker(driver, it))),
    );
    // A Helm 3 release in Tiller's own namespace has its marker in the same place.
    for release in releases
        .iter()
        .filter(|it| it.store.format == Format::Helm3)
    {
        markers.remove(&marker(release.store.driver, release));
    }
    markers
}

fn find(scope: &Scope) -> Result<Vec<CurrentRevisions>> {
    let mut releases = BTreeMap::new();
    for format in [Format::Helm2, Format::Helm3] {
        for driver in Driver::BOTH {
            let query = Query::labelled(format.selector()).metadata_only();
            scope.each(&driver.resource(), &query, |object| {
                let Some(entry) = ListedRecord::of(format, object) else {
                    return;
                };
                let store = Store {
                    format,
                    driver,
                    namespace: entry.object.namespace_or("").to_owned(),
                };
                let key = (store.clone(), entry.release.clone());
                let release = releases.entry(key).or_insert_with(|| CurrentRevisions {
                    store,
                    newest: entry.clone(),
                    deployed: None,
                });
                release.consider(entry);
            })?;
        }
    }
    Ok(releases.into_values().collect())
}

impl CurrentRevisions {
    fn consider(&mut self, entry: ListedRecord) {
        let is_later = |other: &ListedRecord| entry.revision > other.revision;
        if entry.status == Status::Deployed && self.deployed.as_ref().is_none_or(is_later) {
            self.deployed = Some(entry.clone());
        }
        if is_later(&self.newest) {
            self.newest = entry;
        }
    }

    fn label(&self) -> String {
        let (namespace, name) = (&self.store.namespace, &self.newest.release);
        match self.store.format {
            Format::Helm2 => format!("release {name} of Tiller in {namespace}"),
            Format::Helm3 => format!("release {namespace}/{name}"),
        }
    }

    fn open(&self, cluster: &Cluster, entry: &ListedRecord) -> Result<Option<Record>> {
        match unless_forbidden(self.store.open(cluster, entry.clone())) {
            Err(error) if Fault::of(&error).is_none() => Err(error.hint(
                "if it stays so, restore that record from a backup, or delete it to fall back on the revision before",
            )),
            opened => Ok(opened?.map(|stored| stored.record)),
        }
    }
}

fn unserved<'a>(
    helm2: impl Iterator<Item = &'a CurrentRevisions>,
    tillers: &[Installed],
) -> Vec<DoctorFinding> {
    let mut by_store = BTreeMap::<&Store, Vec<&str>>::new();
    for CurrentRevisions { store, newest, .. } in helm2 {
        let serves = |it: &Installed| {
            it.namespace == store.namespace && it.storage.driver() == Some(store.driver)
        };
        if !tillers.iter().any(serves) {
            by_store.entry(store).or_default().push(&newest.release);
        }
    }
    let findings = by_store.into_iter().map(|(store, names)| {
        let (home, storage) = (&store.namespace, store.driver.word());
        DoctorFinding::warning(
            format!("no Tiller in {home} uses {storage} storage, which holds {}", some_of(names, 10)),
            format!("unless one runs outside the cluster, apply a Tiller with `storage` {storage}, or run `tillerman migrate`"),
        )
    });
    findings.collect()
}

fn check(
    cluster: &Cluster,
    release: &CurrentRevisions,
    stale_after: Seconds,
) -> Result<Vec<DoctorFinding>> {
    let label = release.label();
    let Some(newest) = release.open(cluster, &release.newest)? else {
        let remedy = format!("grant `get` on {}", release.store.driver.resource().plural);
        return Ok(vec![DoctorFinding::warning(
            format!("{label} may not be read"),
            remedy,
        )]);
    };
    let mut findings = Vec::from_iter(stuck(&label, &newest, cluster.now(), stale_after));
    // An upgrade starts from the deployed revision's manifest.
    let deployed = match release
        .deployed
        .as_ref()
        .filter(|it| it.revision != newest.revision)
    {
        Some(older) => release.open(cluster, older)?,
        None => None,
    };
    let removed =
        removed_in(cluster, &deployed.unwrap_or(newest).manifest).context(label.clone())?;
    findings.extend(removed.into_iter().map(|removed| {
        let next = match removed.successor {
            Some(successor) => format!("that uses {successor}"),
            None => "without that object".to_owned(),
        };
        DoctorFinding::broken(
            format!("{label}: {removed}, so Helm cannot upgrade it"),
            format!("`tillerman release apply` with a chart {next} rewrites the stored manifest first; so does destroy"),
        )
    }));
    Ok(findings)
}

fn stuck(
    label: &str,
    newest: &Record,
    now: Timestamp,
    stale_after: Seconds,
) -> Option<DoctorFinding> {
    const RECOVER: &str = "`tillerman release apply` recovers it without an uninstall";
    let state = format!(
        "{label} is {} at revision {}",
        newest.status.as_str(),
        newest.revision
    );
    match newest.status {
        Status::Deployed | Status::Uninstalled => None,
        status if status.is_pending() => {
            let since = newest.last_deployed.map_or(0, |time| time.as_second());
            let age = u64::try_from(now.as_second() - since).unwrap_or(0);
            Some(match age >= stale_after.0 {
                true => DoctorFinding::broken(
                    format!("{state}, and has been stuck for {age}s"),
                    RECOVER,
                ),
                false => DoctorFinding::warning(
                    format!("{state}, begun {age}s ago"),
                    format!(
                        "Helm may still be at work; after {}s, {RECOVER}",
                        stale_after.0
                    ),
                ),
            })
        }
        Status::Uninstalling => Some(DoctorFinding::broken(
            state,
            "`tillerman release destroy` finishes that, and apply installs it again",
        )),
        _ => Some(DoctorFinding::broken(state, RECOVER)),
    }
}

fn removed_in(cluster: &Cluster, manifest: &str) -> Result<Vec<Removed>> {
    cluster.asking_what_is_served(|served| removed_apis::find(manifest, served))
}
