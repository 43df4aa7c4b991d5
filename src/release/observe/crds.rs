//! How the cluster's CRDs compare with those in the chart's `crds/` folders.

use super::render;
use crate::base::{digest, text};
use crate::chart::Chart;
use crate::kube::live::{self, Live};
use crate::manifest::Object;
use crate::manifest::{self, Document, ObjectId};
use crate::release::context::Run;
use crate::release::facts::Crds;
use crate::release::fields::CrdPolicy;
use crate::release::spec::Spec;
use anyhow::{Context, Result};
use serde_json::json;
use std::collections::BTreeSet;

pub fn observe(run: &Run, spec: &Spec, chart: &Chart) -> Result<Crds> {
    if run.backend.habits().has_crd_hooks || spec.crds == CrdPolicy::Skip {
        return Ok(Crds::default());
    }
    let files = chart.crds().into_iter().map(|(path, bytes)| {
        let documents = text::decode(bytes).and_then(|text| manifest::parse(&text));
        Ok((
            bytes,
            documents.with_context(|| format!("cannot read {path}"))?,
        ))
    });
    let mut files = files.collect::<Result<Vec<_>>>()?;
    let crds = compare(run, spec, objects_in(&files))?;
    // Only Helm can tell which subcharts the values switch off.
    if (crds.need_work() || !crds.unknown.is_empty())
        && chart.has_subcharts()
        && let Ok(stubs) = render::with_crds(run, spec, &chart.with_only_crds(stub))?
    {
        let enabled = BTreeSet::from_iter(stubs.iter().map(|stub| stub.object.name()));
        let all = files.len();
        files.retain(|(bytes, _)| enabled.contains(stub_name(bytes).as_str()));
        if files.len() < all {
            return compare(run, spec, objects_in(&files));
        }
    }
    Ok(crds)
}

/// Stands for a file of CRDs, which may have megabytes.
fn stub(file: &[u8]) -> Vec<u8> {
    let stub = json!({"kind": "File", "metadata": {"name": stub_name(file)}});
    stub.to_string().into()
}

fn stub_name(file: &[u8]) -> String {
    digest::sha256(file)
}

/// As in Helm, the first of several charts that bring the same CRD wins.
fn objects_in<'a>(files: &'a [(&[u8], Vec<Document>)]) -> Vec<&'a Object> {
    let mut known = BTreeSet::new();
    let documents = files.iter().flat_map(|(_, documents)| documents);
    let objects = documents.map(|document| &document.object);
    Vec::from_iter(objects.filter(|object| known.insert(ObjectId::of(object))))
}

pub fn compare(run: &Run, spec: &Spec, objects: Vec<&Object>) -> Result<Crds> {
    let found = live::fetch_in(run.cluster, &spec.target.namespace, objects.iter().copied())?;
    let mut crds = Crds::default();
    for (object, live) in objects.into_iter().zip(found) {
        match live {
            Live::Missing(resource) => crds.missing.push((resource, object.clone())),
            Live::Found(resource, live)
                if !manifest::compare::compare(object, &live).is_empty() =>
            {
                crds.outdated.push((resource, object.clone()))
            }
            Live::Found(..) => {}
            Live::Unserved | Live::Unreadable(_) => crds.unknown.push(object.name().to_owned()),
        }
    }
    Ok(crds)
}
