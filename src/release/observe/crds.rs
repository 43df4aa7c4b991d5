//! Compares the cluster's CRDs with those in the chart's `crds/` folders.

use crate::base::{digest, text};
use crate::chart::Chart;
use crate::helm::additions::Additions;
use crate::helm::release::Inputs;
use crate::kube::live::{self, Live};
use crate::manifest::{self, Document, Object, ObjectId, crd_metadata, kinds, merge};
use crate::release::context::Run;
use crate::release::deployer::Offline;
use crate::release::fields::CrdPolicy;
use crate::release::history::History;
use crate::release::spec::Spec;
use crate::release::state::Crds;
use anyhow::{Context, Result};
use serde_json::json;
use std::collections::BTreeSet;

pub fn compare(run: &Run, spec: &Spec, chart: &Chart) -> Result<Crds> {
    let skips = spec.crds == CrdPolicy::Skip;
    let files = run
        .deployer
        .crd_files(chart)
        .into_iter()
        .map(|(path, bytes)| {
            let documents = text::decode(bytes).and_then(|text| match skips {
                true => {
                    Ok(manifest::parse(&crd_metadata::without_specs(&text)).unwrap_or_default())
                }
                false => manifest::parse(&text),
            });
            Ok((
                bytes,
                documents.with_context(|| format!("cannot read {path}"))?,
            ))
        });
    let mut files = files.collect::<Result<Vec<_>>>()?;
    let has_subcharts = chart.has_subcharts() && !files.is_empty();
    files.push((
        &[],
        spec.inputs
            .additions
            .crds
            .iter()
            .cloned()
            .map(Document::from)
            .collect(),
    ));
    let names = objects_in(&files)
        .into_iter()
        .filter(|object| object.kind() == kinds::CRD);
    let mut crds = Crds {
        names: names.map(|crd| crd.name().to_owned()).collect(),
        ..Crds::default()
    };
    if skips {
        return Ok(crds);
    }
    let objects = objects_in(&files);
    let found = live::fetch_in(run.cluster, &spec.target.namespace, objects.iter().copied())?;
    for (object, live) in objects.into_iter().zip(found) {
        match live {
            Live::Missing => crds.missing.push(object.clone()),
            Live::Found(_, live) if !merge::of_crd(object, &live).is_empty() => {
                crds.outdated.push((object.clone(), live))
            }
            Live::Found(..) => {}
            Live::Unserved | Live::Unreadable(_) => crds.unknown.push(object.name().to_owned()),
        }
    }

    // The CRDs of disabled subcharts do not count, and only a render by Helm shows which those are.
    if (crds.need_work() || !crds.unknown.is_empty())
        && has_subcharts
        && let Some(enabled) = enabled_files(run, spec, chart)?
    {
        files.retain(|(bytes, _)| enabled.contains(&stub_name(bytes)));
        let enabled = BTreeSet::from_iter(objects_in(&files).into_iter().map(Object::name));
        crds.missing.retain(|crd| enabled.contains(crd.name()));
        crds.outdated
            .retain(|(crd, _)| enabled.contains(crd.name()));
        crds.unknown.retain(|name| enabled.contains(name.as_str()));
    }
    Ok(crds)
}

/// Returns the CRD names from the marker, for a release whose chart is not loaded.
pub fn as_noted(history: &History) -> Crds {
    Crds {
        names: history
            .applied()
            .map(|applied| applied.crds.clone())
            .unwrap_or_default(),
        ..Crds::default()
    }
}

/// Returns the metadata of the live CRDs that came from `crds/`. Their names come from the marker,
/// which also knows the subcharts', or else from the record's files.
pub fn left_by_uninstall(run: &Run, history: &History) -> Result<Vec<Object>> {
    let mut names = BTreeSet::from_iter(as_noted(history).names);
    let files = history
        .record()
        .filter(|_| names.is_empty())
        .into_iter()
        .flat_map(|record| &record.chart.files);
    for (_, bytes) in files.filter(|(path, _)| path.starts_with("crds/")) {
        let without_specs = text::decode(bytes)
            .and_then(|text| manifest::parse(&crd_metadata::without_specs(&text)));
        let objects = without_specs.into_iter().flatten().map(|each| each.object);
        names.extend(
            objects
                .filter(|object| object.kind() == kinds::CRD)
                .map(|crd| crd.name().to_owned()),
        );
    }
    let without_specs = Vec::from_iter(names.iter().map(|name| crd_metadata::named(name)));
    let found = live::fetch_in(run.cluster, "", &without_specs)?;
    Ok(found.iter().filter_map(Live::found).cloned().collect())
}

/// Returns the `stub_name` of each CRD file whose chart is enabled.
fn enabled_files(run: &Run, spec: &Spec, chart: &Chart) -> Result<Option<BTreeSet<String>>> {
    let how = Offline {
        capabilities: &*run.capabilities()?,
        as_upgrade: false,
        with_crds: true,
    };
    // The post-renderer and the additions are left out, since Helm installs these files unchanged.
    let inputs = Inputs {
        additions: Additions::default(),
        ..spec.inputs.without_post_renderer()
    };
    let stubs =
        run.deployer
            .render_offline(&spec.target, &inputs, &chart.with_only_crds(stub), how)?;
    Ok(stubs.ok().map(|stubs| {
        stubs
            .all()
            .map(|stub| stub.object.name().to_owned())
            .collect()
    }))
}

/// Returns a small stand-in for a CRD file, which may have megabytes.
fn stub(file: &[u8]) -> Vec<u8> {
    json!({"kind": "File", "metadata": {"name": stub_name(file)}})
        .to_string()
        .into()
}

fn stub_name(file: &[u8]) -> String {
    digest::sha256(file)
}

/// Lists the objects of the files. As in Helm, if several charts have the same CRD, the first wins.
fn objects_in<'a>(files: &'a [(&[u8], Vec<Document>)]) -> Vec<&'a Object> {
    let mut known = BTreeSet::new();
    let objects = files
        .iter()
        .flat_map(|(_, documents)| documents)
        .map(|each| &each.object);
    objects
        .filter(|object| known.insert(ObjectId::of(object)))
        .collect()
}
