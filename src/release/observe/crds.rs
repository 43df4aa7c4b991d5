//! How the cluster's CRDs compare with those in the chart's `crds/` folders.

use super::render;
use crate::base::text;
use crate::chart::Chart;
use crate::kube::Resource;
use crate::kube::live::{self, Live};
use crate::manifest::{self, ObjectId, object};
use crate::release::context::Run;
use crate::release::fields::CrdPolicy;
use crate::release::spec::Spec;
use anyhow::{Context, Result};
use serde_json::Value;
use std::collections::BTreeSet;

#[derive(Default)]
pub struct Crds {
    pub missing: Vec<(Resource, Value)>,
    /// Those that exist and differ.
    pub outdated: Vec<(Resource, Value)>,
    /// Names of those that may not be read, or whose API the cluster does not serve.
    pub unknown: Vec<String>,
}

impl Crds {
    pub fn need_work(&self) -> bool {
        !self.missing.is_empty() || !self.outdated.is_empty()
    }
}

pub fn observe(run: &Run, spec: &Spec, chart: &Chart) -> Result<Crds> {
    if run.helm.uses_tiller() || spec.crds == CrdPolicy::Skip {
        return Ok(Crds::default());
    }
    let mut objects = Vec::new();
    for (path, bytes) in chart.crds() {
        let documents = text::decode(bytes)
            .and_then(|text| manifest::parse(&text))
            .with_context(|| format!("cannot read {path}"))?;
        objects.extend(documents.into_iter().map(|document| document.object));
    }
    // As in Helm, the first of several charts that bring the same CRD wins.
    let mut known = BTreeSet::new();
    objects.retain(|object| known.insert(ObjectId::of(object)));
    let crds = compare(run, spec, &objects)?;
    // Only Helm can tell which subcharts the values switch off.
    if (crds.need_work() || !crds.unknown.is_empty())
        && chart.has_subcharts()
        && let Ok(rendered) = render::everything(run, spec, chart, false)?
    {
        let enabled: BTreeSet<_> = rendered
            .iter()
            .map(|document| ObjectId::of(&document.object))
            .collect();
        objects.retain(|object| enabled.contains(&ObjectId::of(object)));
        return compare(run, spec, &objects);
    }
    Ok(crds)
}

pub fn compare(run: &Run, spec: &Spec, objects: &[Value]) -> Result<Crds> {
    let found = live::fetch_in(run.cluster, &spec.target.namespace, objects)?;
    let mut crds = Crds::default();
    for (object, live) in objects.iter().zip(found) {
        match live {
            Live::Missing(resource) => crds.missing.push((resource, object.clone())),
            Live::Found(resource, live)
                if !manifest::compare::compare(object, &live).is_empty() =>
            {
                crds.outdated.push((resource, object.clone()))
            }
            Live::Found(..) => {}
            Live::Unserved | Live::Forbidden => crds.unknown.push(object::name(object).to_owned()),
        }
    }
    Ok(crds)
}
