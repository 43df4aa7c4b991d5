//! How the cluster's CRDs compare with those in the chart's `crds/` folders.

use super::render;
use crate::base::text;
use crate::chart::Chart;
use crate::kube::live::{self, Live};
use crate::manifest::{self, ObjectId, object};
use crate::release::context::Run;
use crate::release::facts::Crds;
use crate::release::fields::CrdPolicy;
use crate::release::spec::Spec;
use anyhow::{Context, Result};
use serde_json::Value;
use std::collections::BTreeSet;

pub fn observe(run: &Run, spec: &Spec, chart: &Chart) -> Result<Crds> {
    if run.backend.habits().has_crd_hooks || spec.crds == CrdPolicy::Skip {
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
        && let Ok(rendered) = render::with_crds(run, spec, chart)?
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
            Live::Unserved | Live::Unreadable(_) => {
                crds.unknown.push(object::name(object).to_owned())
            }
        }
    }
    Ok(crds)
}
