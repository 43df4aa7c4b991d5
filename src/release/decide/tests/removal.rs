use super::world::{World, steps, told};
use crate::helm::records::Status::*;
use crate::release::decide::removal::after_failure;
use crate::release::plan::Step;
use serde_json::json;

const A: &str = "ConfigMap/a";
const WHOLE: &str = "uninstall: Uninstall(-a) Delete(a) AwaitGone DeleteRecords";

#[test]
fn only_the_owner_or_someone_who_names_none_removes_a_release() {
    for status in [Deployed, Failed, Uninstalling] {
        let mut world = World::new(&[(status, A)]);
        assert_eq!(
            [Some("us"), None, Some("them")].map(|owner| told(world.removal(owner))),
            [WHOLE, WHOLE, "none: "]
        );
        world.facts.seen.marker = None;
        assert_eq!(
            [Some("us"), None].map(|owner| told(world.removal(owner))),
            ["none: ", WHOLE]
        );
    }
}

#[test]
fn a_removal_waits_for_a_pending_revision_unless_that_is_stale_or_stays() {
    let removal = |fields| {
        told(
            World::new(&[(PendingInstall, A)])
                .with(fields)
                .removal(Some("us")),
        )
    };
    assert!(removal(json!({})).starts_with("uninstall: AwaitHelm"));
    assert_eq!(removal(json!({"stale_after": 10})), WHOLE);
    assert_eq!(removal(json!({"keep_on_destroy": true})), "none: GiveUp");
}

#[test]
fn an_uninstall_is_finished_but_kept_history_is_purged_only_by_hand() {
    let mut world = World::new(&[(Uninstalled, A)]);
    assert_eq!(
        told(world.removal(Some("us"))),
        "uninstall: AwaitGone DeleteRecords"
    );
    world.facts.seen.marker = None;
    assert_eq!(told(world.removal(Some("us"))), "none: ");
    assert_eq!(
        told(world.removal(None)),
        "uninstall: AwaitGone DeleteRecords"
    );
    assert_eq!(
        told(world.with(json!({"keep_history": true})).removal(None)),
        "none: "
    );
}

#[test]
fn a_keep_mark_in_any_revision_holds_and_the_own_namespace_goes_last() {
    let history = [
        (Deployed, "Secret/early+keep Secret/late ConfigMap/a"),
        (Failed, "Secret/early Secret/late+keep Job/bye+pre-delete"),
    ];
    let plan = World::new(&history).removal(None).unwrap();
    let pruning = plan.steps[0].pruning().unwrap();
    assert_eq!(
        (
            pruning.deletes.len(),
            pruning.keeps.len(),
            plan.steps[0].hooks().len()
        ),
        (1, 2, 1)
    );
    assert_eq!(
        told(World::new(&[(Deployed, "Namespace/default ConfigMap/a")]).removal(None)),
        "uninstall: Uninstall(-default -a listing[a]) Delete(a) AwaitGone Delete(default) DeleteRecords AwaitGone"
    );
}

#[test]
fn protection_refuses_an_uninstall_and_outlasts_giving_the_release_up() {
    let mut world = World::new(&[(Deployed, A)]);
    world.marker().deletion_protection = true;
    assert!(told(world.removal(None)).contains("`deletion_protection`"));
    assert_eq!(
        told(
            world
                .with(json!({"keep_on_destroy": true}))
                .removal(Some("us"))
        ),
        "none: GiveUp(only ours)"
    );
}

#[test]
fn a_release_whose_objects_stay_is_not_left_as_uninstalled() {
    let seen = World::new(&[(Uninstalled, A)]).facts.seen;
    assert_eq!(
        steps(after_failure(&Step::Delete(Vec::new()), &seen).as_slice()),
        "EditRecord(uninstalling)"
    );
    assert!(after_failure(&Step::AwaitGone(Default::default()), &seen).is_none());
}
