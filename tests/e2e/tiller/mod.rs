//! `tillerman tiller`. Each test's Tiller lives in its sandbox's namespace.

mod destroy;
mod install;
mod owner;
mod rights;
mod take_over;
mod wait;

use crate::support::*;

pub const DEPLOYMENT: &str = "tiller-deploy";

/// Runs a verb on `fields`, for the sandbox's namespace unless they name another.
pub fn tiller(t: &Sandbox, verb: &str, fields: &Value) -> Outcome {
    let mut request = fields.clone();
    if request["namespace"].is_null() {
        request["namespace"] = json!(t.namespace);
    }
    t.run("tiller", verb, request)
}

/// Plans without a write, applies what was planned, and proves that nothing is then left to do.
#[track_caller]
fn converge(t: &Sandbox, fields: &Value, action: &str) -> Reply {
    let plan = t.assert_no_writes(|| tiller(t, "plan", fields).ok());
    plan.has("action", action).has("changed", "true");
    let applied = tiller(t, "apply", fields).ok();
    applied.has("action", action).has("ready", "true");
    assert_in_sync(t, fields);
    plan
}

#[track_caller]
fn assert_in_sync(t: &Sandbox, fields: &Value) {
    let again = t.assert_no_writes(|| tiller(t, "apply", fields).ok());
    again.has("action", "none").has("changed", "false");
}

/// What `helm init` makes with the flags of that recording, once it is ready.
pub fn helm_init(t: &Sandbox, namespace: &str, recording: &str) {
    let path = project_path(&format!("tests/data/helm2/init/{recording}.yaml"));
    let manifests = std::fs::read_to_string(path).unwrap();
    let create = t.kubectl_call(["create", "-n", namespace, "--validate=false", "-f-"]);
    let manifests = manifests.replace("kube-system", namespace);
    create.stdin(manifests).run().succeeds();
    eventually("Tiller to be ready", || {
        t.get_in(namespace, "deployment", DEPLOYMENT)["status"]["readyReplicas"].as_u64() > Some(0)
    });
}

/// Stores the records of a recorded Helm 2 release.
pub fn seed_release(t: &Sandbox, namespace: &str, recording: &str) {
    let path = project_path(&format!("tests/data/helm2/storage/{recording}.json"));
    let mut list: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    for record in list["items"].as_array_mut().unwrap() {
        let old = record["metadata"].take();
        record["metadata"] =
            json!({"name": old["name"], "labels": old["labels"], "namespace": namespace});
    }
    t.create(list);
}

fn pod_spec(t: &Sandbox) -> Value {
    t.get("deployment", DEPLOYMENT)["spec"]["template"]["spec"].take()
}

fn pod_names(t: &Sandbox) -> Vec<Value> {
    let pods = t.list("pods", "app=helm,name=tiller").into_iter();
    pods.map(|pod| pod["metadata"]["name"].clone()).collect()
}

fn variable(pod: &Value, name: &str) -> Value {
    let mut variables = pod["containers"][0]["env"].as_array().unwrap().iter();
    let found = variables.find(|each| each["name"] == name);
    found.map_or(Value::Null, |each| each["value"].clone())
}

pub fn grant_name(tiller_namespace: &str) -> String {
    format!("tillerman-tiller-{tiller_namespace}")
}

/// Asks the API server whether an account of the sandbox's namespace may make Secrets there.
fn may_work_in(t: &Sandbox, account: &str, namespace: &str) -> bool {
    let user = format!("system:serviceaccount:{}:{account}", t.namespace);
    let what = json!({"namespace": namespace, "verb": "create", "resource": "secrets"});
    t.allows(&user, &what)
}

pub fn tls_of(certificates: &Certificates) -> Value {
    json!({
        "ca_certificate": certificates.ca.certificate,
        "certificate": certificates.server.certificate,
        "key": certificates.server.key,
    })
}

fn bind_to_cluster_admin(t: &Sandbox, account: &str) -> String {
    let (name, account) = (t.name("by-hand"), format!("{}:{account}", t.namespace));
    let role = "--clusterrole=cluster-admin";
    t.kubectl([
        "create",
        "clusterrolebinding",
        &name,
        role,
        "--serviceaccount",
        &account,
    ]);
    name
}
