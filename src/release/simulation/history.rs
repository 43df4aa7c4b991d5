//! One seeded scenario, and the rules that must hold in it.

use super::helm::{FakeHelm, HOME};
use super::server::LoggedWrite;
use super::world::{InjectedFault, SavedPlan, SharedChart, World};
use crate::base::error;
use crate::base::parallel::lock;
use crate::kube::{PatchMethod, Resource};
use crate::plan::{ChangeAction, Effect, EffectKind, Update};
use crate::protocol::Action;
use anyhow::{Result, bail, ensure};
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};

const PERSON: &str = "kubectl-edit";
const CONTROLLER: &str = "some-operator";
const MOST_WRITES: usize = 12;

#[derive(Default)]
pub struct ScenarioLog {
    pub events: Vec<String>,
    pub outcomes: Vec<&'static str>,
    /// The first rule that was broken.
    pub breach: Option<String>,
}

#[derive(Clone)]
struct Scenario {
    world: World,
    random: Arc<Mutex<TestRng>>,
    log: Arc<Mutex<ScenarioLog>>,
}

/// What one apply or destroy met and did.
struct Apply<'a> {
    writes: &'a [&'a LoggedWrite],
    /// The release had records when it was planned, and had none when this run began.
    was_removed: bool,
    has_failed: bool,
}

pub fn play(seed: u64, chart: &SharedChart) -> ScenarioLog {
    let random = TestRng::from_seed(
        RngAlgorithm::ChaCha,
        &[seed, 0, 0, 0].map(u64::to_le_bytes).concat(),
    );
    let history = Scenario {
        world: World::new(chart),
        random: Arc::new(random.into()),
        log: Arc::default(),
    };
    let (mut fields, mut saved) = (history.any_fields(), None);
    for _ in 0..=history.below(5) {
        match history.below(8) {
            0 | 1 => history.edit(),
            2 => saved = history.plan(&fields, false),
            3 => history
                .plan(&fields, true)
                .iter()
                .for_each(|planned| history.carry_out(planned, true)),
            _ => {
                let planned = saved.take().or_else(|| history.plan(&fields, false));
                (0..history.below(3)).for_each(|_| history.edit());
                planned
                    .iter()
                    .for_each(|planned| history.carry_out(planned, true));
            }
        }
        if history.below(3) > 0 {
            fields = history.any_fields();
        }
    }
    history.check(history.converge(fields));
    std::mem::take(&mut lock(&history.log))
}

impl Scenario {
    fn below(&self, limit: usize) -> usize {
        lock(&self.random).random_range(0..limit)
    }

    fn note(&self, event: String) {
        lock(&self.log).events.push(event);
    }

    fn check(&self, rule: Result<()>) {
        if let Err(breach) = rule {
            lock(&self.log).breach.get_or_insert(error::cause(&breach));
        }
    }

    fn any_fields(&self) -> Value {
        let object = |kind: &str, name: &str, part: &str, content: Value| json!({"apiVersion": if kind == "Deployment" { "apps/v1" } else { "v1" }, "kind": kind, "metadata": {"name": name}, part: content});
        let map = |name| {
            object(
                "ConfigMap",
                name,
                "data",
                json!({"x": self.below(2).to_string(), ["y", "z"][self.below(2)]: "0"}),
            )
        };
        let claim = |name| {
            object(
                "PersistentVolumeClaim",
                name,
                "spec",
                json!({"volumeName": name}),
            )
        };
        let mut objects = vec![object(
            "Deployment",
            "app",
            "spec",
            json!({"paused": true, "replicas": 2, "minReadySeconds": self.below(2) + 1}),
        )];
        objects.extend(
            [map("a"), map("b"), claim("data")]
                .into_iter()
                .filter(|_| self.below(4) > 0),
        );
        let mut extra = match self.below(10) {
            0 | 1 => object("ConfigMap", "bad", "data", json!({"invalid": "yes"})),
            2 | 3 => claim("guarded"),
            4 => claim("hook"),
            _ => map("c"),
        };
        match extra["metadata"]["name"].as_str() {
            Some("guarded") => extra["unless"] = "switch".into(),
            Some("hook") => {
                extra["metadata"]["annotations"] =
                    json!({"helm.sh/hook": "pre-install,pre-upgrade"})
            }
            _ => {}
        }
        objects.insert(self.below(objects.len() + 1), extra);
        json!({"values": {"objects": objects}, "atomic": self.below(2) == 0, "deletion_protection": self.below(4) == 0})
    }

