//! Writes to objects that Helm leaves to us.

use crate::base::error;
use crate::base::parallel;
use crate::kube::live::{self, Live};
use crate::kube::{Fault, Patch, Resource, unless_conflict, without_values};
use crate::manifest::Object;
use crate::manifest::ownership;
use crate::manifest::patch::merge_patch;
use crate::release::context::Run;
use crate::release::plan::Rewrite;
use crate::release::spec::Target;
use anyhow::{Context, Result};
use serde_json::json;

pub fn create_namespace(run: &Run, target: &Target, marked: bool) -> Result<()> {
    let name = &target.namespace;
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    unless_conflict(run.cluster.create(&Resource::NAMESPACE, "", &namespace))
        .with_context(|| format!("cannot create the namespace {name}"))?;
    if marked {
        let marks = json!({"metadata": ownership::marks(&target.name, name)});
        run.cluster
            .patch(&Resource::NAMESPACE, "", name, Patch::Merge, &marks)?;
    }
    Ok(())
}

/// Those of the very objects that are still there and not yet on their way out.
pub fn delete<'a>(
    run: &Run,
    target: &Target,
    objects: impl Iterator<Item = &'a Object> + Clone,
    why: &str,
) -> Result<()> {
    let found = live::fetch_in(run.cluster, &target.namespace, objects.clone())?;
    let deleted = parallel::map(
        &Vec::from_iter(objects.zip(found)),
        8,
        |(planned, live)| match live {
            Live::Found(resource, live)
                if live.uid() == planned.uid() && !live.is_terminating() =>
            {
                let label = format!("{} {}", resource.kind, live.name());
                target.say(format!("deleting {label}, {why}"));
                run.cluster
                    .delete(resource, live)
                    .map(drop)
                    .with_context(|| format!("cannot delete {label}"))
            }
            _ => Ok(()),
        },
    );
    deleted.into_iter().collect()
}

/// Returns a warning if the server rejects it.
pub fn rewrite(
    run: &Run,
    Rewrite {
        resource,
        live,
        wanted,
    }: &Rewrite,
) -> Result<Option<String>> {
    let (namespace, name, patch) = (
        live.namespace_or(""),
        live.name(),
        merge_patch(live, wanted),
    );
    match run.cluster.patch_as(
        ownership::FIELD_MANAGER,
        resource,
        namespace,
        name,
        Patch::Merge,
        &patch,
    ) {
        Err(error) if Fault::of(&error) == Some(Fault::Rejected) => Ok(Some(format!(
            "{} {name} keeps fields of an earlier revision: {}",
            resource.kind,
            error::cause(&without_values(error))
        ))),
        other => other.map(|_| None).map_err(without_values),
    }
}
