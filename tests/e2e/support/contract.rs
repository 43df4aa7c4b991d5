//! Holds every apply and destroy of the suite to its effects, in both directions: nothing changes
//! without an effect, and no effect goes without a change.

use super::audit::ApiRequest;
use super::{Outcome, Sandbox};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

/// The results of a sandbox's plans, by their tokens.
pub type Plans = BTreeMap<String, Value>;

/// An object that a request has really changed.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Changed {
    /// `create`, `update` or `delete`.
    action: &'static str,
    resource: String,
    namespace: String,
    name: String,
}

impl Sandbox {
    pub(super) fn remember_plan(&self, outcome: &Outcome) {
        let result: Value = serde_json::from_str(&outcome.stdout).unwrap_or_default();
        if let Some(token) = result["change"]
            .as_str()
            .filter(|_| result["action"] != "none")
        {
            self.plans
                .lock()
                .unwrap()
                .insert(token.to_owned(), result.clone());
        }
    }

    /// Runs an apply or a destroy. If it succeeds, it must have done just what its result says,
    /// and no more than the plan of its token.
    pub(super) fn run_checked(
        &self,
        verb: &str,
        request: &str,
        run: impl FnOnce() -> Outcome,
    ) -> Outcome {
        let (version, mut outcome) = (self.cluster().shortcut().resource_version(), None);
        let writes = self.writes_during(|| outcome = Some(run()));
        let outcome = outcome.unwrap();
        let Ok(result) = serde_json::from_str::<Value>(&outcome.stdout) else {
            return outcome;
        };
        let changed = BTreeSet::from_iter(
            writes
                .iter()
                .filter_map(|write| self.change_by(write, &version)),
        );

        let request: Value = serde_json::from_str(request).unwrap_or_default();
        let token = request["change"]
            .as_str()
            .filter(|_| verb == "apply" && request["if_stale"] != "apply");
        let plan = token.and_then(|token| self.plans.lock().unwrap().get(token).cloned());
        for result in plan
            .iter()
            .chain([&result])
            .filter(|result| is_sure(result))
        {
            let effects = effects_of(result);
            let is_named = |change: &&Changed| effects.iter().any(|effect| allows(effect, change));
            let unnamed = Vec::from_iter(changed.iter().filter(|change| !is_named(change)));
            assert!(
                unnamed.is_empty(),
                "changes without an effect: {unnamed:?}\nin {result}\n{outcome}"
            );
        }

        let has_happened = |effect: &Value| match effect["action"].as_str().unwrap() {
            "keep" => true,
            // The server deletes the objects of a CRD, and may be quicker than Helm.
            "delete"
                if changed.iter().any(|change| {
                    let start = effect["kind"].as_str().unwrap().to_lowercase();
                    change.action == "delete"
                        && change.resource == "customresourcedefinitions"
                        && change.name.starts_with(&start)
                }) =>
            {
                true
            }
            _ if is_record_name(effect["name"].as_str().unwrap()) => true,
            // A StatefulSet's controller deletes its claims, under its own name.
            "delete"
                if effect["kind"] == "PersistentVolumeClaim"
                    && changed
                        .iter()
                        .any(|change| change.resource == "statefulsets") =>
            {
                true
            }
            _ => changed.iter().any(|change| allows(effect, change)),
        };
        let idle = Vec::from_iter(
            effects_of(&result)
                .into_iter()
                .filter(|effect| !has_happened(effect)),
        );
        assert!(
            idle.is_empty() || !is_sure(&result) || has_left_fields(&result),
            "effects without a change: {idle:?}\n{outcome}"
        );
        outcome
    }

    /// `None` for a write that failed, changed nothing, or is Helm's or tillerman's own bookkeeping.
    fn change_by(&self, write: &ApiRequest, version_before: &str) -> Option<Changed> {
        let is_record = ["secrets", "configmaps"].contains(&write.resource.as_str())
            && is_record_name(&write.name);
        if is_record || !matches!(write.status, Some(200..=202)) || write.uri.contains("dryRun") {
            return None;
        }
        let action = match write.verb.as_str() {
            "delete" => "delete",
            _ if write.status == Some(201) => "create",
            _ => {
                let path = write.uri.split('?').next().unwrap();
                let [before, after] = [Some(version_before), None]
                    .map(|version| self.cluster().shortcut().as_of(path, version).map(meaning));
                (before.is_some() && before != after).then_some("update")?
            }
        };
        let is_namespaced = write.resource != "namespaces";
        Some(Changed {
            action,
            resource: write.resource.clone(),
            namespace: write.namespace.chars().filter(|_| is_namespaced).collect(),
            name: write.name.clone(),
        })
    }
}

fn is_record_name(name: &str) -> bool {
    let is_tillers = name
        .rsplit_once(".v")
        .is_some_and(|(_, revision)| revision.parse::<u32>().is_ok());
    is_tillers || name.starts_with("tillerman.")
}

/// The object without what the server, Kubernetes' controllers and Helm note on it.
fn meaning(mut object: Value) -> Value {
    let is_note = |key: &str| {
        key.starts_with("meta.helm.sh/")
            || key.ends_with("/managed-by")
            || key.ends_with(".kubernetes.io/revision")
    };
    let metadata = object["metadata"].take();
    for part in ["labels", "annotations"] {
        let entries = metadata[part].as_object().into_iter().flatten();
        object["metadata"][part] = entries
            .filter(|(key, _)| !is_note(key))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
    }
    object["metadata"]["owner"] = json!(
        ["name", "namespace"]
            .map(|key| &metadata["annotations"][format!("meta.helm.sh/release-{key}")])
    );
    object["status"] = Value::Null;
    object
}

fn effects_of(result: &Value) -> Vec<Value> {
    serde_json::from_str(result["changes"].as_str().unwrap_or("[]")).unwrap()
}

fn warns(result: &Value, words: &str) -> bool {
    result["warnings"]
        .as_str()
        .is_some_and(|warnings| warnings.contains(words))
}

fn is_sure(result: &Value) -> bool {
    result["action"] != "unknown" && !warns(result, "unsure of") && !warns(result, "is unsure,")
}

/// The server may refuse or undo a write, or hide an object, and then the result says so.
fn has_left_fields(result: &Value) -> bool {
    warns(result, "drift that apply leaves")
        || warns(result, "cannot be repaired")
        || warns(result, "reading it is forbidden")
}

fn allows(effect: &Value, change: &Changed) -> bool {
    let text = |key| effect[key].as_str().unwrap();
    let stem = text("kind").to_lowercase();
    let is_like = |key, actual: &str| {
        let (start, rest) = text(key).split_once(['*', '(']).unzip();
        rest.map_or(text(key) == actual, |_| {
            actual.is_empty() || actual.starts_with(start.unwrap())
        })
    };
    let is_action = match text("action") {
        "hook" => true,
        // An object that is made may get its other fields in a second write.
        "create" => change.action != "delete",
        action => action == change.action,
    };
    is_action
        && change.resource.starts_with(stem.trim_end_matches('y'))
        && is_like("name", &change.name)
        && (change.namespace.is_empty() || is_like("namespace", &change.namespace))
}