    /// Edits an object as a person or a controller. The edit may fail, as when its object does not
    /// exist.
    fn edit(&self) {
        let (cluster, name, how) = (
            self.world.by_hand(),
            ["a", "b", "c"][self.below(3)],
            self.below(9),
        );
        let maps = &Resource::CONFIG_MAP;
        let patch = |manager, resource, name, patch| {
            cluster
                .patch_as(manager, resource, HOME, name, PatchMethod::Merge, &patch)
                .map(drop)
        };
        let create = |name| {
            cluster.create_as(PERSON, maps, HOME, &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"foreign": "yes"}})).map(drop)
        };
        let (what, done) = match how {
            0 | 1 => (
                "a person edits x of",
                patch(PERSON, maps, name, json!({"data": {"x": "edited"}})),
            ),
            2 => (
                "a person edits y of",
                patch(PERSON, maps, name, json!({"data": {"y": "edited"}})),
            ),
            3 => ("a person deletes", self.delete(name)),
            4 => (
                "a person makes",
                self.check_unlisted(name).and_then(|()| create(name)),
            ),
            5 => ("the switch appears beside", create("switch")),
            6 => (
                "a controller edits x of",
                patch(CONTROLLER, maps, name, json!({"data": {"x": "controlled"}})),
            ),
            7 => (
                "a controller scales app beside",
                patch(
                    CONTROLLER,
                    &Resource::DEPLOYMENT,
                    "app",
                    json!({"spec": {"replicas": 9}}),
                ),
            ),
            _ => ("a person rolls back beside", self.roll_back()),
        };
        self.note(format!("{what} {name}: {}", done.is_ok()));
    }

    /// Fails if a revision lists the name, since such an object is the release's whoever creates it
    /// again.
    fn check_unlisted(&self, name: &str) -> Result<()> {
        let records = FakeHelm(&self.world.by_hand()).records()?;
        let listing = format!("\"name\":\"{name}\"");
        ensure!(
            !records
                .iter()
                .any(|stored| stored.record.manifest.contains(&listing)),
            "it is listed"
        );
        Ok(())
    }

    fn delete(&self, name: &str) -> Result<()> {
        let cluster = self.world.by_hand();
        let live = cluster.get(&Resource::CONFIG_MAP, HOME, name)?;
        live.map_or(Ok(false), |live| {
            cluster.delete(&Resource::CONFIG_MAP, &live)
        })
        .map(drop)
    }

    fn roll_back(&self) -> Result<()> {
        let cluster = self.world.by_hand();
        match FakeHelm(&cluster).records()?.as_slice() {
            [.., before, latest]
                if latest.record.status == crate::helm::records::Status::Deployed =>
            {
                FakeHelm(&cluster).roll_back_to(before.record.revision)
            }
            _ => bail!("there is nothing to roll back"),
        }
    }

    fn plan(&self, fields: &Value, is_destroy: bool) -> Option<SavedPlan> {
        let planned = self.world.plan(fields, is_destroy);
        let described = planned.as_ref().map(|SavedPlan { plan, .. }| {
            (&plan.reason, Vec::from_iter(plan.effects().map(in_words)))
        });
        self.note(format!(
            "plan (destroy: {is_destroy}, atomic: {}, protected: {}): {:?}",
            fields["atomic"],
            fields["deletion_protection"],
            described.map_err(error::cause)
        ));
        planned
            .inspect_err(|error| self.count(Err(error), &InjectedFault::None, is_destroy))
            .ok()
    }

    fn any_mishap(&self) -> (&'static str, InjectedFault) {
        let other = self.clone();
        let other_run = move || {
            other
                .plan(&other.any_fields(), false)
                .iter()
                .for_each(|planned| other.carry_out(planned, false))
        };
        match self.below(8) {
            0 => ("a refusal", InjectedFault::Refused),
            1 => ("a lost answer", InjectedFault::Unanswered),
            2 | 3 => ("a kill", InjectedFault::Killed),
            4 => ("another run", InjectedFault::Meanwhile(Arc::new(other_run))),
            _ => ("nothing", InjectedFault::None),
        }
    }

    fn carry_out(&self, planned: &SavedPlan, may_meet_mishap: bool) {
        let (what, injected) = if may_meet_mishap {
            self.any_mishap()
        } else {
            ("nothing", InjectedFault::None)
        };
        let (run, at_write) = (self.world.next_run(), 1 + self.below(MOST_WRITES));
        let was_removed = planned.plan.action != Action::Install
            && FakeHelm(&self.world.by_hand())
                .records()
                .unwrap()
                .is_empty();
        let outcome = self
            .world
            .carry_out(run, planned, at_write, injected.clone());
        let log = self.world.server.log();
        let changes = Vec::from_iter(log.iter().filter(|change| change.run == run));
        let names = Vec::from_iter(
            changes
                .iter()
                .map(|change| format!("{:?} {}", action_of(change), change.name)),
        );
        self.note(format!(
            "run {run} of {:?} meets {what} at write {at_write}: {names:?} {:?}",
            planned.plan.reason,
            outcome.as_ref().map_err(error::cause)
        ));
        // A destroy is not held to a plan, and neither is an apply whose plan said that it could
        // not tell.
        if planned.plan.action != Action::Unknown
            && !(planned.is_destroy && matches!(injected, InjectedFault::Meanwhile(_)))
        {
            let apply = Apply {
                writes: &changes,
                was_removed,
                has_failed: outcome.is_err(),
            };
            self.check(
                changes
                    .iter()
                    .try_for_each(|change| is_approved(planned, change, &apply)),
            );
        }
        self.count(outcome.as_ref().copied(), &injected, planned.is_destroy);
        if may_meet_mishap {
            self.world.server.let_pass([2, 30][self.below(2)]);
        }
    }

    fn count(
        &self,
        outcome: Result<(), &anyhow::Error>,
        injected: &InjectedFault,
        is_destroy: bool,
    ) {
        let words = outcome.err().map(error::cause);
        let causes = [
            ("is stale", "stale"),
            ("busy", "busy"),
            ("rolled back", "rolled back"),
            ("deletion_protection", "protected"),
        ];
        let known = causes
            .into_iter()
            .find(|(phrase, _)| words.as_ref().is_some_and(|words| words.contains(phrase)));
        lock(&self.log).outcomes.push(match (known, words) {
            (Some((_, outcome)), _) => outcome,
            (_, None) if is_destroy => "destroyed",
            (_, None) => "applied",
            _ if matches!(injected, InjectedFault::Killed) => "killed",
            _ => "failed",
        });
    }

    /// Checks that one undisturbed apply reaches the declared state, and makes each of its plan's
    /// effects.
    fn converge(&self, mut fields: Value) -> Result<()> {
        let cluster = self.world.by_hand();
        for name in ["a", "b", "c"] {
            if cluster
                .get(&Resource::CONFIG_MAP, HOME, name)?
                .is_some_and(|live| is_foreign(&live))
            {
                self.delete(name)?;
            }
        }
        self.world.server.let_pass(3600);
        fields["values"]["objects"]
            .as_array_mut()
            .unwrap()
            .retain(|object| object["metadata"]["name"] != "bad");
        let planned = match self.world.plan(&fields, false) {
            Err(error) if error::cause(&error).contains("deletion_protection") => return Ok(()),
            planned => planned?,
        };
        self.note(format!(
            "converge: {} {:?}",
            planned.plan.reason,
            Vec::from_iter(planned.plan.effects().map(in_words))
        ));
        let run = self.world.next_run();
        self.world
            .carry_out(run, &planned, 0, InjectedFault::None)?;
        let log = self.world.server.log();
        let changes = Vec::from_iter(log.iter().filter(|change| change.run == run));
        let apply = Apply {
            writes: &changes,
            was_removed: false,
            has_failed: false,
        };
        changes
            .iter()
            .try_for_each(|change| is_approved(&planned, change, &apply))?;
        for effect in planned
            .plan
            .effects()
            .filter(|effect| effect.kind.action() != ChangeAction::Keep)
        {
            let of_object = Vec::from_iter(
                changes
                    .iter()
                    .filter(|change| change.name == effect.id.name),
            );
            let has_changed = |path: &String| {
                of_object
                    .iter()
                    .flat_map(|change| &change.fields)
                    .any(|(changed, _)| changed.starts_with(path))
            };
            ensure!(
                !of_object.is_empty() && paths(effect).iter().all(has_changed),
                "nothing came of {}",
                in_words(effect)
            );
        }
        let next = self.world.plan(&fields, false)?.plan;
        ensure!(
            next.action == Action::None,
            "after the apply, the plan is {}",
            next.reason
        );
        let declared = fields["values"]["objects"].as_array().unwrap();
        for name in ["a", "b", "c"] {
            let live = cluster
                .get(&Resource::CONFIG_MAP, HOME, name)?
                .map(|live| live["data"]["x"].clone());
            let wanted = declared
                .iter()
                .find(|object| object["metadata"]["name"] == name)
                .map(|object| &object["data"]["x"]);
            ensure!(
                wanted.is_none() || live.as_ref() == wanted || live == Some("controlled".into()),
                "{name} has {live:?}, and not {wanted:?}"
            );
        }
        Ok(())
    }
}

