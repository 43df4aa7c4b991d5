//! Two workspaces, each with a stack of one name and a module, declare and drop the same releases,
//! apply plans at once or later, and meet edits by hand. By the audit log, all that is deleted was
//! named by the plan that was applied; and nothing that is still declared loses its UID.
//!
//! `TILLERMAN_TEST_SEED` chooses what happens, and `TILLERMAN_TEST_SEQUENCES` how many sequences of
//! two to four events there are. `--nocapture` shows them.

use super::*;
use proptest::prelude::RngExt;
use proptest::test_runner::TestRng;
use std::collections::{BTreeMap, BTreeSet};

const RELEASES: [&str; 3] = ["r0", "r1", "r2"];

#[test]
fn on_helm_4() {
    run(Helm::V4);
}

#[test]
#[ignore = "needs Helm 2: set TILLERMAN_TEST_HELM2"]
fn helm2_live() {
    run(Helm::V2);
}

/// Each release's ConfigMaps, by name, and their value.
type Config = BTreeMap<&'static str, (BTreeSet<String>, u8)>;

struct Declarer<'a> {
    base: Declared<'a>,
    /// A module declares this release or nothing.
    only: Option<&'static str>,
    applied: Config,
    saved: Option<(Config, Reply)>,
}

struct Model<'a> {
    t: &'a Sandbox,
    helm: Helm,
    random: TestRng,
    declarers: Vec<Declarer<'a>>,
    tally: BTreeMap<&'static str, usize>,
}

fn run(helm: Helm) {
    let t = Sandbox::new();
    let mut declarers = Vec::new();
    for (place, only) in [
        ("a", None),
        ("b", None),
        ("a", Some("r0")),
        ("b", Some("r1")),
    ] {
        let mut base = only
            .map_or_else(|| t.stack(helm, "s"), |name| t.release(helm, name))
            .from(place, "1");
        if helm != Helm::V2 {
            let taking = json!({"take_ownership": true});
            base = base.with(if only.is_some() {
                taking
            } else {
                json!({"defaults": taking})
            });
        }
        declarers.push(Declarer {
            base,
            only,
            applied: Config::new(),
            saved: None,
        });
    }
    let mut model = Model {
        t: &t,
        helm,
        random: seeded(helm),
        declarers,
        tally: BTreeMap::new(),
    };
    for _ in 0..setting("TILLERMAN_TEST_SEQUENCES", 3) {
        for _ in 0..model.random.random_range(2..=4) {
            model.event();
        }
    }
    println!("{helm:?}: {:?}", model.tally);
    assert!(model.tally["applied"] > 0);
}

impl<'a> Declarer<'a> {
    fn declared(&self, config: &Config) -> Declared<'a> {
        let values = |(names, value): &(BTreeSet<String>, u8)| json!({"values": {"objects": Vec::from_iter(names.iter().map(|name| map(name, &value.to_string())))}});
        match (self.only, config.values().next()) {
            (Some(_), None) => self.base.with(json!({"plan_destroy": true})),
            (Some(_), Some(release)) => self.base.with(values(release)),
            (None, _) => self.base.with(json!({"releases": Value::from_iter(config.iter().map(|(name, release)| (*name, values(release))))})),
        }
    }
}

