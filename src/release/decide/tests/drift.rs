use super::world::{World, ago, told};
use crate::drift::{Drift, Field, Writer};
use crate::helm::records::Status::Deployed;
use crate::helm::records::store::Stored;
use crate::helm::records::{Hook, HookRun};
use crate::release::decide::drift::tolerated_after;
use crate::release::plan::Step;
use jiff::SignedDuration;
use serde_json::Value;
use std::sync::Arc;

pub fn deleted(label: &str) -> Drift {
    Drift {
        label: label.into(),
        fingerprint: label.into(),
        ..Drift::default()
    }
}

/// Each field's path is its fingerprint.
fn edited(fields: &[(&str, Writer)]) -> Drift {
    let field = |(path, writer): &(&str, Writer)| Field {
        path: path.parse().unwrap(),
        stored: Value::Null,
        live: Value::Null,
        fingerprint: path.to_string(),
        writer: *writer,
    };
    Drift {
        fields: fields.iter().map(field).collect(),
        ..deleted("a")
    }
}

fn drifted(drift: Drift) -> World {
    let mut world = World::new(&[(Deployed, "ConfigMap/a")]);
    world.facts.drifts.push(drift);
    world
}

fn tolerated(step: &Step, before: &World, after: &World) -> Vec<String> {
    tolerated_after(
        &after.spec(),
        step,
        &before.facts,
        &after.facts,
        SignedDuration::ZERO,
    )
}

#[test]
fn drift_is_tolerated_field_by_field_and_never_a_missing_object() {
    let mut world = drifted(edited(&[("x", Writer::Unknown), ("y", Writer::Unknown)]));
    world.marker().tolerated = vec!["x".into()];
    let plan = world.plan().unwrap();
    assert!(
        matches!(&plan.steps[..], [Step::Repair(repair)] if repair.drifts[0].line() == "~ a: y")
    );
    assert!(plan.warnings[0].contains("~ a: x;"));
    // As a marker of format 1 has it.
    world.marker().tolerated = vec!["a".into()];
    assert_eq!(told(world.plan()), "none: ");
    world.facts.drifts = vec![deleted("a")];
    assert_eq!(told(world.plan()), "repair: Repair(a)");
}

#[test]
fn after_a_repair_only_what_came_back_is_tolerated() {
    let before = drifted(edited(&[("x", Writer::Unknown)]));
    let after = drifted(edited(&[("x", Writer::Unknown), ("new", Writer::Unknown)]));
    assert_eq!(
        tolerated(&before.plan().unwrap().steps[0], &before, &after),
        ["x"]
    );
}

#[test]
fn after_a_deploy_only_what_a_hook_wrote_is_tolerated() {
    let other = |seconds| Writer::Other(ago(seconds).unwrap());
    let before = drifted(edited(&[("planned", other(99))])).rendering("ConfigMap/a");
    let fields = [
        ("planned", other(99)),
        ("earlier", other(99)),
        ("waiting", other(7)),
        ("hook", other(4)),
        ("patch", Writer::Helm),
    ];
    let (deploy, mut after) = (&before.plan().unwrap().steps[0], drifted(edited(&fields)));
    assert!(tolerated(deploy, &before, &after).is_empty());
    let mut stored = Stored::clone(after.facts.seen.latest.as_ref().unwrap());
    let last_run = HookRun {
        started: ago(5),
        completed: ago(3),
        ..HookRun::default()
    };
    stored.record.hooks.push(Hook {
        kind: "Job".into(),
        last_run,
        ..Hook::default()
    });
    after.facts.seen.latest = Some(Arc::new(stored));
    assert_eq!(tolerated(deploy, &before, &after), ["earlier", "hook"]);
}
