use super::drift::deleted;
use super::world::{World, told};
use crate::helm::records::Status::*;
use crate::helm::records::marker::Reached;
use crate::protocol::binding::IfStale;
use crate::release::decide::approval::{Approval, Unnamed, bind};
use serde_json::json;

const BOTH: &str = "ConfigMap/a Secret/b";

fn token(world: &World) -> String {
    let (spec, plan) = (world.spec(), world.plan().unwrap());
    bind(
        "id",
        "server",
        [(&spec.target, Some(&spec), &world.facts.seen, &plan)].into_iter(),
    )
    .onto("id".into())
}

fn applied(token: &str, world: &World, unnamed: Unnamed) -> String {
    let (spec, approval) = (
        world.spec(),
        Approval::of(Some(token), None, "server").unwrap(),
    );
    told(approval.limit(
        world.plan().unwrap(),
        &spec.target,
        Some(&spec),
        &world.facts,
        &world.progress,
        unnamed,
    ))
}

#[test]
fn an_apply_may_do_less_than_its_plan_and_never_more() {
    let upgrade = |objects| World::new(&[(Deployed, BOTH)]).rendering(objects);
    let token = token(&upgrade("ConfigMap/a"));
    let applied = |world: &World| applied(&token, world, Unnamed::Refuse);
    assert_eq!(
        applied(&upgrade("ConfigMap/a")),
        "upgrade: Deploy(Upgrade -b)"
    );
    assert_eq!(applied(&upgrade(BOTH)), "upgrade: Deploy(Upgrade)");
    assert_eq!(
        applied(&World::new(&[(Superseded, ""), (Deployed, "")])),
        "none: "
    );
    assert!(applied(&upgrade("")).contains("did not name the deletion of ConfigMap a"));
    assert!(applied(&World::new(&[]).rendering(BOTH)).contains("the release is gone"));
    let mut other_chart = upgrade(BOTH).with(json!({"adopt": true}));
    other_chart.set_chart("other");
    assert!(applied(&other_chart).contains("the content of the chart"));

    let mut failed = World::new(&[(Deployed, BOTH), (Failed, "ConfigMap/a Secret/own")])
        .rendering("ConfigMap/a");
    assert!(applied(&failed).contains("it saw revision 1, and now there is revision 2"));
    failed.marker().reached = Some(Reached {
        change: "id".into(),
        revision: 2,
    });
    assert!(applied(&failed).starts_with("recover: Deploy(Upgrade -b -own"));
}

#[test]
fn what_the_plan_did_not_name_is_for_the_next() {
    let mut world = World::new(&[(Deployed, BOTH)]);
    let empty = token(&world);
    world.facts.drifts.push(deleted("a"));
    let repair = token(&world);
    world.facts.drifts.push(crate::drift::Drift {
        document: 1,
        ..deleted("b")
    });
    assert_eq!(
        applied(&repair, &world, Unnamed::Refuse),
        "repair: Repair(a)"
    );
    assert_eq!(applied(&empty, &world, Unnamed::Refuse), "none: ");
    let world = world.rendering(BOTH);
    assert!(applied(&repair, &world, Unnamed::Refuse).contains("it made no new revision"));
    assert!(applied(&empty, &world, Unnamed::Refuse).contains("it had nothing to do"));
    assert_eq!(applied(&empty, &world, Unnamed::Postpone), "none: ");
}

#[test]
fn another_server_is_stale_and_some_tokens_bind_nothing() {
    let world = World::new(&[]).rendering(BOTH);
    let (spec, token) = (world.spec(), token(&world));
    let elsewhere = Approval::of(Some(&token), None, "another").unwrap();
    let limited = elsewhere.limit(
        world.plan().unwrap(),
        &spec.target,
        Some(&spec),
        &world.facts,
        &world.progress,
        Unnamed::Refuse,
    );
    assert!(told(limited).contains("another address"));
    for (token, if_stale) in [
        (None, None),
        (Some("ab@web=1.0.0"), None),
        (Some(&*token), Some(IfStale::Apply)),
    ] {
        assert!(Approval::of(token, if_stale, "server").is_none());
    }
}
