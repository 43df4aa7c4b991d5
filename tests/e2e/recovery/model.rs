//! Random mishaps, a few in a row. After each row one apply converges, the next writes nothing,
//! and no object that stayed in the chart has lost its UID.
//!
//! `TILLERMAN_TEST_SEED` chooses the mishaps, and `TILLERMAN_TEST_KILLS` how many kills must have
//! met a running tillerman, on each Helm. `--nocapture` shows what happens.

use super::app::names;
use super::*;
use proptest::prelude::RngExt;
use proptest::test_runner::TestRng;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

on_helm_3_and_4!(one_apply_converges_after_any_mishaps);

fn one_apply_converges_after_any_mishaps(helm: Helm) {
    let mut model = Model {
        app: App::new(helm),
        random: seeded(helm),
        wanted: json!({}),
        uids: BTreeMap::new(),
        good: Vec::new(),
        usual: Duration::from_millis(500),
        kills: 0,
    };
    while model.kills < setting("TILLERMAN_TEST_KILLS", 5) {
        if model.random.random_ratio(1, 5) {
            model.roll_back_by_hand();
        }
        for _ in 0..model.random.random_range(1..=4) {
            model.mishap();
        }
        model.converge();
    }
    model.app.assert_nothing_is_left_behind();
    model.note(format!("passed after {} kills", model.kills));
}

const WRITES_IN_AN_UPGRADE: usize = 14;

#[derive(Clone, Copy, Debug)]
enum Moment {
    After(Duration),
    AtWrite(usize),
}

struct Model {
    app: App,
    random: TestRng,
    wanted: Value,
    /// Of the objects that nothing since the last convergence has had reason to delete.
    uids: BTreeMap<String, Value>,
    /// The revisions that were converged on, with their values.
    good: Vec<(String, Value)>,
    /// How long an upgrade takes on this machine.
    usual: Duration,
    kills: u64,
}

impl Model {
    fn note(&self, news: impl std::fmt::Display) {
        println!("{:?} {}: {news}", self.app.helm, self.app.t.namespace);
    }

    fn mishap(&mut self) {
        match self.random.random_range(0..14) {
            0 => {
                self.change();
                self.note(format!("apply {}", self.wanted));
                self.app.run("apply", &self.wanted).ok();
            }
            1 => self.edit_by_hand(),
            2 | 3 => {
                let (values, fields) = self.failing();
                self.note(format!("fail {values} {fields}"));
                self.app.call("apply", &values, fields).run().fails();
            }
            4 | 5 => {
                let (values, fields) = self.failing();
                self.kill("apply", &values, fields);
            }
            6 => {
                self.uids.clear();
                self.good.clear();
                self.kill("destroy", &json!({}), json!({}));
            }
            _ => {
                self.change();
                self.kill("apply", &self.wanted.clone(), json!({}));
            }
        }
    }

    fn any_values(&mut self) -> Value {
        let mut some_of = |all: [&'static str; 3]| {
            Vec::from_iter(all.into_iter().filter(|_| self.random.random_ratio(2, 3)))
        };
        let (parts, keys) = (some_of(["a", "b", "c"]), some_of(["k1", "k2", "k3"]));
        let values = json!({"parts": parts, "keys": keys, "value": self.random.random_range(1..5)});
        self.forget_what_is_not_in(&values);
        values
    }

    fn forget_what_is_not_in(&mut self, values: &Value) {
        let parts = names(values, "parts");
        self.uids
            .retain(|name, _| name == "core" || parts.contains(&name.as_str()));
    }

    fn change(&mut self) {
        self.wanted = self.any_values();
    }

    fn failing(&mut self) -> (Value, Value) {
        let mut values = self.any_values();
        values["bad"] = json!(true);
        let [atomic, cleanup] = [(); 2].map(|()| self.random.random_ratio(1, 3));
        (
            values,
            json!({"atomic": atomic, "cleanup_on_fail": cleanup}),
        )
    }

    fn edit_by_hand(&mut self) {
        let name = ["core", "a", "b"][self.random.random_range(0..3)];
        let delete = name != "core" && self.random.random();
        self.note(format!("by hand: {name}, delete {delete}"));
        let edit = r#"--patch={"data":{"value":"edited"}}"#;
        let call = if delete {
            self.uids.remove(name);
            self.app.t.kubectl_call(["delete", "configmap", name])
        } else {
            self.app.t.kubectl_call(["patch", "configmap", name, edit])
        };
        let outcome = call.run();
        if outcome.code != Some(0) {
            outcome.says("NotFound");
        }
    }

    fn roll_back_by_hand(&mut self) {
        let Some((revision, values)) = self.good.iter().rev().nth(1).cloned() else {
            return;
        };
        self.forget_what_is_not_in(&values);
        let call = self
            .app
            .t
            .helm_call(self.app.helm, ["rollback", "app", &revision]);
        // It fails if the history no longer has that revision, which is a mishap too.
        let code = call.run().code;
        self.note(format!("by hand: rollback to {revision}, exit {code:?}"));
        if self.random.random() {
            self.wanted = values;
        }
    }

    fn kill(&mut self, verb: &str, values: &Value, fields: Value) {
        // A run spends most of its time starting programs, and does harm only when it writes.
        let moment = if self.random.random_ratio(1, 4) {
            Moment::After(self.usual.mul_f64(self.random.random()))
        } else {
            Moment::AtWrite(self.random.random_range(1..=WRITES_IN_AN_UPGRADE))
        };
        let (signal, helm_too) = match self.random.random_range(0..8) {
            0 => (libc::SIGTERM, false),
            1 => (libc::SIGINT, false),
            // Without a label on its record, a rollback that was killed at once has to go stale.
            2..=4 => (libc::SIGKILL, fields["atomic"] != true),
            _ => (libc::SIGKILL, false),
        };
        let mut writes = self.app.t.count_writes();
        let mut running = self.app.call(verb, values, fields.clone()).spawn();
        let started = Instant::now();
        let mut has_come = || match moment {
            Moment::After(time) => started.elapsed() >= time,
            Moment::AtWrite(number) => writes() >= number,
        };
        while !has_come() && running.is_running() {
            std::thread::sleep(Duration::from_millis(3));
        }
        let hit = running.is_running();
        self.kills += u64::from(hit);
        if helm_too {
            self.app.kill_helm();
        }
        running.signal(signal);
        running.wait();
        self.app.outwait_killed_run();
        self.note(format!(
            "signal {signal} (Helm too: {helm_too}, hit: {hit}) {moment:.2?} of {verb} {values} {fields}"
        ));
    }

    fn converge(&mut self) {
        let wanted = self.wanted.clone();
        self.forget_what_is_not_in(&wanted);
        self.note(format!("converge on {wanted}"));
        let started = Instant::now();
        let reply = self
            .app
            .run("apply", &wanted)
            .ok()
            .has("status", "deployed");
        if ["install", "upgrade", "recover"].contains(&reply["action"].as_str()) {
            self.usual = started.elapsed();
        }
        self.note(format!("{}: {}", reply["action"], reply["reason"]));
        let again = || self.app.run("apply", &wanted).ok().has("action", "none");
        self.app.t.assert_no_writes(again).has("warnings", "");
        let uids = self.app.assert_live(&wanted);
        for (name, uid) in &self.uids {
            assert_eq!(uids.get(name), Some(uid), "{name} was made anew");
        }
        self.uids = uids;
        self.good.push((reply["revision"].clone(), wanted));
    }
}
