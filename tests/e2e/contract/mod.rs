//! An apply does what its plan said, and deletes nothing that someone still wants.

mod deletions;
mod effects;
mod model;
mod ownership;
mod saved_plans;

use crate::support::*;

fn data(t: &Sandbox, name: &str) -> Value {
    t.get("configmap", name)["data"]["a"].clone()
}

/// A `helm upgrade` after which the release holds just `object`.
fn hotfix(t: &Sandbox, helm: Helm, release: &str, object: &Value) {
    let values = t.write("hotfix.yaml", json!({"objects": [object]}).to_string());
    t.helm(
        helm,
        [
            "upgrade",
            release,
            "charts/objects",
            "-f",
            values.to_str().unwrap(),
        ],
    );
}
