//! Takes drifted objects back to the stored manifest. It patches and creates, and never deletes.

use super::check::{Autoscalers, Finding, defines, examine};
use super::managers::{self, HELM};
use super::model::{self, Drift, Subject};
use super::restore::{self, Paths};
use crate::base::deadline::{self, Deadline, Poll};
use crate::base::error::{self, Advice, failure};
use crate::base::{parallel, phrases};
use crate::kube::live::{self, Live};
use crate::kube::{ApiError, Cluster, Fault, Patch, Resource, unless_conflict, without_values};
use crate::manifest::Object;
use crate::manifest::compare::{as_stored, compare};
use crate::manifest::ownership;
use crate::values::{self, ValuePath};
use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Map, Value, json};

/// The most fields that are tried one by one, after the server has refused them together.
const TRIED_SINGLY: usize = 32;
const WRITERS: usize = 32;

/// How Helm made the release.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Tiller,
    ClientSide,
    ServerSide,
}

/// Repairs what it can, even if one object fails, and returns warnings.
pub fn repair(
    cluster: &Cluster,
    subject: &Subject,
    drifts: &[Drift],
    style: Style,
) -> Result<Vec<String>> {
    let deadline = Deadline::after(cluster.timeout());
    let repair_one = |drift: &&Drift| -> Result<Option<String>> {
        deadline::check_interrupt()?;
        let document = subject.documents.get(drift.document);
        let wanted = &document.context("the drift is of another manifest")?.object;
        let repairer = Repairer {
            cluster,
            subject,
            style,
            wanted,
            namespace: wanted.namespace_or(subject.namespace),
            drift,
        };
        let error = match deadline.poll(|| repairer.attempt()) {
            Ok(Poll::Ready(warning)) => return Ok(warning),
            Ok(Poll::Waiting(what)) => anyhow!("gave up waiting for {what}"),
            Err(error) if is_refused_by_admission(&error) => without_values(error)
                .context("the cluster's admission control refuses it")
                .hint("make the chart's values agree with that policy, or leave the field to it with `drift_ignore`"),
            Err(error) => without_values(error),
        };
        Err(error.context(format!("cannot repair {}", drift.label)))
    };
    // Other objects live in these, or are of their kinds, or are made by their controllers from them.
    let stage = |drift: &Drift| match subject
        .documents
        .get(drift.document)
        .map(|each| each.object.kind())
    {
        Some("Namespace" | "CustomResourceDefinition") => 0,
        Some("ServiceAccount" | "Secret" | "ConfigMap" | "Role" | "ClusterRole") => 1,
        _ => 2,
    };
    let mut outcomes = Vec::new();
    for now in 0..=2 {
        let drifts = Vec::from_iter(drifts.iter().filter(|drift| stage(drift) == now));
        outcomes.extend(parallel::map(&drifts, WRITERS, repair_one));
    }
    outcomes.into_iter().filter_map(Result::transpose).collect()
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

struct Repairer<'a> {
    cluster: &'a Cluster,
    subject: &'a Subject<'a>,
    style: Style,
    wanted: &'a Object,
    namespace: &'a str,
    drift: &'a Drift,
}

