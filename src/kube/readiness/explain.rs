//! The lines of a timeout error: what the pods and the events say.

use super::{Unready, trouble};
use crate::base::{parallel, secret, text};
use crate::kube::{Cluster, Query, Resource};
use crate::manifest::{Object, object};

const OBJECTS: usize = 5;
const PODS: usize = 2;
const EVENTS: usize = 3;
const CHARACTERS: usize = 300;

/// Returns a line for each unready object, with details indented below it. Details that cannot be
/// read are left out.
pub fn explain(cluster: &Cluster, unready: &[Unready]) -> Vec<String> {
    let (first, rest) = unready.split_at(unready.len().min(OBJECTS));
    let lines_of = |one: &Unready| {
        let heading = format!("{}: {}", one.label, one.shortfall);
        let indented = details(cluster, one)
            .into_iter()
            .map(|line| format!("  {}", abridged(&line)));
        Vec::from_iter([heading].into_iter().chain(indented))
    };
    let mut lines = parallel::map(first, OBJECTS, lines_of).concat();
    if !rest.is_empty() {
        let labels = rest.iter().map(|one| &one.label);
        lines.push(format!(
            "also not ready: {}",
            text::some_of(labels, OBJECTS)
        ));
    }
    lines
}

fn details(cluster: &Cluster, Unready { object, pods, .. }: &Unready) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(workload) = object.as_ref().filter(|live| live.kind() != "Pod") {
        lines.extend(
            trouble::of_conditions(workload)
                .into_iter()
                .map(|each| each.message),
        );
        lines.extend(events(cluster, workload));
    }
    for pod in pods.iter().take(PODS) {
        let mut said = Vec::from_iter(trouble::of_pod(pod).into_iter().map(|each| each.message));
        if said.is_empty() {
            said.push(object::text(pod, "/status/phase").to_owned());
        }
        said.extend(events(cluster, pod));
        lines.extend(
            said.iter()
                .map(|line| format!("pod {}: {line}", pod.name())),
        );
    }
    if pods.len() > PODS {
        lines.push(format!(
            "and {}",
            text::count(pods.len() - PODS, "more pod")
        ));
    }
    lines
}

/// Returns the object's last few events, and prefers warnings.
fn events(cluster: &Cluster, about: &Object) -> Vec<String> {
    let query = Query {
        fields: Some(format!(
            "involvedObject.uid={}",
            about.uid().unwrap_or_default()
        )),
        ..Query::default()
    };
    // The events of a cluster-scoped object are kept in the namespace `default`.
    let page = cluster.page(
        &Resource::EVENT,
        Some(about.namespace_or("default")),
        &query,
        None,
    );
    let mut events: Vec<Object> = page.map(|page| page.items).unwrap_or_default();
    events.sort_by_key(|event| {
        let times = ["/lastTimestamp", "/eventTime"].map(|time| object::text(event, time));
        (
            event["type"] == "Warning",
            times.into_iter().max().map(str::to_owned),
        )
    });
    let recent = events.iter().skip(events.len().saturating_sub(EVENTS));
    recent
        .map(|event| format!("event {}", trouble::reason(event)))
        .collect()
}

/// Hides secrets before it cuts the line, since half a secret would not be recognised.
fn abridged(line: &str) -> String {
    text::abridge(&secret::hide_fragments(line).replace('\n', " "), CHARACTERS)
}
