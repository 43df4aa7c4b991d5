//! Which of a release's objects are not ready, and why.

mod explain;
mod predicates;
#[cfg(test)]
mod tests;

pub use explain::explain;
pub use predicates::is_awaited;

use super::live::{self, Live};
use super::{Cluster, Query, Resource, unless_forbidden};
use crate::manifest;
use crate::manifest::Object;
use crate::manifest::{Document, object};
use anyhow::Result;
use serde_json::Value;
use std::fmt;

#[derive(Clone)]
pub struct Unready {
    label: String,
    shortfall: String,
    /// `None` if it does not exist.
    object: Option<Object>,
}

impl fmt::Display for Unready {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.label, self.shortfall)
    }
}

/// What Helm 3's `--wait` would still wait for. An object that may not be read is passed over.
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
    let mut unready = Vec::new();
    for (id, live) in ids.iter().zip(live::fetch(cluster, &wanted)?) {
        let (shortfall, object) = match live {
            Live::Found(_, object) => (
                predicates::shortfall(&object, &replica_sets(cluster, &object)?),
                Some(object),
            ),
            // A finished Job may have been cleaned up.
            Live::Missing(_) if id.kind != "Job" => (Some("not found".to_owned()), None),
            _ => continue,
        };
        unready.extend(shortfall.map(|shortfall| Unready {
            label: manifest::label(id, namespace),
            shortfall,
            object,
        }));
    }
    Ok(unready)
}

fn replica_sets(cluster: &Cluster, deployment: &Object) -> Result<Vec<Object>> {
    let Some(query) = members(deployment).filter(|_| predicates::has_old_pods(deployment)) else {
        return Ok(Vec::new());
    };
    let sets = cluster.list(&Resource::REPLICA_SET, deployment.namespace(), &query);
    Ok(unless_forbidden(sets)?.unwrap_or_default())
}

/// Selects a workload's pods and replica sets.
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
