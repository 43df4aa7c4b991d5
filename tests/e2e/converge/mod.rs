//! Where bare Helm and some hand work would reach the declared state, an apply does.

mod controllers;
mod differential;
mod habits;
mod hand_work;
mod incidents;

use crate::support::*;

fn deployment(name: &str, pod: Value) -> Value {
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let spec = json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": template});
    object("apps/v1/Deployment", name, json!({"spec": spec}))
}

/// What a container gets: of several variables of one name, the last.
fn environment(container: &Value) -> Value {
    let variables = container["env"].as_array().into_iter().flatten();
    variables
        .map(|each| (each["name"].as_str().unwrap(), each.clone()))
        .collect()
}

fn job(name: &str, image: &str, event: &str) -> Value {
    let pod = merged(&pod_spec(image), json!({"restartPolicy": "Never"}));
    let job = object(
        "batch/v1/Job",
        name,
        json!({"spec": {"backoffLimit": 0, "template": {"spec": pod}}}),
    );
    annotated(
        &annotated(&job, "hook", event),
        "hook-delete-policy",
        "hook-succeeded",
    )
}
