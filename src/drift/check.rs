//! Finds the drift of many releases, with reads alone.

use super::ignore::Ignore;
use super::managers;
use super::model::{Drift, Field, Report, Subject, Writer};
use crate::base::digest::Digest;
use crate::base::parallel;
use crate::kube::live::{self, Live};
use crate::kube::{Cluster, Query, Resource, unless_forbidden, unless_missing};
use crate::manifest;
use crate::manifest::Object;
use crate::manifest::compare::{Difference, as_stored, differences};
use crate::manifest::ownership::{RELEASE_NAME, RELEASE_NAMESPACE};
use crate::manifest::{ObjectId, outline, ownership};
use crate::values::Step;
use anyhow::{Context, Result};
use std::collections::{BTreeMap, BTreeSet};

const AUTOSCALER: Resource = Resource::known(
    "autoscaling/v1",
    "HorizontalPodAutoscaler",
    "horizontalpodautoscalers",
    true,
);

/// Live objects that have just been read, by the positions of their subject and document.
pub type Known<'a> = BTreeMap<(usize, usize), &'a Live>;

/// One report for each subject, in order.
pub fn check(cluster: &Cluster, subjects: &[Subject], known: &Known) -> Result<Vec<Report>> {
    let watched: Vec<_> = subjects.iter().map(watched).collect();
    let (mut places, mut wanted) = (Vec::new(), Vec::new());
    for (at, (subject, objects)) in subjects.iter().zip(&watched).enumerate() {
        for (document, _, object) in objects {
            if !known.contains_key(&(at, *document)) {
                places.push((at, *document));
                wanted.push((*object, subject.namespace));
            }
        }
    }
    let fetched = live::fetch(cluster, &wanted)?;
    let mut seen = known.clone();
    seen.extend(places.into_iter().zip(&fetched));
    let mut autoscalers = Autoscalers::new(cluster);
    let mut reports = Vec::new();
    for (at, (subject, objects)) in subjects.iter().zip(watched).enumerate() {
        let crds = objects
            .iter()
            .filter(|(.., object)| outline::is_crd(object));
        let crds =
            crds.map(|(document, _, crd)| generation_in_sync(crd, seen.get(&(at, *document))?));
        let mut report = Report {
            crds_in_sync: Option::from_iter(crds).unwrap_or_default(),
            ..Report::default()
        };
        for (document, id, object) in objects {
            let live = seen
                .get(&(at, document))
                .context("an object was not read")?;
            let label = || manifest::label(&id, subject.namespace);
            // Helm puts definitions first, so the repair of one brings its API back in time.
            let mut drifted = report
                .drifts
                .iter()
                .filter_map(|drift| subject.documents.get(drift.document));
            if matches!(live, Live::Unserved)
                && !drifted.any(|other| defines(&other.object, object))
            {
                report.warnings.push(format!(
                    "{} is not checked for drift: its API is not served",
                    label()
                ));
                continue;
            }
            match examine(subject, object, live, &mut autoscalers)? {
                Finding::InSync => {}
                Finding::Warning(warning) => report.warnings.push(warning),
                Finding::Drifted(fields, fingerprint) => report.drifts.push(Drift {
                    document,
                    label: label(),
                    fields,
                    fingerprint,
                }),
            }
        }
        reports.push(report);
    }
    Ok(reports)
}

/// With the CRD's UID.
fn generation_in_sync(crd: &Object, live: &Live) -> Option<(String, u64)> {
    let Live::Found(_, live) = live else {
        return None;
    };
    let generation = live["metadata"]["generation"].as_u64()?;
    differences(crd, live)
        .is_empty()
        .then(|| (live.uid().unwrap_or_default().to_owned(), generation))
}

/// The objects that can drift, with their positions. Of two documents for one, the later wins.
fn watched<'a>(subject: &Subject<'a>) -> Vec<(usize, ObjectId, &'a Object)> {
    let mut names = BTreeSet::new();
    let objects = subject.documents.iter().map(|document| &document.object);
    let mut watched: Vec<_> = objects
        .enumerate()
        .rev()
        .filter_map(|(at, object)| Some((at, manifest::locate(object, subject.namespace)?, object)))
        .filter(|(_, id, object)| {
            !runs_once(id, object)
                && !rules(subject, id).any(Ignore::covers_everything)
                && names.insert(id.clone())
        })
        .collect();
    watched.reverse();
    watched
}

/// Making such an object again would do its work again.
fn runs_once(id: &ObjectId, object: &Object) -> bool {
    let restart = object["spec"]["restartPolicy"].as_str();
    match (id.group.as_str(), id.kind.as_str()) {
        ("batch", "Job") => true,
        ("", "Pod") => matches!(restart, Some("Never" | "OnFailure")),
        _ => false,
    }
}

fn rules<'a>(subject: &'a Subject, id: &'a ObjectId) -> impl Iterator<Item = &'a Ignore> {
    let all = subject.ignore.iter();
    all.filter(|rule| rule.applies_to(&id.kind, &id.name))
}

pub(super) enum Finding {
    InSync,
    Warning(String),
    /// The fields, of which a deleted object has none, and their fingerprint.
    Drifted(Vec<Field>, String),
}

