//! `manifests` and `patches` as a request spells them, and how they compare with a revision's.

use crate::base::error::{Advice, refusal};
use crate::chart;
use crate::helm::Helm;
use crate::helm::additions::{Additions, ObjectPatch};
use crate::helm::records::Record;
use crate::kube::KindName;
use crate::manifest::patch::{Patch, PatchBody, PatchType};
use crate::manifest::{self, Object, ObjectId, hook, kinds};
use crate::values::{self, Map};
use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use std::collections::{BTreeSet, HashSet};

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum ManifestBody {
    Text(String),
    Object(Map),
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct PatchFields {
    /// Such as `Deployment`, or with its group, `Gateway.gateway.networking.k8s.io`.
    kind: String,
    /// The name of the rendered object, in which `*` stands for any text.
    #[schemars(length(min = 1))]
    name: String,
    /// What follows `kubectl patch -p`: an object, a list of operations, or the YAML or JSON text of either.
    patch: PatchBody,
    /// As kubectl's `--type`. Default: `strategic`, or `json` for a list.
    r#type: Option<PatchType>,
}

pub fn parse(
    manifests: &[ManifestBody],
    patches: &[PatchFields],
    namespace: &str,
    helm: &Helm,
) -> Result<Additions> {
    let (mut objects, mut ids) = (Vec::new(), BTreeSet::new());
    for (at, body) in manifests.iter().enumerate() {
        let found =
            objects_in(body, namespace, &mut ids).with_context(|| format!("`manifests[{at}]`"));
        objects.extend(found.bad_request()?);
    }
    let patch = |(at, given): (usize, &PatchFields)| {
        let parsed = KindName::parse(&given.kind).and_then(|kind| {
            let (name, patch) = (given.name.clone(), Patch::new(&given.patch, given.r#type)?);
            Ok(ObjectPatch { kind, name, patch })
        });
        parsed.with_context(|| format!("`patches[{at}]`"))
    };
    let (crds, manifests) = objects
        .into_iter()
        .partition(|object| object.kind() == kinds::CRD && !helm.adopts_marked_objects());
    Ok(Additions {
        manifests,
        crds,
        patches: patches
            .iter()
            .enumerate()
            .map(patch)
            .collect::<Result<_>>()?,
    })
}

fn objects_in(
    body: &ManifestBody,
    namespace: &str,
    known: &mut BTreeSet<ObjectId>,
) -> Result<Vec<Object>> {
    let documents = match body {
        ManifestBody::Text(text) => manifest::parse(text),
        ManifestBody::Object(map) => manifest::parse(&values::to_yaml(&map.clone().into())),
    };
    let documents = documents.hint("give objects, or their YAML; for a file, use file()")?;
    for object in documents.iter().map(|each| &each.object) {
        let is_named = ObjectId::of(object).is_some()
            || hook::is_hook(object) && object.generate_name().is_some();
        if !is_named {
            return Err(refusal(
                "an object lacks `apiVersion`, `kind` or `metadata.name`",
                "give each object all three, as texts",
            ));
        }
        let id = ObjectId::for_display(object, namespace);
        if !known.insert(id.clone()) {
            return Err(refusal(
                format!("{id} is given twice"),
                "keep one of the two",
            ));
        }
    }
    Ok(documents.into_iter().map(|each| each.object).collect())
}

/// Says whether `manifests` and `patches` differ from the record's, in words for a plan's reason.
/// If the record lacks its chart, only `manifests` can be compared, with the stored manifest.
pub fn differences(wanted: &Additions, record: &Record, has_chart: bool) -> Result<Vec<String>> {
    let (same_manifests, same_patches) = if has_chart {
        let stored = chart::stored_additions(&record.chart)?;
        (
            (&stored.manifests, &stored.crds) == (&wanted.manifests, &wanted.crds),
            stored.patches == wanted.patches,
        )
    } else {
        let stored = manifest::parse(&record.manifest)?;
        let stored = stored
            .iter()
            .filter(|each| chart::is_added(each))
            .map(|each| &each.object);
        let wanted = wanted
            .manifests
            .iter()
            .filter(|object| !hook::is_hook(object));
        (
            HashSet::<_>::from_iter(stored) == HashSet::from_iter(wanted),
            true,
        )
    };
    let differing = [("manifests", same_manifests), ("patches", same_patches)]
        .into_iter()
        .filter(|(_, is_same)| !is_same);
    Ok(differing
        .map(|(field, _)| format!("`{field}` has changed"))
        .collect())
}
