//! Waiting for Tiller to be ready, or to be gone.

use super::diagnosis::TillerProblem;
use super::installed::{AccountStatus, Installed, NAME, SELECTOR, image, pod_is_ready};
use super::steps::ObjectChange;
use crate::base::deadline::{Deadline, Poll};
use crate::base::error::failure;
use crate::base::phrases;
use crate::base::text::some_of;
use crate::kube::{Cluster, Query, Resource, readiness, unless_forbidden};
use crate::manifest::Document;
use crate::manifest::Object;
use crate::manifest::object::{items, text};
use anyhow::{Context, Result};
use serde_json::Value;
use std::time::Duration;

/// How long a problem must last before the wait gives up, since the status may be from before someone fixed it.
const GRACE: Duration = Duration::from_secs(5);

pub fn until_ready(cluster: &Cluster, namespace: &str) -> Result<Installed> {
    let deadline = Deadline::after(cluster.timeout());
    let find =
        || Installed::find(cluster, namespace)?.context("Tiller's Deployment has been deleted");
    let mut grace = None;
    let outcome = deadline.poll(|| {
        let tiller = find()?;
        let Some(lacking) = shortfall(&tiller) else {
            return Ok(Poll::Ready(tiller));
        };
        let Some(TillerProblem { cause, remedy }) = blocker(cluster, &tiller)? else {
            grace = None;
            return Ok(Poll::Waiting(format!("Tiller in {namespace}: {lacking}")));
        };
        if grace.get_or_insert(Deadline::after(GRACE)).passed() || deadline.passed() {
            let cause = format!("Tiller in {namespace} will not become ready: {cause}");
            return Err(failure(cause, remedy));
        }
        Ok(Poll::Waiting(format!("Tiller in {namespace}: {cause}")))
    })?;
    let lacking = match outcome {
        Poll::Ready(tiller) => return Ok(tiller),
        Poll::Waiting(lacking) => lacking,
    };
    let deployment = [Document {
        list: None,
        source: None,
        object: find()?.deployment,
    }];
    let unready = readiness::unready(cluster, &deployment, namespace, false)?;
    let mut lines = vec![format!(
        "not ready after {}s: {lacking}",
        deadline.length().as_secs()
    )];
    lines.extend(readiness::explain(cluster, &unready));
    Err(failure(
        lines.join("\n"),
        "fix the cause, or raise `timeout`",
    ))
}

fn shortfall(tiller: &Installed) -> Option<String> {
    if tiller.is_rolled_out() {
        let mut pods = tiller.pods.iter();
        let old = pods.any(|pod| pod.is_terminating() && pod_is_ready(pod));
        return old.then(|| "an old pod, which Helm might still choose, is stopping".to_owned());
    }
    let number = |pointer| tiller.deployment.pointer(pointer).and_then(Value::as_u64);
    let [wanted, all, new, ready] = [
        "/spec/replicas",
        "/status/replicas",
        "/status/updatedReplicas",
        "/status/readyReplicas",
    ]
    .map(|pointer| number(pointer).unwrap_or(0));
    let ready = ready.saturating_sub(all.saturating_sub(new));
    Some(format!("{ready} of {wanted} new pods ready"))
}

/// The ReplicaSet of the present template, or a null object. The problems of older ReplicaSets no longer matter.
fn newest_set(cluster: &Cluster, tiller: &Installed) -> Result<Object> {
    const REVISION: &str = "deployment.kubernetes.io/revision";
    let deployment = &tiller.deployment;
    if deployment["status"]["observedGeneration"] != deployment["metadata"]["generation"] {
        return Ok(Object::default());
    }
    let query = Query::labelled(SELECTOR);
    let sets = cluster.list(&Resource::REPLICA_SET, Some(&tiller.namespace), &query);
    let mut sets = unless_forbidden(sets)?.into_iter().flatten();
    let newest = sets.find(|set| {
        is_owned_by(set, deployment) && set.annotation(REVISION) == deployment.annotation(REVISION)
    });
    Ok(newest.unwrap_or_default())
}

fn is_owned_by(object: &Object, owner: &Object) -> bool {
    let mut owners = items(object, "/metadata/ownerReferences").iter();
    owners.any(|each| each["uid"].as_str() == owner.uid())
}

