//! The built-in APIs that Kubernetes has removed, up to 1.37. The versions are those of
//! `APILifecycleRemoved` in k8s.io/api. Alpha APIs whose successors have other fields are left out.

pub struct Removal {
    pub removed_in: &'static str,
    pub api_version: &'static str,
    kinds: &'static [&'static str],
    /// The newest successor comes first.
    pub successors: &'static [&'static str],
}

pub fn find(api_version: &str, kind: &str) -> Option<&'static Removal> {
    REMOVALS
        .iter()
        .find(|removal| removal.api_version == api_version && removal.kinds.contains(&kind))
}

/// The API that serves a removed kind today, unless the kind itself is gone.
pub fn current(api_version: &str, kind: &str) -> Option<&'static str> {
    let newest = *find(api_version, kind)?.successors.first()?;
    find(newest, kind).is_none().then_some(newest)
}

const fn removal(
    removed_in: &'static str,
    api_version: &'static str,
    kinds: &'static [&'static str],
    successors: &'static [&'static str],
) -> Removal {
    Removal {
        removed_in,
        api_version,
        kinds,
        successors,
    }
}

const REMOVALS: &[Removal] = &[
    removal(
        "1.16",
        "extensions/v1beta1",
        &["Deployment", "DaemonSet", "ReplicaSet"],
        &["apps/v1"],
    ),
    removal(
        "1.16",
        "extensions/v1beta1",
        &["NetworkPolicy"],
        &["networking.k8s.io/v1"],
    ),
    removal(
        "1.16",
        "extensions/v1beta1",
        &["PodSecurityPolicy"],
        &["policy/v1beta1"],
    ),
    removal(
        "1.16",
        "apps/v1beta1",
        &[
            "ControllerRevision",
            "Deployment",
            "ReplicaSet",
            "StatefulSet",
        ],
        &["apps/v1"],
    ),
    removal(
        "1.16",
        "apps/v1beta2",
        &[
            "ControllerRevision",
            "DaemonSet",
            "Deployment",
            "ReplicaSet",
            "StatefulSet",
        ],
        &["apps/v1"],
    ),
    removal(
        "1.19",
        "auditregistration.k8s.io/v1alpha1",
        &["AuditSink"],
        &[],
    ),
    removal("1.20", "settings.k8s.io/v1alpha1", &["PodPreset"], &[]),
    removal(
        "1.21",
        "batch/v2alpha1",
        &["CronJob"],
        &["batch/v1", "batch/v1beta1"],
    ),
    removal(
        "1.21",
        "discovery.k8s.io/v1alpha1",
        &["EndpointSlice"],
        &["discovery.k8s.io/v1"],
    ),
    removal(
        "1.22",
        "admissionregistration.k8s.io/v1beta1",
        &[
            "MutatingWebhookConfiguration",
            "ValidatingWebhookConfiguration",
        ],
        &["admissionregistration.k8s.io/v1"],
    ),
    removal(
        "1.22",
        "apiextensions.k8s.io/v1beta1",
        &["CustomResourceDefinition"],
        &["apiextensions.k8s.io/v1"],
    ),
    removal(
        "1.22",
        "apiregistration.k8s.io/v1beta1",
        &["APIService"],
        &["apiregistration.k8s.io/v1"],
    ),
    removal(
        "1.22",
        "authentication.k8s.io/v1beta1",
        &["TokenReview"],
        &["authentication.k8s.io/v1"],
    ),
    removal(
        "1.22",
        "authorization.k8s.io/v1beta1",
        &[
            "LocalSubjectAccessReview",
            "SelfSubjectAccessReview",
            "SelfSubjectRulesReview",
            "SubjectAccessReview",
        ],
        &["authorization.k8s.io/v1"],
    ),
    removal(
        "1.22",
        "certificates.k8s.io/v1beta1",
        &["CertificateSigningRequest"],
        &["certificates.k8s.io/v1"],
    ),
    removal(
        "1.22",
        "coordination.k8s.io/v1beta1",
        &["Lease"],
        &["coordination.k8s.io/v1"],
    ),
    removal(
        "1.22",
        "extensions/v1beta1",
        &["Ingress"],
        &["networking.k8s.io/v1", "networking.k8s.io/v1beta1"],
    ),
    removal(
        "1.22",
        "networking.k8s.io/v1beta1",
        &["Ingress", "IngressClass"],
        &["networking.k8s.io/v1"],
    ),
    removal(
        "1.22",
        "rbac.authorization.k8s.io/v1beta1",
        &["ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"],
        &["rbac.authorization.k8s.io/v1"],
    ),
    removal(
        "1.22",
        "scheduling.k8s.io/v1beta1",
        &["PriorityClass"],
        &["scheduling.k8s.io/v1"],
    ),
    removal(
        "1.22",
        "storage.k8s.io/v1beta1",
        &["CSIDriver", "CSINode", "StorageClass", "VolumeAttachment"],
        &["storage.k8s.io/v1"],
    ),
    removal(
        "1.23",
        "rbac.authorization.k8s.io/v1alpha1",
        &["ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"],
        &["rbac.authorization.k8s.io/v1"],
    ),
    removal(
        "1.23",
        "scheduling.k8s.io/v1alpha1",
        &["PriorityClass"],
        &["scheduling.k8s.io/v1"],
    ),
    removal(
        "1.24",
        "storage.k8s.io/v1alpha1",
        &["CSIStorageCapacity", "VolumeAttachment"],
        &["storage.k8s.io/v1"],
    ),
    removal(
        "1.25",
        "autoscaling/v2beta1",
        &["HorizontalPodAutoscaler"],
        &["autoscaling/v2", "autoscaling/v2beta2"],
    ),
    removal("1.25", "batch/v1beta1", &["CronJob"], &["batch/v1"]),
    removal(
        "1.25",
        "discovery.k8s.io/v1beta1",
        &["EndpointSlice"],
        &["discovery.k8s.io/v1"],
    ),
    removal(
        "1.25",
        "events.k8s.io/v1beta1",
        &["Event"],
        &["events.k8s.io/v1"],
    ),
    removal(
        "1.25",
        "node.k8s.io/v1beta1",
        &["RuntimeClass"],
        &["node.k8s.io/v1"],
    ),
    removal(
        "1.25",
        "policy/v1beta1",
        &["PodDisruptionBudget"],
        &["policy/v1"],
    ),
    removal("1.25", "policy/v1beta1", &["PodSecurityPolicy"], &[]),
    removal(
        "1.26",
        "autoscaling/v2beta2",
        &["HorizontalPodAutoscaler"],
        &["autoscaling/v2"],
    ),
    removal(
        "1.26",
        "flowcontrol.apiserver.k8s.io/v1beta1",
        &["FlowSchema", "PriorityLevelConfiguration"],
        &[
            "flowcontrol.apiserver.k8s.io/v1",
            "flowcontrol.apiserver.k8s.io/v1beta3",
            "flowcontrol.apiserver.k8s.io/v1beta2",
        ],
    ),
    removal(
        "1.27",
        "storage.k8s.io/v1beta1",
        &["CSIStorageCapacity"],
        &["storage.k8s.io/v1"],
    ),
    removal(
        "1.29",
        "flowcontrol.apiserver.k8s.io/v1beta2",
        &["FlowSchema", "PriorityLevelConfiguration"],
        &[
            "flowcontrol.apiserver.k8s.io/v1",
            "flowcontrol.apiserver.k8s.io/v1beta3",
        ],
    ),
    removal(
        "1.32",
        "flowcontrol.apiserver.k8s.io/v1beta3",
        &["FlowSchema", "PriorityLevelConfiguration"],
        &["flowcontrol.apiserver.k8s.io/v1"],
    ),
    removal(
        "1.32",
        "admissionregistration.k8s.io/v1alpha1",
        &[
            "ValidatingAdmissionPolicy",
            "ValidatingAdmissionPolicyBinding",
        ],
        &["admissionregistration.k8s.io/v1"],
    ),
    removal(
        "1.33",
        "networking.k8s.io/v1alpha1",
        &["IPAddress", "ServiceCIDR"],
        &["networking.k8s.io/v1"],
    ),
    removal(
        "1.34",
        "admissionregistration.k8s.io/v1beta1",
        &[
            "ValidatingAdmissionPolicy",
            "ValidatingAdmissionPolicyBinding",
        ],
        &["admissionregistration.k8s.io/v1"],
    ),
    removal(
        "1.35",
        "storage.k8s.io/v1alpha1",
        &["VolumeAttributesClass"],
        &["storage.k8s.io/v1"],
    ),
    removal(
        "1.37",
        "networking.k8s.io/v1beta1",
        &["IPAddress", "ServiceCIDR"],
        &["networking.k8s.io/v1"],
    ),
    removal(
        "1.37",
        "storage.k8s.io/v1beta1",
        &["VolumeAttributesClass"],
        &["storage.k8s.io/v1"],
    ),
];
