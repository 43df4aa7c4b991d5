//! What keeps an object from being ready, by the rules of Helm 3's `--wait`.

use crate::manifest::Object;
use crate::manifest::object;
use serde_json::Value;

/// Whether Helm waits for objects of this kind.
pub fn is_awaited(group: &str, kind: &str) -> bool {
    matches!(
        (group, kind),
        (
            "",
            "Pod" | "Service" | "PersistentVolumeClaim" | "ReplicationController"
        ) | (
            "apps" | "extensions",
            "Deployment" | "DaemonSet" | "ReplicaSet" | "StatefulSet"
        ) | ("batch", "Job")
            | ("apiextensions.k8s.io", "CustomResourceDefinition")
    )
}

/// Says what keeps the object from being ready, or returns `None` if it is ready. `replica_sets`
/// matters only if [`has_old_pods`].
pub fn shortfall(object: &Object, replica_sets: &[Object]) -> Option<String> {
    let (spec, status) = (&object["spec"], &object["status"]);
    let lacking = |message: &str, ready: bool| (!ready).then(|| message.to_owned());
    match object["kind"].as_str()? {
        "Deployment" if spec["paused"] == true => None,
        "Deployment" => unobserved(object).or_else(|| deployment(object, replica_sets)),
        "DaemonSet" => unobserved(object).or_else(|| daemon_set(spec, status)),
        "StatefulSet" => unobserved(object).or_else(|| stateful_set(spec, status)),
        "ReplicaSet" | "ReplicationController" => unobserved(object).or_else(|| {
            let (ready, all) = (count(&status["readyReplicas"]), count(&status["replicas"]));
            short_of(ready, all, all, "ready")
        }),
        "Job" if has_failed(object) => Some("failed".to_owned()),
        "Job" => {
            let all = count(&spec["completions"]);
            short_of(count(&status["succeeded"]), all, all, "completed")
        }
        "Pod" => lacking("not ready", has_condition(status, "Ready", "True")),
        "PersistentVolumeClaim" => lacking("not bound", status["phase"] == "Bound"),
        "Service" => service(spec, status),
        "CustomResourceDefinition" => lacking(
            "not established",
            has_condition(status, "Established", "True")
                || has_condition(status, "NamesAccepted", "False"),
        ),
        _ => None,
    }
}

/// Whether a Deployment's ready count may include pods of an earlier template.
pub fn has_old_pods(object: &Object) -> bool {
    let status = &object["status"];
    object["kind"] == "Deployment" && count(&status["replicas"]) > count(&status["updatedReplicas"])
}

/// A workload is not ready until its controller has observed the latest generation, since its
/// status describes an older one.
pub fn unobserved(object: &Object) -> Option<String> {
    let observed = count(&object["status"]["observedGeneration"]);
    (observed < count(&object["metadata"]["generation"]))
        .then(|| "its controller has not seen the change yet".to_owned())
}

fn deployment(object: &Object, replica_sets: &[Object]) -> Option<String> {
    let spec = &object["spec"];
    let replicas = spec["replicas"].as_i64().unwrap_or(1);
    let rolling = &spec["strategy"]["rollingUpdate"];
    let surge = share(&rolling["maxSurge"], replicas, f64::ceil);
    let spare = match share(&rolling["maxUnavailable"], replicas, f64::floor) {
        0 if surge == 0 && rolling.is_object() => 1,
        spare => spare,
    };
    let newest = if has_old_pods(object) {
        let mut sets = replica_sets.iter();
        sets.find(|set| is_newest_of(object, set))
    } else {
        Some(object)
    };
    let ready = newest.map_or(0, |newest| count(&newest["status"]["readyReplicas"]));
    let state = if has_old_pods(object) {
        "updated and ready"
    } else {
        "ready"
    };
    short_of(ready, replicas.saturating_sub(spare), replicas, state)
}

pub fn is_newest_of(deployment: &Object, set: &Object) -> bool {
    const REVISION: &str = "/metadata/annotations/deployment.kubernetes.io~1revision";
    let mut owners = object::items(set, "/metadata/ownerReferences").iter();
    owners.any(|owner| owner["uid"].as_str() == deployment.uid())
        && set.pointer(REVISION) == deployment.pointer(REVISION)
}

fn daemon_set(spec: &Value, status: &Value) -> Option<String> {
    let strategy = rolling_update(spec)?;
    let all = count(&status["desiredNumberScheduled"]);
    let needed = all.saturating_sub(share(&strategy["maxUnavailable"], all, f64::ceil));
    short_of(
        count(&status["updatedNumberScheduled"]),
        all,
        all,
        "updated",
    )
    .or_else(|| short_of(count(&status["numberReady"]), needed, all, "ready"))
}

fn stateful_set(spec: &Value, status: &Value) -> Option<String> {
    let partition = count(&rolling_update(spec)?["partition"]);
    let replicas = spec["replicas"].as_i64().unwrap_or(1);
    let to_update = replicas.saturating_sub(partition);
    let ready = count(&status["readyReplicas"]);
    let rolling = partition == 0 && status["currentRevision"] != status["updateRevision"];
    short_of(
        count(&status["updatedReplicas"]),
        to_update,
        to_update,
        "updated",
    )
    .or_else(|| (ready != replicas).then(|| format!("{ready} of {replicas} ready")))
    .or_else(|| rolling.then(|| "its update has not finished".to_owned()))
}

/// Returns the settings of a rolling update. With `OnDelete` there are none, and nothing to wait
/// for.
fn rolling_update(spec: &Value) -> Option<&Value> {
    let strategy = &spec["updateStrategy"];
    (strategy["type"] == "RollingUpdate").then(|| &strategy["rollingUpdate"])
}

/// Whether the object is a Job that has failed for good.
pub fn has_failed(job: &Object) -> bool {
    let (retries, status) = (
        job["spec"]["backoffLimit"].as_i64().unwrap_or(6),
        &job["status"],
    );
    job.kind() == "Job"
        && (count(&status["failed"]) > retries || has_condition(status, "Failed", "True"))
}

fn service(spec: &Value, status: &Value) -> Option<String> {
    let lacks = |value: &Value| value.is_null() || value == "";
    let lacking = match spec["type"].as_str() {
        Some("ExternalName") => return None,
        _ if lacks(&spec["clusterIP"]) => "no cluster IP",
        Some("LoadBalancer")
            if lacks(&spec["externalIPs"][0]) && lacks(&status["loadBalancer"]["ingress"]) =>
        {
            "no load balancer address"
        }
        _ => return None,
    };
    Some(lacking.to_owned())
}

fn short_of(have: i64, needed: i64, all: i64, state: &str) -> Option<String> {
    (have < needed).then(|| format!("{have} of {all} {state}"))
}

fn count(value: &Value) -> i64 {
    value.as_i64().unwrap_or(0)
}

/// Resolves an amount that is a number or a percentage of `total`.
fn share(amount: &Value, total: i64, round: fn(f64) -> f64) -> i64 {
    let percent = amount.as_str().and_then(|text| text.strip_suffix('%'));
    match percent.and_then(|digits| digits.parse::<f64>().ok()) {
        Some(percent) => round(percent * total as f64 / 100.0) as i64,
        None => count(amount),
    }
}

pub fn has_condition(status: &Value, kind: &str, state: &str) -> bool {
    object::items(status, "/conditions")
        .iter()
        .any(|condition| condition["type"] == kind && condition["status"] == state)
}
