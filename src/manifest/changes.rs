//! What one manifest changes in another, for a plan's diff.

use super::compare::is_secret;
use super::diff::holds_secret;
use super::trail::Trail;
use super::{Document, ObjectId, lists};
use crate::base::{secret, text};
use crate::manifest;
use crate::values::ValuePath;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// How many paths a line lists before it ends in a count.
pub const PATHS_SHOWN: usize = 8;
const CHARACTERS_SHOWN: usize = 60;

/// An object that is added, removed or changed.
#[derive(Clone, Debug)]
pub struct Change {
    object: String,
    effect: Effect,
}

#[derive(Clone, Debug)]
enum Effect {
    Added,
    Removed,
    Edited(Vec<Edit>),
}

#[derive(Clone, Debug)]
struct Edit {
    path: ValuePath,
    /// The new value, fit to print. `None` if the field is removed.
    shown: Option<String>,
    immutable: bool,
}

/// Added and changed objects by group, kind and name, then removed ones.
pub fn between(old: &[Document], new: &[Document], namespace: &str) -> Vec<Change> {
    let mut before = by_identity(old, namespace);
    let mut changes = Vec::new();
    let mut add = |id, effect| {
        let object = manifest::label(&id, namespace);
        changes.push(Change { object, effect });
    };
    for (id, new) in by_identity(new, namespace) {
        match before.remove(&id).map(|old| edits(old, new)) {
            None => add(id, Effect::Added),
            Some(edits) if edits.is_empty() => {}
            Some(edits) => add(id, Effect::Edited(edits)),
        }
    }
    before.into_keys().for_each(|id| add(id, Effect::Removed));
    changes
}

/// Of two documents for one object, the later wins.
fn by_identity<'a>(documents: &'a [Document], namespace: &str) -> BTreeMap<ObjectId, &'a Value> {
    let objects = documents.iter().map(|document| &document.object);
    objects
        .filter_map(|object| Some((manifest::locate(object, namespace)?, object)))
        .collect()
}

impl Change {
    /// Like `ConfigMap web`.
    pub fn object(&self) -> &str {
        &self.object
    }

    pub fn is_removal(&self) -> bool {
        matches!(self.effect, Effect::Removed)
    }

    pub fn line(&self, show_values: bool) -> String {
        let object = &self.object;
        let edits = match &self.effect {
            Effect::Added => return format!("+ {object}"),
            Effect::Removed => return format!("- {object}"),
            Effect::Edited(edits) => edits.iter(),
        };
        let edits = edits.map(|Edit { path, shown, .. }| match shown {
            _ if !show_values => path.to_string(),
            Some(value) => format!("{path} = {value}"),
            None => format!("{path} (removed)"),
        });
        format!("~ {object}: {}", text::some_of(edits, PATHS_SHOWN))
    }

    pub fn immutable_warning(&self) -> Option<String> {
        let Effect::Edited(edits) = &self.effect else {
            return None;
        };
        let immutable = edits.iter().filter(|edit| edit.immutable);
        let paths = text::some_of(immutable.map(|edit| &edit.path), PATHS_SHOWN);
        (!paths.is_empty()).then(|| {
            format!(
                "{}: {paths} is immutable, so the upgrade will fail unless the object is deleted first",
                self.object
            )
        })
    }
}

fn edits(old: &Value, new: &Value) -> Vec<Edit> {
    let mut walk = Walk {
        object: old,
        at: Trail::default(),
        edits: Vec::new(),
    };
    walk.value(old, new);
    walk.edits
}

struct Walk<'a> {
    /// The old one.
    object: &'a Value,
    at: Trail,
    edits: Vec<Edit>,
}

