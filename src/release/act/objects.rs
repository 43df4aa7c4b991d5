//! Creates the release's namespace, and deletes the objects that Helm does not.

use crate::base::parallel;
use crate::kube::{PatchMethod, Resource};
use crate::manifest::{self, ownership};
use crate::plan::Effect;
use crate::release::context::Run;
use crate::release::spec::Target;
use anyhow::{Context, Result};
use serde_json::json;

const DELETERS: usize = 8;

pub fn create_namespace(run: &Run, target: &Target, marked: bool) -> Result<()> {
    let name = &target.namespace;
    run.deployer.create_namespace(target)?;
    if marked {
        let marks = json!({"metadata": ownership::marks(&target.name, name)});
        run.cluster
            .patch(&Resource::NAMESPACE, "", name, PatchMethod::Merge, &marks)?;
    }
    Ok(())
}

/// Deletes the objects only if they are still as they were read, and otherwise fails with a
/// conflict.
pub fn delete(run: &Run, target: &Target, effects: &[Effect]) -> Result<()> {
    let own = effects.iter().filter_map(|effect| {
        Some((
            effect,
            effect
                .deletion()
                .filter(|deletion| !deletion.is_by_controller)?,
            effect.live.as_ref()?,
        ))
    });
    let deleted = parallel::map(
        &Vec::from_iter(own),
        DELETERS,
        |(effect, deletion, live)| {
            let label = manifest::label(&effect.id, &target.namespace);
            target.say(format!(
                "deleting {label}{}",
                String::from_iter(deletion.why.iter().map(|why| format!(": {why}")))
            ));
            let deleted = run
                .cluster
                .resource_of(live)
                .and_then(|resource| run.cluster.delete(&resource, live));
            deleted
                .map(drop)
                .with_context(|| format!("cannot delete {label}"))
        },
    );
    deleted.into_iter().collect()
}
