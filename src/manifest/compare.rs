//! Where a live object differs from its manifest. Only what the manifest sets counts.

use super::trail::Trail;
use super::{lists, scalars};
use crate::values::ValuePath;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};
use std::borrow::Cow;

/// Maps of plain text, in which an empty entry is stored and a spelling is never changed.
const TEXT_MAPS: [&str; 6] = [
    "annotations",
    "binaryData",
    "data",
    "labels",
    "matchLabels",
    "nodeSelector",
];
/// Fields that the server keeps when they are false, zero or empty, because that says something.
const KEPT_WHEN_EMPTY: [&str; 6] = [
    "allowPrivilegeEscalation",
    "automountServiceAccountToken",
    "emptyDir",
    "fsGroup",
    "runAsGroup",
    "runAsUser",
];
/// Numbers for which zero asks for the default.
const DEFAULTED_WHEN_ZERO: [&str; 9] = [
    "failureThreshold",
    "healthCheckNodePort",
    "hostPort",
    "nodePort",
    "periodSeconds",
    "priority",
    "successThreshold",
    "targetPort",
    "timeoutSeconds",
];
/// Lists that nothing fills in when they are empty.
const EMPTY_ON_PURPOSE: [&str; 5] = ["args", "command", "egress", "ingress", "rules"];
/// Labels and annotations that Helm, kubectl or a controller writes over the manifest's.
const OVERWRITTEN: [&str; 8] = [
    "app.kubernetes.io/managed-by",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "kubectl.kubernetes.io/last-applied-configuration",
    "kubernetes.io/metadata.name",
    "meta.helm.sh/release-name",
    "meta.helm.sh/release-namespace",
    "pv.kubernetes.io/bind-completed",
];

/// The fields that `wanted` sets and that `live` lacks or holds otherwise.
pub fn compare(wanted: &Value, live: &Value) -> Vec<ValuePath> {
    let wanted = as_stored(wanted);
    let found = differences(&wanted, live).into_iter();
    found.map(|difference| difference.path).collect()
}

pub struct Difference<'a> {
    /// List positions are those of the manifest.
    pub path: ValuePath,
    pub wanted: &'a Value,
    /// Null if it is absent.
    pub live: &'a Value,
}

/// The object with a Secret's `stringData` folded into `data`, as the server does it.
pub fn as_stored(wanted: &Value) -> Cow<'_, Value> {
    let (Some(object), Some(plain)) = (wanted.as_object(), wanted["stringData"].as_object()) else {
        return Cow::Borrowed(wanted);
    };
    if !is_secret(wanted) {
        return Cow::Borrowed(wanted);
    }
    let mut data = wanted["data"].as_object().cloned().unwrap_or_default();
    for (key, value) in plain {
        let encoded = scalars::text(value).map(|text| BASE64_STANDARD.encode(text));
        data.insert(key.clone(), encoded.into());
    }
    let mut object = object.clone();
    object.remove("stringData");
    object.insert("data".to_owned(), data.into());
    Cow::Owned(object.into())
}

/// Whether the live claim asks for more storage than `wanted` does.
pub fn has_grown(wanted: &Value, live: &Value) -> bool {
    let size = |claim: &Value| claim["spec"]["resources"]["requests"]["storage"].clone();
    wanted["kind"] == "PersistentVolumeClaim" && scalars::is_larger(&size(live), &size(wanted))
}

pub fn is_secret(object: &Value) -> bool {
    object["kind"] == "Secret"
}

/// `wanted` has been through [`as_stored`].
pub fn differences<'a>(wanted: &'a Value, live: &'a Value) -> Vec<Difference<'a>> {
    let api_version = wanted["apiVersion"].as_str().unwrap_or_default();
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    let mut walk = Walk {
        object: wanted,
        built_in: !group.contains('.') || group.ends_with(".k8s.io"),
        at: Trail::default(),
        found: Vec::new(),
    };
    walk.value(wanted, live);
    walk.found
}

struct Walk<'a> {
    object: &'a Value,
    built_in: bool,
    at: Trail,
    found: Vec<Difference<'a>>,
}

impl<'a> Walk<'a> {
    fn value(&mut self, wanted: &'a Value, live: &'a Value) {
        if wanted.is_null() || wanted == live {
            return;
        }
        let same = match (wanted, live) {
            (_, Value::Null) if is_empty(wanted) => self.may_be_dropped(),
            (Value::Object(map), Value::Object(_) | Value::Null) => return self.map(map, live),
            (Value::Array(items), Value::Array(_) | Value::Null) => {
                self.list(items, live.as_array().map_or(&[], Vec::as_slice))
            }
            _ if is_empty(wanted) && self.may_be_filled(wanted) => true,
            _ => self.same_scalar(wanted, live),
        };
        if !same {
            self.differs(wanted, live);
        }
    }

    fn differs(&mut self, wanted: &'a Value, live: &'a Value) {
        self.found.push(Difference {
            path: self.at.path(),
            wanted,
            live,
        });
    }

