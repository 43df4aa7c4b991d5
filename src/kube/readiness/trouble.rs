//! Says why a workload's pods are not ready, and whether waiting can help. Nothing here does any
//! I/O.

use crate::manifest::{Object, object};
use jiff::Timestamp;
use serde_json::Value;

/// Whether waiting can help. The variants are ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outlook {
    /// Something else may still fix it, such as a new node or a Secret that is being created.
    MayPass,
    /// A container is in a crash loop, or its image cannot be pulled. Kubernetes keeps trying, and
    /// seldom succeeds.
    Failing,
    /// Only a change of the object can fix it.
    Hopeless,
}

#[derive(Clone, Debug)]
pub struct Trouble {
    pub message: String,
    pub outlook: Outlook,
    /// The `kubectl logs` command for a container that has run.
    pub logs: Option<String>,
    /// When the container last crashed.
    pub crashed_at: Option<Timestamp>,
}

/// Returns the worst trouble of the workload `live` and of its updated, unready `pods`.
pub fn worst(live: &Object, pods: &[Object]) -> Option<Trouble> {
    let has_failed = live["status"]["phase"] == "Failed" && live.kind() == "Pod"
        || super::predicates::has_failed(live);
    let all = of_conditions(live)
        .into_iter()
        .chain(pods.iter().flat_map(of_pod));
    let worst = all.max_by_key(|trouble| (trouble.outlook, trouble.logs.is_some()))?;
    Some(Trouble {
        outlook: if has_failed {
            Outlook::Hopeless
        } else {
            worst.outlook
        },
        ..worst
    })
}

pub fn of_pod(pod: &Object) -> Vec<Trouble> {
    let containers = ["/status/initContainerStatuses", "/status/containerStatuses"];
    let containers = containers
        .into_iter()
        .flat_map(|list| object::items(pod, list));
    let mut troubles = of_conditions(pod);
    troubles.extend(
        containers
            .filter_map(|status| of_container(pod, status))
            .take(3),
    );
    troubles
}

/// Returns the troubles in the object's conditions, such as a quota that keeps pods from being
/// created.
pub fn of_conditions(object: &Object) -> Vec<Trouble> {
    let conditions = object::items(object, "/status/conditions").iter();
    let failed = conditions.filter(|condition| match object::text(condition, "/type") {
        "Failed" | "ReplicaFailure" => condition["status"] == "True",
        "PodScheduled" | "Progressing" => condition["status"] == "False",
        _ => false,
    });
    let trouble = |condition| Trouble {
        message: reason(condition),
        outlook: Outlook::MayPass,
        logs: None,
        crashed_at: None,
    };
    failed.map(trouble).collect()
}

/// Returns a container's trouble. Its termination message is left out, since that may be the end of
/// its log and hold secrets.
fn of_container(pod: &Object, status: &Value) -> Option<Trouble> {
    let exit = |state: &Value| {
        let ended = &state["terminated"];
        let code = ended["exitCode"].as_i64().filter(|code| *code != 0)?;
        Some(format!(
            "exit code {code} ({})",
            object::text(ended, "/reason")
        ))
    };
    let (state, waiting) = (&status["state"], &status["state"]["waiting"]);
    let why = object::text(waiting, "/reason");
    let now = match exit(state) {
        Some(ended) => ended,
        None if status["ready"] == true || why == "PodInitializing" => {
            return None;
        }
        None if waiting.is_object() => reason(waiting),
        None if state["running"].is_object() => "running, but not ready".to_owned(),
        None => return None,
    };
    let before = exit(&status["lastState"]).map(|before| format!("; before that, {before}"));
    let name = object::text(status, "/name");
    let logs = format!(
        "kubectl logs -n {} {} -c {name}",
        pod.namespace_or(""),
        pod.name()
    );
    Some(Trouble {
        outlook: match why {
            "InvalidImageName" | "ErrImageNeverPull" => Outlook::Hopeless,
            "CrashLoopBackOff" | "ErrImagePull" | "ImagePullBackOff" => Outlook::Failing,
            _ => Outlook::MayPass,
        },
        logs: match waiting.is_object() {
            true => (before.is_some() || why == "CrashLoopBackOff")
                .then(|| format!("{logs} --previous")),
            false => Some(logs),
        },
        crashed_at: object::text(status, "/lastState/terminated/finishedAt")
            .parse()
            .ok(),
        message: format!("container {name}: {now}{}", before.unwrap_or_default()),
    })
}

/// Joins the reason and the message of a condition, an event or a waiting container.
pub fn reason(report: &Value) -> String {
    let parts = ["/reason", "/message"].map(|part| object::text(report, part));
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(": ")
}

/// Whether the pod was made from the workload's present template. `replica_sets` are a Deployment's.
pub fn is_updated(pod: &Object, workload: &Object, replica_sets: &[Object]) -> bool {
    match workload.kind() {
        "Deployment" if super::predicates::has_old_pods(workload) => {
            let newest = replica_sets
                .iter()
                .find(|set| super::predicates::is_newest_of(workload, set));
            newest
                .is_some_and(|set| set.label("pod-template-hash") == pod.label("pod-template-hash"))
        }
        "StatefulSet" => {
            pod.label("controller-revision-hash") == workload["status"]["updateRevision"].as_str()
        }
        "DaemonSet" => {
            pod.label("pod-template-generation")
                == workload.annotation("deprecated.daemonset.template.generation")
        }
        _ => true,
    }
}
