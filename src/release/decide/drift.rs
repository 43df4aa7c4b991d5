//! Which drift is repaired, and which is the cluster's will.

use super::case::Progress;
use crate::drift::{Drift, Field, Style, Writer};
use crate::helm::records::Format;
use crate::manifest::Object;
use crate::manifest::hook;
use crate::release::facts::Facts;
use crate::release::fields::DriftPolicy;
use crate::release::plan::{Repair, Step};
use crate::release::resources::Holdings;
use crate::release::spec::Spec;
use jiff::{SignedDuration, Timestamp};

fn is_tolerated(facts: &Facts, drift: &Drift, field: &Field) -> bool {
    let mut tolerated = facts
        .seen
        .marker
        .iter()
        .flat_map(|marker| &marker.tolerated);
    tolerated.any(|known| *known == field.fingerprint || *known == drift.fingerprint)
}

/// Until a revision is deployed, a difference may be that revision's own work.
fn drifts(facts: &Facts) -> impl Iterator<Item = &Drift> {
    facts.drifts.iter().filter(|_| facts.seen.is_deployed())
}

/// A missing object is never tolerated. A field gets one try in a run.
pub fn repair(spec: &Spec, facts: &Facts, progress: &Progress) -> Option<Repair> {
    let deployed = facts
        .deployed
        .as_ref()
        .filter(|_| spec.drift == DriftPolicy::Repair)?;
    let to_repair = |drift: &Drift| {
        let was_tried = |field: &Field| {
            progress
                .repaired
                .contains(&(drift.label.clone(), field.path.clone()))
        };
        let part = drift.part(|field| !is_tolerated(facts, drift, field) && !was_tried(field));
        part.or_else(|| drift.is_deletion().then(|| drift.clone()))
    };
    let drifts = Vec::from_iter(drifts(facts).filter_map(to_repair));
    (!drifts.is_empty()).then(|| Repair {
        revision: deployed.number(),
        documents: deployed.documents.clone(),
        drifts,
        style: match &deployed.stored.record {
            record if record.format == Format::Helm2 => Style::Tiller,
            record if record.server_side => Style::ServerSide,
            _ => Style::ClientSide,
        },
    })
}

pub fn warnings(spec: &Spec, facts: &Facts) -> Vec<String> {
    let warning = |drift: &Drift| {
        match spec.drift {
        DriftPolicy::Warn => Some(format!("drift: {}", drift.line())),
        _ => drift.part(|field| is_tolerated(facts, drift, field)).map(|part| {
            format!("drift that apply leaves, since a hook wrote it or a repair did not undo it: {}; `drift_ignore` silences it", part.line())
        }),
    }
    };
    drifts(facts).filter_map(warning).collect()
}

pub fn has_run_programs(facts: &Facts) -> bool {
    hook_runs(facts).next().is_some()
}

/// When each hook that runs a program began and, if Helm noted that, ended. Tiller notes only the
/// end, so there the start is when the hook's object was made or, if that is gone, the revision.
fn hook_runs(facts: &Facts) -> impl Iterator<Item = (Timestamp, Option<Timestamp>)> {
    facts.seen.record().into_iter().flat_map(move |record| {
        let programs = record
            .hooks
            .iter()
            .filter(|each| hook::runs_a_program(&each.kind));
        programs.filter_map(move |each| {
            let mut started = each.last_run.started?;
            if record.format == Format::Helm2 {
                let mut objects = facts.hook_objects.iter().map(|found| &found.live);
                let own = objects.find(|it| it.kind() == each.kind && it.name() == each.name);
                started = own.and_then(Object::created).or(record.last_deployed)?;
            }
            Some((started, each.last_run.completed))
        })
    })
}

/// The fingerprints to tolerate once `step` has turned `before` into `after`: those that were,
/// those that came back after a repair, and what the chart's own hooks wrote.
pub fn tolerated_after(
    spec: &Spec,
    step: &Step,
    before: &Facts,
    after: &Facts,
    clock_ahead: SignedDuration,
) -> Vec<String> {
    let home = &spec.target.namespace;
    let has = |drifts: &[Drift], drift: &Drift, is_it: &dyn Fn(&Field) -> bool| {
        drifts
            .iter()
            .any(|other| other.label == drift.label && other.fields.iter().any(is_it))
    };
    let hooks = after
        .deployed
        .as_ref()
        .map(|deployed| Holdings::of(&deployed.hooks, home))
        .unwrap_or_default();
    let documents = after.documents();
    let is_hooks_work = |drift: &Drift, field: &Field| {
        documents
            .get(drift.document)
            .is_some_and(|document| hooks.has_document(document, home))
            || was_written_by_hook(after, field.writer, clock_ahead)
    };
    let stays = |drift: &Drift, field: &Field| {
        is_tolerated(after, drift, field)
            || match step {
                Step::Repair(repair) => {
                    has(&repair.drifts, drift, &|tried| tried.path == field.path)
                }
                Step::Deploy(_) => {
                    let was_edited = has(&before.drifts, drift, &|old| {
                        old.fingerprint == field.fingerprint
                    });
                    !(was_edited && before.seen.is_deployed()) && is_hooks_work(drift, field)
                }
                _ => false,
            }
    };
    let fields = after
        .drifts
        .iter()
        .flat_map(|drift| drift.fields.iter().filter(|field| stays(drift, field)));
    fields.map(|field| field.fingerprint.clone()).collect()
}

/// A hook that writes the same again leaves the time of its first run, which was before this revision.
fn was_written_by_hook(facts: &Facts, writer: Writer, clock_ahead: SignedDuration) -> bool {
    let by_server = |time: Timestamp| time.as_second().saturating_add(clock_ahead.as_secs());
    let begun = facts.seen.record().and_then(|record| record.last_deployed);
    hook_runs(facts).any(|(started, completed)| match (writer, completed) {
        (Writer::Helm, _) => false,
        (Writer::Other(at), Some(completed)) => {
            (by_server(started)..=by_server(completed)).contains(&at.as_second())
                || Some(at.as_second()) < begun.map(by_server)
        }
        _ => true,
    })
}