    fn map(&mut self, wanted: &'a Map<String, Value>, live: &'a Value) {
        for (key, value) in wanted {
            // Older servers return an empty entry of a Secret as null.
            let stored_as_null = value == "" && live.get(key) == Some(&Value::Null);
            if !stored_as_null && !self.is_written_by_others(key, wanted) {
                self.at.push_key(key);
                self.value(value, &live[key]);
                self.at.pop();
            }
        }
    }

    /// False if the list differs as a whole, and not item by item.
    fn list(&mut self, wanted: &'a [Value], live: &'a [Value]) -> bool {
        let field = self.at.key(0);
        if wanted.is_empty() {
            return live.is_empty() || !(self.built_in && EMPTY_ON_PURPOSE.contains(&field));
        }
        let partners = match lists::pair(field, wanted, live) {
            Some(partners) => partners,
            None if wanted.len() == live.len() => (0..live.len()).map(Some).collect(),
            None => return false,
        };
        let folded = lists::folded(field, wanted, live);
        for (at, (item, partner)) in wanted.iter().zip(&partners).enumerate() {
            self.at.push_index(at);
            match partner.and_then(|at| live.get(at)) {
                _ if folded.contains(&at) => {}
                Some(partner) if self.has_another_protocol(item, partner) => {
                    self.differs(item, partner)
                }
                Some(partner) => self.value(item, partner),
                None => self.differs(item, &Value::Null),
            }
            self.at.pop();
        }
        true
    }

    /// A port that names no protocol is TCP, and a patch can merge it with a UDP port of its number.
    fn has_another_protocol(&self, wanted: &Value, live: &Value) -> bool {
        let is_port = self.built_in && self.at.key(1) == "ports";
        is_port
            && is_empty(&wanted["protocol"])
            && live["protocol"]
                .as_str()
                .is_some_and(|protocol| protocol != "TCP")
    }

    fn is_written_by_others(&self, key: &str, siblings: &Map<String, Value>) -> bool {
        let is_set = |key| siblings.get(key).is_some_and(|value| !is_empty(value));
        match (self.at.steps().len(), self.at.key(1), self.at.key(0), key) {
            (0, _, _, "apiVersion" | "kind" | "status") => true,
            (0, _, _, "rules") => is_set("aggregationRule"),
            (1, _, "metadata", _) => !matches!(key, "labels" | "annotations" | "finalizers"),
            (2, "metadata", _, _) => OVERWRITTEN.contains(&key),
            (_, "volumeClaimTemplates", _, "apiVersion" | "kind" | "status") => true,
            (_, _, "spec", "serviceAccount") => is_set("serviceAccountName"),
            (_, _, "spec", "sessionAffinityConfig") => {
                siblings.get("sessionAffinity") != Some(&Value::from("ClientIP"))
            }
            (_, _, _, "caBundle") => self.gets_a_ca() || siblings.get(key) == Some(&"Cg==".into()),
            _ => false,
        }
    }

    fn gets_a_ca(&self) -> bool {
        let annotations = self.object["metadata"]["annotations"].as_object();
        let mut keys = annotations.into_iter().flat_map(Map::keys);
        keys.any(|key| key.contains("/inject-ca"))
    }

    /// Whether this is text that is stored as it was written.
    fn is_plain_text(&self) -> bool {
        let (parent, field) = (self.at.key(1), self.at.key(0));
        TEXT_MAPS.contains(&parent) && !field.is_empty()
            || field.is_empty() && matches!(parent, "args" | "command")
            || field == "value" && self.at.key(2) == "env"
    }

    fn may_be_dropped(&self) -> bool {
        let (parent, field) = (self.at.key(1), self.at.key(0));
        let in_schema = self.object["kind"] == "CustomResourceDefinition";
        let kept = TEXT_MAPS.contains(&parent) || KEPT_WHEN_EMPTY.contains(&field);
        !(self.built_in && kept) || in_schema
    }

    /// Whether this empty value leaves the choice to the server or to a controller.
    fn may_be_filled(&self, empty: &Value) -> bool {
        let field = self.at.key(0);
        match empty {
            Value::Number(_) => self.built_in && DEFAULTED_WHEN_ZERO.contains(&field),
            // Charts make empty entries in Secrets for a controller to put certificates in.
            Value::String(_) if self.is_secret_data() || field == "caBundle" => true,
            Value::String(_) => self.built_in && !field.is_empty() && !self.is_plain_text(),
            _ => false,
        }
    }

    fn is_secret_data(&self) -> bool {
        is_secret(self.object) && self.at.key(1) == "data"
    }

    fn same_scalar(&self, wanted: &Value, live: &Value) -> bool {
        let (parent, field) = (self.at.key(1), self.at.key(0));
        match (wanted.as_str(), live.as_str()) {
            (Some(wanted), Some(live))
                if self.is_secret_data() || parent == "binaryData" || field == "caBundle" =>
            {
                scalars::same_base64(wanted, live)
            }
            (Some(_), Some(_)) if self.is_plain_text() => false,
            // A claim that was grown cannot shrink.
            _ if (parent, field) == ("requests", "storage")
                && self.object["kind"] == "PersistentVolumeClaim"
                && scalars::is_larger(live, wanted) =>
            {
                true
            }
            _ => scalars::same_meaning(wanted, live, parent, field),
        }
    }
}

/// What Go's `omitempty` leaves out.
fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty(),
    }
}
