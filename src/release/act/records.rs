//! Changes to release records. Each is one write, so a crash leaves the old record or the new.

use crate::base::error::failure;
use crate::helm::records::store::{Entry, Store, Stored};
use crate::helm::records::{Edit, Status};
use crate::manifest::{object, removed_apis};
use crate::release::context::Run;
use crate::release::observe::Seen;
use anyhow::{Context, Result};

/// Starts the description of a revision whose objects were all the release's own.
pub const WAS_UNINSTALLING: &str = "An uninstall stopped halfway";

fn store(seen: &Seen) -> Result<&Store> {
    seen.store.as_ref().ok_or_else(|| {
        failure(
            "going on safely means changing a release record, and this user may not read the records",
            "run this once as a user who may get, list and update Tiller's records",
        )
    })
}

pub fn edit(run: &Run, seen: &Seen, stored: &Stored, edit: &Edit) -> Result<()> {
    store(seen)?.edit(run.cluster, stored, edit).map(drop)
}

pub fn mark_failed(run: &Run, seen: &Seen, description: &str) -> Result<()> {
    let latest = seen.latest.as_ref().context("the release is gone")?;
    let description = match latest.record.status {
        Status::Uninstalling => format!("{WAS_UNINSTALLING}; marked as failed by tillerman"),
        _ => description.to_owned(),
    };
    edit(
        run,
        seen,
        latest,
        &Edit {
            status: Some(Status::Failed),
            description: Some(description),
            ..Edit::default()
        },
    )
}

/// Rewrites the revision that Helm would upgrade from or uninstall, in place.
pub fn rewrite_removed_apis(run: &Run, seen: &Seen) -> Result<()> {
    for stored in seen.earlier_deployed.iter().chain(&seen.latest) {
        let rewrite = |text: &str| {
            run.cluster
                .asking_what_is_served(|served| removed_apis::rewrite(text, served))
        };
        let manifest = rewrite(&stored.record.manifest)?;
        let old_hooks = stored.record.hooks.iter().map(|hook| &hook.manifest);
        let hooks = old_hooks
            .clone()
            .map(|text| rewrite(text))
            .collect::<Result<Vec<_>>>()?;
        if manifest != stored.record.manifest || !hooks.iter().eq(old_hooks) {
            edit(
                run,
                seen,
                stored,
                &Edit {
                    manifest: Some(manifest),
                    hook_manifests: Some(hooks),
                    ..Edit::default()
                },
            )?;
        }
    }
    Ok(())
}

/// Gives a revision its own manifest back, unless Helm has pruned it from the history.
pub fn restore_manifest(run: &Run, seen: &Seen, original: &Stored) -> Result<()> {
    let store = store(seen)?;
    let name = object::name(&original.object);
    let current = run
        .cluster
        .get(&store.backend.resource(), &store.namespace, name)?;
    let Some(entry) = current.and_then(|object| Entry::of(store.format, object)) else {
        return Ok(());
    };
    edit(
        run,
        seen,
        &store.open(run.cluster, entry)?,
        &Edit {
            manifest: Some(original.record.manifest.clone()),
            ..Edit::default()
        },
    )
}
