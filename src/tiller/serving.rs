//! Tiller as a release sees it: whether it can take work now, and since when.

use super::diagnosis::TillerProblem;
use super::installed::{Installed, NAME, SELECTOR, pod_is_ready};
use super::{state, wait};
use crate::base::deadline::{Deadline, Poll};
use crate::base::error::failure;
use crate::kube::{Cluster, Query, Resource, unless_forbidden};
use crate::manifest::Object;
use crate::manifest::object::{items, text};
use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;
use std::time::Duration;

/// How long Tiller gets to recover from a crash. Kubernetes waits ten seconds before the first restart.
const GRACE: Duration = Duration::from_secs(15);

/// What Helm would find, if it connected now.
#[derive(Debug, PartialEq, Eq)]
pub enum Readiness {
    /// Tiller serves, or this user cannot see it. In that case Helm will say what is wrong.
    Serving,
    /// A pod serves but is about to stop, which would interrupt an install or an upgrade.
    Replacing,
    Starting,
    /// Tiller will not start by itself.
    Stuck(TillerProblem),
}

/// Waits for a Tiller that is starting or restarting. At the deadline, a pod that serves will do.
pub fn wait_until_serving(cluster: &Cluster, namespace: &str, deadline: &Deadline) -> Result<()> {
    let (mut last, mut grace) = (Readiness::Serving, None);
    deadline.poll(|| {
        last = readiness(cluster, namespace)?;
        let what = match &last {
            Readiness::Serving => return Ok(Poll::Ready(())),
            Readiness::Replacing => "to restart".to_owned(),
            Readiness::Starting => "to start".to_owned(),
            Readiness::Stuck(_) if grace.get_or_insert(Deadline::after(GRACE)).passed() => {
                return Ok(Poll::Ready(()));
            }
            Readiness::Stuck(fault) => format!("to start ({})", fault.cause),
        };
        Ok(Poll::Waiting(format!("Tiller in {namespace} {what}")))
    })?;
    match last {
        Readiness::Serving | Readiness::Replacing => Ok(()),
        Readiness::Stuck(TillerProblem { cause, remedy }) => Err(failure(
            format!("Tiller in {namespace} is not ready: {cause}"),
            remedy,
        )),
        Readiness::Starting => Err(failure(
            format!(
                "Tiller in {namespace} is not ready after {}s",
                deadline.length().as_secs()
            ),
            format!(
                "see why with `kubectl -n {namespace} describe pods -l {SELECTOR}`, or raise `timeout`"
            ),
        )),
    }
}

pub fn readiness(cluster: &Cluster, namespace: &str) -> Result<Readiness> {
    let tiller = unless_forbidden(Installed::find(cluster, namespace))?.flatten();
    let Some(pods) = pods(cluster, namespace)? else {
        return Ok(Readiness::Serving);
    };
    let blocker = match &tiller {
        Some(tiller) if !tiller.is_rolled_out() => wait::blocker(cluster, tiller)?,
        _ => None,
    };
    Ok(judge(tiller.as_ref(), &pods, blocker))
}

fn judge(tiller: Option<&Installed>, pods: &[Object], blocker: Option<TillerProblem>) -> Readiness {
    let mut ready = pods.iter().filter(|pod| pod_is_ready(pod)).peekable();
    if ready.peek().is_none() {
        return match blocker {
            Some(fault) => Readiness::Stuck(fault),
            None if tiller.is_none() && pods.is_empty() => Readiness::Serving,
            None => Readiness::Starting,
        };
    }
    let rolls_on = |tiller: &Installed| {
        let mut conditions = items(&tiller.deployment, "/status/conditions").iter();
        let has_stalled = conditions.any(|it| it["reason"] == "ProgressDeadlineExceeded");
        !tiller.is_rolled_out() && !has_stalled && blocker.is_none()
    };
    match ready.any(Object::is_terminating) || tiller.is_some_and(rolls_on) {
        true => Readiness::Replacing,
        false => Readiness::Serving,
    }
}

/// Whether every Tiller process that could have begun work at that time has ended. False if that
/// cannot be seen.
pub fn has_restarted_since(cluster: &Cluster, namespace: &str, begun: Timestamp) -> Result<bool> {
    Ok(match pods(cluster, namespace)? {
        None => false,
        Some(pods) if pods.is_empty() => belongs_in(cluster, namespace)?,
        Some(pods) => pods.iter().all(|pod| !ran_at(pod, begun)),
    })
}

