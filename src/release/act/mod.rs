//! Changing releases, one run at a time, until what is seen is what is wanted.

mod belongings;
mod converge;
mod crds;
mod deploy;
mod destroy;
mod failed_deploy;
mod leftover_hooks;
mod records;
mod tidy;
mod tiller_traces;
mod waiting;

pub use destroy::destroy;

use super::context::Run;
use super::decide::Step;
use super::explain;
use super::observe::{self, Seen};
use super::plan::Assessment;
use super::spec::{Spec, Target};
use crate::base::deadline::{Deadline, Poll};
use crate::base::error::failure;
use crate::base::progress;
use crate::helm::records::Record;
use crate::helm::records::lease::{Lease, Written};
use crate::helm::records::marker::{self, Marker};
use crate::kube::{Resource, unless_forbidden};
use crate::protocol::Answer;
use anyhow::{Context, Result};

const UNSTORED: &str = "tillerman may not write its marker beside the records, so the owner and the change token are not stored, and a destroy from Terraform will leave the release alone";
const OTHER_RUN: &str = "another tillerman to finish with it";

/// What an apply stores. What it was not sent stays as it is.
#[derive(Clone, Copy, Default)]
pub struct Claim<'a> {
    pub owner: Option<&'a str>,
    pub change: Option<&'a str>,
}

pub fn apply(run: &Run, spec: &Spec, claim: Claim) -> Result<Answer> {
    apply_unnamed(run, spec, claim).with_context(|| spec.target.to_string())
}

fn apply_unnamed(run: &Run, spec: &Spec, claim: Claim) -> Result<Answer> {
    let target = &spec.target;
    when_free(run, target, |seen| {
        let assessment = Assessment::of(run, spec, observe::examine_one(run, spec, seen)?)?;
        match assessment.step {
            Step::Busy => Ok(Poll::Waiting(pending(&assessment.observation.seen))),
            Step::Nothing => settle(run, &assessment, claim),
            _ => change(run, assessment, claim),
        }
    })
}

/// Tries `attempt` on a fresh look until no other run is in its way.
fn when_free(
    run: &Run,
    target: &Target,
    mut attempt: impl FnMut(Seen) -> Result<Poll<Answer>>,
) -> Result<Answer> {
    let mut remedy = "apply again when it has finished".to_owned();
    let outcome = Deadline::after(target.timeout).poll(|| {
        let seen = observe::see_one(run, target)?;
        if seen.slot.is_leased(run.cluster.now()) {
            return Ok(Poll::Waiting(OTHER_RUN.into()));
        }
        remedy = format!(
            "another Helm may be at work on it. If none is, the revision counts as stale after {}s, and is then recovered; `stale_after` sets that",
            target.stale_after.as_secs()
        );
        attempt(seen)
    })?;
    match outcome {
        Poll::Ready(answer) => Ok(answer),
        Poll::Waiting(what) => Err(failure(
            format!("busy: waited {}s for {what}", target.timeout.as_secs()),
            remedy,
        )),
    }
}

fn pending(seen: &Seen) -> String {
    let (revision, status) = seen
        .record()
        .map(|record| (record.revision, record.status.as_str()))
        .unwrap_or_default();
    format!("revision {revision}, which is {status}")
}

fn say(target: &Target, news: impl std::fmt::Display) {
    progress::say(format!("{target}: {news}"));
}

/// The marker as it stands for this release, under a new claim.
fn claimed(target: &Target, seen: &Seen, owner: Option<&str>) -> Marker {
    let mut marker = seen.marker.clone().unwrap_or_default();
    marker.name.clone_from(&target.name);
    marker.namespace.clone_from(&target.namespace);
    marker.owner = owner.map(str::to_owned).or(marker.owner);
    marker.lease = None;
    if let Some(record) = seen.record() {
        identify(&mut marker, record);
    }
    marker
}

fn identify(marker: &mut Marker, record: &Record) {
    marker.chart.clone_from(&record.chart.name);
    marker.first_deployed = marker::nanoseconds(record.first_deployed);
}