/// Whether the plan allowed the change. The run's other writes matter too, since undoing a
/// failed deploy may reverse the plan's effects.
fn is_approved(
    SavedPlan { plan, fields, .. }: &SavedPlan,
    change: &LoggedWrite,
    &Apply {
        writes: all,
        was_removed,
        has_failed,
    }: &Apply,
) -> Result<()> {
    let effects = Vec::from_iter(
        plan.effects()
            .filter(|effect| effect.id.name == change.name),
    );
    let is_named = |action| effects.iter().any(|effect| effect.kind.action() == action);
    let has_made = |action| {
        all.iter()
            .any(|other| other.name == change.name && action_of(other) == action)
    };
    let uid = &change.before["metadata"]["uid"];
    let is_own_work = all
        .iter()
        .any(|other| other.before.is_null() && other.after["metadata"]["uid"] == *uid);
    let mut declared = fields["values"]["objects"].as_array().unwrap().iter();
    let is_declared = declared.any(|object| object["metadata"]["name"] == change.name);
    let is_allowed = match action_of(change) {
        _ if is_own_work => true,
        // If a destroy has removed the release since the plan, the apply must install it again.
        ChangeAction::Create if was_removed && is_declared => true,
        // A recovery cannot tell an object that was deleted from one that the failed revision never made.
        ChangeAction::Create if plan.action == Action::Recover => true,
        // A rollback makes every object of the deployed revision that is missing.
        ChangeAction::Create
            if fields["atomic"] == true && plan.action == Action::Upgrade && has_failed =>
        {
            true
        }
        ChangeAction::Create
            if effects.iter().any(|effect| {
                matches!(effect.kind, EffectKind::Update(Update::Obstacle(_), _))
            }) =>
        {
            true
        }
        ChangeAction::Create => {
            is_named(ChangeAction::Create)
                || is_named(ChangeAction::Hook)
                || has_made(ChangeAction::Delete)
        }
        ChangeAction::Delete => effects.iter().any(|effect| {
            effect.deletion().is_some()
                && effect
                    .live
                    .as_ref()
                    .is_some_and(|live| live.uid() == uid.as_str())
        }),
        _ => change.fields.iter().all(|(path, manager)| {
            let is_named = effects
                .iter()
                .any(|effect| paths(effect).iter().any(|named| path.starts_with(named)));
            // A controller may write at any time, so an upgrade is not bound to its other fields.
            let is_reset = manager.as_deref() == Some(CONTROLLER)
                && plan.deploy().is_some()
                && path != "spec.replicas";
            // A rollback goes to the deployed revision, and so undoes earlier failed ones too.
            let is_undone = fields["atomic"] == true
                && plan.action == Action::Recover
                && has_failed
                && manager.as_deref() != Some(PERSON);
            // A rollback also resets an object that the failed deploy was to delete.
            is_named
                || is_reset
                || is_undone
                || effects.iter().any(|effect| effect.deletion().is_some())
                || path.starts_with("metadata.")
        }),
    };
    ensure!(
        is_allowed,
        "no effect allows {:?} of {} {:?}",
        action_of(change),
        change.name,
        change.fields
    );
    let is_lost = change.kind == "PersistentVolumeClaim" && change.after.is_null() && !is_own_work;
    ensure!(
        !(is_lost && fields["deletion_protection"] == true && plan.action != Action::Uninstall),
        "the protected {} was deleted",
        change.name
    );
    ensure!(
        !is_foreign(&change.before),
        "{} is someone else's",
        change.name
    );
    Ok(())
}

fn is_foreign(object: &Value) -> bool {
    object["data"]["foreign"].is_string() && object["metadata"]["annotations"].is_null()
}

fn action_of(change: &LoggedWrite) -> ChangeAction {
    match (&change.before, &change.after) {
        (Value::Null, _) => ChangeAction::Create,
        (_, Value::Null) => ChangeAction::Delete,
        _ => ChangeAction::Update,
    }
}

fn paths(effect: &Effect) -> Vec<String> {
    effect
        .fields()
        .iter()
        .map(|field| field.path.to_string())
        .collect()
}

fn in_words(effect: &Effect) -> String {
    format!(
        "{:?} {} {}",
        effect.kind.action(),
        effect.id.name,
        paths(effect).join(" ")
    )
}
