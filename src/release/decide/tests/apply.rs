use super::world::{World, documents, live, told};
use crate::helm::records::Status::{self, *};
use crate::kube::Resource;
use crate::manifest::removed_apis;
use crate::release::decide::Neighbour;
use crate::release::facts::{HookObject, Namespace, Tenant};
use crate::release::resources::Holdings;
use crate::release::seen::Elsewhere;
use serde_json::{Value, json};

const A: &str = "ConfigMap/a";

#[test]
fn every_history_has_its_steps() {
    let histories: [(&[Status], &str); 10] = [
        (&[], "install: Deploy(Install)"),
        (&[Deployed], "upgrade: Deploy(Upgrade)"),
        (&[Uninstalled], "install: AwaitGone Deploy(Reinstall)"),
        (&[Failed], "recover: AwaitGone Deploy(Reinstall)"),
        (&[Deployed, Failed], "recover: Deploy(Upgrade)"),
        (&[Superseded, Failed], "recover: AwaitGone Deploy(Upgrade)"),
        (
            &[Uninstalling],
            "recover: EditRecord(failed) AwaitGone Deploy(Reinstall)",
        ),
        (&[PendingInstall], "unknown: AwaitHelm"),
        (&[Deployed, PendingUpgrade], "unknown: AwaitHelm"),
        (
            &[Deployed, Uninstalled],
            "install: AwaitGone EditRecord(superseded) Deploy(Reinstall)",
        ),
    ];
    for (statuses, expected) in histories {
        let history = Vec::from_iter(statuses.iter().map(|status| (*status, A)));
        assert_eq!(
            told(World::new(&history).rendering(A).plan()),
            expected,
            "{statuses:?}"
        );
    }
    assert_eq!(told(World::new(&[(Deployed, A)]).plan()), "none: ");
}

#[test]
fn a_pending_revision_is_stale_from_stale_after_on() {
    let plan = |seconds| {
        told(
            World::new(&[(PendingInstall, A)])
                .with(json!({"stale_after": seconds}))
                .plan(),
        )
    };
    assert_eq!(plan(11), "unknown: AwaitHelm");
    assert_eq!(
        plan(10),
        "recover: EditRecord(failed) AwaitGone Deploy(Reinstall)"
    );
}

#[test]
fn another_chart_needs_adopt_and_a_release_that_lives_elsewhere_is_refused() {
    let mut world = World::new(&[(Deployed, A)]).rendering(A);
    world.set_chart("other");
    assert!(told(world.plan()).contains("`adopt`"));
    let mut world = world.with(json!({"adopt": true}));
    assert_eq!(told(world.plan()), "upgrade: Deploy(Upgrade)");
    world.facts.seen.elsewhere = Some(Elsewhere::Migrated);
    assert!(told(world.plan()).contains("it has been migrated"));
    assert_eq!(told(world.removal(None)), "none: ");
}

#[test]
fn an_upgrade_names_what_goes_and_makes_helm_go_by_what_is_live() {
    let history = [
        (
            Deployed,
            "ConfigMap/a Secret/old Secret/kept+keep Secret/taken",
        ),
        (Failed, "ConfigMap/a Secret/stray"),
    ];
    let mut world =
        World::new(&history).rendering("ConfigMap/a Job/hook+pre-upgrade Job/other+pre-install");
    world.edit_live("taken", |live| {
        live["metadata"]["annotations"]["meta.helm.sh/release-name"] = "other".into()
    });
    let expected = "recover: Deploy(Upgrade -old -stray =kept =taken *hook listing[a old stray])";
    assert_eq!(told(world.plan()), expected);
    assert!(!told(world.with(json!({"no_hooks": true})).plan()).contains("*hook"));
}

#[test]
fn what_another_member_holds_moves_and_needs_take_ownership() {
    let mut world =
        World::new(&[(Deployed, "ConfigMap/a PersistentVolumeClaim/data")]).rendering(A);
    let mut with_neighbour = |holds: Option<&str>, takes_ownership| {
        let holds = holds.map(|words| Holdings::of(&documents(words), "default"));
        let neighbour = Neighbour {
            holds,
            takes_ownership,
            ..Neighbour::default()
        };
        world
            .neighbours
            .staying
            .insert("default/db".into(), neighbour);
        told(world.plan())
    };
    assert_eq!(
        with_neighbour(Some(""), true),
        "upgrade: Deploy(Upgrade -data)"
    );
    assert_eq!(
        with_neighbour(Some("PersistentVolumeClaim/data"), true),
        "upgrade: Deploy(Upgrade =data listing[a])"
    );
    assert!(
        with_neighbour(Some("PersistentVolumeClaim/data"), false)
            .contains("set `take_ownership` on default/db")
    );
    assert!(with_neighbour(None, true).contains("may be taking it over"));
}

#[test]
fn a_namespace_goes_only_if_nothing_that_stays_is_in_it() {
    let mut world = World::new(&[(Deployed, "ConfigMap/a Namespace/inner")]).rendering(A);
    world.facts.tenants.push(Tenant {
        of: "inner".into(),
        release: "inner/db".into(),
    });
    assert!(told(world.plan()).contains("other releases: inner/db"));
    world.neighbours.leaving.insert("inner/db".into());
    assert_eq!(told(world.plan()), "upgrade: Deploy(Upgrade -inner)");
    world.neighbours.home = Some("inner".into());
    assert_eq!(
        told(world.plan()),
        "upgrade: Deploy(Upgrade =inner listing[a])"
    );
    let own = World::new(&[(Deployed, "ConfigMap/a Namespace/default")]).rendering(A);
    assert_eq!(
        told(own.plan()),
        "upgrade: Deploy(Upgrade =default listing[a])"
    );
}