/// Nothing is to be done, but the owner and the token may be new.
fn settle(run: &Run, assessment: &Assessment, claim: Claim) -> Result<Poll<Answer>> {
    let Assessment {
        spec,
        observation,
        step,
    } = assessment;
    let seen = &observation.seen;
    let mut answer = explain::answer(run, spec, observation, *step);
    answer.change = claim
        .change
        .map_or_else(|| assessment.settled_token(), str::to_owned);
    let mut marker = claimed(&spec.target, seen, claim.owner);
    marker.change = claim.change.map(str::to_owned).or(marker.change);
    marker.applied = seen.record().map(|record| {
        observe::applied(
            spec,
            record,
            observation.chart.as_deref(),
            marker.applied.as_ref(),
        )
    });
    let worth_keeping = seen.marker.is_some() || claim.owner.is_some() || claim.change.is_some();
    if !worth_keeping || seen.marker.as_ref() == Some(&marker) {
        return Ok(Poll::Ready(answer));
    }
    Ok(match seen.slot.write(run.cluster, &marker)? {
        Written::Yes(_) => Poll::Ready(answer),
        Written::Forbidden => Poll::Ready(answer.warn(UNSTORED)),
        Written::Overtaken => Poll::Waiting(OTHER_RUN.into()),
    })
}

fn change(run: &Run, assessment: Assessment, claim: Claim) -> Result<Poll<Answer>> {
    let Assessment {
        spec,
        observation,
        step,
    } = &assessment;
    let (spec, target) = (*spec, &spec.target);
    // The owner is stored before Helm runs, or a failed first install could not be destroyed.
    let mut marker = claimed(target, &observation.seen, claim.owner);
    if let Some(chart) = observation
        .chart
        .as_ref()
        .filter(|_| explain::deploys(observation, *step))
    {
        run.reach_tiller(target)?;
        observe::confirm_absence(run, target, &observation.seen)?;
        prepare_namespace(run, spec, &observation.seen)?;
        marker.chart.clone_from(&chart.name);
        marker.untested = spec.run_tests;
        if observation.seen.deployed().is_none() {
            marker.first_deployed = None;
        }
    }
    let Some(lease) = Lease::take(run.cluster, &observation.seen.slot, marker)? else {
        return Ok(Poll::Waiting(OTHER_RUN.into()));
    };
    let stored = lease.is_stored();
    let revision = observation.seen.record().map(|record| record.revision);
    // A take-over that makes no revision must not let a destroy remove another's release.
    let takes_over = observation
        .seen
        .record()
        .zip(observation.chart.as_ref())
        .is_some_and(|(record, chart)| {
            record.chart.name != chart.name || !observation.seen.is_installed()
        });
    let former_owner = assessment.owner().map(str::to_owned);
    match lease.hold(|| converge::converge(run, assessment, &lease)) {
        Ok(mut answer) => {
            lease.note(|marker| {
                marker.change = claim.change.map(str::to_owned).or(marker.change.take())
            });
            answer.change = claim.change.map_or(answer.change, str::to_owned);
            lease.release()?;
            Ok(Poll::Ready(if stored {
                answer
            } else {
                answer.warn(UNSTORED)
            }))
        }
        Err(error) => {
            let seen = observe::see_one(run, target).ok();
            // The marker was written for the release that was to be, and must name the one that is.
            if let Some(record) = seen.as_ref().and_then(Seen::record) {
                lease.note(|marker| {
                    identify(marker, record);
                    if takes_over && Some(record.revision) == revision {
                        marker.owner = former_owner;
                    }
                });
            }
            let nothing_made = seen.is_some_and(|seen| seen.latest.is_none());
            // The first error is the one to report; a lease that stays behind expires by itself.
            let _ = if nothing_made && !run.helm.uses_tiller() {
                lease.remove()
            } else {
                lease.release()
            };
            Err(error)
        }
    }
}

fn prepare_namespace(run: &Run, spec: &Spec, seen: &Seen) -> Result<()> {
    let namespace = &spec.target.namespace;
    if seen.is_installed() {
        return Ok(());
    }
    if spec.create_namespace {
        // Tiller makes it too, and may have the right where the user has none.
        let made = run.ensure_namespace(namespace);
        return if run.helm.uses_tiller() { Ok(()) } else { made };
    }
    if matches!(
        unless_forbidden(run.cluster.get(&Resource::NAMESPACE, "", namespace))?,
        Some(None)
    ) {
        return Err(failure(
            format!("the namespace {namespace} does not exist"),
            "create it first, or leave `create_namespace` on",
        ));
    }
    Ok(())
}
