//! Destroy: the Deployment, the Service and what tillerman created. Never a record or a namespace.

use super::act::{perform, store};
use super::found::Found;
use super::leftover_bindings::{self, LeftoverBinding};
use super::objects::{self, Id, Kind};
use super::observe::{self, Seen};
use super::releases::Releases;
use super::spec::Request;
use super::state::{self, State};
use super::steps::{Kept, Step};
use super::{declarers, report, wait};
use crate::base::error::{self, failure};
use crate::base::text::{count, some_of};
use crate::helm::records::marker::Declarer;
use crate::kube::Cluster;
use crate::protocol::{Action, Answer, change};
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};

/// What a destroy is to do.
struct Removal {
    answer: Answer,
    found: Found,
    steps: Vec<Step>,
    /// Last of all, so that a destroy which stops halfway still knows its owner and its objects.
    note: Option<Step>,
    /// What to store if Tiller stays for another declarer.
    new_state: Option<State>,
    /// Why it may not go ahead yet.
    obstacle: Option<anyhow::Error>,
}

/// Releases that remain are only a warning, since the same run of Terraform may remove them first.
pub fn plan(cluster: &Cluster, home: &str, request: &Request) -> Result<Answer> {
    let removal = Removal::read(cluster, home, request)?;
    let mut answer = removal.answer;
    answer
        .warnings
        .extend(removal.obstacle.iter().map(error::cause));
    answer.change = match answer.changed() {
        true => change::fresh()?,
        false => report::token(&removal.found),
    };
    Ok(report::with_facts(answer, removal.found.tiller.as_ref()))
}

pub fn destroy(cluster: &Cluster, home: &str, request: &Request) -> Result<Answer> {
    let removal = Removal::read(cluster, home, request)?;
    if let Some(obstacle) = removal.obstacle {
        return Err(obstacle);
    }
    if let Some(state) = &removal.new_state {
        store(cluster, &removal.found, state)?;
    }
    let remove = |steps: &[Step]| {
        steps.iter().try_for_each(|step| perform(cluster, step))?;
        wait::until_gone(cluster, steps)
    };
    remove(&removal.steps)?;
    if let Some(tiller) = removal.found.tiller.filter(|_| removal.answer.changed()) {
        wait::until_stopped(cluster, &tiller)?;
    }
    remove(removal.note.as_slice())?;
    Ok(removal.answer)
}

impl Removal {
    fn read(cluster: &Cluster, home: &str, request: &Request) -> Result<Self> {
        let found = Found::read(cluster, home)?;
        // With neither a Tiller nor its ConfigMap, what is left over is nobody's.
        let is_there = found.tiller.is_some() || found.state.is_some();
        if is_there && let Some(stay) = declarers::withdraw(&found.declarers(), &request.common) {
            let words = format!("Tiller in {home} is left alone, since {}", stay.reason);
            let answer = Answer::new(Action::None, &words).warn(words);
            let state = found
                .state
                .clone()
                .filter(|state| state.all_declarers() != stay.declarers);
            return Ok(Self {
                new_state: state.map(|state| with_declarers(state, stay.declarers)),
                ..Self::nothing(answer, found)
            });
        }
        let objects = observe::resources(cluster, home, &found, BTreeSet::new())?;
        let mut steps = removals(home, &found, &objects)?;
        if steps.is_empty() && found.note.is_none() {
            let answer = Answer::new(Action::None, format!("there is no Tiller in {home}"));
            return Ok(Self::nothing(answer, found));
        }
        let releases = Releases::read(cluster, home)?;
        let mut accounts = BTreeSet::from_iter(found.present_account());
        accounts.extend(found.state.iter().flat_map(State::accounts));
        let bindings = leftover_bindings::find(cluster, home, &accounts)?;
        let mut kept = Kept::among(objects.iter(), &steps);
        kept.extend(bindings.iter().map(Kept::binding));
        kept.extend(releases.newest_records().iter().map(|record| Kept {
            object: record.clone(),
            why: "the release stays, with all its records",
        }));
        let note = Id::new(Kind::ConfigMap, Some(home), state::NAME);
        steps.extend(found.note.iter().map(|live| Step::delete(&note, live)));

        let mut answer = Answer::new(Action::Uninstall, format!("Tiller in {home} is removed"));
        if request.force_destroy {
            answer.reason.push_str("; any release records stay");
        }
        answer
            .warnings
            .extend(bindings.iter().map(LeftoverBinding::warning));
        report::describe(&mut answer, &steps, &kept, &request.common);
        let obstacle = refuse_while_releases_remain(home, &found, &releases).err();
        Ok(Self {
            answer,
            note: steps.pop_if(|step| step.id == note),
            steps,
            found,
            new_state: None,
            obstacle: obstacle.filter(|_| !request.force_destroy),
        })
    }

    fn nothing(answer: Answer, found: Found) -> Self {
        Self {
            answer,
            found,
            steps: Vec::new(),
            note: None,
            new_state: None,
            obstacle: None,
        }
    }
}

fn with_declarers(state: State, declarers: Vec<Declarer>) -> State {
    let last = declarers.iter().rfind(|it| declarers::is_active(it));
    State {
        owner: last.and_then(|it| it.owner.clone()),
        declarers,
        ..state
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
        format!("Tiller in {home} cannot be removed while {cause}"),
        "destroy or migrate them first, or set `force_destroy`, which leaves their records and objects",
    ))
}
