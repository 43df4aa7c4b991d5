//! Which of a release's objects are not ready, and why.

mod explain;
mod predicates;
#[cfg(test)]
mod tests;
mod trouble;

pub use explain::explain;
pub use trouble::{Outlook, Trouble};

use super::live::{self, Live};
use super::{Cluster, Query, Resource, unless_forbidden};
use crate::base::{parallel, secret, text};
use crate::manifest::{self, Document, Object, merge, object};
use crate::values::PathStep;
use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;
use std::fmt;

#[derive(Clone, Default)]
pub struct Unready {
    label: String,
    shortfall: String,
    /// This is the live object, or `None` if it does not exist.
    object: Option<Object>,
    /// These are the object's updated pods that are not ready, the newest first.
    pods: Vec<Object>,
    pub trouble: Option<Trouble>,
    /// The object has the manifest's pod template, and its controller has observed that.
    is_current: bool,
}

impl Unready {
    pub fn created(&self) -> Option<Timestamp> {
        self.object.as_ref()?.created()
    }

    /// Says whether waiting can help. A crash before `since` is ignored, since the change that is
    /// being applied may fix it.
    pub fn outlook(&self, since: Option<Timestamp>) -> Outlook {
        let is_news = |trouble: &&Trouble| {
            self.is_current && (trouble.crashed_at.is_none() || trouble.crashed_at >= since)
        };
        self.trouble
            .as_ref()
            .filter(is_news)
            .map_or(Outlook::MayPass, |trouble| trouble.outlook)
    }
}

impl fmt::Display for Unready {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.label, self.shortfall)?;
        if let Some(Trouble { message, logs, .. }) = &self.trouble {
            write!(
                f,
                ": {}",
                text::abridge(&secret::hide_fragments(message), 160)
            )?;
            logs.iter()
                .try_for_each(|command| write!(f, " (see `{command}`)"))?;
        }
        Ok(())
    }
}

/// Lists the objects that Helm 3's `--wait` would still wait for. An object that may not be read is
/// skipped.
pub fn unready(
    cluster: &Cluster,
    documents: &[Document],
    namespace: &str,
    jobs: bool,
) -> Result<Vec<Unready>> {
    let (ids, wanted): (Vec<_>, Vec<_>) = documents
        .iter()
        .filter_map(|Document { object, .. }| {
            Some((manifest::locate(object, namespace)?, (object, namespace)))
        })
        .filter(|(id, _)| predicates::is_awaited(&id.group, &id.kind) && (jobs || id.kind != "Job"))
        .unzip();
    let found = Vec::from_iter(ids.iter().zip(&wanted).zip(live::fetch(cluster, &wanted)?));
    let unready = parallel::map(&found, 8, |((id, (declared, _)), live)| {
        let label = manifest::label(id, namespace);
        match live {
            Live::Found(_, live) => examine(cluster, label, declared, live),
            // A finished Job may have been cleaned up.
            Live::Missing if id.kind != "Job" => Ok(Some(Unready {
                label,
                shortfall: "not found".to_owned(),
                ..Unready::default()
            })),
            _ => Ok(None),
        }
    });
    unready.into_iter().filter_map(Result::transpose).collect()
}

fn examine(
    cluster: &Cluster,
    label: String,
    declared: &Object,
    live: &Object,
) -> Result<Option<Unready>> {
    let replica_sets = replica_sets(cluster, live)?;
    let Some(shortfall) = predicates::shortfall(live, &replica_sets) else {
        return Ok(None);
    };
    let mut pods = match members(live) {
        // If the pods cannot be read, the object is still reported, only without a cause.
        Some(query) => cluster
            .page(&Resource::POD, live.namespace(), &query, None)
            .map(|page| page.items)
            .unwrap_or_default(),
        None => Vec::from_iter((live.kind() == "Pod").then(|| live.clone())),
    };
    pods.retain(|pod| {
        let is_done = predicates::has_condition(&pod["status"], "Ready", "True")
            || pod["status"]["phase"] == "Succeeded";
        !is_done && !pod.is_terminating() && trouble::is_updated(pod, live, &replica_sets)
    });
    pods.sort_by_key(|pod| std::cmp::Reverse(pod.created()));
    let is_in_pod = |steps: &[PathStep]| {
        steps.iter().any(
            |step| matches!(step, PathStep::Key(key) if key == "template" || key == "containers"),
        )
    };
    let has_template = !merge::drift(declared, live)
        .iter()
        .any(|field| is_in_pod(field.path.steps()));
    Ok(Some(Unready {
        label,
        shortfall,
        trouble: trouble::worst(live, &pods),
        is_current: has_template
            && (matches!(live.kind(), "Job" | "Pod") || predicates::unobserved(live).is_none()),
        object: Some(live.clone()),
        pods,
    }))
}

fn replica_sets(cluster: &Cluster, deployment: &Object) -> Result<Vec<Object>> {
    let Some(query) = members(deployment).filter(|_| predicates::has_old_pods(deployment)) else {
        return Ok(Vec::new());
    };
    let sets = cluster.list(&Resource::REPLICA_SET, deployment.namespace(), &query);
    Ok(unless_forbidden(sets)?.unwrap_or_default())
}

/// Returns the query for a workload's pods and replica sets.
fn members(workload: &Object) -> Option<Query> {
    let selector = &workload["spec"]["selector"];
    let labels = match workload["kind"].as_str()? {
        "ReplicationController" => selector,
        "PersistentVolumeClaim" | "Service" => return None,
        _ => &selector["matchLabels"],
    };
    let labels = labels.as_object().into_iter().flatten();
    let equalities = labels.filter_map(|(key, value)| Some(format!("{key}={}", value.as_str()?)));
    let expressions = object::items(selector, "/matchExpressions")
        .iter()
        .map(|expression| {
            let key = object::text(expression, "/key");
            let values = object::items(expression, "/values")
                .iter()
                .filter_map(Value::as_str);
            match object::text(expression, "/operator") {
                "Exists" => key.to_owned(),
                "DoesNotExist" => format!("!{key}"),
                operator => format!(
                    "{key} {} ({})",
                    operator.to_lowercase(),
                    Vec::from_iter(values).join(",")
                ),
            }
        });
    let terms = Vec::from_iter(equalities.chain(expressions));
    (!terms.is_empty()).then(|| Query::labelled(terms.join(",")))
}