pub(super) fn examine(
    subject: &Subject,
    wanted: &Object,
    live: &Live,
    autoscalers: &mut Autoscalers,
) -> Result<Finding> {
    let id = manifest::locate(wanted, subject.namespace).context("an object has no name")?;
    let warn = |words: &str| {
        let label = manifest::label(&id, subject.namespace);
        Ok(Finding::Warning(format!("{label} {words}")))
    };
    let live = match live {
        Live::Found(_, live) => live,
        Live::Missing(_) | Live::Unserved => return Ok(drifted(&id, Vec::new())),
        Live::Unreadable(why) => return warn(&format!("is not checked for drift: {why}")),
    };
    if let Some(owner) = other_owner(subject, live) {
        return warn(&format!(
            "now belongs to release {owner}, and is left alone"
        ));
    }
    if live.is_terminating() {
        return warn("is being deleted; an apply makes it again once it is gone");
    }
    let wanted = as_stored(wanted);
    let mut found = differences(&wanted, live);
    found.retain(|found| !rules(subject, &id).any(|rule| rule.covers(&found.path)));
    let mut uncertain = false;
    if found.iter().any(is_replica_count) {
        let scaled = autoscalers.scale(subject, &id)?;
        uncertain = scaled.is_none();
        found.retain(|found| scaled == Some(false) || !is_replica_count(found));
    }
    match (found.is_empty(), uncertain) {
        (false, _) => Ok(drifted(&id, found)),
        (true, false) => Ok(Finding::InSync),
        (true, true) => {
            warn("has another replica count, which is left alone: listing autoscalers is forbidden")
        }
    }
}

fn drifted(id: &ObjectId, differences: Vec<Difference>) -> Finding {
    let field = |found: &Difference| Field {
        path: found.path.clone(),
        stored: found.wanted.clone(),
        live: found.live.clone(),
        fingerprint: fingerprint(id, std::slice::from_ref(found)),
        writer: Writer::Unknown,
    };
    let fields = differences.iter().map(field).collect();
    Finding::Drifted(fields, fingerprint(id, &differences))
}

/// Markers hold these, so the method may not change.
fn fingerprint(id: &ObjectId, differences: &[Difference]) -> String {
    let mut digest = Digest::default();
    digest.add(&id.group).add(id.to_string());
    for Difference { path, wanted, live } in differences {
        digest.add(path.to_string());
        digest.add(wanted.to_string()).add(live.to_string());
    }
    digest.finish()
}

/// Reads the drifted objects again, for who wrote each field.
pub fn note_writers(cluster: &Cluster, subject: &Subject, drifts: &mut [Drift]) -> Result<()> {
    let read = |drift: &Drift| -> Result<Option<Object>> {
        let Some(wanted) = subject
            .documents
            .get(drift.document)
            .map(|each| &each.object)
        else {
            return Ok(None);
        };
        match cluster.discover(wanted.api_version(), wanted.kind())? {
            Some(resource) if !drift.is_deletion() => {
                let namespace = wanted.namespace_or(subject.namespace);
                cluster.get(&resource, namespace, wanted.name())
            }
            _ => Ok(None),
        }
    };
    let objects = parallel::map(drifts, 8, read);
    for (drift, live) in drifts.iter_mut().zip(objects) {
        let live = live?.unwrap_or_default();
        for field in &mut drift.fields {
            field.writer = managers::writer(&live, &field.path);
        }
    }
    Ok(())
}

/// Whether `definition` is the CRD of `custom`.
pub fn defines(definition: &Object, custom: &Object) -> bool {
    let spec = &definition["spec"];
    definition["kind"] == "CustomResourceDefinition"
        && ObjectId::of(custom)
            .is_some_and(|id| spec["group"] == id.group && spec["names"]["kind"] == id.kind)
}

fn other_owner(subject: &Subject, live: &Object) -> Option<String> {
    if ownership::is_of(live, subject.release, subject.namespace)? {
        return None;
    }
    let namespace = live
        .annotation(RELEASE_NAMESPACE)
        .unwrap_or(subject.namespace);
    Some(format!("{namespace}/{}", live.annotation(RELEASE_NAME)?))
}

fn is_replica_count(difference: &Difference) -> bool {
    matches!(difference.path.steps(), [Step::Key(spec), Step::Key(replicas)]
        if spec == "spec" && replicas == "replicas")
}

/// The autoscalers of each namespace, read when a replica count first differs there.
pub(super) struct Autoscalers<'a> {
    cluster: &'a Cluster,
    /// `None` where they may not be listed.
    listed: BTreeMap<String, Option<Vec<Object>>>,
}

impl<'a> Autoscalers<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let listed = BTreeMap::new();
        Self { cluster, listed }
    }

    /// Whether one of them, in the release or not, scales this object. `None` if that is unknown.
    fn scale(&mut self, subject: &Subject, id: &ObjectId) -> Result<Option<bool>> {
        let namespace = id.namespace.as_deref().unwrap_or(subject.namespace);
        let scales = |autoscaler: &Object| {
            let target = &autoscaler["spec"]["scaleTargetRef"];
            // KEDA's ScaledObject may leave out the kind.
            target["kind"].as_str().unwrap_or("Deployment") == id.kind
                && target["name"] == id.name
                && autoscaler.namespace_or(subject.namespace) == namespace
        };
        if subject.documents.iter().any(|own| scales(&own.object)) {
            return Ok(Some(true));
        }
        if !self.listed.contains_key(namespace) {
            let all = self
                .cluster
                .list(&AUTOSCALER, Some(namespace), &Query::default());
            let all = unless_forbidden(unless_missing(all))?.map(Option::unwrap_or_default);
            self.listed.insert(namespace.to_owned(), all);
        }
        let listed = self.listed.get(namespace).and_then(Option::as_ref);
        Ok(listed.map(|all| all.iter().any(scales)))
    }
}
