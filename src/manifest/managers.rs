//! Who wrote which field of a live object, as its `managedFields` say.

use super::ownership::FIELD_MANAGER as HELM;
use super::{Object, object, scalars};
use crate::values::{Map, PathStep, ValuePath};
use jiff::Timestamp;
use serde_json::Value;

/// These are the name prefixes of the field managers through which people write: command-line
/// tools, Terraform and dashboards. A dashboard may appear under its browser's name. Any other
/// manager counts as a controller.
const TOOLS: [&str; 20] = [
    "before-first-apply",
    "curl",
    "dashboard",
    "freelens",
    "go-http-client",
    "googlecloudconsole",
    "hashicorp",
    "headlamp",
    "helm",
    "k9s",
    "kubectl",
    "lens",
    "mozilla",
    "node-fetch",
    "oc",
    "openapi-generator",
    "openlens",
    "terraform",
    "tiller",
    "tillerman",
];

/// This is the field manager of `tillerman patch`. A release's repair leaves its fields alone, as
/// it does a controller's.
pub const PATCH_MANAGER: &str = "tillerman-patch";

/// Who last wrote a field.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Writer {
    /// This also covers a field that is absent, or that the API server or an admission webhook has
    /// set.
    HelmOrNobody,
    Person,
    /// The text is the field manager's name.
    Controller(String),
}

impl Writer {
    fn of(entry: &Value) -> Self {
        let manager = object::text(entry, "/manager");
        let name = manager.to_lowercase();
        let is_tool = |tool: &&str| {
            let rest = name.strip_prefix(tool);
            rest.is_some_and(|rest| !rest.starts_with(char::is_alphabetic))
        };
        let names_itself_one = ["controller", "operator", PATCH_MANAGER]
            .iter()
            .any(|word| name.contains(word));
        match TOOLS.into_iter().find(is_tool) {
            _ if names_itself_one => Self::Controller(manager.to_owned()),
            // Tiller gives no name of its own, and so goes by that of Go's HTTP library.
            Some(HELM | "before-first-apply" | "go-http-client" | "tiller" | "tillerman") => {
                Self::HelmOrNobody
            }
            Some("terraform") if name.starts_with("terraform-provider-helm") => Self::HelmOrNobody,
            Some(_) => Self::Person,
            None => Self::Controller(manager.to_owned()),
        }
    }

    pub fn controller(&self) -> Option<&str> {
        match self {
            Self::Controller(name) => Some(name),
            _ => None,
        }
    }
}

fn entries(live: &Object) -> &[Value] {
    object::items(live, "/metadata/managedFields")
}

/// Says who wrote the field at `path`, or a part of it. If several did, a controller is returned
/// before a person.
pub fn writer(live: &Object, path: &ValuePath) -> Writer {
    let writers = owners(live, path).into_iter().map(Writer::of);
    writers.max().unwrap_or(Writer::HelmOrNobody)
}

/// Returns the `managedFields` entries that own the field at `path`. The manager that made a map
/// stays listed after others have taken all its fields, and then looks like the owner of the whole
/// map. So such an owner counts only if no entry names the field itself.
fn owners<'l>(live: &'l Object, path: &ValuePath) -> Vec<&'l Value> {
    let with = |whole| {
        Vec::from_iter(
            entries(live)
                .iter()
                .filter(|entry| covers(&entry["fieldsV1"], live, path.steps(), whole)),
        )
    };
    Some(with(false))
        .filter(|named| !named.is_empty())
        .unwrap_or_else(|| with(true))
}

/// Returns the latest time at which a manager of the field at `path` wrote the object.
pub fn written_at(live: &Object, path: &ValuePath) -> Option<Timestamp> {
    owners(live, path)
        .into_iter()
        .filter_map(|entry| object::text(entry, "/time").parse().ok())
        .max()
}

/// Whether `manager` has written all that the object holds besides its name. A write that sets no
/// field names no manager, so this is also true of an object that holds nothing.
pub fn is_only_by(live: &Object, manager: &str) -> bool {
    match entries(live) {
        [] => holds_nothing(live),
        entries => entries.iter().all(|entry| entry["manager"] == manager),
    }
}

