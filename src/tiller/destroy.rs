//! Destroy: the Deployment, the Service and what tillerman created. Never a record or a namespace.

use super::act::perform;
use super::objects::{self, Id, Kind};
use super::observe::{self, Found, Seen};
use super::releases::Releases;
use super::steps::Step;
use super::wait;
use crate::base::error::failure;
use crate::base::text::{count, some_of};
use crate::kube::{Cluster, Resource};
use crate::manifest::diff::{Diff, Redaction};
use crate::protocol::{Action, Answer};
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};

pub fn destroy(cluster: &Cluster, home: &str, owner: Option<&str>, force: bool) -> Result<Answer> {
    let found = Found::read(cluster, home)?;
    if let Some(whose) = owner.and_then(|owner| other_owner(&found, owner)) {
        let words = format!("Tiller in {home} is left alone, since it has {whose}");
        return Ok(Answer::new(Action::None, &words).warn(words));
    }
    let objects = observe::belongings(cluster, home, &found, BTreeSet::new())?;
    let steps = removals(home, &found, &objects)?;
    if steps.is_empty() && found.note.is_none() {
        let reason = format!("there is no Tiller in {home}");
        return Ok(Answer::new(Action::None, reason));
    }
    let mut answer = Answer::new(Action::Uninstall, format!("Tiller in {home} is removed"));
    if force {
        answer.reason.push_str("; any release records stay");
    } else {
        refuse_while_releases_remain(home, &found, &Releases::read(cluster, home)?)?;
    }
    for step in &steps {
        perform(cluster, step)?;
        answer.diff.push(step.line(false));
    }
    wait::until_gone(cluster, &steps)?;
    // Last, so that a destroy which stops halfway still knows its owner and its objects.
    if let Some(note) = &found.note {
        cluster.delete(&Resource::CONFIG_MAP, note)?;
    }
    Ok(answer)
}

/// Its releases are not looked at: the same apply may uninstall them first.
pub fn plan(cluster: &Cluster, home: &str) -> Result<Answer> {
    let found = Found::read(cluster, home)?;
    let objects = observe::belongings(cluster, home, &found, BTreeSet::new())?;
    let steps = removals(home, &found, &objects)?;
    let mut diff = Diff::new("");
    steps
        .iter()
        .flat_map(|step| &step.live)
        .for_each(|live| diff.delete(live));
    if diff.is_empty() {
        return Ok(Answer::new(
            Action::None,
            format!("there is no Tiller in {home}"),
        ));
    }
    let mut answer = Answer::new(Action::Uninstall, "Tiller is removed; release records stay");
    answer.describe("", &diff, &Redaction::default());
    Ok(answer)
}

/// With neither a Tiller nor a note, what is left over is nobody's.
fn other_owner(found: &Found, owner: &str) -> Option<&'static str> {
    match found.state.as_ref().and_then(|it| it.owner.as_deref()) {
        Some(stored) => (stored != owner).then_some("another owner"),
        None => (found.tiller.is_some() || found.state.is_some()).then_some("no owner"),
    }
}

fn removals(home: &str, found: &Found, objects: &BTreeMap<Id, Seen>) -> Result<Vec<Step>> {
    let is_there = found.tiller.is_some() || found.state.is_some();
    let mut steps = Vec::new();
    for (id, seen) in objects.iter().rev() {
        let is_tiller = is_there && matches!(id.kind, Kind::Deployment | Kind::Service);
        let was_made = found.state.iter().any(|state| state.objects.contains(id));
        match seen {
            _ if id.kind == Kind::Namespace => {}
            Seen::Present(live) if is_tiller || objects::is_ours(live, home) => {
                steps.push(Step::delete(id, live));
            }
            Seen::Hidden(cause) if was_made => {
                return Err(failure(
                    format!("cannot remove {id}: {cause}"),
                    "grant this user that permission",
                ));
            }
            _ => {}
        }
    }
    Ok(steps)
}

fn refuse_while_releases_remain(home: &str, found: &Found, releases: &Releases) -> Result<()> {
    let mut storage = found.tiller.iter().map(|tiller| &tiller.storage);
    let cause = match storage.find(|storage| releases.kept_in(storage).is_none()) {
        Some(storage) => format!("its {storage} storage cannot be read, and may hold releases"),
        None => {
            let names = releases.all();
            if names.is_empty() {
                return Ok(());
            }
            let number = count(names.len(), "release");
            format!("it still has {number}: {}", some_of(names, 10))
        }
    };
    Err(failure(
        format!("Tiller in {home} is not removed, since {cause}"),
        "destroy or migrate them first, or set `force_destroy`, which leaves their records and objects",
    ))
}
