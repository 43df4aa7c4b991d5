//! Charts from every source, on loopback repositories and registries.

mod cache;
mod dependencies;
mod records;
mod registries;
mod releases;
mod repositories;

use crate::support::*;

const PASSWORD: &str = "p@ss: \"chart/canary\"";

/// Prepares a plan of the release `web`.
fn plan_call(t: &Sandbox, helm: Helm, fields: &Value) -> Call {
    t.command("release", "plan", request(t, helm, fields))
}

fn request(t: &Sandbox, helm: Helm, fields: &Value) -> Value {
    with(&t.request(helm, json!({"name": "web"})), fields.clone())
}

fn plan(t: &Sandbox, helm: Helm, fields: &Value) -> Outcome {
    plan_call(t, helm, fields).run()
}

/// The version that a plan finds.
#[track_caller]
fn planned(t: &Sandbox, helm: Helm, fields: &Value) -> String {
    plan(t, helm, fields).ok()["chart_version"].to_owned()
}

fn with(fields: &Value, more: Value) -> Value {
    let mut all = fields.as_object().unwrap().clone();
    all.extend(more.as_object().unwrap().clone());
    all.into()
}

fn login() -> Value {
    json!({"repository_username": "reader", "repository_password": PASSWORD})
}

fn empty_the_cache(t: &Sandbox) {
    let _ = std::fs::remove_dir_all(t.cache().join("tillerman/charts-v1"));
}

fn paths(requests: Vec<HttpRequest>) -> Vec<String> {
    requests.into_iter().map(|request| request.path).collect()
}

/// Makes a test of a function of a Helm, for each Helm that is named.
macro_rules! on_helms {
    ($test:ident: $($name:ident $helm:ident),*) => {
        mod $test {
            $(super::on_helms!(@one $test $name $helm);)*
        }
    };
    (@one $test:ident $name:ident V2) => {
        #[test]
        #[ignore = "needs Helm 2: set TILLERMAN_TEST_HELM2"]
        fn $name() {
            super::$test(crate::support::Helm::V2);
        }
    };
    (@one $test:ident $name:ident $helm:ident) => {
        #[test]
        fn $name() {
            super::$test(crate::support::Helm::$helm);
        }
    };
}
use on_helms;
