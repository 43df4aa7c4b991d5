//! `tillerman migrate`. Tiller's records are seeded, so only the `helm2_live` tests need Helm 2.

mod backup;
mod blocked;
mod cleanup;
mod objects;
mod recorded;
mod reruns;
pub mod seed;

use crate::support::*;

/// `fields`, for a Tiller in the sandbox's namespace.
fn request(t: &Sandbox, mut fields: Value) -> Value {
    fields["tiller_namespace"] = json!(t.namespace);
    fields
}

fn plan(t: &Sandbox, fields: Value) -> Reply {
    t.assert_no_writes(|| t.run("migrate", "plan", request(t, fields)).ok())
}

fn apply(t: &Sandbox, fields: Value) -> Outcome {
    t.run("migrate", "apply", request(t, fields))
}

/// The names of Tiller's records that match a further selector, such as `,NAME=web`.
fn records(t: &Sandbox, selector: &str) -> Vec<String> {
    let found = t.list("configmaps,secrets", &format!("OWNER=TILLER{selector}"));
    let name = |record: &Value| record["metadata"]["name"].as_str().unwrap().to_owned();
    found.iter().map(name).collect()
}

const MARKED: &str = ",tillerman.io/migrated";
