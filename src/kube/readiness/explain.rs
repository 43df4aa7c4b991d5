//! The lines of a timeout error: what the pods and the events say.

use super::{Unready, members, predicates};
use crate::base::{parallel, secret, text};
use crate::kube::{Cluster, Query, Resource};
use crate::manifest::Object;
use crate::manifest::object;
use serde_json::Value;

const OBJECTS: usize = 5;
const PODS: usize = 2;
const EVENTS: usize = 3;
const CHARACTERS: usize = 300;

/// Each object's own line, with details indented below it. What cannot be read is left out.
pub fn explain(cluster: &Cluster, unready: &[Unready]) -> Vec<String> {
    let (first, rest) = unready.split_at(unready.len().min(OBJECTS));
    let mut lines = parallel::map(first, OBJECTS, |one| {
        let details = one.object.iter().flat_map(|live| details(cluster, live));
        let indented = details.map(|line| format!("  {}", abridged(&line)));
        Vec::from_iter([one.to_string()].into_iter().chain(indented))
    })
    .concat();
    if !rest.is_empty() {
        let labels = rest.iter().map(|one| &one.label);
        lines.push(format!(
            "also not ready: {}",
            text::some_of(labels, OBJECTS)
        ));
    }
    lines
}

fn details(cluster: &Cluster, live: &Object) -> Vec<String> {
    let mut lines = match live["kind"] == "Pod" {
        true => pod_reasons(live),
        false => failed_conditions(live),
    };
    lines.extend(events(cluster, live));
    let pods = members(live).map(|query| first_page(cluster, &Resource::POD, live, &query));
    let mut pods = pods.unwrap_or_default();
    pods.retain(|pod| {
        !predicates::has_condition(&pod["status"], "Ready", "True")
            && pod["status"]["phase"] != "Succeeded"
            && !pod.is_terminating()
    });
    pods.sort_by_key(|pod| std::cmp::Reverse(pod.created()));
    for pod in pods.iter().take(PODS) {
        let said = pod_reasons(pod).into_iter().chain(events(cluster, pod));
        lines.extend(said.map(|line| format!("pod {}: {line}", pod.name())));
    }
    if pods.len() > PODS {
        lines.push(format!(
            "and {}",
            text::count(pods.len() - PODS, "more pod")
        ));
    }
    lines
}

fn first_page(
    cluster: &Cluster,
    resource: &Resource,
    beside: &Object,
    query: &Query,
) -> Vec<Object> {
    // The events of a cluster-wide object are kept in `default`.
    let namespace = beside.namespace_or("default");
    let page = cluster.page(resource, Some(namespace), query, None);
    page.map(|page| page.items).unwrap_or_default()
}

/// Such as a quota that keeps pods from being made.
fn failed_conditions(object: &Object) -> Vec<String> {
    let conditions = object::items(object, "/status/conditions").iter();
    let failed = conditions.filter(|condition| match object::text(condition, "/type") {
        "Failed" | "ReplicaFailure" => condition["status"] == "True",
        "PodScheduled" | "Progressing" => condition["status"] == "False",
        _ => false,
    });
    failed.map(reason).collect()
}

pub(super) fn pod_reasons(pod: &Object) -> Vec<String> {
    let mut reasons = failed_conditions(pod);
    let containers = ["/status/initContainerStatuses", "/status/containerStatuses"];
    let containers = containers
        .into_iter()
        .flat_map(|list| object::items(pod, list));
    reasons.extend(containers.filter_map(container_reason).take(3));
    if reasons.is_empty() {
        reasons.push(object::text(pod, "/status/phase").to_owned());
    }
    reasons
}

fn container_reason(status: &Value) -> Option<String> {
    // A container's own last words are left out: they may be its log.
    let exit = |state: &Value| {
        let ended = &state["terminated"];
        let code = ended["exitCode"].as_i64().filter(|code| *code != 0)?;
        Some(format!(
            "exit code {code} ({})",
            object::text(ended, "/reason")
        ))
    };
    let (state, waiting) = (&status["state"], &status["state"]["waiting"]);
    let mut words = match exit(state) {
        Some(ended) => ended,
        None if status["ready"] == true || waiting["reason"] == "PodInitializing" => return None,
        None if waiting.is_object() => reason(waiting),
        None if state["running"].is_object() => "running, but not ready".to_owned(),
        None => return None,
    };
    if let Some(before) = exit(&status["lastState"]) {
        words.push_str(&format!("; before that, {before}"));
    }
    Some(format!(
        "container {}: {words}",
        object::text(status, "/name")
    ))
}

/// The last few, warnings before all others.
fn events(cluster: &Cluster, about: &Object) -> Vec<String> {
    let query = Query {
        fields: Some(format!(
            "involvedObject.uid={}",
            about.uid().unwrap_or_default()
        )),
        ..Query::default()
    };
    let mut events = first_page(cluster, &Resource::EVENT, about, &query);
    events.sort_by_key(|event| {
        let times = ["/lastTimestamp", "/eventTime"].map(|time| object::text(event, time));
        (
            event["type"] == "Warning",
            times.into_iter().max().map(str::to_owned),
        )
    });
    let recent = events.iter().skip(events.len().saturating_sub(EVENTS));
    recent
        .map(|event| format!("event {}", reason(event)))
        .collect()
}

fn reason(report: &Value) -> String {
    let parts = ["/reason", "/message"].map(|part| object::text(report, part));
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(": ")
}

/// Hides first, since half a secret would not be recognised.
fn abridged(line: &str) -> String {
    text::abridge(&secret::hide_fragments(line).replace('\n', " "), CHARACTERS)
}
