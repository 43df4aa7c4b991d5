//! Taking turns with other runs, and what an apply or a destroy may do when its turn comes.

use super::context::Run;
use super::decide::approval::{Approval, Unnamed};
use super::decide::{Neighbours, Progress};
use super::facts::Facts;
use super::ownership::Claim;
use super::plan::Plan;
use super::seen::Seen;
use super::spec::{Spec, Target};
use crate::base::deadline::{Deadline, Poll};
use crate::base::error::failure;
use crate::protocol::Answer;
use anyhow::{Context, Result};

pub const OTHER_RUN: &str = "another tillerman to finish with it";

#[derive(Clone, Copy)]
pub struct Mandate<'a> {
    pub claim: &'a Claim,
    pub approval: Option<&'a Approval>,
    pub unnamed: Unnamed,
    pub neighbours: &'a Neighbours,
}

impl Mandate<'_> {
    pub fn limit(
        &self,
        plan: Plan,
        target: &Target,
        spec: Option<&Spec>,
        facts: &Facts,
        progress: &Progress,
    ) -> Result<Plan> {
        match self.approval {
            Some(approval) => approval.limit(plan, target, spec, facts, progress, self.unnamed),
            None => Ok(plan),
        }
    }

    pub fn token_id(&self) -> Option<&str> {
        self.approval.map(|approval| approval.id.as_str())
    }
}

/// Tries `attempt` on a fresh look until no other run is in its way.
pub fn when_free(
    run: &Run,
    target: &Target,
    mut attempt: impl FnMut(Seen) -> Result<Poll<Answer>>,
) -> Result<Answer> {
    let mut remedy =
        "apply again when it has finished; the lease of a run that was killed ends within 20s"
            .to_owned();
    let outcome = Deadline::after(target.timeout).poll(|| {
        let seen = run.see(target)?;
        if seen.slot.is_leased(run.cluster.now()) {
            return Ok(Poll::Waiting(OTHER_RUN.into()));
        }
        remedy = format!(
            "another Helm may be at work on it. If none is, the revision counts as stale after {}s, and is then recovered; `stale_after` sets that",
            target.stale_after.as_secs()
        );
        attempt(seen).with_context(|| target.to_string())
    })?;
    match outcome {
        Poll::Ready(answer) => Ok(answer),
        Poll::Waiting(what) => Err(failure(
            format!(
                "{target}: busy: waited {}s for {what}",
                target.timeout.as_secs()
            ),
            remedy,
        )),
    }
}
