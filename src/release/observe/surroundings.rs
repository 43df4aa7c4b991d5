//! What lies around a release: its namespace, the objects in its hooks' way, and other releases
//! that depend on its Namespaces and CRDs.

use crate::helm::records::store::{Entry, Histories, Store};
use crate::helm::records::{Backend, Format, Status};
use crate::kube::live::{self, Live};
use crate::kube::{Query, Resource, unless_forbidden, unless_missing};
use crate::manifest::Object;
use crate::manifest::{self, Document, ObjectId, hook, object, ownership};
use crate::release::context::Run;
use crate::release::facts::{Facts, HookObject, Namespace, Tenant};
use crate::release::spec::Target;
use anyhow::Result;
use std::collections::BTreeSet;

pub fn namespace(run: &Run, name: &str) -> Result<Namespace> {
    let is_unclaimed = |live: &Object| {
        let mut writers = object::items(live, "/metadata/managedFields").iter();
        ownership::owner(live).is_none() && writers.any(|entry| entry["manager"] == "tillerman")
    };
    Ok(
        match unless_forbidden(run.cluster.get(&Resource::NAMESPACE, "", name))? {
            Some(None) => Namespace::Missing,
            Some(Some(live)) if live.is_terminating() => Namespace::Terminating,
            Some(Some(live)) if is_unclaimed(&live) => Namespace::Unclaimed,
            _ => Namespace::Present,
        },
    )
}

pub fn hook_objects<'a>(
    run: &Run,
    target: &Target,
    hooks: impl Iterator<Item = &'a Document>,
) -> Result<Vec<HookObject>> {
    let by_default = !run.backend.habits().leaves_hooks;
    let hooks = hooks.map(|hook| &hook.object);
    let hooks = Vec::from_iter(hooks.filter(|hook| !hook::is_replaced(hook, by_default)));
    let found = live::fetch_in(run.cluster, &target.namespace, hooks.iter().copied())?;
    let existing = |(hook, live): (&Object, _)| match live {
        Live::Found(resource, live) => Some(HookObject {
            hook: hook.clone(),
            resource,
            live,
        }),
        _ => None,
    };
    Ok(hooks.into_iter().zip(found).filter_map(existing).collect())
}

/// Of the listed Namespaces and CRDs that `may_go`, as far as this user may look.
pub fn tenants(run: &Run, facts: &Facts, may_go: impl Fn(&Object) -> bool) -> Result<Vec<Tenant>> {
    let (mut tenants, mut known) = (Vec::new(), BTreeSet::new());
    for listing in &facts.listings {
        let Live::Found(resource, live) = &listing.live else {
            continue;
        };
        let look = match resource.kind.as_ref() {
            "Namespace" => releases_in,
            "CustomResourceDefinition" => releases_of_kind,
            _ => continue,
        };
        if may_go(live) && known.insert(live.uid()) {
            let of = || live.uid().unwrap_or_default().to_owned();
            tenants.extend(
                look(run, facts, live)?
                    .into_iter()
                    .map(|release| Tenant { of: of(), release }),
            );
        }
    }
    Ok(tenants)
}

fn releases_in(run: &Run, facts: &Facts, namespace: &Object) -> Result<BTreeSet<String>> {
    let namespace = namespace.name();
    let mut releases = of_tiller(run, facts, |home, listed| {
        [home, listed.namespace_or("")].contains(&namespace)
    })?;
    for backend in Backend::BOTH {
        let store = Store {
            format: Format::Helm3,
            backend,
            namespace: namespace.to_owned(),
        };
        let names = installed(run, &store)?.into_keys();
        releases.extend(names.map(|name| format!("{namespace}/{name}")));
    }
    Ok(releases)
}

/// Tiller marks no object, so its releases are known by their manifests. `wanted` gets a
/// release's namespace and one of its objects.
fn of_tiller(
    run: &Run,
    facts: &Facts,
    wanted: impl Fn(&str, &Object) -> bool,
) -> Result<BTreeSet<String>> {
    let mut releases = BTreeSet::new();
    let Some(store) = facts
        .seen
        .store
        .as_ref()
        .filter(|it| it.format == Format::Helm2)
    else {
        return Ok(releases);
    };
    let home_if_wanted = |history: &[Entry]| {
        let mut newest_first = history.iter().rev();
        let latest = newest_first.next();
        let deployed = newest_first.find(|it| it.status == Status::Deployed);
        for entry in latest.into_iter().chain(deployed) {
            let record = store.open(run.cluster, entry.clone())?.record;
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
    for (name, listed) in installed(run, store)? {
        let home = store.with_history(run.cluster, &name, &listed, home_if_wanted)?;
        releases.extend(home.map(|home| format!("{home}/{name}")));
    }
    Ok(releases)
}

fn installed(run: &Run, store: &Store) -> Result<Histories> {
    let mut histories = unless_forbidden(store.histories(run.cluster, None))?.unwrap_or_default();
    histories.retain(|_, history| {
        history
            .last()
            .is_some_and(|it| it.status != Status::Uninstalled)
    });
    Ok(histories)
}

fn releases_of_kind(run: &Run, facts: &Facts, crd: &Object) -> Result<BTreeSet<String>> {
    let (group, kind) = (
        object::text(crd, "/spec/group"),
        object::text(crd, "/spec/names/kind"),
    );
    let Some(resource) = run.cluster.discover_in_group(group, kind)? else {
        return Ok(BTreeSet::new());
    };
    let listed = run
        .cluster
        .list(&resource, None, &Query::default().metadata_only());
    let objects = unless_missing(unless_forbidden(listed))?
        .flatten()
        .unwrap_or_default();
    let mut releases = of_tiller(run, facts, |_, listed| {
        let id = ObjectId::of(listed).filter(|id| id.group == group && id.kind == kind);
        id.is_some_and(|id| objects.iter().any(|live| live.name() == id.name))
    })?;
    let owners = objects.iter().filter_map(ownership::owner);
    releases.extend(owners.map(|(name, namespace)| format!("{namespace}/{name}")));
    Ok(releases)
}
