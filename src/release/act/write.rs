//! The creations and updates that tillerman makes itself: CRDs, repairs, and what Helm could not patch.

use crate::base::deadline::{self, Deadline, Poll};
use crate::base::error::{self, Advice, failure};
use crate::base::{parallel, phrases, text};
use crate::kube::{
    ApiError, Cluster, Fault, PatchMethod, Resource, unless_conflict, without_values,
};
use crate::manifest::kinds::{CRD, NAMESPACE};
use crate::manifest::merge::{self, FieldChange};
use crate::manifest::ownership::{self, FIELD_MANAGER as HELM};
use crate::manifest::{self, Object, managers, object};
use crate::plan::{Effect, EffectKind};
use crate::release::context::Run;
use crate::release::plan::{Write, WritePurpose};
use crate::release::spec::Target;
use anyhow::{Context, Result, bail};
use serde_json::json;
use std::collections::BTreeMap;

const WRITERS: usize = 32;
/// If the API server refuses several fields together, up to this many are then tried one by one.
const TRIED_SINGLY: usize = 32;

/// Writes what it can, even if one object fails, and returns warnings.
pub fn all(run: &Run, target: &Target, write: &Write) -> Result<Vec<String>> {
    // An object may have one effect for its declared fields and one for its drift.
    let mut objects = BTreeMap::<_, (&Effect, Vec<&FieldChange>)>::new();
    for effect in write
        .effects
        .iter()
        .filter(|effect| effect.deletion().is_none())
    {
        objects
            .entry(&effect.id)
            .or_insert((effect, Vec::new()))
            .1
            .extend(effect.fields());
    }
    // Namespaces and CRDs come first, since other objects need them. Next come the objects that
    // workloads refer to.
    let stage = |effect: &Effect| match effect.object.kind() {
        NAMESPACE | CRD => 0,
        "ServiceAccount" | "Secret" | "ConfigMap" | "Role" | "ClusterRole" => 1,
        _ => 2,
    };
    let mut outcomes = Vec::new();
    for now in 0..=2 {
        let due = Vec::from_iter(objects.values().filter(|(effect, _)| stage(effect) == now));
        let written = parallel::map(&due, WRITERS, |(effect, fields)| {
            deadline::check_interrupt()?;
            ObjectWriter {
                cluster: run.cluster,
                target,
                write,
                effect,
            }
            .run(fields)
        });
        if written.iter().all(Result::is_ok) {
            let crds = due
                .iter()
                .map(|(effect, _)| &effect.object)
                .filter(|object| object.kind() == CRD);
            until_served(run.cluster, target, &Vec::from_iter(crds))?;
        }
        outcomes.extend(written);
    }
    outcomes.into_iter().filter_map(Result::transpose).collect()
}

struct ObjectWriter<'a> {
    cluster: &'a Cluster,
    target: &'a Target,
    write: &'a Write,
    effect: &'a Effect,
}

