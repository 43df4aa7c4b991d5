//! What stops one release, and lets the others through.

use super::seed::{self, Revision};
use super::{MARKED, apply, plan, records, request};
use crate::support::*;
use tillerman::helm::records::Status::*;

#[test]
fn blocked_releases_are_loud_and_untouched_while_the_others_go_on() {
    let t = Sandbox::new();
    let chart = t.cm_chart();
    t.helm(Helm::V3, ["install", "taken", chart.to_str().unwrap()]);
    let other_driver = t.helm_call(Helm::V3, ["install", "hidden", chart.to_str().unwrap()]);
    other_driver
        .env("HELM_DRIVER", "configmap")
        .run()
        .succeeds();
    let foreign = t.get("secret", "sh.helm.release.v1.taken.v1");

    let deployed = |name| Revision::new(&t, name, 1, Deployed);
    let mut busy = Revision::new(&t, "busy", 1, PendingInstall);
    busy.time = jiff::Timestamp::now().as_second().try_into().unwrap();
    let mut split = deployed("split");
    split.in_secret = true;
    let plain = ["fine", "taken", "hidden", "split"].map(deployed);
    seed::store(&t, plain.iter().chain([&busy, &split]));
    let [mut garbled, mut mislabelled] = ["garbled", "odd"].map(|name| deployed(name).record());
    garbled["data"]["release"] = json!("H4sIAAAA");
    mislabelled["metadata"]["labels"]["VERSION"] = json!("one");
    let above = Revision::new(&t, "garbled", 2, Deployed).record();
    seed::create(&t, [garbled, above, mislabelled]);

    let causes = [
        "busy: revision 1 has been pending-install for",
        "garbled: cannot read the release record garbled.v1",
        "hidden: Helm 3 or 4 has an unrelated release",
        "odd: the labels of odd.v1 do not match",
        "split: it has one history in ConfigMaps and another in Secrets",
        "taken: Helm 3 or 4 has an unrelated release",
    ];
    let first = plan(&t, json!({})).has("blocked", "busy,garbled,hidden,odd,split,taken");
    let failed = apply(&t, json!({"cleanup": true})).fails();
    assert_eq!(failed.says("6 of 7 releases").says("hint:").stdout, "");
    for cause in causes {
        first.mentions("warnings", &cause.replacen(": ", ": blocked: ", 1));
        failed.says(cause);
    }

    assert_eq!(t.statuses(Helm::V3, "fine"), ["deployed"]);
    assert_eq!((records(&t, "").len(), records(&t, MARKED).len()), (8, 0));
    assert_eq!(t.get("secret", "sh.helm.release.v1.taken.v1"), foreign);
    let again = plan(&t, json!({})).has("changed", "true");
    assert_ne!(again["change"], first["change"]);
    assert_eq!(again.json("releases")["taken"]["state"], "blocked");
    assert_eq!(again.json("releases")["fine"]["state"], "cleaned");

    let rest = json!({"releases": ["fine", "busy"], "stale_after": 0});
    apply(&t, rest.clone()).ok();
    plan(&t, rest).has("changed", "false").has("warnings", "");
    assert_eq!(t.statuses(Helm::V3, "busy"), ["failed"]);
}

#[test]
fn the_same_name_under_two_tillers_is_ambiguous_until_one_is_named() {
    let t = Sandbox::new();
    let name = t.name("web");
    let revision = Revision::new(&t, &name, 1, Deployed);
    seed::store(&t, [&revision]);
    let unnamed = json!({"releases": [name]});
    let lost = t.run("migrate", "apply", &unnamed).fails();
    lost.says("there is no record of it in kube-system")
        .says(&format!("hint: it has records in {};", t.namespace));

    let mut rival = revision.record();
    rival["metadata"]["namespace"] = json!("kube-system");
    t.create(rival);
    let ambiguous = t.run("migrate", "plan", &unnamed);
    t.kubectl([
        "delete",
        "-nkube-system",
        "configmap",
        &format!("{name}.v1"),
    ]);
    let words = format!(
        "ambiguous: it has records in kube-system, and also in {}",
        t.namespace
    );
    ambiguous
        .ok()
        .has("blocked", &name)
        .mentions("warnings", &words);
    apply(&t, unnamed).ok().has("action", "migrate");
}

#[test]
fn an_empty_tiller_namespace_points_to_the_others() {
    let (t, other) = (Sandbox::new(), Sandbox::new());
    seed::store(&other, &seed::history(&other, "web", &[Deployed]));
    let found = plan(&t, json!({}))
        .has("action", "none")
        .has("releases", "{}");
    found.mentions("reason", "no Helm 2 records");
    found.mentions("warnings", "set `tiller_namespace`");
    let none = t.assert_no_writes(|| apply(&other, json!({"releases": []})));
    none.ok().has("action", "none");
}

#[test]
fn a_reader_can_plan_and_a_failed_read_is_not_an_empty_tiller() {
    let t = Sandbox::new();
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}});
    seed::store(
        &t,
        [&Revision::new(&t, "web", 1, Deployed).listing(&[service])],
    );
    let user = |name, verbs: &[&str], kinds: &[&str]| {
        let account = t.account(name, &[rule(verbs, kinds)]);
        request(&t, json!({"kubeconfig": account.kubeconfig}))
    };

    let half = user("half", &["get", "list"], &["configmaps"]);
    t.run("migrate", "plan", half).fails().says("forbidden");
    let keeper = user("keeper", &["*"], &["configmaps", "secrets"]);
    let planned = t.run("migrate", "plan", &keeper).ok();
    planned
        .has("blocked", "")
        .mentions("warnings", "may not read Service web");
    let applied = t.assert_no_writes(|| t.run("migrate", "apply", &keeper));
    applied.fails().says("may not read Service web");
}

#[test]
fn a_bad_request_is_refused_and_a_cluster_to_come_is_unknown() {
    let t = Sandbox::offline();
    for (bad, words) in [
        (json!({"releases": ["a,b"]}), "not a valid name"),
        (json!({"tiller_namespace": ""}), "not a valid name"),
        (json!({"backup": ""}), "backup"),
        (json!({"max_history": -1}), "max_history"),
        (json!({"clean_up": true}), "did you mean `cleanup`"),
    ] {
        t.run("migrate", "apply", bad).refused().says(words);
    }
    let later = t.run("migrate", "plan", "{}").ok();
    later.has("action", "unknown").has("releases", "{}");
}
