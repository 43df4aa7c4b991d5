//! Reading Tiller's records, and what they say of whether Tiller can work on a release.

use super::link::Helm2;
use super::{described_marker, other_tillers, rights, through_helm, traces};
use crate::base::error::failure;
use crate::helm::records::store::{ListedRecord, Store, StoredRecord};
use crate::helm::records::{Format, Status};
use crate::kube::{Cluster, unless_forbidden};
use crate::manifest::{self, Object};
use crate::release::history::{History, Problem};
use crate::release::spec::Target;
use crate::release::stores::{self, ListedStore};
use crate::tiller::serving;
use anyhow::Result;
use std::collections::BTreeSet;

impl Helm2<'_> {
    pub(super) fn read_histories(&self, targets: &[&Target]) -> Result<Vec<History>> {
        let cluster = self.cluster;
        let own_stores = |target: &Target| stores::both(Format::Helm2, &target.tiller.namespace);
        let wanted = targets
            .iter()
            .flat_map(|target| own_stores(target).map(|store| (store, target.name.as_str())));
        let listings = stores::read_each(wanted, |store, names| {
            unless_forbidden(stores::list(cluster, store, names))
        })?;
        let mut history = stores::open_each(targets, |target| {
            let own = own_stores(target);
            let readable =
                Vec::from_iter(own.iter().filter_map(|store| listings.get_key_value(store)));
            let (mut history, descriptions) =
                match self.choose(target, &readable, readable.len() == own.len())? {
                    Some((store, listing)) => {
                        let mut history = stores::open(cluster, target, store, listing, &readable)?;
                        history.elsewhere = listing
                            .history(&target.name)
                            .iter()
                            .any(ListedRecord::is_migrated)
                            .then(migrated);
                        let opened = history.latest.iter().chain(&history.earlier_deployed);
                        let descriptions = opened.map(|it| it.record.description.clone()).collect();
                        (history, descriptions)
                    }
                    None => {
                        self.reach(target)?;
                        through_helm::read_history(cluster, &self.client(target), target)?
                    }
                };
            read_described_marker(&mut history, &descriptions)?;
            self.note_other_releases(target, &mut history)?;
            self.note_tiller(target, &mut history)?;
            Ok(history)
        })?;
        let of_helm3 =
            |target: &Target, _: &History| stores::both(Format::Helm3, &target.namespace).into();
        stores::look_elsewhere(
            cluster,
            targets,
            &mut history,
            of_helm3,
            |_, _, _, history| {
                history.elsewhere.get_or_insert_with(migrated);
                Ok(())
            },
        )?;
        Ok(history)
    }

    /// Returns the store that holds the release or would hold it, or `None` if that may be one that
    /// the user cannot read.
    fn choose<'c>(
        &self,
        target: &Target,
        readable: &[ListedStore<'c>],
        all_readable: bool,
    ) -> Result<Option<ListedStore<'c>>> {
        let configured = self
            .link
            .tiller(&target.tiller.namespace)?
            .map(|tiller| tiller.storage.driver());
        // This Tiller keeps its records in a database or in memory.
        if configured == Some(None) {
            return Ok(None);
        }
        let tillers_own = readable
            .iter()
            .find(|(store, _)| Some(store.driver) == configured.flatten());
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

    /// Notes if the name is taken in another namespace, or if another Tiller has the release.
    fn note_other_releases(&self, target: &Target, history: &mut History) -> Result<()> {
        let installed = history.record().filter(|_| history.is_installed());
        match installed.map(|record| record.namespace.clone()) {
            Some(namespace) if namespace != target.namespace => {
                history.elsewhere = Some(Problem::new(
                    format!(
                        "Tiller already has a release of this name in the namespace {namespace}"
                    ),
                    "Tiller's names are unique across namespaces; choose another, give that namespace, or uninstall that release first",
                ));
                history.name_is_taken_in = Some(namespace);
            }
            None if history.store.is_some() && history.elsewhere.is_none() => {
                history.elsewhere = other_tillers::holding(self.cluster, target)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Notes whether Tiller has restarted under a pending revision, and why it would refuse a deploy.
    fn note_tiller(&self, target: &Target, history: &mut History) -> Result<()> {
        let namespace = &target.tiller.namespace;
        let is_forwarded = target.tiller.host.is_none();
        let pending = history.record().filter(|record| record.status.is_pending());
        let begun = pending.and_then(|record| record.last_deployed.max(record.deleted));
        if let Some(begun) = begun.filter(|_| is_forwarded) {
            let has_restarted = serving::has_restarted_since(self.cluster, namespace, begun)?;
            history.ended_server = has_restarted.then_some("the Tiller");
        }

        let Some(tiller) = self.link.tiller(namespace)? else {
            return Ok(());
        };
        let is_new_in_namespace =
            history.deployed().is_none() || history.name_is_taken_in.is_some();
        history.refusal = match tiller.refusal_of(&self.helm.version) {
            Some(fault) if is_forwarded => Some(Problem::new(fault.cause, fault.remedy)),
            _ if is_new_in_namespace => rights::lacking(self.cluster, &tiller, &target.namespace)?,
            _ => None,
        };
        history.warnings.extend(tiller.faults());

        if let (Some(store), Some(driver)) = (&history.store, tiller.storage.driver())
            && store.driver != driver
            && history.is_installed()
        {
            let storage = driver.word();
            history.elsewhere.get_or_insert(Problem::new(
                format!("Tiller's storage is {storage}, so it does not see this release's records"),
                "set Tiller's `storage` back",
            ));
        }
        Ok(())
    }
}

/// Takes the marker from the revisions' `descriptions`, which are newest first, if one of them has
/// it.
fn read_described_marker(history: &mut History, descriptions: &[String]) -> Result<()> {
    let texts = descriptions.iter().map(String::as_str);
    let Some(mut marker) = described_marker::find(texts, history)? else {
        return Ok(());
    };
    // The fingerprint is filled in now, because it was not known when the description was written.
    if let Some(deployed) = history.deployed()
        && let Some(applied) = marker.applied.as_mut().filter(|it| it.record.is_empty())
        && described_marker::find([deployed.record.description.as_str()].into_iter(), history)?
            .is_some()
    {
        applied.record = deployed.fingerprint().to_owned();
    }
    (history.marker, history.is_read_only) = (Some(marker), true);
    Ok(())
}

fn migrated() -> Problem {
    Problem::new(
        "it has been migrated: Helm 3 holds it now",
        "point `helm` at Helm 3 or 4",
    )
}

/// Adds a problem or a warning to a Helm 3 or 4 `history` if Tiller has an unmigrated release of
/// the same name.
pub fn note_unmigrated(
    cluster: &Cluster,
    target: &Target,
    store: &Store,
    entries: &[ListedRecord],
    history: &mut History,
) -> Result<()> {
    let Some(latest) = entries
        .last()
        .filter(|_| !entries.iter().any(ListedRecord::is_migrated))
    else {
        return Ok(());
    };
    let (home, namespace) = (
        &store.namespace,
        store.open(cluster, latest.clone())?.record.namespace,
    );
    if namespace == target.namespace {
        history.elsewhere.get_or_insert(Problem::new(
            format!("Tiller in {home} still holds it, and it is not migrated"),
            "run `tillerman migrate apply` first; in Terraform, let this module depend on the migrate module",
        ));
    } else {
        history.warnings.push(format!(
            "Tiller in {home} has a release of the same name in the namespace {namespace}"
        ));
    }
    Ok(())
}

/// Lists the revisions back to the last one that was really deployed or deleted. Superseded ones
/// count too, since Tiller supersedes a failed revision when it is tried again.
pub fn unfinished_revisions(
    cluster: &Cluster,
    target: &Target,
    history: &History,
) -> Result<Vec<StoredRecord>> {
    let mut revisions = Vec::new();
    let Some(store) = &history.store else {
        return Ok(revisions);
    };
    let entries = stores::newest_entries(cluster, store, &target.name)?.into_iter();
    for entry in
        entries.take_while(|entry| !matches!(entry.status, Status::Deployed | Status::Uninstalled))
    {
        let stored = store.open(cluster, entry)?;
        let record = &stored.record;
        let is_start = record.status == Status::Superseded
            && (record.deleted.is_some() || traces::was_deployed(record));
        revisions.push(stored);
        if is_start {
            break;
        }
    }
    Ok(revisions)
}

/// Searches the manifests of Tiller's releases, since Tiller does not mark their objects.
pub fn releases_listing(
    cluster: &Cluster,
    history: &History,
    wanted: &dyn Fn(&str, &Object) -> bool,
) -> Result<BTreeSet<String>> {
    let mut releases = BTreeSet::new();
    let Some(store) = &history.store else {
        return Ok(releases);
    };
    let home_if_wanted = |entries: &[ListedRecord]| {
        let mut newest_first = entries.iter().rev();
        let latest = newest_first.next();
        let deployed = newest_first.find(|entry| entry.status == Status::Deployed);
        for entry in latest.into_iter().chain(deployed) {
            let record = store.open(cluster, entry.clone())?.record;
            let documents = manifest::parse(&record.manifest)?;
            if documents
                .iter()
                .any(|each| wanted(&record.namespace, &each.object))
            {
                return Ok(Some(record.namespace));
            }
        }
        Ok(None)
    };
    for (name, entries) in unless_forbidden(store.histories(cluster, None))?.unwrap_or_default() {
        if entries
            .last()
            .is_some_and(|latest| latest.status != Status::Uninstalled)
        {
            let home = store.with_history(cluster, &name, &entries, home_if_wanted)?;
            releases.extend(home.map(|home| format!("{home}/{name}")));
        }
    }
    Ok(releases)
}
