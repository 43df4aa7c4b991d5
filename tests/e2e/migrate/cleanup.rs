//! `cleanup`, and tillerman's own marker of a release.

use super::reruns::upgrade_as_tiller;
use super::seed::{self, Revision};
use super::{apply, plan, records, request};
use crate::support::*;
use tillerman::helm::records::Driver;
use tillerman::helm::records::Status::*;
use tillerman::ownership::marker::{Applied, Marker, StoredMarker};

#[test]
fn only_the_records_of_verified_copies_are_deleted() {
    let t = Sandbox::new();
    let two = |name| seed::history(&t, name, &[Superseded, Deployed]);
    let mut all = ["whole", "upgraded", "holed", "lost", "replaced", "unlisted"]
        .map(two)
        .concat();
    all.extend(seed::history(&t, "changed", &[Deployed]));
    all.extend(seed::history(&t, "long", &[Superseded; 12]));
    seed::store(&t, &all);
    apply(&t, json!({})).ok();

    let chart = t.cm_chart();
    let chart = chart.to_str().unwrap();
    for _ in 0..2 {
        t.helm(Helm::V4, ["upgrade", "upgraded", chart, "--history-max=2"]);
    }
    assert_eq!(t.history_in(Helm::V4, &t.namespace, "upgraded")[0].0, 3);
    t.kubectl(["delete", "secret", "sh.helm.release.v1.holed.v1"]);
    t.kubectl(["delete", "secrets", "-lname in (lost,replaced)"]);
    t.helm(Helm::V3, ["install", "replaced", chart]);
    upgrade_as_tiller(&t, "changed");

    let names = [
        "whole", "upgraded", "long", "holed", "lost", "replaced", "changed",
    ];
    let fields = json!({"cleanup": true, "releases": names});
    plan(&t, fields.clone()).mentions("diff", "whole: delete 2 Helm 2 records");
    let done = apply(&t, fields.clone()).ok();
    done.mentions(
        "warnings",
        "long: the copy leaves out 2 old revisions; with no `backup`",
    );
    let kept = ["changed", "holed", "lost", "replaced", "unlisted"];
    let kept = kept.map(|name| [format!("{name}.v1"), format!("{name}.v2")]);
    assert_eq!(records(&t, ""), kept.concat());

    let after = plan(&t, fields).has("changed", "false");
    assert_eq!(after.json("releases")["changed"]["state"], "diverged");
    for words in [
        "changed: Helm 2 changed it after its migration",
        "lacks revision 1",
        "is gone",
        "is not its copy",
    ] {
        after.mentions("warnings", words);
    }
}

fn marker(name: &str, namespace: &str) -> Marker {
    Marker {
        name: name.to_owned(),
        namespace: namespace.to_owned(),
        owner: Some("module-a".to_owned()),
        change: Some("token".to_owned()),
        chart: "cm".to_owned(),
        first_deployed: Some(7),
        ..Marker::default()
    }
}

#[test]
fn the_marker_goes_with_the_release_and_cleanup_removes_the_old_one() {
    let t = Sandbox::new();
    let away = t.name("away");
    t.create_namespace(&away);
    let places = [
        ("far", &away, Driver::ConfigMap),
        ("near", &t.namespace, Driver::ConfigMap),
        // Here the old marker and the new one are the same Secret.
        ("same", &t.namespace, Driver::Secret),
    ];
    for (name, home, driver) in places {
        let mut revision = Revision::new(&t, name, 1, Deployed);
        revision.namespace.clone_from(home);
        let old = Marker {
            applied: Some(Applied::default()),
            ..marker(name, home)
        };
        seed::create(
            &t,
            [
                revision.record(),
                old.encode(driver, None).unwrap().into_json(),
            ],
        );
    }
    apply(&t, json!({})).ok();
    assert_eq!(t.list("configmaps", "kind=release").len(), 2);
    apply(&t, json!({"cleanup": true})).ok();
    assert_eq!(t.list("configmaps", "kind=release").len(), 0);
    for (name, home, _) in places {
        let secret = t.get_in(home, "secret", &format!("tillerman.release.{name}"));
        let carried = StoredMarker::decode(Driver::Secret, secret.into())
            .unwrap()
            .marker;
        assert_eq!(carried, marker(name, home));
    }
}

#[test]
fn a_release_waits_while_another_run_holds_its_lease() {
    let t = Sandbox::new();
    seed::store(&t, &seed::history(&t, "web", &[Deployed]));
    let lease = |renewed: i64| {
        let holder = json!({"id": "other", "renewed": renewed});
        let leased = Marker {
            lease: serde_json::from_value(holder).unwrap(),
            ..marker("web", &t.namespace)
        };
        t.apply(leased.encode(Driver::ConfigMap, None).unwrap().into_json());
    };
    let now = || jiff::Timestamp::now().as_second();
    lease(now());
    let held = t.assert_no_writes(|| {
        let mut running = t
            .command("migrate", "apply", request(&t, json!({})))
            .spawn();
        while running.is_running() {
            lease(now());
        }
        running.wait()
    });
    held.fails().says("another run of tillerman is changing it");
    lease(now() - 3600);
    apply(&t, json!({})).ok().has("action", "migrate");
}

#[test]
fn a_release_that_is_destroyed_before_the_cleanup_is_no_longer_managed() {
    let t = Sandbox::new();
    let old = marker("web", &t.namespace).encode(Driver::ConfigMap, None);
    let record = Revision::new(&t, "web", 1, Deployed).record();
    seed::create(&t, [record, old.unwrap().into_json()]);
    let in_namespace = json!({"namespace": t.namespace}).to_string();
    let doctor = || {
        t.tillerman(["doctor", "--json"])
            .stdin(&*in_namespace)
            .run()
            .ok()
    };
    apply(&t, json!({})).ok();
    doctor().has("managed", "1");

    t.run(
        "release",
        "destroy",
        t.request(Helm::V3, json!({"name": "web"})),
    )
    .ok();
    doctor().has("managed", "0");

    let cleanup = apply(&t, json!({"cleanup": true})).ok();
    let (_, commands) = cleanup["warnings"].split_once("as it should be: ").unwrap();
    t.call("sh").args(["-c", commands]).run().succeeds();
    doctor()
        .has("managed", "0")
        .outcome
        .does_not_say("records remain");
}

#[test]
fn a_cleanup_deletes_no_records_that_its_plan_did_not_name() {
    let t = Sandbox::new();
    seed::store(&t, &seed::history(&t, "named", &[Deployed]));
    let change = plan(&t, json!({"cleanup": true}))["change"].clone();
    seed::store(&t, &seed::history(&t, "later", &[Deployed]));
    apply(&t, json!({"cleanup": true, "change": change}))
        .fails()
        .says("later: the plan is stale");
    assert!(t.exists("configmap", "later.v1") && !t.exists("configmap", "named.v1"));
}
