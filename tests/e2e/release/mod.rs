//! `tillerman release` on Helm 3 and 4. A test runs on several Helms only where they could differ.

mod comparing;
mod crd_metadata;
mod crds;
mod diff;
mod life;
mod options;
mod ownership;
mod provider;
mod references;
mod validation;
mod values;

use crate::support::*;
use std::path::Path;

/// A request for the release `web`.
#[derive(Clone)]
struct Web<'a> {
    t: &'a Sandbox,
    helm: Helm,
    request: Value,
}

impl<'a> Web<'a> {
    fn new(t: &'a Sandbox, helm: Helm, chart: impl AsRef<Path>) -> Self {
        let fields = json!({"name": "web", "chart": chart.as_ref(), "timeout": 120});
        Self {
            t,
            helm,
            request: t.request(helm, fields),
        }
    }

    fn with(&self, fields: Value) -> Self {
        let mut changed = self.clone();
        for (key, value) in fields.as_object().unwrap() {
            changed.request[key] = value.clone();
        }
        changed
    }

    fn run(&self, verb: &str) -> Outcome {
        self.t.run("release", verb, &self.request)
    }

    /// A command that must succeed and write nothing.
    #[track_caller]
    fn reads(&self, verb: &str) -> Reply {
        self.t.assert_no_writes(|| self.run(verb)).ok()
    }

    #[track_caller]
    fn plans(&self, action: &str) -> Reply {
        self.reads("plan").has("action", action)
    }

    #[track_caller]
    fn applies(&self, action: &str) -> Reply {
        self.run("apply").ok().has("action", action)
    }

    #[track_caller]
    fn destroys(&self, action: &str) -> Reply {
        self.run("destroy").ok().has("action", action)
    }

    /// `helm VERB web CHART MORE…`
    #[track_caller]
    fn by_hand(&self, verb: &str, more: &[&str]) {
        let words = [verb, "web", self.request["chart"].as_str().unwrap()];
        self.t.helm(self.helm, words.iter().chain(more).copied());
    }

    fn statuses(&self) -> Vec<String> {
        self.t.statuses(self.helm, "web")
    }
}

/// A template of a ConfigMap whose `data.a` is `value`.
fn config_map(name: &str, value: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  a: {value}\n")
}

fn data(t: &Sandbox, name: &str) -> Value {
    t.get("configmap", name)["data"]["a"].clone()
}

const SUBCHART: &str = "apiVersion: v1\nname: sub\nversion: 1.0.0\n";

/// Gives `cm` a subchart, whose ConfigMap `sub` holds `value`.
fn write_subchart(t: &Sandbox, value: &str) {
    let template = config_map("sub", value);
    t.chart(
        "cm",
        &[
            ("charts/sub/Chart.yaml", SUBCHART),
            ("charts/sub/templates/map.yaml", &template),
        ],
    );
}