impl Walk<'_> {
    fn value(&mut self, old: &Value, new: &Value) {
        let is_map = |value: &Value| value.is_object() || value.is_null();
        let keys = || {
            [old, new]
                .into_iter()
                .filter_map(Value::as_object)
                .flatten()
        };
        match (old, new) {
            _ if old == new => {}
            // The same namespace, once spelt out and once not.
            _ if self.at.steps().len() == 2
                && (self.at.key(1), self.at.key(0)) == ("metadata", "namespace") => {}
            (Value::Array(old_items), Value::Array(new_items)) => {
                if !self.list(old_items, new_items) {
                    self.edit(old, new);
                }
            }
            _ if is_map(old) && is_map(new) && keys().next().is_some() => {
                for key in keys().map(|(key, _)| key).collect::<BTreeSet<_>>() {
                    self.at.push_key(key);
                    self.value(&old[key], &new[key]);
                    self.at.pop();
                }
            }
            _ => self.edit(old, new),
        }
    }

    /// False if the list changes as a whole, and not item by item.
    fn list(&mut self, old: &[Value], new: &[Value]) -> bool {
        let partners = match lists::pair(self.at.key(0), new, old) {
            Some(partners) if partners.iter().flatten().is_sorted() => partners,
            None if old.len() == new.len() => (0..old.len()).map(Some).collect(),
            _ => return false,
        };
        let kept: BTreeSet<_> = partners.iter().flatten().collect();
        for (at, (item, partner)) in new.iter().zip(&partners).enumerate() {
            self.at.push_index(at);
            match partner.and_then(|at| old.get(at)) {
                Some(partner) => self.value(partner, item),
                None => self.edit(&Value::Null, item),
            }
            self.at.pop();
        }
        for (at, item) in old.iter().enumerate().filter(|(at, _)| !kept.contains(at)) {
            self.at.push_index(at);
            self.edit(item, &Value::Null);
            self.at.pop();
        }
        true
    }

    fn edit(&mut self, old: &Value, new: &Value) {
        let path = self.at.path();
        let hidden = is_secret(self.object) || holds_secret(new);
        self.edits.push(Edit {
            immutable: is_immutable(self.object, &path) && !spells_out_default(old, new),
            shown: (!new.is_null()).then(|| match hidden {
                true => secret::HIDDEN.to_owned(),
                false => text::abridge(&new.to_string(), CHARACTERS_SHOWN),
            }),
            path,
        });
    }
}

fn is_immutable(old: &Value, path: &ValuePath) -> bool {
    let sealed = old["immutable"] == true;
    let api_version = old["apiVersion"].as_str().unwrap_or_default();
    let is_custom = api_version.contains('.') && !api_version.contains(".k8s.io/");
    let fields = match old["kind"].as_str().unwrap_or_default() {
        _ if is_custom => "",
        "DaemonSet" | "Deployment" | "ReplicaSet" => "spec.selector",
        "StatefulSet" => {
            "spec.selector spec.volumeClaimTemplates spec.serviceName spec.podManagementPolicy"
        }
        "Job" => "spec.selector spec.template spec.completions spec.completionMode",
        "Service" => "spec.clusterIP spec.loadBalancerClass",
        "ClusterRoleBinding" | "RoleBinding" => "roleRef",
        "ConfigMap" if sealed => "data binaryData immutable",
        "Secret" if sealed => "type data stringData immutable",
        "Secret" => "type",
        "PersistentVolumeClaim" => {
            "spec.accessModes spec.storageClassName spec.volumeMode spec.volumeName spec.selector spec.dataSource"
        }
        "StorageClass" => "provisioner parameters reclaimPolicy volumeBindingMode",
        "PriorityClass" => "value preemptionPolicy",
        "IngressClass" => "spec.controller",
        "RuntimeClass" => "handler",
        "CustomResourceDefinition" => "spec.scope spec.names.kind",
        _ => "",
    };
    let mut fields = fields
        .split_whitespace()
        .filter_map(|field| field.parse().ok());
    fields.any(|field| path.starts_with(&field))
}