impl Model<'_> {
    fn event(&mut self) {
        let who = self.random.random_range(0..self.declarers.len());
        if self.random.random_ratio(1, 6) {
            return self.edit_by_hand();
        }
        let is_saved = self.declarers[who].saved.is_some();
        let (config, plan) = self.declarers[who].saved.take().unwrap_or_else(|| {
            let config = self.any_config(self.declarers[who].only);
            let plan = self.declarers[who].declared(&config).plan();
            (config, plan)
        });
        // A destroy provisioner is given no token, so its plan is not kept for later.
        let is_destroy = self.declarers[who].only.is_some() && config.is_empty();
        println!("{who}: {config:?} (saved: {is_saved}): {}", plan["reason"]);
        if !is_saved && !is_destroy && self.random.random_ratio(1, 3) {
            self.declarers[who].saved = Some((config, plan));
        } else {
            self.apply(who, config, &plan, is_saved, is_destroy);
        }
    }

    fn any_config(&mut self, only: Option<&'static str>) -> Config {
        let mut config = Config::new();
        for name in RELEASES
            .into_iter()
            .filter(|name| only.is_none_or(|only| only == *name))
        {
            if self.random.random_ratio(1, 2) {
                let parts = ["core", "a", "b"]
                    .into_iter()
                    .filter(|part| *part == "core" || self.random.random());
                let parts = parts.map(|part| format!("{name}-{part}")).collect();
                config.insert(name, (parts, self.random.random_range(1..3)));
            }
        }
        // One object moves between the members.
        let holder = self.random.random_range(0..3);
        if let Some((parts, _)) = config
            .values_mut()
            .nth(holder)
            .filter(|_| only.is_none() && self.helm != Helm::V2)
        {
            parts.insert("moving".into());
        }
        config
    }

    fn uids(&self) -> BTreeMap<String, Value> {
        let uid = |object: Value| {
            (
                object["metadata"]["name"].as_str().unwrap().to_owned(),
                object["metadata"]["uid"].clone(),
            )
        };
        self.t.list("configmaps", "").into_iter().map(uid).collect()
    }

    fn apply(
        &mut self,
        who: usize,
        config: Config,
        plan: &Reply,
        is_saved: bool,
        is_destroy: bool,
    ) {
        let (declared, before) = (self.declarers[who].declared(&config), self.uids());
        let mut outcome = None;
        let writes = self.t.writes_during(|| {
            outcome = Some(if is_destroy {
                declared.run("destroy")
            } else {
                declared.apply(plan)
            })
        });
        let outcome = outcome.unwrap();
        if is_saved && outcome.code == Some(1) {
            outcome.says("the plan is stale");
            assert!(writes.is_empty(), "{writes:#?}\n{outcome}");
            *self.tally.entry("refused as stale").or_default() += 1;
            return;
        }
        outcome.ok();
        *self.tally.entry("applied").or_default() += 1;
        let is_object =
            |name: &str| name == "moving" || name.starts_with('r') && !name.contains('.');
        for deleted in writes.iter().filter(|write| {
            write.verb == "delete" && write.status == Some(200) && is_object(&write.name)
        }) {
            assert!(
                plan.changes()
                    .contains(&format!("- ConfigMap {}", deleted.name)),
                "{deleted:?}\n{plan:?}\n{outcome}"
            );
            *self.tally.entry("objects deleted").or_default() += 1;
        }
        self.declarers[who].applied = config;
        let of_others = self
            .declarers
            .iter()
            .flat_map(|each| each.applied.keys().map(|name| format!("{name}-core")));
        let own = self.declarers[who]
            .applied
            .values()
            .flat_map(|(parts, _)| parts.iter().cloned());
        let after = self.uids();
        for name in own
            .chain(of_others)
            .filter(|name| before.contains_key(name))
        {
            assert_eq!(
                after.get(&name),
                before.get(&name),
                "{name}\n{plan:?}\n{outcome}"
            );
        }
        if !is_saved && !is_destroy {
            declared.plan().has("action", "none");
        }
    }

    fn edit_by_hand(&mut self) {
        let release = RELEASES[self.random.random_range(0..3)];
        let (core, part) = (format!("{release}-core"), format!("{release}-a"));
        let how = self.random.random_range(0..3);
        println!("by hand: {release} {how}");
        *self.tally.entry("edits by hand").or_default() += 1;
        match how {
            _ if !self.t.exists("configmap", &core) => {}
            0 => drop(
                self.t
                    .kubectl(["delete", "configmap", &part, "--ignore-not-found"]),
            ),
            1 => {
                drop(
                    self.t
                        .kubectl(["patch", "configmap", &core, r#"-p={"data":{"a":"edited"}}"#]),
                )
            }
            // Helm refuses if an object has moved to another release, which is a mishap too.
            _ => drop(
                self.t
                    .helm_call(
                        self.helm,
                        [
                            "upgrade",
                            release,
                            "charts/objects",
                            "--reuse-values",
                            "--set=hotfix=true",
                        ],
                    )
                    .run(),
            ),
        }
    }
}
