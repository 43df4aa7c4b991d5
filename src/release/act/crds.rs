//! Creating and upgrading CRDs. Nothing here, or anywhere, deletes one.

use crate::base::deadline::{Deadline, Poll};
use crate::base::{parallel, text};
use crate::kube::{Patch, Resource, unless_conflict};
use crate::manifest::Object;
use crate::manifest::object;
use crate::release::context::Run;
use crate::release::spec::Target;
use anyhow::{Context, Result, bail};
use serde_json::Value;

const WRITERS: usize = 8;

pub fn write(
    run: &Run,
    target: &Target,
    missing: &[(Resource, Object)],
    outdated: &[(Resource, Object)],
) -> Result<()> {
    side_by_side(missing, |resource, crd| {
        let name = crd.name();
        target.say(format!("creating {} {name}", resource.kind));
        let namespace = crd.namespace_or(&target.namespace);
        unless_conflict(run.cluster.create(resource, namespace, crd))
            .with_context(|| format!("cannot create {name}"))
    })?;
    side_by_side(outdated, |resource, crd| {
        let name = crd.name();
        target.say(format!("upgrading {} {name}", resource.kind));
        let namespace = crd.namespace_or(&target.namespace);
        run.cluster
            .patch(resource, namespace, name, Patch::Apply("tillerman"), crd)
            .with_context(|| format!("cannot upgrade {name}"))
    })?;
    let written: Vec<_> = missing
        .iter()
        .chain(outdated)
        .filter(|(resource, _)| resource.kind == "CustomResourceDefinition")
        .collect();
    if written.is_empty() {
        return Ok(());
    }
    let served = Deadline::after(target.timeout).poll(|| {
        run.cluster.forget_discovery();
        let mut unserved = Vec::new();
        for (_, crd) in &written {
            if !is_served(run, crd)? {
                unserved.push(crd.name());
            }
        }
        Ok(if unserved.is_empty() {
            Poll::Ready(())
        } else {
            Poll::Waiting(format!(
                "the API server to serve {}",
                text::some_of(unserved, 3)
            ))
        })
    })?;
    if let Poll::Waiting(what) = served {
        bail!(
            "timed out after {}s waiting for {what}",
            target.timeout.as_secs()
        );
    }
    Ok(())
}

/// A `crds/` folder may hold other kinds too, so the order of kinds is kept.
fn side_by_side<T>(
    objects: &[(Resource, Object)],
    write: impl Fn(&Resource, &Object) -> Result<T> + Sync,
) -> Result<()> {
    for of_one_kind in objects.chunk_by(|one, next| one.0 == next.0) {
        let written = parallel::map(of_one_kind, WRITERS, |(resource, object)| {
            write(resource, object).map(drop)
        });
        written.into_iter().collect::<Result<()>>()?;
    }
    Ok(())
}

/// Discovery follows a CRD's `Established` a moment later, and is what Helm goes by.
fn is_served(run: &Run, crd: &Object) -> Result<bool> {
    let versions = object::items(crd, "/spec/versions")
        .iter()
        .filter(|version| version.get("served") == Some(&Value::Bool(true)));
    let names = versions
        .map(|version| object::text(version, "/name"))
        .chain([object::text(crd, "/spec/version")]);
    for version in names.filter(|name| !name.is_empty()) {
        let api_version = format!("{}/{version}", object::text(crd, "/spec/group"));
        if run
            .cluster
            .discover(&api_version, object::text(crd, "/spec/names/kind"))?
            .is_none()
        {
            return Ok(false);
        }
    }
    Ok(true)
}
