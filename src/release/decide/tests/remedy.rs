use super::world::{World, ago, steps};
use crate::helm::failure::Cause;
use crate::helm::records::Status::{self, *};
use crate::release::decide::remedy;
use serde_json::{Value, json};

/// The last revision of `history` is the one that has failed.
fn after(
    history: &[(Status, &str)],
    fields: Value,
    cause: Cause,
    prepare: fn(&mut World),
) -> String {
    let ((_, objects), earlier) = history.split_last().unwrap();
    let plan = World::new(earlier)
        .with(fields.clone())
        .rendering(objects)
        .plan()
        .unwrap();
    let mut world = World::new(history).with(fields);
    world.progress.found_none = earlier.is_empty();
    prepare(&mut world);
    let spec = world.spec();
    let remedy = remedy::after(
        &spec,
        world.case(&spec),
        &world.progress,
        plan.deploy().unwrap(),
        Some(cause),
    )
    .unwrap();
    format!("{} {:?}", steps(&remedy.steps), remedy.outcome)
}

const UPGRADE: [(Status, &str); 2] = [
    (Deployed, "ConfigMap/a Secret/old"),
    (Failed, "ConfigMap/a Secret/new"),
];

#[test]
fn atomic_rolls_an_upgrade_back_unless_the_revision_is_another_helms() {
    let atomic = || json!({"atomic": true});
    assert!(
        after(&UPGRADE, atomic(), Cause::Other, |_| {})
            .starts_with("Rollback(1 listing[a new old]) AwaitReady FailSaying")
    );
    assert_eq!(
        after(&UPGRADE, atomic(), Cause::AnotherOperation, |_| {}),
        " Fail"
    );
    assert_eq!(after(&UPGRADE, json!({}), Cause::Other, |_| {}), " Fail");
}

#[test]
fn atomic_uninstalls_only_what_this_apply_made() {
    let install =
        |fields, prepare| after(&[(Failed, "ConfigMap/a")], fields, Cause::Other, prepare);
    assert!(
        install(json!({"atomic": true}), |_| {})
            .starts_with("Uninstall(-a) Delete(a) AwaitGone DeleteRecords")
    );
    let older = |world: &mut World| {
        world.edit_live("a", |live| {
            live["metadata"]["creationTimestamp"] = ago(99).unwrap().to_string().into()
        })
    };
    assert!(install(json!({"atomic": true}), older).contains("not uninstalled"));
    assert!(
        install(json!({"atomic": true, "take_ownership": true}), |_| {})
            .contains("not uninstalled")
    );
}

#[test]
fn a_refused_apply_is_tried_client_side_only_under_auto() {
    assert_eq!(
        after(&UPGRADE, json!({"atomic": true}), Cause::BadPatch, |_| {}),
        " Retry(ClientSide)"
    );
    for chosen in ["true", "false"] {
        assert_eq!(
            after(
                &UPGRADE,
                json!({"server_side": chosen}),
                Cause::BadPatch,
                |_| {}
            ),
            " Fail"
        );
    }
}

#[test]
fn a_revision_that_stays_pending_is_given_up_only_if_no_one_works_on_it() {
    let history = [(Deployed, "ConfigMap/a"), (PendingUpgrade, "ConfigMap/a")];
    let remotely = |world: &mut World| world.facts.habits.works_remotely = true;
    assert_eq!(
        after(&history, json!({}), Cause::Other, remotely),
        "EditRecord(failed) Fail"
    );
    assert_eq!(after(&history, json!({}), Cause::CutOff, remotely), " Fail");
    assert_eq!(after(&history, json!({}), Cause::Other, |_| {}), " Fail");
}
