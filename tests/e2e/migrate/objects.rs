//! The live objects: marked as Helm's, otherwise unchanged, and only if they are the release's.

use super::seed::{self, Revision};
use super::{apply, plan};
use crate::support::*;
use tillerman::helm::records::Status::*;

fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})
}

#[test]
fn an_object_that_changes_its_api_in_the_first_upgrade_keeps_its_uid() {
    let t = Sandbox::new();
    let scaler = |version: &str| {
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        json!({
            "apiVersion": format!("autoscaling/{version}"),
            "kind": "HorizontalPodAutoscaler",
            "metadata": {"name": "web"},
            "spec": {"scaleTargetRef": target, "maxReplicas": 3},
        })
    };
    let revision = Revision::new(&t, "web", 1, Deployed).listing(&[scaler("v1")]);
    seed::create(&t, [revision.record(), scaler("v1")]);
    let uid = t.uid("hpa", "web");
    apply(&t, json!({})).ok();

    let chart = t.chart("web", &[("templates/hpa.yaml", &scaler("v2").to_string())]);
    t.helm(Helm::V3, ["upgrade", "web", chart.to_str().unwrap()]);
    assert_eq!(t.uid("hpa", "web"), uid);
}

#[test]
fn a_selector_on_heritage_is_named_by_the_plan_and_no_pod_template_is_touched() {
    let t = Sandbox::new();
    let labels = json!({"heritage": "Tiller", "app.kubernetes.io/managed-by": "Tiller"});
    let pod = json!({"containers": [{"name": "web", "image": "registry.invalid/web"}]});
    let deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "web", "labels": labels},
        "spec": {
            "selector": {"matchLabels": {"heritage": "Tiller"}},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    });
    let revision = Revision::new(&t, "web", 1, Deployed).listing(std::slice::from_ref(&deployment));
    seed::create(&t, [revision.record(), deployment]);
    let before = t.get("deployment", "web");

    let words = "web: Deployment web has `heritage: Tiller` in its selector, which is immutable";
    plan(&t, json!({})).mentions("warnings", words);
    apply(&t, json!({})).ok().mentions("warnings", words);

    let after = t.get("deployment", "web");
    assert_eq!(after["spec"], before["spec"]);
    let metadata = &after["metadata"];
    assert_eq!(metadata["uid"], before["metadata"]["uid"]);
    assert_eq!(metadata["labels"]["app.kubernetes.io/managed-by"], "Helm");
    assert_eq!(metadata["annotations"]["meta.helm.sh/release-name"], "web");
    assert_eq!(
        metadata["annotations"]["meta.helm.sh/release-namespace"],
        t.namespace
    );
    plan(&t, json!({})).has("warnings", "");
}

#[test]
fn objects_of_others_are_not_marked() {
    let t = Sandbox::new();
    let mut theirs = config_map("theirs");
    theirs["metadata"]["annotations"] =
        json!({"meta.helm.sh/release-name": "other", "meta.helm.sh/release-namespace": "x"});
    let all = ["own", "theirs", "attempted", "in-the-way"].map(config_map);
    let listing =
        |number, status, count| Revision::new(&t, "web", number, status).listing(&all[..count]);
    let mut last = listing(3, Failed, 4);
    last.time = u64::try_from(jiff::Timestamp::now().as_second()).unwrap() + 3600;
    seed::store(&t, &[listing(1, Deployed, 2), listing(2, Failed, 3), last]);
    let [own, _, attempted, in_the_way] = all;
    seed::create(&t, [own, theirs, attempted, in_the_way]);

    let done = apply(&t, json!({})).ok();
    done.mentions(
        "warnings",
        "ConfigMap theirs belongs to the release x/other",
    );
    done.mentions(
        "warnings",
        "ConfigMap in-the-way is older than the failed revision",
    );
    let marked = t.list("configmaps", "app.kubernetes.io/managed-by=Helm");
    let names = Vec::from_iter(marked.iter().map(|each| &each["metadata"]["name"]));
    assert_eq!(names, ["attempted", "own"]);
}

#[test]
fn a_missing_namespace_is_named_and_made_and_the_cap_spares_the_deployed_revision() {
    let t = Sandbox::new();
    let home = t.name("gone");
    let mut history = seed::history(&t, "web", &[Deployed, Deployed, Failed, Failed, Failed]);
    for revision in &mut history {
        revision.namespace.clone_from(&home);
    }
    seed::store(&t, &history);

    let planned = plan(&t, json!({"max_history": "2"}));
    planned.mentions("warnings", &format!("its namespace {home} is missing"));
    planned.mentions("warnings", "leaves out 2 old revisions");
    apply(&t, json!({"max_history": "2"})).ok();
    let copied = [(2, "deployed"), (4, "failed"), (5, "failed")].map(|(n, s)| (n, s.to_owned()));
    assert_eq!(t.history_in(Helm::V3, &home, "web"), copied);
}

#[test]
fn revisions_in_another_namespace_are_not_blamed_on_the_cap() {
    let t = Sandbox::new();
    let mut history = seed::history(&t, "web", &[Superseded, Deployed]);
    history[0].namespace = t.name("earlier");
    seed::store(&t, &history);

    let planned = plan(&t, json!({})).mentions("warnings", "in another namespace");
    planned.outcome.does_not_say("max_history");
}

#[test]
fn an_api_that_the_cluster_still_serves_is_left_as_it_is() {
    let t = Sandbox::on(Kubernetes::V1_18);
    seed::create(&t, seed::recorded(&t, "removed-apis"));
    let old = seed::data("helm2/storage/removed-apis.expected.json");
    let manifest = old["revisions"][1]["manifest"].as_str().unwrap();
    seed::create(&t, seed::objects(manifest));

    let done = apply(&t, json!({"backup": "backup.json"})).ok();
    done.has("warnings", "").mentions("diff", "mark 2 objects");
    let copied = t.helm(Helm::V3_9, ["get", "manifest", "legacy"]);
    assert_eq!(copied.stdout, manifest);
    t.kubectl(["delete", "configmaps", "-lOWNER=TILLER"]);
    t.kubectl(["create", "-f", "backup.json"]);
    assert_eq!(t.statuses(Helm::V2, "legacy"), ["superseded", "deployed"]);
}

#[test]
fn a_field_that_tiller_wrote_goes_when_the_chart_drops_it() {
    let t = Sandbox::new();
    let chart = project_path("examples/migrate/chart");
    for (name, helm) in [("three", Helm::V3), ("four", Helm::V4)] {
        let mut revision = Revision::new(&t, name, 1, Deployed);
        revision.values = "sale: true\n".to_owned();
        revision.rendering(&t, &chart).install(&t);
        apply(&t, json!({})).ok();

        for (sale, action) in [("true", "none"), ("false", "upgrade")] {
            let fields =
                json!({"name": name, "chart": chart, "set": {"sale": sale}, "wait": false});
            let applied = t.run("release", "apply", t.request(helm, fields));
            applied.ok().has("action", action);
        }
        assert_eq!(t.get("configmap", name)["data"], json!({"open": "yes"}));
    }
}
