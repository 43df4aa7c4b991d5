//! A release's `wait_for`. The marker notes which conditions have held, so one that stops holding later is no change.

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

/// For a plan with nothing else to do. A condition that has never held gives the apply something to wait for.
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

/// Follows the apply that gave `answer`. If that has changed anything, every condition must hold anew.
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

    // If the marker cannot be written, or another run has it, a later plan looks at the objects instead.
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
