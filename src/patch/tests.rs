//! The choices of a patch, on an object that is stored as it is written.

use super::decide::{self, PatchPlan};
use crate::base::error;
use crate::manifest::Object;
use crate::manifest::patch::Patch;
use crate::ownership::Requester;
use crate::ownership::patches::AppliedPatch;
use crate::protocol::{Action, Origin};
use anyhow::Result;
use serde_json::{Value, json};

struct Patched {
    live: Object,
    patches: Vec<AppliedPatch>,
}

fn owner(name: &str) -> Requester {
    Requester {
        owner: Some(name.to_owned()),
        ..Requester::default()
    }
}

fn pod(container: Value) -> Value {
    json!({"spec": {"containers": [container]}})
}

fn add(list: &str, value: Value) -> Value {
    json!([{"op": "add", "path": format!("/spec/containers/0/{list}/-"), "value": value}])
}

impl Patched {
    fn new(mut object: Value) -> Self {
        (
            object["apiVersion"],
            object["kind"],
            object["metadata"]["uid"],
        ) = ("v1".into(), "Pod".into(), "1".into());
        Self {
            live: object.into(),
            patches: Vec::new(),
        }
    }

    fn plan(&self, who: &Requester, patch: &Value) -> Result<PatchPlan> {
        let patch = Patch::new(&serde_json::from_value(patch.clone())?, None)?;
        decide::apply(&patch, who, &self.live, &self.patches)
    }

    fn apply(&mut self, who: &Requester, patch: &Value) -> PatchPlan {
        let plan = self.plan(who, patch).unwrap();
        self.patches = plan.entries(Some(
            plan.noted(plan.own.as_ref().unwrap(), &plan.wanted)
                .unwrap(),
        ));
        self.live = plan.wanted.clone();
        assert_eq!(self.plan(who, patch).unwrap().action, Action::None);
        plan
    }

    fn destroy(&mut self, who: &Requester) {
        let own = self
            .patches
            .remove(decide::position_of(&self.patches, who, None).unwrap());
        let plan = decide::destroy(&own, self.patches.clone(), &self.live);
        (self.patches, self.live) = (plan.others, plan.wanted);
    }

    fn container(&mut self) -> &mut Value {
        &mut self.live["spec"]["containers"][0]
    }
}

#[test]
fn a_destroy_puts_back_only_what_still_holds_the_patchs_value() {
    let env = |names: &[&str]| Value::from_iter(names.iter().map(|name| json!({"name": name})));
    let mut object = Patched::new(pod(
        json!({"name": "a", "image": "old", "tty": true, "workingDir": "/old", "env": env(&["A", "B", "C"])}),
    ));
    object.apply(
        &owner("one"),
        &pod(json!({
            "name": "a", "image": "new", "tty": null, "workingDir": "/new",
            "env": [{"name": "B", "$patch": "delete"}, {"name": "D"}],
            "resources": {"limits": {"cpu": "1"}}, "securityContext": {"runAsUser": 1},
        })),
    );
    object.container()["workingDir"] = "/theirs".into();
    object.container()["securityContext"]["runAsGroup"] = 2.into();
    object.container()["env"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "E"}));

    object.destroy(&owner("one"));
    assert_eq!(
        *object.container(),
        json!({
            "name": "a", "image": "old", "tty": true, "workingDir": "/theirs",
            "env": env(&["A", "B", "C", "E"]), "securityContext": {"runAsGroup": 2},
        })
    );
}

#[test]
fn a_dropped_field_is_put_back_and_an_edited_one_remembers_its_first_value() {
    let (before, who) = (json!({"data": {"a": "1", "b": "1"}}), owner("one"));
    let mut object = Patched::new(before.clone());
    object.apply(&who, &json!({"data": {"a": "2", "b": "2"}}));
    assert_eq!(
        object.apply(&who, &json!({"data": {"a": "3"}})).action,
        Action::Upgrade
    );
    assert_eq!(object.live["data"], json!({"a": "3", "b": "1"}));
    object.destroy(&who);
    assert_eq!(object.live["data"], before["data"]);
}

#[test]
fn a_record_that_was_stored_ahead_is_right_whether_or_not_the_write_followed() {
    for is_written in [false, true] {
        let (mut object, who) = (Patched::new(json!({"data": {"a": "1"}})), owner("one"));
        object.apply(&who, &json!({"data": {"a": "2"}}));
        let plan = object.plan(&who, &json!({"data": {"a": "3"}})).unwrap();
        object.patches = vec![
            plan.intended(plan.own.as_ref().unwrap(), &plan.wanted)
                .unwrap(),
        ];
        if is_written {
            object.live = plan.wanted;
        }
        object.destroy(&who);
        assert_eq!(object.live["data"]["a"], "1");
    }
}

