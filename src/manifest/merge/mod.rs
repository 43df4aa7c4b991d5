//! The three-way merge, which finds the fields that must change from the old manifest, the new one
//! and the live object. It also serves to find drift, and fields that Helm failed to remove.

mod apply;
mod change;
mod field;
#[cfg(test)]
mod tests;
mod walk;

pub(crate) use super::object::at;
pub use apply::without_nulls;
pub(crate) use apply::{apply, drop_node_ports, merge_patch, with_live_values};
pub(crate) use change::{FieldChange, Operation};
pub(crate) use walk::is_stored_as;

use super::kinds::{self, lists};
use super::{Object, managers, object, scalars};
use crate::values::{PathStep, ValuePath};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

/// Returns the changes that make `live` match `new`. A field that only `old` sets is removed, and a
/// field that neither sets stays.
pub(crate) fn three_way(old: &Object, new: &Object, live: &Object) -> Vec<FieldChange> {
    walk::compare(
        &as_stored(old),
        &as_stored(new),
        live,
        walk::LiveSource::FromServer,
    )
}

/// Returns the fields that `manifest` sets, and that are missing or different in `live`.
pub(crate) fn drift(manifest: &Object, live: &Object) -> Vec<FieldChange> {
    three_way(manifest, manifest, live)
}

/// Compares two live objects, or two objects from manifests.
pub(crate) fn two_way(old: &Object, new: &Object) -> Vec<FieldChange> {
    let old = as_stored(old);
    walk::compare(&old, &as_stored(new), &old, walk::LiveSource::FromManifest)
}

/// Returns removals for the fields that `earlier` set and `new` does not, if they still have the
/// value from `earlier`.
pub(crate) fn leftovers(earlier: &Object, new: &Object, live: &Object) -> Vec<FieldChange> {
    let mut changes = three_way(earlier, new, live);
    changes.retain(|change| change.operation == Operation::Remove && change.stored_path.is_some());
    changes
}

/// Returns the changes that make a live CRD match the chart's. The chart owns the whole `spec`, so
/// a field that the chart lacks is removed, unless the API server or a controller has set it.
pub(crate) fn of_crd(wanted: &Object, live: &Object) -> Vec<FieldChange> {
    const FILLED_IN: [&str; 8] = [
        "spec.conversion.webhook.clientConfig.caBundle",
        "spec.conversion.webhook.clientConfig.service.port",
        "spec.names.listKind",
        "spec.names.singular",
        "spec.preserveUnknownFields",
        "spec.scope",
        "spec.version",
        "spec.versions",
    ];
    if wanted.kind() != kinds::CRD {
        return drift(wanted, live);
    }
    let mut changes = three_way(
        &serde_json::json!({"spec": live["spec"]}).into(),
        wanted,
        live,
    );
    changes.retain(|change| {
        let is_default = FILLED_IN.contains(&change.path.to_string().as_str())
            || change.live == serde_json::json!({"strategy": "None"});
        let is_conversion = change.path.to_string().starts_with("spec.conversion");
        let is_removal = change.operation == Operation::Remove || change.empties_placeholder();
        let is_others = || {
            is_default
                || wanted["spec"]["versions"].is_null()
                || is_conversion
                    && managers::writer(live, &change.live_path)
                        .controller()
                        .is_some()
        };
        let is_dropped = change.live.is_null()
            && scalars::is_empty(&change.wanted)
            && !change.wanted.is_object();
        !(is_removal && is_others() || is_dropped)
    });
    changes
}

/// If `changes` remove a volume, returns removals for the mounts of it that someone has added. The
/// API server refuses a mount without its volume.
pub(crate) fn mounts_of_removed_volumes(
    live: &Object,
    changes: &[FieldChange],
) -> Vec<FieldChange> {
    let mut removals = Vec::new();
    for volume in changes
        .iter()
        .filter(|change| change.operation == Operation::Remove)
    {
        let [pod @ .., PathStep::Key(list), PathStep::Index(_)] = volume.live_path.steps() else {
            continue;
        };
        for containers in ["initContainers", "containers"]
            .into_iter()
            .filter(|_| list == "volumes")
        {
            for (index, container) in object::items(
                at(live, pod).unwrap_or(&Value::Null),
                &format!("/{containers}"),
            )
            .iter()
            .enumerate()
            {
                let mounts = object::items(container, "/volumeMounts").iter().enumerate();
                for (position, mount) in
                    mounts.filter(|(_, mount)| mount["name"] == volume.live["name"])
                {
                    let below = [
                        PathStep::Key(containers.into()),
                        PathStep::Index(index),
                        PathStep::Key("volumeMounts".into()),
                        PathStep::Index(position),
                    ];
                    let path = ValuePath::from_steps([pod, &below].concat());
                    removals.push(FieldChange {
                        live_path: path.clone(),
                        path,
                        stored_path: None,
                        live: mount.clone(),
                        is_drift: true,
                        ..volume.clone()
                    });
                }
            }
        }
    }
    removals
}

/// Appends each change of `more`, unless `changes` already set or remove its field.
pub(crate) fn extend(changes: &mut Vec<FieldChange>, more: Vec<FieldChange>) {
    for change in more {
        let overlaps = |known: &FieldChange| {
            known.operation <= Operation::Remove && change.live_path.starts_with(&known.live_path)
        };
        if !changes.iter().any(overlaps) {
            changes.push(change);
        }
    }
}

/// Gives each `env` of `live` exactly the entries of `manifest`, duplicates included. Helm's next
/// patch fails on a list whose duplicate names an earlier patch has merged.
pub(crate) fn with_exact_variables(manifest: &Object, live: Object) -> Object {
    fn drop_variables(wanted: &Value, live: &mut Value) {
        match (wanted, live) {
            (Value::Object(wanted), Value::Object(live)) => {
                for (key, wanted) in wanted {
                    match (wanted, live.get_mut(key)) {
                        (Value::Array(wanted), Some(Value::Array(live))) if key == "env" => {
                            live.retain(|each| {
                                wanted.iter().all(|one| one["name"] != each["name"])
                            });
                        }
                        (_, Some(live)) => drop_variables(wanted, live),
                        _ => {}
                    }
                }
            }
            (Value::Array(wanted), Value::Array(live)) => {
                for live in live {
                    if let Some(wanted) = wanted.iter().find(|one| one["name"] == live["name"]) {
                        drop_variables(wanted, live);
                    }
                }
            }
            _ => {}
        }
    }
    if !lists::has_duplicate_merge_keys(manifest) {
        return live;
    }
    let mut bare = live;
    drop_variables(manifest, &mut bare);
    let mut variables = drift(manifest, &bare);
    variables.retain(|change| change.operation == Operation::Insert);
    apply(&bare, &variables)
}

/// Returns the object as the API server would store it, which merges a Secret's `stringData` into
/// `data`.
pub(crate) fn as_stored(manifest: &Object) -> Object {
    let plain = manifest["stringData"].as_object();
    let Some(plain) = plain.filter(|_| manifest.kind() == "Secret") else {
        return manifest.clone();
    };
    let mut data = manifest["data"].as_object().cloned().unwrap_or_default();
    for (key, value) in plain {
        let encoded = scalars::text(value).map(|text| BASE64_STANDARD.encode(text));
        data.insert(key.clone(), encoded.into());
    }
    let mut fields = manifest.as_object().cloned().unwrap_or_default();
    fields.remove("stringData");
    fields.insert("data".to_owned(), data.into());
    Value::Object(fields).into()
}
