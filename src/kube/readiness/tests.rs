use super::members;
use super::predicates::shortfall;
use super::{Outlook, Unready, trouble};
use crate::manifest::Object;
use serde_json::{Value, json};

fn object(kind: &str, spec: Value, mut status: Value) -> Object {
    status["observedGeneration"] = 2.into();
    let annotations = json!({"deployment.kubernetes.io/revision": "2"});
    let metadata = json!({"uid": "u", "generation": 2, "annotations": annotations});
    json!({"kind": kind, "metadata": metadata, "spec": spec, "status": status}).into()
}

fn lacks(kind: &str, spec: Value, status: Value) -> String {
    shortfall(&object(kind, spec, status), &[]).unwrap_or_default()
}

#[test]
fn a_deployment_may_lack_what_its_strategy_allows() {
    let with = |replicas, unavailable: Value, ready| {
        let rolling = json!({"maxSurge": "25%", "maxUnavailable": unavailable});
        let spec = json!({"replicas": replicas, "strategy": {"rollingUpdate": rolling}});
        lacks("Deployment", spec, json!({"readyReplicas": ready}))
    };
    assert_eq!(with(2, json!("25%"), 0), "0 of 2 ready");
    assert_eq!(with(2, json!("25%"), 1), "1 of 2 ready");
    assert_eq!(with(4, json!("25%"), 3), "");
    assert_eq!(with(1, json!(1), 0), "");
    assert_eq!(with(0, json!(0), 0), "");
    assert_eq!(lacks("Deployment", json!({"paused": true}), json!({})), "");
}

#[test]
fn a_stale_status_and_old_pods_do_not_count() {
    let mut stale = object("Deployment", json!({}), json!({"readyReplicas": 1}));
    assert_eq!(shortfall(&stale, &[]), None);
    stale["metadata"]["generation"] = 3.into();
    assert!(shortfall(&stale, &[]).unwrap().contains("not seen"));

    let status = json!({"replicas": 2, "updatedReplicas": 1, "readyReplicas": 1});
    let rolling = object("Deployment", json!({}), status);
    let set = |revision: &str, ready| {
        let annotations = json!({"deployment.kubernetes.io/revision": revision});
        let metadata = json!({"ownerReferences": [{"uid": "u"}], "annotations": annotations});
        json!({"metadata": metadata, "status": {"readyReplicas": ready}})
    };
    assert_eq!(
        shortfall(&rolling, &[set("1", 1).into(), set("2", 0).into()]).unwrap(),
        "0 of 1 updated and ready"
    );
    assert_eq!(
        shortfall(&rolling, &[set("1", 0).into(), set("2", 1).into()]),
        None
    );
}

#[test]
fn sets_wait_for_their_rolling_update() {
    let rolling = |settings| json!({"replicas": 2, "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": settings}});
    let half = json!({"readyReplicas": 2, "updatedReplicas": 1, "currentRevision": "a", "updateRevision": "b"});
    assert_eq!(
        lacks("StatefulSet", rolling(json!({})), half.clone()),
        "1 of 2 updated"
    );
    assert_eq!(
        lacks("StatefulSet", rolling(json!({"partition": 1})), half),
        ""
    );
    assert_eq!(
        lacks("StatefulSet", rolling(json!({})), json!({})),
        "0 of 2 updated"
    );
    let on_delete = json!({"updateStrategy": {"type": "OnDelete"}});
    assert_eq!(lacks("StatefulSet", on_delete, json!({})), "");

    let nodes = |ready| json!({"desiredNumberScheduled": 3, "updatedNumberScheduled": 3, "numberReady": ready});
    let spec = rolling(json!({"maxUnavailable": "10%"}));
    assert_eq!(lacks("DaemonSet", spec.clone(), nodes(1)), "1 of 3 ready");
    assert_eq!(lacks("DaemonSet", spec, nodes(2)), "");
}

#[test]
fn other_kinds_each_have_their_sign() {
    let holds = |kind| json!({"conditions": [{"type": kind, "status": "True"}]});
    let balancer = json!({"type": "LoadBalancer", "clusterIP": "10.0.0.1"});
    let cases = [
        ("Pod", json!({}), holds("Ready"), "not ready"),
        (
            "Job",
            json!({"completions": 1}),
            json!({"succeeded": 1}),
            "0 of 1 completed",
        ),
        (
            "PersistentVolumeClaim",
            json!({}),
            json!({"phase": "Bound"}),
            "not bound",
        ),
        (
            "CustomResourceDefinition",
            json!({}),
            holds("Established"),
            "not established",
        ),
        (
            "Service",
            balancer,
            json!({"loadBalancer": {"ingress": [{}]}}),
            "no load balancer address",
        ),
    ];
    for (kind, spec, ready, lacking) in cases {
        assert_eq!(lacks(kind, spec.clone(), json!({})), lacking);
        assert_eq!(lacks(kind, spec, ready), "");
    }
    assert_eq!(lacks("Job", json!({}), holds("Failed")), "failed");
}

#[test]
fn a_selector_becomes_a_query() {
    let selector = json!({"matchLabels": {"a": "1"}, "matchExpressions": [
        {"key": "b", "operator": "NotIn", "values": ["x", "y"]},
        {"key": "c", "operator": "DoesNotExist"}
    ]});
    let query = members(&object("Job", json!({"selector": selector}), json!({})));
    assert_eq!(query.unwrap().labels.unwrap(), "a=1,b notin (x,y),!c");
    assert!(members(&object("Pod", json!({}), json!({}))).is_none());
}

#[test]
fn a_pod_gives_its_reasons_and_not_its_log() {
    let ended = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled", "message": "log"}});
    let pod = json!({"metadata": {"name": "web-1", "namespace": "shop"}, "status": {"containerStatuses": [
        {"name": "fine", "ready": true},
        {"name": "main", "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": ended}
    ]}});
    let [trouble] = &trouble::of_pod(&pod.into())[..] else {
        panic!("not one trouble")
    };
    assert_eq!(
        trouble.message,
        "container main: CrashLoopBackOff; before that, exit code 137 (OOMKilled)"
    );
    assert_eq!(
        trouble.logs.as_deref(),
        Some("kubectl logs -n shop web-1 -c main --previous")
    );
}

#[test]
fn only_trouble_that_came_with_the_change_ends_a_wait() {
    let outlook = |reason: &str, crashed_at: Option<&str>, is_current| {
        let status = json!({"state": {"waiting": {"reason": reason}}, "lastState": {"terminated": {"finishedAt": crashed_at}}});
        let pod = json!({"status": {"containerStatuses": [status]}}).into();
        let trouble = trouble::worst(&object("Deployment", json!({}), json!({})), &[pod]);
        Unready {
            trouble,
            is_current,
            ..Unready::default()
        }
        .outlook("2030-01-01T00:00:00Z".parse().ok())
    };
    assert_eq!(outlook("InvalidImageName", None, true), Outlook::Hopeless);
    assert_eq!(outlook("InvalidImageName", None, false), Outlook::MayPass);
    assert_eq!(
        outlook("CreateContainerConfigError", None, true),
        Outlook::MayPass
    );
    assert_eq!(outlook("ImagePullBackOff", None, true), Outlook::Failing);
    assert_eq!(
        outlook("CrashLoopBackOff", Some("2030-01-01T00:00:05Z"), true),
        Outlook::Failing
    );
    assert_eq!(
        outlook("CrashLoopBackOff", Some("2029-12-31T23:59:00Z"), true),
        Outlook::MayPass
    );
}
