//! Against the real Helm 2 and Tiller.

/// Marks each function as a test that needs Helm 2.
macro_rules! live {
    ($($test:item)*) => {
        $(#[test] #[ignore = "needs Helm 2: set TILLERMAN_TEST_HELM2"] $test)*
    };
}

mod access;

mod contract;
mod fields;
mod guests;
mod hooks;
mod life;
mod moves;
mod outages;
mod recovery;
mod resources;

use crate::support::*;
use std::path::PathBuf;

/// One ConfigMap for each key of `maps`, with that key's value in `data.a`.
const MAPS: &str = "\
{{- range $name, $a := .Values.maps }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
data:
  a: {{ $a | quote }}
{{- end }}
";

/// Tiller comes to Services after ConfigMaps, so those are made before this is rejected.
const REJECTED: &str = "\
{{- if .Values.bad }}
apiVersion: v1
kind: Service
metadata:
  name: rejected
spec:
  ports: [{port: 0}]
{{- end }}
";

/// The release `web`, of one chart.
struct Web<'a> {
    t: &'a Sandbox,
    base: Value,
}

impl<'a> Web<'a> {
    fn of(t: &'a Sandbox, chart: PathBuf) -> Self {
        Self::at(t, None, chart)
    }

    /// With `None`, it goes through the sandbox's own Tiller.
    fn at(t: &'a Sandbox, tiller: Option<&Tiller>, chart: PathBuf) -> Self {
        let fields = json!({
            "name": "web", "chart": chart, "timeout": 60,
            "tiller_connection_timeout": 30, "tiller_host": tiller.map(|it| &it.host),
        });
        let base = t.request(Helm::V2, fields);
        Self { t, base }
    }

    /// Of a chart that takes `maps` and `bad`, and has these further files.
    fn of_maps(t: &'a Sandbox, files: &[(&str, &str)]) -> Self {
        t.chart("maps", files);
        let own = [
            ("templates/maps.yaml", MAPS),
            ("templates/rejected.yaml", REJECTED),
        ];
        Self::of(t, t.chart("maps", &own))
    }

    fn with(&self, fields: Value) -> Self {
        let mut base = self.base.clone();
        for (key, value) in fields.as_object().unwrap() {
            base[key] = value.clone();
        }
        Self { t: self.t, base }
    }

    fn values(&self, values: Value) -> Self {
        self.with(json!({"values": values}))
    }

    fn run(&self, verb: &str) -> Outcome {
        self.t.run("release", verb, &self.base)
    }

    fn apply(&self) -> Outcome {
        self.run("apply")
    }

    fn destroy(&self) -> Outcome {
        self.run("destroy")
    }

    #[track_caller]
    fn plan(&self) -> Reply {
        self.t.assert_no_writes(|| self.run("plan")).ok()
    }

    /// One apply does `action`, and a second has nothing to write.
    #[track_caller]
    fn converges_by(&self, action: &str) -> Reply {
        let reply = self
            .apply()
            .ok()
            .has("action", action)
            .has("status", "deployed");
        self.t
            .assert_no_writes(|| self.apply())
            .ok()
            .has("action", "none");
        reply
    }

    /// `helm install` or `helm upgrade`, as a person would run it.
    fn by_hand(&self, verb: &str, flags: &[&str]) -> Call {
        let name = if verb == "install" {
            "--name=web"
        } else {
            "web"
        };
        let chart = self.base["chart"].as_str().unwrap();
        let args = [verb, name, chart, "--namespace", &self.t.namespace];
        self.t.helm_call(Helm::V2, args).args(flags)
    }

    fn statuses(&self) -> Vec<String> {
        self.t.statuses(Helm::V2, "web")
    }
}

#[track_caller]
fn a_of(t: &Sandbox, name: &str) -> Value {
    t.get("configmap", name)["data"]["a"].clone()
}

fn config_map(name: &str, a: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"a": a}})
}
