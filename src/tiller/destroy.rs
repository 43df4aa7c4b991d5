//! Destroy removes the Deployment, the Service and what tillerman created, but never a release record or a namespace.

use super::act::{perform, store};
use super::current::CurrentTiller;
use super::leftover_bindings::{self, LeftoverBinding};
use super::objects::{self, ObjectKind, ObjectRef};
use super::observe::{self, Lookup};
use super::releases::TillerReleases;
use super::spec::TillerRequest;
use super::state::{self, TillerState};
use super::steps::{KeptObject, ObjectChange};
use super::{declarers, report, wait};
use crate::base::error::{self, failure};
use crate::base::text::{count, some_of};
use crate::kube::Cluster;

use crate::ownership::marker::Declarer;
use crate::plan::token;
use crate::protocol::{Action, Answer};
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};

/// What a destroy is to do.
struct TillerRemoval {
    answer: Answer,
    current: CurrentTiller,
    steps: Vec<ObjectChange>,
    /// The deletion of the state's ConfigMap. It comes last, so that an interrupted destroy still knows its owner and
    /// its objects.
    state_object: Option<ObjectChange>,
    /// What to store if Tiller stays for another declarer.
    new_state: Option<TillerState>,
    /// Why the destroy may not go ahead yet.
    obstacle: Option<anyhow::Error>,
}

/// Releases that remain are only a warning, since the same run of Terraform may remove them first.
pub fn plan(cluster: &Cluster, namespace: &str, request: &TillerRequest) -> Result<Answer> {
    let removal = TillerRemoval::read(cluster, namespace, request)?;
    let mut answer = removal.answer;
    answer
        .warnings
        .extend(removal.obstacle.iter().map(error::cause));
    answer.change = match answer.changed() {
        true => token::fresh_id()?,
        false => report::token(&removal.current),
    };
    Ok(report::with_facts(answer, removal.current.tiller.as_ref()))
}

pub fn destroy(cluster: &Cluster, namespace: &str, request: &TillerRequest) -> Result<Answer> {
    let removal = TillerRemoval::read(cluster, namespace, request)?;
    if let Some(obstacle) = removal.obstacle {
        return Err(obstacle);
    }
    if let Some(state) = &removal.new_state {
        store(cluster, &removal.current, state)?;
    }
    let remove = |steps: &[ObjectChange]| {
        steps.iter().try_for_each(|step| perform(cluster, step))?;
        wait::until_gone(cluster, steps)
    };
    remove(&removal.steps)?;
    if let Some(tiller) = removal.current.tiller.filter(|_| removal.answer.changed()) {
        wait::until_stopped(cluster, &tiller)?;
    }
    remove(removal.state_object.as_slice())?;
    Ok(removal.answer)
}

impl TillerRemoval {
    fn read(cluster: &Cluster, namespace: &str, request: &TillerRequest) -> Result<Self> {
        let current = CurrentTiller::read(cluster, namespace)?;
        // Objects that are left over without a Tiller or a state have no owner, so anyone may remove them.
        let is_there = current.tiller.is_some() || current.state.is_some();
        if is_there && let Some(stay) = declarers::withdraw(&current.declarers(), &request.common) {
            let words = format!("Tiller in {namespace} is left alone, since {}", stay.reason);
            let answer = Answer::new(Action::None, &words).warn(words);
            let state = current
                .state
                .clone()
                .filter(|state| state.all_declarers() != stay.declarers);
            return Ok(Self {
                new_state: state.map(|state| with_declarers(state, stay.declarers)),
                ..Self::nothing(answer, current)
            });
        }
        let objects = observe::resources(cluster, namespace, &current, BTreeSet::new())?;
        let mut steps = removals(namespace, &current, &objects)?;
        if steps.is_empty() && current.state_object.is_none() {
            let answer = Answer::new(Action::None, format!("there is no Tiller in {namespace}"));
            return Ok(Self::nothing(answer, current));
        }
        let releases = TillerReleases::read(cluster, namespace)?;
        let mut accounts = BTreeSet::from_iter(current.present_account());
        accounts.extend(current.state.iter().flat_map(TillerState::accounts));
        let bindings = leftover_bindings::find(cluster, namespace, &accounts)?;
        let mut kept = KeptObject::among(objects.iter(), &steps);
        kept.extend(bindings.iter().map(KeptObject::binding));
        kept.extend(releases.newest_records().iter().map(|record| KeptObject {
            object: record.clone(),
            why: "the release stays, with all its records",
        }));
        let state_object = ObjectRef::new(ObjectKind::ConfigMap, Some(namespace), state::NAME);
        steps.extend(
            current
                .state_object
                .iter()
                .map(|live| ObjectChange::delete(&state_object, live)),
        );

        let mut answer = Answer::new(
            Action::Uninstall,
            format!("Tiller in {namespace} is removed"),
        );
        if request.force_destroy {
            answer.reason.push_str("; any release records stay");
        }
        answer
            .warnings
            .extend(bindings.iter().map(LeftoverBinding::warning));
        report::describe(&mut answer, &steps, &kept, &request.common);
        let obstacle = refuse_while_releases_remain(namespace, &current, &releases).err();
        Ok(Self {
            answer,
            state_object: steps.pop_if(|step| step.id == state_object),
            steps,
            current,
            new_state: None,
            obstacle: obstacle.filter(|_| !request.force_destroy),
        })
    }

    fn nothing(answer: Answer, current: CurrentTiller) -> Self {
        Self {
            answer,
            current,
            steps: Vec::new(),
            state_object: None,
            new_state: None,
            obstacle: None,
        }
    }
}

fn with_declarers(state: TillerState, declarers: Vec<Declarer>) -> TillerState {
    let last = declarers.iter().rfind(|it| declarers::is_active(it));
    TillerState {
        owner: last.and_then(|it| it.owner.clone()),
        declarers,
        ..state
    }
}

fn removals(
    namespace: &str,
    current: &CurrentTiller,
    objects: &BTreeMap<ObjectRef, Lookup>,
) -> Result<Vec<ObjectChange>> {
    let is_there = current.tiller.is_some() || current.state.is_some();
    let mut steps = Vec::new();
    for (id, lookup) in objects.iter().rev() {
        let is_tiller = is_there && matches!(id.kind, ObjectKind::Deployment | ObjectKind::Service);
        let was_made = current.state.iter().any(|state| state.objects.contains(id));
        match lookup {
            _ if id.kind == ObjectKind::Namespace => {}
            Lookup::Present(live) if is_tiller || objects::is_ours(live, namespace) => {
                steps.push(ObjectChange::delete(id, live));
            }
            Lookup::Forbidden(cause) if was_made => {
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

fn refuse_while_releases_remain(
    namespace: &str,
    current: &CurrentTiller,
    releases: &TillerReleases,
) -> Result<()> {
    let mut storage = current.tiller.iter().map(|tiller| &tiller.storage);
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
        format!("Tiller in {namespace} cannot be removed while {cause}"),
        "destroy or migrate them first, or set `force_destroy`, which leaves their records and objects",
    ))
}
