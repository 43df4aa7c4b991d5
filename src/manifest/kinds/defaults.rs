//! What the API server does to the fields of a built-in kind: which it drops, fills in or refuses together.

use crate::manifest::Object;
use crate::manifest::cursor::PathCursor;
use serde_json::Value;

/// These maps hold plain text. The API server keeps their empty entries, and never respells a
/// value.
pub const TEXT_MAPS: [&str; 6] = [
    "annotations",
    "binaryData",
    "data",
    "labels",
    "matchLabels",
    "nodeSelector",
];

/// The API server keeps these fields when they are false, zero or empty, because that differs from
/// leaving them out.
pub const KEPT_WHEN_EMPTY: [&str; 6] = [
    "allowPrivilegeEscalation",
    "automountServiceAccountToken",
    "emptyDir",
    "fsGroup",
    "runAsGroup",
    "runAsUser",
];

/// Maps that mean the same when they are empty and when they are left out.
pub const SAME_WHEN_EMPTY: [&str; 5] = [
    "affinity",
    "metadata",
    "resources",
    "securityContext",
    "strategy",
];

/// The API server replaces a zero in these fields with the default.
pub const DEFAULTED_WHEN_ZERO: [&str; 9] = [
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

/// Nothing fills these lists in, so an empty one in a manifest must stay empty.
pub const EMPTY_ON_PURPOSE: [&str; 5] = ["args", "command", "egress", "ingress", "rules"];

/// The annotation in which the server counts the changes of a DaemonSet's pods.
pub const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

/// Helm, kubectl or the API server overwrite these labels and annotations, whatever the manifest
/// says.
pub const OVERWRITTEN: [&str; 6] = [
    "app.kubernetes.io/managed-by",
    TEMPLATE_GENERATION,
    "kubectl.kubernetes.io/last-applied-configuration",
    "kubernetes.io/metadata.name",
    "meta.helm.sh/release-name",
    "meta.helm.sh/release-namespace",
];

/// Whether `value` is what the API server gives the field when a manifest leaves it out.
pub fn is_default(object: &Object, at: &PathCursor, value: &Value) -> bool {
    let (kind, parent, field) = (object.kind(), at.key(1), at.key(0));
    // Webhooks of the beta API have other defaults.
    let is_webhook = object.api_version() == "admissionregistration.k8s.io/v1";
    let is_probe = parent.ends_with("Probe");
    match (field, value) {
        _ if TEXT_MAPS.contains(&parent) => false,
        // The server allocates these, and keeps them when a manifest leaves them out.
        ("clusterIP" | "nodePort" | "healthCheckNodePort", _) => true,
        (_, Value::Bool(flag)) => {
            let is_off_by_default = matches!(
                field,
                "hostIPC"
                    | "hostNetwork"
                    | "hostPID"
                    | "paused"
                    | "publishNotReadyAddresses"
                    | "readOnly"
                    | "stdin"
                    | "suspend"
                    | "tty"
            );
            is_off_by_default && !flag
        }
        (_, Value::Number(number)) => {
            let default = match field {
                "hostPort" | "initialDelaySeconds" | "minReadySeconds" => 0,
                "replicas" => 1,
                "successThreshold" | "timeoutSeconds" if is_probe => 1,
                "failureThreshold" if is_probe => 3,
                "periodSeconds" if is_probe => 10,
                "backoffLimit" => 6,
                "revisionHistoryLimit" => 10,
                "timeoutSeconds" if is_webhook => 10,
                "port" if is_webhook => 443,
                "terminationGracePeriodSeconds" => 30,
                "defaultMode" => 0o644,
                "progressDeadlineSeconds" => 600,
                _ => return false,
            };
            number.as_i64() == Some(default)
        }
        (_, Value::String(text)) => {
            let default = match (field, parent) {
                ("concurrencyPolicy", _) => "Allow",
                ("dnsPolicy", _) => "ClusterFirst",
                ("externalTrafficPolicy" | "internalTrafficPolicy", _) => "Cluster",
                ("imagePullPolicy", _) => "IfNotPresent",
                ("podManagementPolicy", _) => "OrderedReady",
                ("protocol", _) => "TCP",
                ("reclaimPolicy", "") => "Delete",
                ("restartPolicy", "spec") => "Always",
                ("volumeBindingMode", "") => "Immediate",
                ("schedulerName", _) => "default-scheduler",
                ("scheme", _) => "HTTP",
                ("sessionAffinity", _) => "None",
                ("terminationMessagePath", _) => "/dev/termination-log",
                ("terminationMessagePolicy", _) => "File",
                ("volumeMode", _) => "Filesystem",
                ("apiVersion", "fieldRef") => "v1",
                ("failurePolicy", _) if is_webhook => "Fail",
                ("matchPolicy", _) if is_webhook => "Equivalent",
                ("scope", _) if is_webhook => "*",
                ("type", "strategy" | "updateStrategy") => "RollingUpdate",
                ("type", "spec") if kind == "Service" => "ClusterIP",
                ("type", "") if kind == "Secret" => "Opaque",
                _ => return false,
            };
            text == default
        }
        _ => false,
    }
}

/// Whether the API server adds the field `key` to the map `wanted`, as an empty map. It gives a
/// volume that has no source an `emptyDir`.
pub fn adds_empty_map(at: &PathCursor, key: &str, wanted: &Value) -> bool {
    (at.key(1), at.key(0), key) == ("volumes", "", "emptyDir") && sources(wanted).is_empty()
}

fn sources(volume: &Value) -> Vec<&String> {
    let fields = volume.as_object().into_iter().flatten();
    let sources = fields.filter(|(key, value)| *key != "name" && !value.is_null());
    sources.map(|(key, _)| key).collect()
}

/// Whether the API server would refuse a merge of the maps `wanted` and `live`, because they use
/// mutually exclusive fields such as `value` and `valueFrom`.
pub fn exclude_each_other(at: &PathCursor, wanted: &Value, live: &Value) -> bool {
    const HANDLERS: &[&str] = &["exec", "grpc", "httpGet", "sleep", "tcpSocket"];
    let (parent, field) = (at.key(1), at.key(0));
    let alternatives: &[&str] = match (parent, field) {
        (_, "strategy" | "updateStrategy") => {
            let is_rolling = wanted["type"]
                .as_str()
                .is_none_or(|kind| kind == "RollingUpdate");
            return !is_rolling
                && wanted["rollingUpdate"].is_null()
                && live["rollingUpdate"].is_object();
        }
        ("volumes", "") => {
            return !sources(wanted).is_empty() && sources(wanted) != sources(live);
        }
        ("env", "") => &["value", "valueFrom"],
        (_, "valueFrom") => &[
            "configMapKeyRef",
            "fieldRef",
            "resourceFieldRef",
            "secretKeyRef",
        ],
        ("service", "port") => &["name", "number"],
        ("lifecycle", _) => HANDLERS,
        _ if field.ends_with("Probe") => HANDLERS,
        _ => return false,
    };
    let has_alone = |one: &Value, other: &Value| {
        alternatives
            .iter()
            .any(|key| !one[key].is_null() && other[key].is_null())
    };
    has_alone(wanted, live) && has_alone(live, wanted)
}