/// A problem that keeps Tiller from starting, and that will not go away by itself.
pub fn blocker(cluster: &Cluster, tiller: &Installed) -> Result<Option<TillerProblem>> {
    if tiller.account == AccountStatus::Missing || tiller.deployment["spec"]["replicas"] == 0 {
        return Ok(tiller.diagnose().into_iter().next());
    }
    let set = &newest_set(cluster, tiller)?;
    let pods = tiller.pods.iter().filter(|pod| is_owned_by(pod, set));
    let lists = ["/status/initContainerStatuses", "/status/containerStatuses"];
    let mut containers = pods.flat_map(|pod| lists.into_iter().flat_map(|list| items(pod, list)));
    let stuck = containers.find_map(|container| stuck_container(tiller, container));
    Ok(stuck.or_else(|| refused_pods(tiller, set)))
}

fn stuck_container(tiller: &Installed, container: &Value) -> Option<TillerProblem> {
    let reason = text(container, "/state/waiting/reason");
    let remedy = match reason {
        "ErrImagePull" | "ImagePullBackOff" if image::is_gone(&tiller.image) => {
            image::moved_hint(&tiller.image)
        }
        "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" => {
            "check `version` or `image`, and `image_pull_secrets`".to_owned()
        }
        "InvalidImageName" => "correct `image`".to_owned(),
        "CrashLoopBackOff" | "CreateContainerConfigError" => format!(
            "see `kubectl -n {} logs -l {SELECTOR}`, and check `tls` and `patch`",
            tiller.namespace
        ),
        _ => return None,
    };
    let cause = format!("{reason}: {}", text(container, "/state/waiting/message"));
    Some(TillerProblem { cause, remedy })
}

fn refused_pods(tiller: &Installed, set: &Value) -> Option<TillerProblem> {
    let mut conditions = items(set, "/status/conditions").iter();
    let cause = text(
        conditions.find(|it| it["type"] == "ReplicaFailure")?,
        "/message",
    );
    // These refusals pass: an account soon gets its token, a quota soon gets its status, and a terminating pod frees
    // its share.
    let passing = ["service account", "status unknown for quota"];
    let passes = phrases::any_in(cause, &passing) || tiller.pods.iter().any(Object::is_terminating);
    let refused = phrases::any_in(cause, &["forbidden", "denied", "invalid"]);
    let remedy = match cause.contains("quota") {
        true => "raise the quota, or set `resources` to fit it",
        false => "meet that rule with `resources` or `patch`",
    };
    (refused && !passes).then(|| TillerProblem {
        cause: cause.to_owned(),
        remedy: remedy.to_owned(),
    })
}

/// An object counts as gone when it is absent, or when an object with another UID has its name.
pub fn until_gone(cluster: &Cluster, deleted: &[ObjectChange]) -> Result<()> {
    let deadline = Deadline::after(cluster.timeout());
    let outcome = deadline.poll(|| {
        for ObjectChange { id, live, .. } in deleted {
            let now = cluster.get(&id.kind.resource(), id.namespace_or_empty(), &id.name)?;
            if let Some(now) = now.filter(|now| live.iter().any(|it| it.uid() == now.uid())) {
                let finalizers = some_of(now.finalizers(), 5);
                return Ok(Poll::Waiting(format!(
                    "{id} to go, which has the finalizers: {finalizers}"
                )));
            }
        }
        Ok(Poll::Ready(()))
    })?;
    let remedy = "see to the controller that owns that finalizer, and destroy again";
    give_up_unless_ready(outcome, &deadline, remedy)
}

/// Waits for the pods of a deleted Deployment, which go on serving until Kubernetes deletes them.
pub fn until_stopped(cluster: &Cluster, tiller: &Installed) -> Result<()> {
    let deadline = Deadline::after(cluster.timeout());
    let outcome = deadline.poll(|| {
        for pod in &tiller.pods {
            let mut owners = items(pod, "/metadata/ownerReferences").iter();
            if !owners.any(|owner| text(owner, "/name").starts_with(NAME)) {
                continue;
            }
            let name = pod.name();
            let now = unless_forbidden(cluster.get(&Resource::POD, &tiller.namespace, name))?;
            if now.flatten().is_some_and(|it| !it.is_terminating()) {
                return Ok(Poll::Waiting(format!("Tiller's pod {name} to stop")));
            }
        }
        Ok(Poll::Ready(()))
    })?;
    let remedy = "find out what keeps the cluster from deleting it, or delete it yourself";
    give_up_unless_ready(outcome, &deadline, remedy)
}

fn give_up_unless_ready(outcome: Poll<()>, deadline: &Deadline, remedy: &str) -> Result<()> {
    let Poll::Waiting(what) = outcome else {
        return Ok(());
    };
    let seconds = deadline.length().as_secs();
    let cause = format!("gave up after {seconds}s waiting for {what}");
    Err(failure(cause, remedy))
}