impl ObjectWriter<'_> {
    fn label(&self) -> String {
        manifest::label(&self.effect.id, &self.target.namespace)
    }

    fn namespace(&self) -> &str {
        self.effect.object.namespace_or(&self.target.namespace)
    }

    fn manager(&self) -> &'static str {
        if self.write.purpose == WritePurpose::Crds {
            "tillerman"
        } else {
            HELM
        }
    }

    fn run(&self, fields: &[&FieldChange]) -> Result<Option<String>> {
        let (doing, verb) = match (&self.effect.kind, self.write.purpose) {
            (EffectKind::Create, _) => ("creating", "create"),
            (_, WritePurpose::Repair) => ("repairing", "repair"),
            _ => ("upgrading", "upgrade"),
        };
        if self.write.purpose != WritePurpose::Repair {
            self.target.say(format!("{doing} {}", self.label()));
        }
        let written =
            self.cluster
                .resource_of(&self.effect.object)
                .and_then(|resource| match &self.effect.live {
                    Some(live) => self.update(&resource, live, fields),
                    None => self.create(&resource).map(|()| None),
                });
        written
            .map_err(|error| self.explain(error))
            .with_context(|| format!("cannot {verb} {}", self.label()))
    }

    /// Says why a write failed, without the object's values, which the API server may quote.
    fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        match Fault::of(&error) {
            Some(Fault::Conflict) => error,
            Some(Fault::NotFound) if error::cause(&error).starts_with("namespaces ") => failure(
                format!("the namespace {} is gone", self.namespace()),
                "create it again; it is not part of this release",
            ),
            _ if is_refused_by_admission(&error) => without_values(error)
                .context("the cluster's admission control refuses it")
                .hint(
                    "make the chart's values agree with that policy, \
                     or leave the field to it with `drift_ignore`",
                ),
            _ => match refusal(&error) {
                Some(why) => without_values(error).context(why),
                None => without_values(error),
            },
        }
    }

    /// Creates the object. If someone else has just created it, the next observation shows what is
    /// left to do.
    fn create(&self, resource: &Resource) -> Result<()> {
        let object = self.marked(self.effect.object.clone());
        let created = unless_conflict(self.cluster.create_as(
            self.manager(),
            resource,
            self.namespace(),
            &object,
        ))?;
        created.map_or(Ok(()), |created| {
            self.transfer_fields_to_apply(resource, created)
        })
    }

    /// Patches the object. In a repair, the fields that the API server refuses are skipped and
    /// named in a warning.
    fn update(
        &self,
        resource: &Resource,
        live: &Object,
        fields: &[&FieldChange],
    ) -> Result<Option<String>> {
        let error = match self.patch(resource, live, live, fields) {
            Ok(patched) => {
                return self
                    .transfer_fields_to_apply(resource, patched)
                    .map(|()| None);
            }
            Err(error) => error,
        };
        let Some(why) = refusal(&error).filter(|_| self.write.purpose == WritePurpose::Repair)
        else {
            return Err(error);
        };
        let (mut current, mut taken, mut refused) = (live.clone(), Vec::new(), Vec::new());
        for field in fields {
            if !(2..=TRIED_SINGLY).contains(&fields.len()) {
                refused.push(&field.path);
                continue;
            }
            // One immutable field must not hold back the others.
            match self.patch(
                resource,
                live,
                &current,
                &[taken.as_slice(), &[*field]].concat(),
            ) {
                Ok(patched) => {
                    current = patched;
                    taken.push(*field);
                }
                Err(error) if refusal(&error).is_some() => refused.push(&field.path),
                Err(error) => return Err(error),
            }
        }
        self.transfer_fields_to_apply(resource, current)?;
        Ok((!refused.is_empty()).then(|| {
            format!(
                "{}: {} cannot be repaired in place ({why}); \
                 give the chart the live value, or use `drift_ignore`",
                self.label(),
                text::some_of(refused, 8)
            )
        }))
    }

    /// Makes the changes that were planned for `seen`. It fails with a conflict unless the object is still `current`.
    fn patch(
        &self,
        resource: &Resource,
        seen: &Object,
        current: &Object,
        fields: &[&FieldChange],
    ) -> Result<Object> {
        let mut wanted = merge::apply(seen, fields.iter().copied());
        if matches!(
            self.write.purpose,
            WritePurpose::InHelmsPlace | WritePurpose::WithoutAdditions
        ) {
            wanted = merge::with_exact_variables(&self.effect.object, wanted);
        }
        // An object without Helm's marks gets them, since someone has created it again by hand.
        if self.write.purpose == WritePurpose::Marks
            || seen.annotation(ownership::RELEASE_NAME).is_none()
        {
            wanted = self.marked(wanted);
        }
        self.cluster.patch_unchanged(
            self.manager(),
            resource,
            current,
            &merge::merge_patch(seen, &wanted),
        )
    }

    fn transfer_fields_to_apply(&self, resource: &Resource, mut object: Object) -> Result<()> {
        const TRIES: usize = 20;
        for _ in 0..TRIES {
            let Some(entries) =
                managers::with_patches_as_apply(&object).filter(|_| self.write.server_side)
            else {
                return Ok(());
            };
            let patch = json!({"metadata": {"managedFields": entries, "resourceVersion": object.resource_version()}});
            if unless_conflict(self.cluster.patch_as(
                HELM,
                resource,
                self.namespace(),
                object.name(),
                PatchMethod::Merge,
                &patch,
            ))?
            .is_some()
            {
                return Ok(());
            }
            // The object's controller has probably updated its status, so it is read again.
            object = self
                .cluster
                .get(resource, self.namespace(), object.name())?
                .unwrap_or_default();
        }
        bail!("it keeps changing")
    }

    fn marked(&self, mut object: Object) -> Object {
        if let Some(marks) = &self.write.marks {
            object.merge_metadata(marks.clone());
        }
        object
    }
}

/// Waits until discovery lists the CRDs. Helm uses discovery, which lags a moment behind a CRD's
/// `Established` condition.
fn until_served(cluster: &Cluster, target: &Target, crds: &[&Object]) -> Result<()> {
    if crds.is_empty() {
        return Ok(());
    }
    let served = Deadline::after(target.timeout).poll(|| {
        cluster.forget_discovery();
        let mut unserved = Vec::new();
        for crd in crds {
            unserved.extend((!is_served(cluster, crd)?).then(|| crd.name()));
        }
        Ok(match unserved.is_empty() {
            true => Poll::Ready(()),
            false => Poll::Waiting(format!(
                "the API server to serve {}",
                text::some_of(unserved, 3)
            )),
        })
    })?;
    match served {
        Poll::Ready(()) => Ok(()),
        Poll::Waiting(what) => bail!(
            "timed out after {}s waiting for {what}",
            target.timeout.as_secs()
        ),
    }
}

fn is_served(cluster: &Cluster, crd: &Object) -> Result<bool> {
    let versions = object::items(crd, "/spec/versions")
        .iter()
        .filter(|version| version["served"] == true);
    let names = versions
        .map(|version| object::text(version, "/name"))
        .chain([object::text(crd, "/spec/version")]);
    for version in names.filter(|name| !name.is_empty()) {
        let api_version = format!("{}/{version}", object::text(crd, "/spec/group"));
        if cluster
            .discover(&api_version, object::text(crd, "/spec/names/kind"))?
            .is_none()
        {
            return Ok(false);
        }
    }
    Ok(true)
}

fn is_refused_by_admission(error: &anyhow::Error) -> bool {
    const SIGNS: [&str; 3] = [
        "admission webhook",
        "AdmissionPolicy",
        "violates PodSecurity",
    ];
    error::find::<ApiError>(error).is_some_and(|found| {
        phrases::any_in(&found.detail, &SIGNS) && !found.detail.contains("failed calling")
    })
}

/// If the API server's validation refused a write, says why in our own words, since its message
/// quotes the values.
fn refusal(error: &anyhow::Error) -> Option<&'static str> {
    const IMMUTABLE: [&str; 5] = [
        "immutable",
        "Forbidden:",
        "may not change",
        "cannot change",
        "may not be changed",
    ];
    let ApiError { fault, detail, .. } = error::find(error)?;
    let is_invalid = *fault == Fault::Rejected
        && detail.contains("\" is invalid: ")
        && !is_refused_by_admission(error);
    is_invalid.then(|| {
        if phrases::any_in(detail, &IMMUTABLE) {
            "it is immutable"
        } else {
            "the API server rejects the stored value"
        }
    })
}