fn holds_nothing(live: &Object) -> bool {
    let parts = live.as_object().into_iter().flatten();
    let mut content = parts
        .filter(|(key, _)| !matches!(key.as_str(), "apiVersion" | "kind" | "metadata"))
        .map(|(_, value)| value)
        .chain(["labels", "annotations"].map(|key| &live["metadata"][key]));
    content.all(scalars::is_empty)
}

/// Whether a `fieldsV1` set covers the path. Such a set has `f:NAME` for a field, and `k:KEY`,
/// `v:VALUE` or `i:INDEX` for a list item. A member with nothing below it is owned whole, and
/// covers what is inside it only if `whole` is set.
fn covers(set: &Value, value: &Value, steps: &[PathStep], whole: bool) -> bool {
    let Some(members) = set.as_object() else {
        return false;
    };
    match steps {
        [] => true,
        _ if members.is_empty() => whole && object::at(value, steps).is_some(),
        [PathStep::Key(key), rest @ ..] => {
            covers(&set[format!("f:{key}")], &value[key], rest, whole)
        }
        [PathStep::Index(at), rest @ ..] => members.iter().any(|(member, below)| {
            names_item(member, *at, &value[at]) && covers(below, &value[at], rest, whole)
        }),
    }
}

fn names_item(member: &str, at: usize, item: &Value) -> bool {
    let parsed = |json| serde_json::from_str::<Value>(json).unwrap_or_default();
    match member.split_once(':') {
        Some(("k", key)) => parsed(key)
            .as_object()
            .is_some_and(|key| key.iter().all(|(field, value)| item[field] == *value)),
        Some(("v", value)) => parsed(value) == *item,
        Some(("i", index)) => index.parse() == Ok(at),
        _ => false,
    }
}

/// Returns, for each person who has written the object, the part of it that they wrote.
pub fn written_by_people(live: &Object) -> impl Iterator<Item = Object> {
    let people = entries(live)
        .iter()
        .filter(|entry| Writer::of(entry) == Writer::Person);
    people.map(|entry| extract(&entry["fieldsV1"], live).into())
}

fn extract(set: &Value, value: &Value) -> Value {
    let members = set
        .as_object()
        .filter(|members| members.keys().any(|member| member != "."));
    match (members, value) {
        (Some(members), Value::Object(map)) => {
            let owned = |(key, value): (&String, &Value)| {
                Some((
                    key.clone(),
                    extract(members.get(&format!("f:{key}"))?, value),
                ))
            };
            map.iter().filter_map(owned).collect()
        }
        (Some(members), Value::Array(items)) => {
            // The member `.` says that this manager made the item. Any other item keeps its name,
            // so that it can still be matched.
            let owned = |(at, item): (usize, &Value)| {
                let (_, below) = members
                    .iter()
                    .find(|(member, _)| names_item(member, at, item))?;
                let is_made = below
                    .as_object()
                    .is_some_and(|below| below.is_empty() || below.contains_key("."));
                let mut part = extract(below, item);
                if let (false, Some(part)) = (is_made, part.as_object_mut()) {
                    part.extend(
                        item.get("name")
                            .map(|name| ("name".to_owned(), name.clone())),
                    );
                }
                Some(part)
            };
            items.iter().enumerate().filter_map(owned).collect()
        }
        _ => value.clone(),
    }
}

/// Returns the object's `managedFields` with Helm's `Update` entry merged into its `Apply` entry,
/// or `None` if it has no such `Update` entry.
///
/// A server-side apply removes only the fields that the applier alone owns. The API server records
/// a repair, which is a patch, under a separate entry, so without this merge no later upgrade could
/// remove a repaired field.
pub fn with_patches_as_apply(live: &Object) -> Option<Vec<Value>> {
    let is_helms = |entry: &Value| {
        entry["manager"] == HELM
            && entry["subresource"].is_null()
            && entry["apiVersion"] == live.api_version()
    };
    let (helms, mut others): (Vec<Value>, Vec<Value>) =
        entries(live).iter().cloned().partition(is_helms);
    let patches = helms.iter().find(|entry| entry["operation"] == "Update")?;
    let mut applied = patches.as_object()?.clone();
    let mut fields = Map::new();
    for set in helms
        .iter()
        .filter_map(|entry| entry["fieldsV1"].as_object())
    {
        unite(&mut fields, set);
    }
    applied.insert("operation".to_owned(), "Apply".into());
    applied.insert("fieldsV1".to_owned(), fields.into());
    others.push(applied.into());
    Some(others)
}