/// Whether one side is left out and the other is what the server fills in.
fn spells_out_default(old: &Value, new: &Value) -> bool {
    const DEFAULTS: [&str; 6] = [
        "",
        "Delete",
        "Filesystem",
        "Immediate",
        "Opaque",
        "OrderedReady",
    ];
    let is_default = |value: &Value| value.is_null() || DEFAULTS.iter().any(|word| value == word);
    (old.is_null() || new.is_null()) && is_default(old) && is_default(new)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn object(api_version: &str, kind: &str, name: &str, mut rest: Value) -> Document {
        rest["apiVersion"] = api_version.into();
        rest["kind"] = kind.into();
        rest["metadata"]["name"] = name.into();
        Document {
            source: Default::default(),
            object: rest,
        }
    }

    fn config(name: &str, rest: Value) -> Document {
        object("v1", "ConfigMap", name, rest)
    }

    fn lines(old: &[Document], new: &[Document], show_values: bool) -> Vec<String> {
        let changes = between(old, new, "home");
        changes.iter().map(|c| c.line(show_values)).collect()
    }

    fn warning(api_version: &str, kind: &str, old: Value, new: Value) -> Option<String> {
        let [old, new] = [old, new].map(|rest| [object(api_version, kind, "web", rest)]);
        between(&old, &new, "home")[0].immutable_warning()
    }

    #[test]
    fn objects_come_change_and_go() {
        let old = [
            config("same", json!({})),
            config("web", json!({"data": {"a": "1", "b.c": "2"}})),
            config("gone", json!({})),
        ];
        let new = [
            config(
                "same",
                json!({"metadata": {"namespace": "home", "labels": null}}),
            ),
            config("web", json!({"data": {"a": "new"}})),
            config("web", json!({"metadata": {"namespace": "away"}})),
        ];
        assert_eq!(
            lines(&old, &new, false),
            [
                "+ ConfigMap away/web",
                r"~ ConfigMap web: data.a, data.b\.c",
                "- ConfigMap gone"
            ]
        );
        assert_eq!(
            lines(&old, &new, true)[1],
            r#"~ ConfigMap web: data.a = "new", data.b\.c (removed)"#
        );
    }

    #[test]
    fn a_new_api_version_and_a_new_list_item_are_small_changes() {
        let with = |version, env| [object(version, "Deployment", "web", json!({"env": env}))];
        let old = with("extensions/v1beta1", json!([{"name": "B"}, {"name": "C"}]));
        let new = with(
            "apps/v1",
            json!([{"name": "A"}, {"name": "B"}, {"name": "C"}]),
        );
        assert_eq!(
            lines(&old, &new, false),
            ["~ Deployment web: apiVersion, env[0]"]
        );
    }

    #[test]
    fn long_lists_and_long_values_are_cut() {
        let data: Value = (10..30)
            .map(|n| (format!("k{n}"), "é".repeat(999)))
            .collect();
        let new = [config("web", json!({"data": data}))];
        let line = &lines(&[config("web", json!({}))], &new, true)[0];
        assert!(
            line.ends_with("... and 12 more") && line.len() < 1200,
            "{line}"
        );
    }

    #[test]
    fn secrets_never_show() {
        secret::register("changes-canary");
        secret::register("c#");
        let long = format!("{}changes-canary", "x".repeat(CHARACTERS_SHOWN - 8));
        let data = json!({"data": {"a": long, "b": "c#"}, "args": ["c#"]});
        let with = |plain, hidden| [config("web", plain), object("v1", "Secret", "web", hidden)];
        let new = with(data, json!({"stringData": {"a": "unregistered"}}));
        assert_eq!(
            lines(&with(json!({}), json!({})), &new, true),
            [
                "~ ConfigMap web: args = (sensitive), data.a = (sensitive), data.b = (sensitive)",
                "~ Secret web: stringData.a = (sensitive)"
            ]
        );
    }

    #[test]
    fn immutable_fields_are_warned_of() {
        let select = |app| json!({"spec": {"selector": {"matchLabels": {"app": app}}}});
        let said = warning("apps/v1", "Deployment", select("a"), select("b")).unwrap();
        assert!(said.starts_with("Deployment web: spec.selector.matchLabels.app is immutable"));
        assert!(warning("v1", "Service", select("a"), select("b")).is_none());
        assert!(warning("example.io/v1", "Job", select("a"), select("b")).is_none());

        let data = |sealed, a| json!({"immutable": sealed, "data": {"a": a}});
        assert!(warning("v1", "ConfigMap", data(true, "1"), data(true, "2")).is_some());
        assert!(warning("v1", "ConfigMap", data(false, "1"), data(true, "2")).is_none());
        assert!(warning("v1", "Secret", json!({}), json!({"type": "Opaque"})).is_none());
        assert!(warning("v1", "Secret", json!({}), json!({"type": "a/b"})).is_some());
    }
}
