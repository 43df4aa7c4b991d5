//! Which fields of the built-in kinds are harmless to print, hold secrets, or are immutable.

use super::{built_in_kind, is_built_in};
use crate::manifest::Object;
use crate::manifest::ObjectId;
use crate::values::PathStep;

const VERSION_LABELS: [&str; 4] = [
    "app.kubernetes.io/version",
    "chart",
    "helm.sh/chart",
    "version",
];

// These tables list dotted paths. A path covers everything below it, and `*` matches any one key or
// index.
const IN_A_POD: &str = "automountServiceAccountToken dnsPolicy hostIPC hostNetwork hostPID \
    hostUsers priorityClassName restartPolicy securityContext serviceAccountName \
    terminationGracePeriodSeconds volumes.*.name";
const IN_A_CONTAINER: &str = "env.*.name image imagePullPolicy name ports resources \
    securityContext volumeMounts.*.name volumeMounts.*.readOnly";
const IN_A_PROBE: &str = "failureThreshold httpGet.port httpGet.scheme initialDelaySeconds \
    periodSeconds successThreshold tcpSocket.port timeoutSeconds";

/// If `path` starts with `pattern`, returns the rest of it.
fn below<'a>(path: &'a [PathStep], pattern: &str) -> Option<&'a [PathStep]> {
    pattern.split('.').try_fold(path, |path, wanted| {
        let (step, rest) = path.split_first()?;
        (wanted == "*" || matches!(step, PathStep::Key(key) if key == wanted)).then_some(rest)
    })
}

fn is_in(path: &[PathStep], patterns: &str) -> bool {
    let mut patterns = patterns.split_whitespace();
    patterns.any(|pattern| below(path, pattern).is_some())
}

pub fn is_version_label(path: &[PathStep]) -> bool {
    matches!(below(path, "metadata.labels"), Some([PathStep::Key(key)]) if VERSION_LABELS.contains(&key.as_str()))
}

/// Whether the field cannot hold free text, so that a plan may show its value by default.
pub fn is_harmless(id: &ObjectId, path: &[PathStep]) -> bool {
    let patterns = match built_in_kind(id) {
        "DaemonSet" | "Deployment" | "ReplicaSet" | "ReplicationController" | "StatefulSet" => {
            "spec.minReadySeconds spec.podManagementPolicy spec.progressDeadlineSeconds \
             spec.replicas spec.revisionHistoryLimit spec.serviceName spec.strategy \
             spec.updateStrategy spec.persistentVolumeClaimRetentionPolicy \
             spec.volumeClaimTemplates.*.spec.resources"
        }
        "Job" => "spec.backoffLimit spec.completions spec.parallelism spec.ttlSecondsAfterFinished",
        "CronJob" => "spec.concurrencyPolicy spec.schedule spec.suspend",
        "Service" => "spec.type spec.ports spec.externalTrafficPolicy spec.internalTrafficPolicy",
        "ServiceAccount" => "automountServiceAccountToken",
        "ClusterRole" | "Role" => "rules",
        "ClusterRoleBinding" | "RoleBinding" => "roleRef subjects",
        "HorizontalPodAutoscaler" => "spec.maxReplicas spec.minReplicas spec.metrics.*.resource",
        "PodDisruptionBudget" => "spec.maxUnavailable spec.minAvailable",
        "PersistentVolumeClaim" => "spec.accessModes spec.resources spec.storageClassName",
        "NetworkPolicy" => "spec.policyTypes spec.egress.*.ports spec.ingress.*.ports",
        "LimitRange" | "ResourceQuota" => "spec.hard spec.limits",
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => {
            "webhooks.*.failurePolicy webhooks.*.name webhooks.*.rules webhooks.*.timeoutSeconds"
        }
        "CustomResourceDefinition" => {
            "spec.scope spec.versions.*.name spec.versions.*.served spec.versions.*.storage"
        }
        _ => "",
    };
    let in_template = match built_in_kind(id) {
        "Pod" => Some(path),
        "CronJob" => below(path, "spec.jobTemplate.spec.template"),
        "DaemonSet"
        | "Deployment"
        | "Job"
        | "ReplicaSet"
        | "ReplicationController"
        | "StatefulSet" => below(path, "spec.template"),
        _ => None,
    };
    is_in(path, "apiVersion kind metadata.name metadata.namespace")
        || is_version_label(path)
        || is_in(path, patterns)
        || in_template.is_some_and(is_harmless_in_pod)
}

fn is_harmless_in_pod(path: &[PathStep]) -> bool {
    let Some(spec) = below(path, "spec") else {
        return is_version_label(path);
    };
    let container = below(spec, "containers.*").or_else(|| below(spec, "initContainers.*"));
    let Some(container) = container else {
        return is_in(spec, IN_A_POD);
    };
    let probes = ["livenessProbe", "readinessProbe", "startupProbe"];
    let mut in_probe = probes.iter().filter_map(|probe| below(container, probe));
    is_in(container, IN_A_CONTAINER) || in_probe.any(|path| is_in(path, IN_A_PROBE))
}

/// Whether the chart chose the path's last key, as it does a label's, so that the key could depend
/// on a secret.
pub fn is_free_key(id: &ObjectId, path: &[PathStep]) -> bool {
    const OPEN_MAPS: &str = "annotations binaryData data labels matchLabels nodeSelector options \
        parameters selector stringData volumeAttributes";
    let is_open = |parent: &str| OPEN_MAPS.split_whitespace().any(|map| map == parent);
    match path {
        _ if is_version_label(path) => false,
        [.., PathStep::Key(parent), _] if is_open(parent) => true,
        _ => !is_built_in(&id.group) && path.len() > 1 && !is_in(path, "metadata"),
    }
}

/// Whether the field is a Secret's data, or a last-applied annotation, which may repeat such data.
pub fn is_secret_data(id: &ObjectId, path: &[PathStep]) -> bool {
    let repeats = |step: &PathStep| matches!(step, PathStep::Key(key) if key.ends_with("/last-applied-configuration"));
    id.kind == "Secret" && !is_in(path, "apiVersion kind metadata type immutable")
        || path.iter().any(repeats)
}

/// If the path leads into a CRD's schema, returns how many steps lead to that schema. A summary
/// does not list the fields inside.
pub fn schema_depth(id: &ObjectId, path: &[PathStep]) -> Option<usize> {
    let inside =
        below(path, "spec.versions.*.schema").or_else(|| below(path, "spec.validation"))?;
    (built_in_kind(id) == "CustomResourceDefinition").then_some(path.len() - inside.len())
}

/// Whether the server refuses a change of this field of `live`.
pub fn is_immutable(id: &ObjectId, live: &Object, path: &[PathStep]) -> bool {
    let sealed = live["immutable"] == true;
    let patterns = match built_in_kind(id) {
        "DaemonSet" | "Deployment" | "ReplicaSet" => "spec.selector",
        "StatefulSet" => {
            "spec.selector spec.volumeClaimTemplates spec.serviceName spec.podManagementPolicy"
        }
        // An Indexed Job can be resized, by changing `completions` together with `parallelism`.
        "Job" if live["spec"]["completionMode"] == "Indexed" => {
            "spec.selector spec.template spec.completionMode"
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
    is_in(path, patterns)
}
