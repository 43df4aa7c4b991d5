//! All that tillerman knows of Kubernetes' own kinds.

pub mod defaults;
pub mod fields;
pub mod lists;

use super::{Object, ObjectId, object};

pub const CRD: &str = "CustomResourceDefinition";
pub const CLAIM: &str = "PersistentVolumeClaim";
pub const NAMESPACE: &str = "Namespace";

const CLUSTER_SCOPED: &str = "APIService CSIDriver ClusterRole ClusterRoleBinding \
    CustomResourceDefinition FlowSchema GatewayClass IngressClass MutatingWebhookConfiguration \
    Namespace Node PersistentVolume PodSecurityPolicy PriorityClass PriorityLevelConfiguration \
    RuntimeClass StorageClass ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding \
    ValidatingWebhookConfiguration VolumeSnapshotClass";

/// These are Kubernetes' built-in groups under `k8s.io`. CRDs define the other groups there.
const DOTTED_GROUPS: &str = "admissionregistration apiextensions apiregistration certificates \
    coordination discovery events flowcontrol.apiserver networking node rbac.authorization \
    resource scheduling storage";

/// Whether the API server itself defines the group's kinds, and so fills in and drops fields.
pub fn is_built_in(group: &str) -> bool {
    match group.strip_suffix(".k8s.io") {
        Some(start) => DOTTED_GROUPS.split_whitespace().any(|known| known == start),
        None => !group.contains('.'),
    }
}

/// The group of an `apiVersion`, which is empty for `v1`.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').unwrap_or_default().0
}

/// Returns the kind if it is built in, and otherwise an empty string, since a custom kind may have
/// the name of a built-in one.
pub fn built_in_kind(id: &ObjectId) -> &str {
    if is_built_in(&id.group) { &id.kind } else { "" }
}

/// Whether the kind is known to be cluster-scoped. For most custom kinds only the API server knows
/// that.
pub fn is_cluster_scoped(id: &ObjectId) -> bool {
    let is_ours = is_built_in(&id.group) || id.group.ends_with(".k8s.io");
    is_ours
        && CLUSTER_SCOPED
            .split_whitespace()
            .any(|kind| kind == id.kind)
}

/// Whether `deletion_protection` keeps an upgrade from deleting such an object.
pub fn is_protected(kind: &str) -> bool {
    [CLAIM, "PersistentVolume", NAMESPACE, CRD, "StatefulSet"].contains(&kind)
}

/// Says which data is lost if the object is deleted, if any is.
pub fn data_lost_with(id: &ObjectId, object: &Object) -> Option<&'static str> {
    let spec = &object["spec"];
    match built_in_kind(id) {
        CLAIM => Some("its volume may be erased"),
        "PersistentVolume" if spec["persistentVolumeReclaimPolicy"] == "Delete" => {
            Some("the volume may be erased")
        }
        NAMESPACE => Some("everything in it is deleted"),
        CRD => Some("every object of its kind is deleted"),
        "StatefulSet"
            if spec["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete" =>
        {
            Some("its volume claims are deleted")
        }
        _ => None,
    }
}

/// Whether deleting `container`, a Namespace or a CRD, deletes the object `id` too.
pub fn deletion_cascades_to(container: &Object, id: &ObjectId) -> bool {
    match container.kind() {
        NAMESPACE => id.namespace.as_deref() == Some(container.name()) && id.kind != NAMESPACE,
        CRD => {
            id.group == object::text(container, "/spec/group")
                && id.kind == object::text(container, "/spec/names/kind")
        }
        _ => false,
    }
}

/// Whether `crd` is the CRD of `custom`.
pub fn defines(crd: &Object, custom: &Object) -> bool {
    crd.kind() == CRD && ObjectId::of(custom).is_some_and(|id| deletion_cascades_to(crd, &id))
}

/// Whether the object is a Job or a Pod that runs to completion, so that creating it again would
/// repeat its work.
pub fn runs_once(object: &Object) -> bool {
    let restart = object["spec"]["restartPolicy"].as_str();
    match (group_of(object.api_version()), object.kind()) {
        ("batch", "Job") => true,
        ("", "Pod") => matches!(restart, Some("Never" | "OnFailure")),
        _ => false,
    }
}

/// Whether the object is a ClusterRole whose rules a controller gathers from other ClusterRoles.
pub fn is_aggregate(object: &Object) -> bool {
    object.kind() == "ClusterRole" && object["aggregationRule"].is_object()
}

/// Whether the object keeps pods running. Those pods may be the controller of other objects.
pub fn is_workload(object: &Object) -> bool {
    group_of(object.api_version()) == "apps" && object["spec"]["template"].is_object()
}

/// Whether `autoscaler`, a HorizontalPodAutoscaler or KEDA's ScaledObject, scales the object `id`.
pub fn scales(autoscaler: &Object, id: &ObjectId, default_namespace: &str) -> bool {
    let target = &autoscaler["spec"]["scaleTargetRef"];
    // A ScaledObject may leave out the kind.
    target["kind"].as_str().unwrap_or("Deployment") == id.kind
        && target["name"] == id.name
        && Some(autoscaler.namespace_or(default_namespace)) == id.namespace.as_deref()
}

/// If `claim` was made for a pod of the StatefulSet, returns that pod's ordinal.
pub fn claim_ordinal(set: &Object, claim: &Object) -> Option<u64> {
    let mut templates = object::items(set, "/spec/volumeClaimTemplates").iter();
    let ordinal = templates.find_map(|template| {
        let start = format!(
            "{}-{}-",
            object::text(template, "/metadata/name"),
            set.name()
        );
        claim.name().strip_prefix(&start)?.parse().ok()
    });
    ordinal.filter(|_| set.namespace() == claim.namespace())
}

/// The claims that a StatefulSet's controller makes for its pods, as far as their names.
pub fn claims_of(set: &Object) -> Vec<Object> {
    const MOST_PODS: usize = 10_000;
    let mut claims = Vec::new();
    for template in object::items(set, "/spec/volumeClaimTemplates") {
        for ordinal in ordinals(set).take(MOST_PODS) {
            let name = format!(
                "{}-{}-{ordinal}",
                object::text(template, "/metadata/name"),
                set.name()
            );
            claims.push(serde_json::json!({"apiVersion": "v1", "kind": CLAIM, "metadata": {"name": name, "namespace": set.namespace()}}).into());
        }
    }
    claims
}

/// The ordinals of a StatefulSet's pods.
pub fn ordinals(set: &Object) -> std::ops::Range<u64> {
    let start = set["spec"]["ordinals"]["start"].as_u64().unwrap_or(0);
    start..start.saturating_add(set["spec"]["replicas"].as_u64().unwrap_or(1))
}

/// Whether the StatefulSet's retention policy deletes its claims. `when` is `whenScaled` or
/// `whenDeleted`.
pub fn deletes_claims(set: &Object, when: &str) -> bool {
    set["spec"]["persistentVolumeClaimRetentionPolicy"][when] == "Delete"
}

/// Whether the live claim asks for more storage than `wanted` does.
pub fn has_grown(wanted: &Object, live: &Object) -> bool {
    let [wanted_size, size] =
        [wanted, live].map(|claim| &claim["spec"]["resources"]["requests"]["storage"]);
    wanted.kind() == CLAIM && super::scalars::is_larger(size, wanted_size)
}
