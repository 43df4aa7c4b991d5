//! Tiller as a release sees it: whether it can take work now, and since when.

use super::diagnosis::Fault;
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

/// Tiller gets this long to come out of a back-off, whose first after a crash lasts ten seconds.
const GRACE: Duration = Duration::from_secs(15);

/// What Helm would find, if it connected now.
#[derive(Debug, PartialEq, Eq)]
pub enum Readiness {
    /// Also if nothing can be seen, since Helm then says what is wrong.
    Serving,
    /// A pod serves, but is about to stop, and would take the work with it.
    Replacing,
    Starting,
    /// It will not start by itself.
    Stuck(Fault),
}

/// Waits for a Tiller that is starting or restarting. At the deadline, a pod that serves will do.
pub fn wait_until_serving(cluster: &Cluster, home: &str, deadline: &Deadline) -> Result<()> {
    let (mut last, mut grace) = (Readiness::Serving, None);
    deadline.poll(|| {
        last = readiness(cluster, home)?;
        let what = match &last {
            Readiness::Serving => return Ok(Poll::Ready(())),
            Readiness::Replacing => "to restart".to_owned(),
            Readiness::Starting => "to start".to_owned(),
            Readiness::Stuck(_) if grace.get_or_insert(Deadline::after(GRACE)).passed() => {
                return Ok(Poll::Ready(()));
            }
            Readiness::Stuck(fault) => format!("to start ({})", fault.cause),
        };
        Ok(Poll::Waiting(format!("Tiller in {home} {what}")))
    })?;
    match last {
        Readiness::Serving | Readiness::Replacing => Ok(()),
        Readiness::Stuck(Fault { cause, remedy }) => Err(failure(
            format!("Tiller in {home} is not ready: {cause}"),
            remedy,
        )),
        Readiness::Starting => Err(failure(
            format!(
                "Tiller in {home} is not ready after {}s",
                deadline.length().as_secs()
            ),
            format!(
                "see why with `kubectl -n {home} describe pods -l {SELECTOR}`, or raise `timeout`"
            ),
        )),
    }
}

pub fn readiness(cluster: &Cluster, home: &str) -> Result<Readiness> {
    let tiller = unless_forbidden(Installed::find(cluster, home))?.flatten();
    let Some(pods) = pods(cluster, home)? else {
        return Ok(Readiness::Serving);
    };
    let dead_end = match &tiller {
        Some(tiller) if !tiller.is_rolled_out() => wait::dead_end(cluster, tiller)?,
        _ => None,
    };
    Ok(judge(tiller.as_ref(), &pods, dead_end))
}

fn judge(tiller: Option<&Installed>, pods: &[Object], dead_end: Option<Fault>) -> Readiness {
    let mut ready = pods.iter().filter(|pod| pod_is_ready(pod)).peekable();
    if ready.peek().is_none() {
        return match dead_end {
            Some(fault) => Readiness::Stuck(fault),
            None if tiller.is_none() && pods.is_empty() => Readiness::Serving,
            None => Readiness::Starting,
        };
    }
    let rolls_on = |tiller: &Installed| {
        let mut conditions = items(&tiller.deployment, "/status/conditions").iter();
        let has_stalled = conditions.any(|it| it["reason"] == "ProgressDeadlineExceeded");
        !tiller.is_rolled_out() && !has_stalled && dead_end.is_none()
    };
    match ready.any(Object::is_terminating) || tiller.is_some_and(rolls_on) {
        true => Readiness::Replacing,
        false => Readiness::Serving,
    }
}

/// Whether every Tiller process that could have begun work at that time has ended. False if that
/// cannot be seen.
pub fn has_restarted_since(cluster: &Cluster, home: &str, begun: Timestamp) -> Result<bool> {
    Ok(match pods(cluster, home)? {
        None => false,
        Some(pods) if pods.is_empty() => belongs_in(cluster, home)?,
        Some(pods) => pods.iter().all(|pod| !ran_at(pod, begun)),
    })
}

/// Whether a Tiller is installed there, or tillerman installed one that has been deleted.
pub fn belongs_in(cluster: &Cluster, home: &str) -> Result<bool> {
    let exists = |resource: &Resource, name| {
        unless_forbidden(cluster.get(resource, home, name)).map(|it| it.flatten().is_some())
    };
    Ok(exists(&Resource::DEPLOYMENT, NAME)? || exists(&Resource::CONFIG_MAP, state::NAME)?)
}

/// The time in a record and a container's start come from the same node's clock, if that container
/// wrote the record. A start is rounded down, which errs towards "it may have".
fn ran_at(pod: &Object, time: Timestamp) -> bool {
    let containers = items(pod, "/status/containerStatuses").iter();
    let named = containers.clone().find(|it| it["name"] == "tiller");
    let mut own = containers.filter(|it| named.is_none_or(|named| named == *it));
    own.any(|container| {
        let started = text(container, "/state/running/startedAt").parse::<Timestamp>();
        container["state"]["running"].is_object() && !started.is_ok_and(|started| started > time)
    })
}

/// Changes whenever one of Tiller's containers starts or stops.
pub fn processes(cluster: &Cluster, home: &str) -> Result<Vec<Value>> {
    let pods = pods(cluster, home)?.into_iter().flatten();
    Ok(pods
        .map(|pod| pod["status"]["containerStatuses"].clone())
        .collect())
}

fn pods(cluster: &Cluster, home: &str) -> Result<Option<Vec<Object>>> {
    unless_forbidden(cluster.list(&Resource::POD, Some(home), &Query::labelled(SELECTOR)))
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
        let fault = || Fault {
            cause: "ErrImagePull".into(),
            remedy: String::new(),
        };
        for (tiller, pods, dead_end, expected) in [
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
            assert_eq!(judge(tiller, &pods, dead_end), expected, "{pods:?}");
        }
    }
}
