//! The commands that only read, for one release or many at once.

use super::context::Run;
use super::decide::{self, Removal, Step};
use super::explain;
use super::observe::{self, Observation, Seen};
use super::spec::{Spec, Target};
use crate::helm::records::marker;
use crate::protocol::{Action, Answer, change};
use anyhow::{Context, Result};

/// A release, what was seen of it, and the step that follows.
pub struct Assessment<'a> {
    pub spec: &'a Spec,
    pub(super) observation: Observation,
    pub(super) step: Step,
}

pub fn assess<'a>(run: &Run, specs: &[&'a Spec]) -> Result<Vec<Assessment<'a>>> {
    let targets: Vec<&Target> = specs.iter().map(|spec| &spec.target).collect();
    let observations = observe::examine(run, specs, observe::see(run, &targets)?)?;
    let assessed = specs.iter().zip(observations);
    assessed
        .map(|(spec, observation)| {
            Assessment::of(run, spec, observation).with_context(|| spec.target.to_string())
        })
        .collect()
}

impl<'a> Assessment<'a> {
    pub(super) fn of(run: &Run, spec: &'a Spec, observation: Observation) -> Result<Self> {
        let step = decide::decide(spec, &observation, run.cluster.now())?;
        Ok(Self {
            spec,
            observation,
            step,
        })
    }

    pub fn is_in_step(&self) -> bool {
        self.step == Step::Nothing
    }

    pub fn owner(&self) -> Option<&str> {
        self.observation.seen.marker.as_ref()?.owner.as_deref()
    }

    /// The release's name and the version that was chosen, if the request left a choice.
    pub fn chosen_version(&self) -> Option<(&str, &str)> {
        let chart = self
            .observation
            .chart
            .as_ref()
            .filter(|_| self.spec.source.floats())?;
        Some((&self.spec.target.name, &chart.version))
    }

    pub fn plan(&self, run: &Run) -> Result<Answer> {
        let Self {
            spec,
            observation,
            step,
        } = self;
        let mut answer = explain::answer(run, spec, observation, *step);
        if let Some(chart) = observation
            .chart
            .as_ref()
            .filter(|_| explain::deploys(observation, *step))
        {
            explain::preview(run, spec, observation, chart, &mut answer)
                .with_context(|| spec.target.to_string())?;
            answer = answer
                .with("chart", &chart.name)
                .with("chart_version", &chart.version)
                .with("app_version", &chart.app_version);
        }
        answer.change = match step {
            Step::Nothing => self.settled_token(),
            _ => change::with_versions(change::fresh()?, self.chosen_version()),
        };
        Ok(answer)
    }

    pub(super) fn settled_token(&self) -> String {
        settled_token(
            &self.spec.target,
            &self.observation.seen,
            self.chosen_version().as_slice(),
        )
    }
}

fn settled_token(target: &Target, seen: &Seen, versions: &[(&str, &str)]) -> String {
    let since = seen
        .record()
        .and_then(|record| marker::nanoseconds(record.first_deployed));
    // The slot tells a migrated release from its Helm 2 self, whose owner it does not have.
    let place = [
        &target.namespace,
        &target.name,
        &seen.slot.namespace,
        seen.slot.backend.word(),
    ];
    let since = since.unwrap_or(0).to_string();
    let derived = change::derived(place.into_iter().chain([since.as_str()]));
    change::settled(
        seen.marker
            .as_ref()
            .and_then(|marker| marker.change.as_deref()),
        derived,
        versions,
    )
}

pub fn status(run: &Run, targets: &[&Target]) -> Result<Vec<Answer>> {
    let describe = |(target, seen): (&&Target, Seen)| {
        let reason = match seen.record() {
            Some(record) => format!("revision {} is {}", record.revision, record.status.as_str()),
            None => "there is no such release".into(),
        };
        let mut answer = Answer::new(Action::None, reason);
        answer.warnings.extend(
            seen.warnings.iter().cloned().chain(
                seen.elsewhere
                    .iter()
                    .map(|elsewhere| elsewhere.describe().0),
            ),
        );
        answer.change = settled_token(target, &seen, &[]);
        explain::with_facts(answer, target, &seen)
    };
    Ok(targets
        .iter()
        .zip(observe::see(run, targets)?)
        .map(describe)
        .collect())
}

/// What a destroy by `owner` would do to each release.
pub fn removals(run: &Run, targets: &[&Target], owner: &str) -> Result<Vec<Answer>> {
    let describe = |(target, seen): (&&Target, Seen)| {
        let removal = decide::decide_removal(target, &seen, Some(owner), run.cluster.now());
        explain::with_facts(removal.answer(target), target, &seen)
    };
    Ok(targets
        .iter()
        .zip(observe::see(run, targets)?)
        .map(describe)
        .collect())
}

impl Removal {
    pub(super) fn answer(&self, target: &Target) -> Answer {
        match self {
            Self::Gone => Answer::new(Action::None, "there is no such release"),
            Self::Leave(why) => Answer::new(Action::None, format!("left alone: {why}"))
                .warn(format!("{target} is left alone: {why}")),
            Self::Forget => Answer::new(Action::None, "left installed, as `keep_on_destroy` asks"),
            Self::Busy | Self::Uninstall => {
                Answer::new(Action::Uninstall, "the release is no longer wanted")
            }
        }
    }
}
