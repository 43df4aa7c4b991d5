//! Looking at releases. Nothing here writes.

pub mod crds;
mod elsewhere;
mod inputs;
mod records;
pub mod render;
mod through_helm;

pub use inputs::{ADJUSTED, Inputs, applied};
pub use records::{Elsewhere, Seen, see};
pub use through_helm::confirm_absence;

use super::context::Run;
use super::fields::DriftPolicy;
use super::spec::{Spec, Target};
use crate::base::parallel;
use crate::chart::Chart;
use crate::drift::{self, Drift, Subject};
use crate::helm::records::Record;
use crate::manifest::removed_apis::{self, Removed};
use crate::manifest::{self, Document};
use anyhow::{Context, Result};
use std::sync::Arc;

/// Reading and decoding mostly wait on the server or on Helm.
pub const READERS: usize = 4;

/// All that a decision about one release rests on.
#[derive(Default)]
pub struct Observation {
    pub seen: Seen,
    /// The manifest of the deployed revision.
    pub documents: Vec<Document>,
    /// Absent if the release is in step at an exact version, which needs no repository.
    pub chart: Option<Arc<Chart>>,
    pub inputs: Inputs,
    pub removed: Vec<Removed>,
    pub crds: crds::Crds,
    pub drifts: Vec<Drift>,
    pub warnings: Vec<String>,
}

pub fn see_one(run: &Run, target: &Target) -> Result<Seen> {
    see(run, &[target])?
        .pop()
        .context("the release was not observed")
}

pub fn examine_one(run: &Run, spec: &Spec, seen: Seen) -> Result<Observation> {
    examine(run, &[spec], vec![seen])?
        .pop()
        .context("the release was not observed")
}

/// Compares each release's records with its spec, and then all live objects in one go.
pub fn examine(run: &Run, specs: &[&Spec], seen: Vec<Seen>) -> Result<Vec<Observation>> {
    let pairs: Vec<_> = specs.iter().zip(&seen).collect();
    let compared = parallel::map(&pairs, READERS, |(spec, seen)| {
        compare(run, spec, seen).with_context(|| spec.target.to_string())
    });
    let mut observations = Vec::with_capacity(seen.len());
    for (observation, seen) in compared.into_iter().zip(seen) {
        observations.push(Observation {
            seen,
            ..observation?
        });
    }
    let subjects: Vec<Subject> = specs
        .iter()
        .zip(&observations)
        .map(|(spec, observation)| {
            let watched = observation.removed.is_empty() && spec.drift != DriftPolicy::Ignore;
            subject(spec, if watched { &observation.documents } else { &[] })
        })
        .collect();
    let reports = drift::check(run.cluster, &subjects)?;
    for (observation, report) in observations.iter_mut().zip(reports) {
        observation.drifts = report.drifts;
        observation.warnings.extend(report.warnings);
    }
    Ok(observations)
}

pub fn subject<'a>(spec: &'a Spec, documents: &'a [Document]) -> Subject<'a> {
    Subject {
        release: &spec.target.name,
        namespace: &spec.target.namespace,
        documents,
        ignore: &spec.drift_ignore,
    }
}

pub fn documents(record: &Record) -> Result<Vec<Document>> {
    manifest::parse(&record.manifest)
        .with_context(|| format!("cannot read revision {}", record.revision))
}

fn compare(run: &Run, spec: &Spec, seen: &Seen) -> Result<Observation> {
    let mut observation = Observation::default();
    observation
        .warnings
        .extend(spec.warnings.iter().chain(&seen.warnings).cloned());
    if let Some(deployed) = seen.deployed() {
        observation.documents = documents(&deployed.record)?;
        observation.removed = run.cluster.asking_what_is_served(|served| {
            let objects = observation.documents.iter();
            Ok(objects
                .filter_map(|document| removed_apis::check(&document.object, served))
                .collect())
        })?;
    }
    if !inputs::is_settled_without_chart(spec, seen) {
        let chart = run.chart(spec)?;
        observation.crds = crds::observe(run, spec, &chart)?;
        observation.warnings.extend(chart.warnings.iter().cloned());
        observation.chart = Some(chart);
    }
    observation.inputs = inputs::compare(
        run,
        spec,
        seen,
        observation.chart.as_deref(),
        &observation.documents,
    )?;
    observation
        .warnings
        .extend(observation.inputs.doubt.clone());
    Ok(observation)
}