impl Repairer<'_> {
    /// Looks again and writes against what it saw, so that no change made meanwhile is lost.
    fn attempt(&self) -> Result<Poll<Option<String>>> {
        let live = live::fetch(self.cluster, &[(self.wanted, self.namespace)])?.pop();
        let live = live.context("it was not read")?;
        let autoscalers = &mut Autoscalers::new(self.cluster);
        let fields = match examine(self.subject, self.wanted, &live, autoscalers)? {
            Finding::InSync => return Ok(Poll::Ready(None)),
            Finding::Warning(warning) => return Ok(Poll::Ready(Some(warning))),
            Finding::Drifted(fields, _) => fields,
        };
        let planned = Paths::from_iter(self.drift.fields.iter().map(|field| field.path.clone()));
        let mut paths = Vec::from_iter(fields.into_iter().map(|field| field.path));
        paths.retain(|path| self.drift.is_deletion() || planned.contains(path));
        let written = match &live {
            Live::Found(..) if paths.is_empty() => Ok(None),
            Live::Found(resource, live) => self.fix(resource, live, &paths),
            Live::Missing(resource) => self.create(resource).map(|()| None),
            Live::Unserved | Live::Unreadable(_) => return Ok(self.await_definition()),
        };
        let error = match written {
            Ok(warning) => return Ok(Poll::Ready(warning)),
            Err(error) => error,
        };
        match Fault::of(&error) {
            Some(Fault::Conflict) => {}
            Some(Fault::NotFound) if matches!(live, Live::Found(..)) => {}
            Some(Fault::NotFound) if error::cause(&error).starts_with("namespaces ") => {
                return Err(failure(
                    format!("the namespace {} is gone", self.namespace),
                    "create it again; it is not part of this release",
                ));
            }
            Some(Fault::NotFound) if self.is_defined_by_release() => {
                return Ok(self.await_definition());
            }
            _ => return Err(error),
        }
        Ok(Poll::Waiting(format!(
            "{} to stop changing",
            self.drift.label
        )))
    }

    fn is_defined_by_release(&self) -> bool {
        let mut documents = self.subject.documents.iter();
        documents.any(|document| defines(&document.object, self.wanted))
    }

    fn await_definition(&self) -> Poll<Option<String>> {
        self.cluster.forget_discovery();
        Poll::Waiting(format!("the API of {} to be served", self.drift.label))
    }

    fn create(&self, resource: &Resource) -> Result<()> {
        let object = self.marked(self.wanted.clone().into_json());
        if self.style == Style::ServerSide {
            let (name, how) = (self.wanted.name(), Patch::Apply(HELM));
            self.cluster
                .patch(resource, self.namespace, name, how, &object)?;
        } else {
            self.cluster
                .create_as(HELM, resource, self.namespace, &object)?;
        }
        Ok(())
    }

    /// Returns a warning if the server refuses some of the fields.
    fn fix(
        &self,
        resource: &Resource,
        live: &Object,
        paths: &[ValuePath],
    ) -> Result<Option<String>> {
        let mut refused = Vec::new();
        let mut fixed = self.restore(resource, live, paths)?;
        let refusal = fixed.as_ref().err().cloned();
        if refusal.is_some() && !(2..=TRIED_SINGLY).contains(&paths.len()) {
            refused.extend(paths);
        } else if refusal.is_some() {
            // One immutable field must not hold back the others.
            for path in paths {
                let current = fixed.as_ref().unwrap_or(live);
                match self.restore(resource, current, std::slice::from_ref(path))? {
                    Ok(object) => fixed = Ok(object),
                    Err(_) => refused.push(path),
                }
            }
        }
        if let (Ok(object), Style::ServerSide) = (fixed, self.style) {
            self.book_as_applied(resource, object)?;
        }
        Ok(refusal.filter(|_| !refused.is_empty()).map(|why| {
            let (label, paths) = (&self.drift.label, model::paths(refused));
            format!("{label}: {paths} cannot be repaired in place ({why}); give the chart the live value, or use `drift_ignore`")
        }))
    }

    /// The patched object, or why the server holds the result to be invalid.
    fn restore(
        &self,
        resource: &Resource,
        live: &Object,
        fix: &[ValuePath],
    ) -> Result<Result<Object, &'static str>> {
        let wanted = as_stored(self.wanted);
        let fix = Paths::from_iter(fix.iter().cloned());
        let keep = &Paths::from_iter(compare(&wanted, live)) - &fix;
        let mut patch = restore::patch(&wanted, live, &fix, &keep);
        // It was made again by hand.
        if live.annotation(ownership::RELEASE_NAME).is_none() {
            patch = self.marked(patch);
        }
        match self.patch(resource, live, patch) {
            Err(error) => refusal(&error).map(Err).ok_or(error),
            Ok(object) => Ok(Ok(object)),
        }
    }

    fn book_as_applied(&self, resource: &Resource, mut object: Object) -> Result<()> {
        const TRIES: usize = 20;
        for _ in 0..TRIES {
            let Some(entries) = managers::booked_as_applied(&object) else {
                return Ok(());
            };
            let patch = json!({"metadata": {"managedFields": entries}});
            if unless_conflict(self.patch(resource, &object, patch))?.is_some() {
                return Ok(());
            }
            // Its controller has answered the repair with a new status.
            let again = self.cluster.get(resource, self.namespace, object.name())?;
            object = again.unwrap_or_default();
        }
        bail!("it keeps changing")
    }

    /// Fails with a conflict unless the object is still as it was `seen`.
    fn patch(&self, resource: &Resource, seen: &Object, patch: Value) -> Result<Object> {
        let version = json!({"resourceVersion": seen["metadata"]["resourceVersion"]});
        let patch = with_metadata(patch, version);
        let name = seen.name();
        self.cluster
            .patch_as(HELM, resource, self.namespace, name, Patch::Merge, &patch)
    }

    /// Helm 3 and 4 add these to all that they write, and leave them out of the manifest.
    fn marked(&self, object: Value) -> Value {
        if self.style == Style::Tiller {
            return object;
        }
        let marks = ownership::marks(self.subject.release, self.subject.namespace);
        with_metadata(object, marks)
    }
}

fn with_metadata(object: Value, metadata: Value) -> Value {
    let Value::Object(mut object) = object else {
        return object;
    };
    values::merge(
        &mut object,
        Map::from_iter([("metadata".to_owned(), metadata)]),
    );
    object.into()
}

/// Our own words for a failed validation, since the server's quote the values.
fn refusal(error: &anyhow::Error) -> Option<&'static str> {
    const IMMUTABLE: [&str; 5] = [
        "immutable",
        "Forbidden:",
        "may not change",
        "cannot change",
        "may not be changed",
    ];
    let ApiError { fault, detail, .. } = error::find(error)?;
    let is_immutable = phrases::any_in(detail, &IMMUTABLE);
    match fault {
        _ if is_refused_by_admission(error) => None,
        Fault::Rejected if detail.contains("\" is invalid: ") && is_immutable => {
            Some("it is immutable")
        }
        Fault::Rejected if detail.contains("\" is invalid: ") => {
            Some("the API server rejects the stored value")
        }
        _ => None,
    }
}