/// Whether a Tiller is installed there, or tillerman installed one that has been deleted.
pub fn belongs_in(cluster: &Cluster, namespace: &str) -> Result<bool> {
    let exists = |resource: &Resource, name| {
        unless_forbidden(cluster.get(resource, namespace, name)).map(|it| it.flatten().is_some())
    };
    Ok(exists(&Resource::DEPLOYMENT, NAME)? || exists(&Resource::CONFIG_MAP, state::NAME)?)
}

/// Whether the pod's Tiller container may have been running at `time`, which comes from a release record. Both times
/// are from the node's clock.
/// The start is rounded down to a second, so a doubt gives true.
fn ran_at(pod: &Object, time: Timestamp) -> bool {
    let containers = items(pod, "/status/containerStatuses").iter();
    let named = containers.clone().find(|it| it["name"] == "tiller");
    let mut own = containers.filter(|it| named.is_none_or(|named| named == *it));
    own.any(|container| {
        let started = text(container, "/state/running/startedAt").parse::<Timestamp>();
        container["state"]["running"].is_object() && !started.is_ok_and(|started| started > time)
    })
}

/// The statuses of Tiller's containers, which change whenever one starts or stops.
pub fn processes(cluster: &Cluster, namespace: &str) -> Result<Vec<Value>> {
    let pods = pods(cluster, namespace)?.into_iter().flatten();
    Ok(pods
        .map(|pod| pod["status"]["containerStatuses"].clone())
        .collect())
}

fn pods(cluster: &Cluster, namespace: &str) -> Result<Option<Vec<Object>>> {
    unless_forbidden(cluster.list(&Resource::POD, Some(namespace), &Query::labelled(SELECTOR)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn only_a_container_that_still_runs_from_before_may_be_at_work() {
        let begun = "2020-01-01T00:00:05.5Z".parse().unwrap();
        let ran = |state: Value| {
            let sidecar = json!({"name": "proxy", "state": {"running": {}}});
            let containers = json!([sidecar, {"name": "tiller", "state": state}]);
            ran_at(
                &json!({"status": {"containerStatuses": containers}}).into(),
                begun,
            )
        };
        assert!(ran(
            json!({"running": {"startedAt": "2020-01-01T00:00:05Z"}})
        ));
        assert!(ran(json!({"running": {}})));
        assert!(!ran(
            json!({"running": {"startedAt": "2020-01-01T00:00:06Z"}})
        ));
        assert!(!ran(json!({"waiting": {"reason": "CrashLoopBackOff"}})));
    }

    #[test]
    fn a_release_waits_for_what_will_pass() {
        let tiller = |replicas: u32| {
            let status = json!({"replicas": replicas, "updatedReplicas": 1, "readyReplicas": 1});
            Installed::read(json!({"spec": {"replicas": 1}, "status": status}).into())
        };
        let (settled, rolling) = (&tiller(1), &tiller(2));
        let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
        let mut stopping = ready.clone();
        stopping["metadata"] = json!({"deletionTimestamp": "2020-01-01T00:00:00Z"});
        let fault = || TillerProblem {
            cause: "ErrImagePull".into(),
            remedy: String::new(),
        };
        for (tiller, pods, blocker, expected) in [
            (None, vec![], None, Readiness::Serving),
            (None, vec![json!({})], None, Readiness::Starting),
            (Some(settled), vec![], None, Readiness::Starting),
            (Some(settled), vec![ready.clone()], None, Readiness::Serving),
            (
                Some(settled),
                vec![stopping, ready.clone()],
                None,
                Readiness::Replacing,
            ),
            (
                Some(rolling),
                vec![ready.clone()],
                None,
                Readiness::Replacing,
            ),
            (
                Some(rolling),
                vec![ready],
                Some(fault()),
                Readiness::Serving,
            ),
            (
                Some(rolling),
                vec![],
                Some(fault()),
                Readiness::Stuck(fault()),
            ),
        ] {
            let pods = Vec::from_iter(pods.into_iter().map(Object::from));
            assert_eq!(judge(tiller, &pods, blocker), expected, "{pods:?}");
        }
    }
}
