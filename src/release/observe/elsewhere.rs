//! A release that this Helm would not see, and so would install a second time.

use super::{Elsewhere, READERS, Seen};
use crate::base::parallel;
use crate::helm::records::store::{Entry, Store};
use crate::helm::records::{Backend, Format, Status};
use crate::kube::unless_forbidden;
use crate::release::context::Run;
use crate::release::spec::Target;
use anyhow::Result;
use std::collections::BTreeMap;

/// Looks only where it may: a store that is forbidden is passed over.
pub fn look(run: &Run, targets: &[&Target], seen: &mut [Seen]) -> Result<()> {
    let mut names: BTreeMap<Store, Vec<&str>> = BTreeMap::new();
    for (target, seen) in targets.iter().zip(&*seen) {
        for store in other_stores(run, target, seen) {
            names.entry(store).or_default().push(&target.name);
        }
    }
    let names: Vec<_> = names.into_iter().collect();
    let listed = parallel::map(&names, READERS, |(store, names)| {
        unless_forbidden(store.histories(run.cluster, Some(names)))
    });
    let mut histories = BTreeMap::new();
    for ((store, _), found) in names.iter().zip(listed) {
        histories.insert(store, found?.unwrap_or_default());
    }
    for (target, seen) in targets.iter().zip(seen) {
        if run.helm.uses_tiller() {
            judge_tiller(run, target, seen)?;
        }
        for store in other_stores(run, target, seen) {
            if let Some(history) = histories
                .get(&store)
                .and_then(|found| found.get(&target.name))
            {
                judge(run, target, &store, history, seen)?;
            }
        }
    }
    Ok(())
}

fn other_stores(run: &Run, target: &Target, seen: &Seen) -> Vec<Store> {
    let both = |format, namespace: &str| {
        Backend::BOTH.map(|backend| Store {
            format,
            backend,
            namespace: namespace.to_owned(),
        })
    };
    let mut stores = Vec::from(both(Format::Helm3, &target.namespace));
    if !run.helm.uses_tiller() {
        if seen.is_installed() {
            return Vec::new();
        }
        stores.retain(|store| store.backend != target.driver);
        stores.extend(both(Format::Helm2, &target.tiller.namespace));
        // A team's own Tiller lives in the namespace that it serves.
        if target.namespace != target.tiller.namespace {
            stores.extend(both(Format::Helm2, &target.namespace));
        }
    }
    stores
}

fn judge(
    run: &Run,
    target: &Target,
    store: &Store,
    history: &[Entry],
    seen: &mut Seen,
) -> Result<()> {
    let Some(latest) = history
        .last()
        .filter(|latest| latest.status != Status::Uninstalled)
    else {
        return Ok(());
    };
    let found = match store.format {
        Format::Helm3 if run.helm.uses_tiller() => Elsewhere::Migrated,
        Format::Helm3 => Elsewhere::OtherDriver(store.backend),
        Format::Helm2 if history.iter().any(Entry::is_migrated) => return Ok(()),
        Format::Helm2 => {
            let namespace = store.open(run.cluster, latest.clone())?.record.namespace;
            if namespace != target.namespace {
                seen.warnings.push(format!(
                    "Tiller in {} has a release of the same name in the namespace {namespace}",
                    store.namespace
                ));
                return Ok(());
            }
            Elsewhere::Tiller(store.namespace.clone())
        }
    };
    seen.elsewhere.get_or_insert(found);
    Ok(())
}

fn judge_tiller(run: &Run, target: &Target, seen: &mut Seen) -> Result<()> {
    let namespace = &target.tiller.namespace;
    if let Some(record) = seen
        .record()
        .filter(|record| seen.is_installed() && record.namespace != target.namespace)
    {
        seen.elsewhere = Some(Elsewhere::OtherNamespace(record.namespace.clone()));
    }
    if let Some(tiller) = run.tiller(namespace)? {
        seen.warnings.extend(
            tiller
                .faults()
                .into_iter()
                .map(|fault| format!("Tiller in {namespace}: {fault}")),
        );
        if let Some(backend) = tiller.storage.backend().filter(|backend| {
            seen.is_installed()
                && seen
                    .store
                    .as_ref()
                    .is_some_and(|store| store.backend != *backend)
        }) {
            seen.elsewhere
                .get_or_insert(Elsewhere::TillerStorage(backend));
        }
    }
    Ok(())
}