#[test]
fn an_object_that_was_made_again_is_patched_again_and_is_not_given_the_old_values() {
    let (mut object, who, patch) = (
        Patched::new(json!({"data": {"a": "1"}})),
        owner("one"),
        json!({"data": {"a": "2"}}),
    );
    object.apply(&who, &patch);
    (object.live["metadata"]["uid"], object.live["data"]["a"]) = ("2".into(), "5".into());
    assert_eq!(object.apply(&who, &patch).action, Action::Repair);
    object.destroy(&who);
    assert_eq!(object.live["data"]["a"], "5");
}

#[test]
fn two_patches_add_to_one_list_and_each_takes_back_its_own() {
    let mut object = Patched::new(pod(json!({"name": "a", "args": ["-a"]})));
    object.apply(&owner("one"), &add("args", "-b".into()));
    object.apply(&owner("two"), &add("args", "-c".into()));
    assert_eq!(
        object
            .plan(&owner("one"), &add("args", "-b".into()))
            .unwrap()
            .action,
        Action::None
    );
    object.apply(&owner("one"), &add("args", "-d".into()));
    assert_eq!(object.container()["args"], json!(["-a", "-c", "-d"]));
    object.destroy(&owner("two"));
    assert_eq!(object.container()["args"], json!(["-a", "-d"]));
}

#[test]
fn a_second_value_for_a_field_is_refused_even_if_the_first_patch_changed_nothing() {
    for before in ["0", "1"] {
        let mut object = Patched::new(json!({"data": {"a": before}}));
        object.apply(&owner("one"), &json!({"data": {"a": "1"}}));
        let refused = object
            .plan(&owner("two"), &json!({"data": {"a": "2", "b": "2"}}))
            .err()
            .unwrap();
        assert!(
            error::cause(&refused).starts_with("the patch of the owner one sets data.a otherwise")
        );
    }
}

#[test]
fn a_field_of_two_patches_stays_until_both_have_dropped_it() {
    let (mut object, patch) = (
        Patched::new(json!({"data": {"a": "0"}})),
        json!({"data": {"a": "1"}}),
    );
    object.apply(&owner("one"), &patch);
    assert!(object.apply(&owner("two"), &patch).warnings[0].contains("owner one also sets data.a"));
    assert!(
        object.plan(&owner("one"), &patch).unwrap().warnings[0]
            .contains("owner two also sets data.a")
    );
    object.destroy(&owner("one"));
    assert_eq!(object.live["data"]["a"], "1");
    object.destroy(&owner("two"));
    assert_eq!(object.live["data"]["a"], "0");
}

#[test]
fn a_lost_state_takes_its_patch_over() {
    let state = |since: &str| Requester {
        origin: Some(Origin {
            place: "here".into(),
            since: since.into(),
            workspace: None,
        }),
        ..owner(since)
    };
    let (mut object, patch) = (
        Patched::new(json!({"data": {"a": "0"}})),
        json!({"data": {"a": "1"}}),
    );
    object.apply(&state("2020"), &patch);
    object.apply(&state("2021"), &patch);
    object.destroy(&state("2021"));
    assert!(object.patches.is_empty() && object.live["data"]["a"] == "0");
}

#[test]
fn a_test_is_about_the_object_before_the_patch() {
    let patch = json!([{"op": "test", "path": "/data/a", "value": "0"}, {"op": "replace", "path": "/data/a", "value": "1"}]);
    Patched::new(json!({"data": {"a": "0"}})).apply(&owner("one"), &patch);
    assert!(
        Patched::new(json!({"data": {"a": "5"}}))
            .plan(&owner("one"), &patch)
            .is_err()
    );
}

#[test]
fn what_the_server_makes_of_a_patch_is_no_change() {
    let (mut object, who) = (
        Patched::new(pod(
            json!({"name": "a", "resources": {"limits": {"cpu": "1"}}}),
        )),
        owner("one"),
    );
    let same = pod(json!({"name": "a", "tty": false, "resources": {"limits": {"cpu": "1000m"}}}));
    assert_eq!(object.plan(&who, &same).unwrap().action, Action::None);

    let patch = pod(json!({"name": "a", "image": "wanted"}));
    let plan = object.plan(&who, &patch).unwrap();
    object.container()["image"] = "mirror/wanted".into();
    object.patches = vec![
        plan.noted(plan.own.as_ref().unwrap(), &object.live)
            .unwrap(),
    ];
    let next = object.plan(&who, &patch).unwrap();
    assert!(
        next.action == Action::None
            && next.warnings[0].contains("another value in spec.containers[0].image")
    );
}

#[test]
fn a_patch_cannot_change_which_object_it_is_or_its_status() {
    for patch in [
        json!({"metadata": {"name": "other"}}),
        json!({"status": {"phase": "Running"}}),
    ] {
        assert!(
            Patched::new(json!({}))
                .plan(&owner("one"), &patch)
                .is_err_and(|error| error::is_bad_request(&error))
        );
    }
}
