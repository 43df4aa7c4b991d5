//! A release's `wait_for`. The marker notes which conditions have held, so that one that stops
//! holding later does not trigger an apply.

use super::context::Run;
use super::history::History;
use super::spec::Spec;
use crate::kube::conditions;
use crate::ownership::marker::{Held, Marker};
use crate::protocol::{Action, Answer};
use anyhow::{Context, Result};

fn held(history: &History) -> Vec<String> {
    let held = history
        .marker
        .as_ref()
        .and_then(|marker| marker.held.as_ref());
    held.filter(|held| held.revision == history.revision())
        .map(|held| held.conditions.clone())
        .unwrap_or_default()
}

/// Checks the conditions for a plan that has nothing else to do. If one has never held, the plan
/// says that the apply will wait for it.
pub fn plan(run: &Run, spec: &Spec, history: &History, mut answer: Answer) -> Result<Answer> {
    if answer.changed() || spec.target.paused {
        return Ok(answer);
    }
    if let Some(what) = conditions::awaited(
        run.cluster,
        &conditions::never_held(&spec.wait_for, &held(history)),
    )? {
        (answer.action, answer.reason) = (Action::Unknown, format!("apply waits for {what}"));
    }
    Ok(answer)
}

/// Waits for the conditions after the apply that gave `answer`. If that apply changed anything,
/// every condition must hold again.
pub fn wait(run: &Run, spec: &Spec, answer: Answer) -> Result<Answer> {
    let target = &spec.target;
    if spec.wait_for.is_empty() || target.paused {
        return Ok(answer);
    }
    let history = run.history(target)?;
    let mut conditions = if answer.changed() {
        Vec::new()
    } else {
        held(&history)
    };
    let waited = conditions::wait(run.cluster, &spec.wait_for, target.timeout, &mut conditions);

    // If the marker cannot be written, or another run has its lease, a later plan checks the
    // objects instead.
    let location = &history.marker_location;
    if let Some(marker) = history
        .marker
        .clone()
        .filter(|_| conditions != held(&history) && !location.is_leased(run.cluster.now()))
    {
        let held = Some(Held {
            revision: history.revision(),
            conditions,
        });
        location.write(run.cluster, &Marker { held, ..marker })?;
    }
    waited.with_context(|| target.to_string()).map(|()| answer)
}
