//! Plan and status for each state in which Tiller was recorded, read from the records and through Helm.

use super::stand_in::{StandIn, chart, records_in};
use crate::migrate::seed;
use crate::support::*;

/// The state, its status, and the action that its own chart and newest values call for.
const STATES: [(&str, &str, &str); 17] = [
    ("deleted", "uninstalled", "install"),
    ("deployed", "deployed", "none"),
    ("descriptions", "deployed", "none"),
    ("failed-install", "failed", "recover"),
    ("failed-then-forced", "deployed", "none"),
    ("failed-upgrade", "failed", "recover"),
    ("hook-failed", "pending-upgrade", "recover"),
    ("hooks", "deployed", "none"),
    ("pending-install", "pending-install", "recover"),
    ("pending-then-rolled-back", "deployed", "none"),
    ("pending-upgrade", "pending-upgrade", "recover"),
    ("removed-apis", "deployed", "none"),
    ("revisions", "deployed", "none"),
    ("secret-deleted", "uninstalled", "install"),
    ("secret-deployed", "deployed", "none"),
    ("secret-failed", "failed", "recover"),
    ("secret-pending-install", "pending-install", "recover"),
];

fn expected(state: &str) -> Value {
    seed::data(&format!("helm2/storage/{state}.expected.json"))
}

/// Checks a plan, and returns the fields that it was made with.
fn check_plan(
    helm: &StandIn,
    mut fields: Value,
    (state, status, action): (&str, &str, &str),
) -> Value {
    let expected = expected(state);
    let newest = expected["revisions"].as_array().unwrap().last().unwrap();
    helm.print("template", newest["manifest"].as_str().unwrap());
    fields["name"] = expected["release"].clone();
    fields["chart"] = json!(chart(newest["chart_name"].as_str().unwrap()));
    fields["values"] = newest["values"].clone();
    fields["stale_after"] = json!(0);
    let plan = helm.run("plan", fields.clone()).ok();
    assert_eq!(
        [&plan["status"], &plan["action"]],
        [status, action],
        "{state}: {}",
        plan.outcome
    );
    plan.has("revision", &newest["revision"].to_string());
    fields
}

#[test]
fn every_state_is_planned_and_reported_without_tiller() {
    let t = Sandbox::new();
    let helm = StandIn::new(&t);
    for case @ (state, status, _) in STATES {
        let tiller = t.name(state);
        t.create_namespace(&tiller);
        seed::create(&t, records_in(&t, &tiller, state));
        let listed = &expected(state)["list"]["Releases"][0];
        t.assert_no_writes(|| {
            let fields = check_plan(&helm, json!({"tiller_namespace": tiller}), case);
            let reply = helm.run("status", fields).ok().has("status", status);
            assert_eq!(
                format!("{}-{}", reply["chart"], reply["chart_version"]),
                listed["Chart"]
            );
            assert_eq!(reply["app_version"], listed["AppVersion"]);
        });
    }
    helm.run("status", json!({})).ok().has("status", "absent");
    assert_eq!(helm.given("version-server", "arguments"), None);
}

#[test]
fn every_state_is_planned_from_helms_output_where_the_records_are_closed() {
    let t = Sandbox::new();
    let helm = StandIn::new(&t);
    let user = t.account("user", &[rule(&["get", "list"], &["configmaps"])]);
    let fields = json!({"kubeconfig": user.kubeconfig, "tiller_namespace": t.name("closed")});
    // Helm's output is the same for either storage.
    for case @ (state, ..) in STATES
        .into_iter()
        .filter(|case| !case.0.starts_with("secret"))
    {
        let mut expected = expected(state);
        expected["list"]["Releases"][0]["Namespace"] = json!(t.namespace);
        helm.print("list", &expected["list"].to_string());
        helm.print("history", &expected["history"].to_string());
        for revision in expected["revisions"].as_array().unwrap() {
            for part in ["values", "manifest"] {
                let key = format!("get-{part}-{}", revision["revision"]);
                helm.print(&key, revision[part].as_str().unwrap());
            }
        }
        check_plan(&helm, fields.clone(), case);
    }

    helm.replay("history", "history-missing");
    let mut ghost = fields;
    ghost["name"] = json!("ghost");
    let plan = helm.run("plan", ghost.clone()).ok();
    plan.has("action", "install")
        .mentions("warnings", "Tiller was asked");
    for (recording, hint) in [
        ("unauthorized-history", "Tiller's token is dead"),
        ("forbidden-history", "Tiller's account lacks"),
        ("newer-client-history", "refuses a newer client"),
    ] {
        helm.replay("history", recording);
        helm.run("plan", ghost.clone()).fails().says(hint);
    }
}
