//! Connects a command to its cluster, and handles a cluster that is unreachable, still starting or
//! the wrong one.

use super::Cluster;
use super::connection::NoKubeconfig;
use super::fault::Fault;
use super::identity::ClusterId;
use super::transport::ApiRequest;
use crate::base::deadline::{Deadline, Poll};
use crate::base::error::{self, Advice};
use crate::plan::token;
use crate::protocol::{Action, Answer, Common, Verb};
use anyhow::{Context, Result};
use serde_json::Value;
use std::fmt;

/// The error of a destroy on the wrong cluster. It holds the description of the cluster that was
/// reached.
#[derive(Debug)]
enum OtherCluster {
    ThanLast(String),
    ThanFirst(String),
}

impl fmt::Display for OtherCluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ThanLast(cluster) => write!(f, "{cluster} is not the cluster of the last apply"),
            Self::ThanFirst(cluster) => write!(
                f,
                "{cluster} has nothing to remove, and is not the cluster of the first apply"
            ),
        }
    }
}

impl std::error::Error for OtherCluster {}

/// Connects and runs `work`. If the cluster is skipped, the answer lacks the resource's own keys,
/// so the caller must add them with `Answer::or`.
pub fn run(
    verb: Verb,
    common: &Common,
    work: impl FnOnce(&Cluster) -> Result<Answer>,
) -> Result<Answer> {
    let skips = common.skips_unreachable()?;
    let connected = match verb {
        Verb::Plan | Verb::Status => Cluster::connect_sharing(common),
        Verb::Apply | Verb::Destroy => Cluster::connect(common),
    };
    let outcome = connected.and_then(|cluster| {
        if verb == Verb::Apply {
            wait_until_started(&cluster)?;
        }
        let mut answer = match verb {
            Verb::Destroy => destroy_on(common, &cluster, work)?,
            _ => work(&cluster)?,
        };
        if verb == Verb::Plan {
            answer = answer.with("cluster_id", cluster.identity()?);
        }
        answer.cluster = cluster.connection().description();
        Ok(answer)
    });
    let Err(error) = outcome else { return outcome };
    let unwritten = error::find::<NoKubeconfig>(&error).is_some();
    let is_out_of_reach = unwritten
        || error::find::<OtherCluster>(&error).is_some()
        || Fault::of(&error).is_some_and(Fault::is_network);
    let skipped = skips && is_out_of_reach;
    let cause = error::cause(&error);
    match verb {
        Verb::Plan if unwritten || skipped => {
            let mut answer =
                Answer::new(Action::Unknown, format!("{cause}; apply will look again"));
            answer.change = token::fresh_id()?;
            Ok(if unwritten {
                answer
            } else {
                answer.warn(cause)
            })
        }
        Verb::Status if skipped => Ok(Answer::new(Action::Unknown, &cause).warn(cause)),
        Verb::Destroy if skipped => {
            Ok(
                Answer::new(Action::None, "skipped: the cluster cannot be reached").warn(format!(
                    "what was to be removed may still be there, because {cause}"
                )),
            )
        }
        _ => Err(error),
    }
}

/// Refuses a destroy on another cluster than the last apply's. It would find nothing there and
/// succeed, and Terraform would forget what is still installed.
fn destroy_on(
    common: &Common,
    cluster: &Cluster,
    destroy: impl FnOnce(&Cluster) -> Result<Answer>,
) -> Result<Answer> {
    let last = common.cluster_id.as_ref();
    let Some(expected) = last.or(common.first_cluster_id.as_ref()) else {
        return destroy(cluster);
    };
    let expected = ClusterId::parse(expected);
    let expected = expected
        .context("`cluster_id` is not valid")
        .bad_request()?;
    let found = cluster.identity()?;
    if expected.is_same_cluster(&found) {
        return destroy(cluster);
    }
    // This may still be the right cluster: a later one than the first, or the same behind a tunnel.
    // Trying is safe, since a destroy touches only what its owner has applied, and if it finds any
    // of that, this is the right cluster.
    if last.is_none() || !expected.has_uid() || !found.has_uid() {
        let answer = destroy(cluster)?;
        if answer.changed() || cluster.transport.has_written() {
            return Ok(answer);
        }
    }
    let reached = cluster.connection().description();
    match last {
        Some(_) => Err(OtherCluster::ThanLast(reached)).hint(
            "switch to the cluster of the last apply. An apply that failed or was refused counts too, \
             so if this is the right cluster, apply here first. If the right one is gone or was \
             replaced, set TILLERMAN_IF_UNREACHABLE=skip, and Terraform forgets what was on it",
        ),
        None => Err(OtherCluster::ThanFirst(reached)).hint(
            "switch to the cluster where it is installed. If it is installed nowhere any more, \
             apply once with TILLERMAN_IF_UNREACHABLE=skip",
        ),
    }
}

fn wait_until_started(cluster: &Cluster) -> Result<()> {
    let deadline = Deadline::after(cluster.timeout());
    let (server, _) = cluster.connection().authority_and_prefix();
    let mut last = None;
    let started = deadline.poll(|| {
        let error = match cluster
            .transport
            .send_once::<Value>(&ApiRequest::get("/api"))
        {
            Ok(_) => return Ok(Poll::Ready(())),
            Err(error) => error,
        };
        match Fault::of(&error) {
            Some(fault) if fault.is_network() || fault == Fault::Overloaded => {}
            // A server that has only just started has no roles yet, and forbids everything.
            Some(Fault::Forbidden) if last.is_some() => {}
            Some(Fault::Forbidden) => return Ok(Poll::Ready(())),
            _ => return Err(error),
        }
        last = Some(error);
        Ok(Poll::Waiting(format!(
            "the API server at {server} to start"
        )))
    })?;
    match (started, last) {
        (Poll::Waiting(_), Some(error)) => {
            Err(error).context(format!("gave up after {}s", deadline.length().as_secs()))
        }
        _ => Ok(()),
    }
}