/// Merges two field sets. A member that is owned itself and also has members below it needs the key
/// `.`.
fn unite(set: &mut Map, more: &Map) {
    for (key, below) in more {
        match (set.get_mut(key), below) {
            (Some(Value::Object(have)), Value::Object(below)) => {
                if have.is_empty() != below.is_empty() {
                    have.insert(".".to_owned(), Map::new().into());
                }
                unite(have, below);
            }
            _ => drop(set.insert(key.clone(), below.clone())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn entry(manager: &str, operation: &str, fields: Value) -> Value {
        json!({"manager": manager, "operation": operation, "apiVersion": "v1", "fieldsV1": fields})
    }

    fn object(entries: &[Value]) -> Object {
        let hooks = json!([{"name": "a", "policy": "Fail"}, {"name": "b", "policy": "Fail"}]);
        json!({"apiVersion": "v1", "metadata": {"managedFields": entries}, "hooks": hooks}).into()
    }

    #[test]
    fn the_maker_of_a_map_does_not_own_the_fields_that_others_have_taken() {
        let entries = json!([
            {"manager": "an-operator", "fieldsV1": {"f:spec": {}}},
            {"manager": "kubectl-edit", "fieldsV1": {"f:spec": {"f:a": {}}}},
        ]);
        let live = json!({"metadata": {"managedFields": entries}, "spec": {"a": 1}}).into();
        assert_eq!(writer(&live, &"spec.a".parse().unwrap()), Writer::Person);
    }

    #[test]
    fn an_item_of_a_list_is_known_by_its_key() {
        let policy = |name: &str| json!({"f:hooks": {format!(r#"k:{{"name":"{name}"}}"#): {"f:policy": {}}}});
        let live = object(&[
            entry("pilot-discovery", "Update", policy("a")),
            entry("kubectl-edit", "Update", policy("b")),
        ]);
        let writer = |path: &str| writer(&live, &path.parse().unwrap());
        assert_eq!(
            writer("hooks[0].policy").controller(),
            Some("pilot-discovery")
        );
        assert_eq!(writer("hooks[1].policy"), Writer::Person);
        assert_eq!(writer("hooks[1].name"), Writer::HelmOrNobody);
        let written = Vec::from_iter(written_by_people(&live).map(Object::into_json));
        assert_eq!(
            written,
            [json!({"hooks": [{"name": "b", "policy": "Fail"}]})]
        );
    }

    #[test]
    fn a_manager_is_a_controller_unless_it_is_a_tool_that_people_use() {
        let of = |manager| Writer::of(&json!({"manager": manager}));
        for tool in [
            "kubectl",
            "kubectl-client-side-apply",
            "Mozilla",
            "k9s",
            "oc",
            "Terraform",
        ] {
            assert_eq!(of(tool), Writer::Person, "{tool}");
        }
        for helm in ["helm", "helm-4", "terraform-provider-helm_v3.1.2", "tiller"] {
            assert_eq!(of(helm), Writer::HelmOrNobody, "{helm}");
        }
        for controller in [
            "manager",
            "helm-controller",
            "ocular",
            "kube-controller-manager",
            PATCH_MANAGER,
        ] {
            assert_eq!(of(controller).controller(), Some(controller));
        }
    }

    #[test]
    fn helms_patches_join_its_apply_and_others_keep_theirs() {
        let foreign = entry("kubectl", "Update", json!({"f:data": {"f:c": {}}}));
        let applied = entry(HELM, "Apply", json!({"f:data": {"f:a": {}}, "f:x": {}}));
        let patched = json!({"f:data": {"f:b": {}}, "f:x": {"f:y": {}}});
        let all = [
            applied.clone(),
            foreign.clone(),
            entry(HELM, "Update", patched),
        ];
        let united = json!({"f:data": {"f:a": {}, "f:b": {}}, "f:x": {".": {}, "f:y": {}}});
        assert_eq!(
            with_patches_as_apply(&object(&all)).unwrap(),
            [foreign.clone(), entry(HELM, "Apply", united)]
        );
        assert_eq!(with_patches_as_apply(&object(&[applied, foreign])), None);
    }
}
