//! After `install --replace`, Helm 3 and 4 leave what only the failed installs made.

use super::{belongings, say};
use crate::base::error;
use crate::helm::errors;
use crate::helm::records::Status;
use crate::kube::live::{self, Live};
use crate::kube::{Fault, Patch};
use crate::manifest;
use crate::manifest::{ObjectId, object, ownership};
use crate::release::context::Run;
use crate::release::observe::{self, Observation};
use crate::release::spec::Target;
use anyhow::Result;
use serde_json::{Map, Value};
use std::collections::BTreeMap;

/// Returns warnings.
pub fn after_reinstall(
    run: &Run,
    target: &Target,
    observation: &Observation,
) -> Result<Vec<String>> {
    let seen = &observation.seen;
    let (Some(store), Some(since)) = (
        &seen.store,
        seen.marker.as_ref().and_then(|marker| marker.untidy_since),
    ) else {
        return Ok(Vec::new());
    };
    let located = |object: &Value| manifest::locate(object, &target.namespace);
    let wanted: BTreeMap<Option<ObjectId>, &Value> = observation
        .documents
        .iter()
        .map(|document| (located(&document.object), &document.object))
        .collect();
    // Server-side apply has pruned the fields itself.
    let prunes_fields = !seen.record().is_some_and(|record| record.server_side);
    let mut warnings = Vec::new();
    let history = store.history(run.cluster, &target.name)?.into_iter();
    for entry in history.filter(|entry| entry.revision >= since && entry.status == Status::Failed) {
        let documents = observe::documents(&store.open(run.cluster, entry)?.record)?;
        let found = live::of_documents(run.cluster, &target.namespace, &documents)?;
        for (old, live) in documents.iter().map(|each| &each.object).zip(found) {
            let Live::Found(resource, live) = live else {
                continue;
            };
            if belongings::is_marked_as(target, &live) != Some(true) {
                continue;
            }
            let (kind, name) = (&resource.kind, object::name(&live));
            match wanted.get(&located(old)) {
                None if ownership::is_kept(&live) || kind == "CustomResourceDefinition" => {}
                None => {
                    say(
                        target,
                        format!("removing {kind} {name}, which only a failed install made"),
                    );
                    run.cluster.delete(&resource, &live)?;
                }
                Some(new) => {
                    let Some(patch) = merge_patch(old, new).filter(|_| prunes_fields) else {
                        continue;
                    };
                    match run.cluster.patch_as(
                        ownership::FIELD_MANAGER,
                        &resource,
                        object::namespace(&live),
                        name,
                        Patch::Merge,
                        &patch,
                    ) {
                        Err(error) if Fault::of(&error) == Some(Fault::Rejected) => {
                            warnings.push(format!(
                                "{kind} {name} keeps fields of a failed install: {}",
                                errors::clean(&error::cause(&error))
                            ));
                        }
                        other => drop(other?),
                    }
                }
            }
        }
    }
    Ok(warnings)
}

/// The merge patch from `old` to `new`, which Helm would have sent had it looked at `old`.
fn merge_patch(old: &Value, new: &Value) -> Option<Value> {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            let changed = |(key, old): (&String, &Value)| {
                let patch = match (new.get(key), old) {
                    (Some(new), _) => merge_patch(old, new)?,
                    // Helm keeps its own marks in these.
                    (None, Value::Object(_)) if key == "labels" || key == "annotations" => {
                        merge_patch(old, &Map::new().into())?
                    }
                    (None, _) if key == "namespace" || key == ownership::MANAGED_BY => {
                        return None;
                    }
                    (None, _) => Value::Null,
                };
                Some((key.clone(), patch))
            };
            let added = new
                .iter()
                .filter(|(key, value)| !old.contains_key(*key) && !value.is_null());
            let added = added.map(|(key, value)| (key.clone(), value.clone()));
            let patch: Map<_, _> = old.iter().filter_map(changed).chain(added).collect();
            (!patch.is_empty()).then_some(patch.into())
        }
        _ => (old != new).then(|| new.clone()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn the_patch_removes_and_changes_but_spares_helms_marks() {
        let old = json!({"metadata": {"labels": {"a": "1"}}, "data": {"kept": "1", "gone": "2"}, "list": [1, 2]});
        let new = json!({"metadata": {}, "data": {"kept": "3"}, "list": [1]});
        let patch = json!({"metadata": {"labels": {"a": null}}, "data": {"gone": null, "kept": "3"}, "list": [1]});
        assert_eq!(super::merge_patch(&old, &new), Some(patch));
        assert_eq!(super::merge_patch(&new, &new), None);
    }
}