#[test]
fn protection_comes_on_first_goes_off_last_and_guards_data() {
    let world = |objects, stored, wanted: Value| {
        let mut world = World::new(&[(Deployed, "ConfigMap/a StatefulSet/db")]).rendering(objects);
        world.marker().deletion_protection = stored;
        told(world.with(json!({"deletion_protection": wanted})).plan())
    };
    assert_eq!(
        world("StatefulSet/db", false, true.into()),
        "upgrade: Protect(true) Deploy(Upgrade -a)"
    );
    assert_eq!(
        world("StatefulSet/db", true, Value::Null),
        "upgrade: Deploy(Upgrade -a) Protect(false)"
    );
    for (stored, wanted) in [(true, true), (true, false), (false, true)] {
        assert!(world(A, stored, wanted.into()).contains("would delete StatefulSet db"));
    }
}

#[test]
fn the_namespace_is_made_awaited_or_handed_to_the_chart() {
    for (state, objects, expected) in [
        (Namespace::Missing, A, "CreateNamespace "),
        (
            Namespace::Terminating,
            A,
            "AwaitNamespaceGone CreateNamespace ",
        ),
        (Namespace::Unclaimed, A, ""),
        (
            Namespace::Unclaimed,
            "Namespace/default",
            "CreateNamespace(marked) ",
        ),
        (Namespace::Present, "Namespace/default", ""),
    ] {
        let mut world = World::new(&[]).rendering(objects);
        world.facts.namespace = state;
        assert_eq!(
            told(world.plan()),
            format!("install: {expected}Deploy(Install)")
        );
    }
}

#[test]
fn a_hooks_leftover_goes_unless_it_may_hold_data_or_be_anothers() {
    for (hook, goes) in [
        ("Job/web-migrate+pre-upgrade+hook-failed", true),
        ("Job/migrate+pre-upgrade+hook-succeeded", true),
        ("Job/migrate+pre-upgrade+hook-failed", false),
        ("Job/web-migrate+pre-install+hook-failed", false),
        ("Job/web-migrate+pre-upgrade+hook-failed+keep", false),
        ("Secret/web-login+pre-upgrade+hook-failed", false),
        ("Secret/web-login+pre-upgrade+hook-succeeded", true),
        ("PersistentVolumeClaim/web+pre-upgrade+hook-failed", false),
        ("Namespace/web+pre-upgrade+hook-succeeded", false),
    ] {
        let mut world = World::new(&[(Deployed, A)]).rendering(&format!("{A} {hook}"));
        let object = documents(hook)[0].object.clone();
        world.facts.hook_objects.push(HookObject {
            resource: live(&object, "").0,
            live: object.clone(),
            hook: object,
        });
        assert_eq!(
            told(world.plan()).contains("DeleteHookObjects"),
            goes,
            "{hook}"
        );
    }
}

#[test]
fn helm_4_applies_on_the_server_unless_told_or_known_to_be_refused() {
    let world = || World::new(&[(Deployed, A)]).rendering(A);
    let is_client_side = |world: World| world.plan().unwrap().deploy().unwrap().attempt.client_side;
    let refused = || {
        let mut world = world();
        world.progress.client_side = true;
        world
    };
    assert!(
        !is_client_side(world()) && is_client_side(world().with(json!({"server_side": "false"})))
    );
    assert!(
        is_client_side(refused())
            && !is_client_side(refused().with(json!({"server_side": "true"})))
    );
}

#[test]
fn a_user_without_the_records_rolls_back_first() {
    let mut world = World::new(&[(Deployed, A), (Failed, A)]).rendering(A);
    (world.facts.seen.store, world.facts.seen.is_read_only) = (None, true);
    let plan = world.plan().unwrap();
    assert_eq!(super::world::steps(plan.next_steps()), "Rollback(1)");
    assert_eq!(told(Ok(plan)), "recover: Rollback(1) Deploy(Upgrade)");
}

#[test]
fn work_without_a_revision_comes_in_order_and_only_where_the_request_asks() {
    let mut world = World::new(&[
        (
            Failed,
            "ConfigMap/a Secret/stray CustomResourceDefinition/crd",
        ),
        (Deployed, A),
    ]);
    let policy = json!({"apiVersion": "policy/v1beta1", "kind": "PodSecurityPolicy", "metadata": {"name": "p"}});
    let deployed = world.facts.deployed.as_mut().unwrap();
    deployed
        .removed
        .extend(removed_apis::check(&policy.into(), &|_, _| false));
    deployed.manifest.push('\n');
    world
        .facts
        .crds
        .outdated
        .push((Resource::NAMESPACE, Default::default()));
    world.facts.drifts.push(super::drift::deleted("a"));
    world.marker().untested = true;
    let world = world.with(json!({"drift": "warn"}));
    assert_eq!(told(world.plan()), "recover: EditRecord Tidy(-stray =crd)");
    let mut world = world.with(json!({"crds": "upgrade", "run_tests": true}));
    assert_eq!(
        told(world.plan()),
        "recover: EditRecord Tidy(-stray =crd) WriteCrds Repair(a) Test"
    );
    // A CRD that changed after this chart's was applied may be another release's newer one.
    world.facts.inputs.crds_upgraded = true;
    assert!(!told(world.plan()).contains("WriteCrds"));
}
