//! Charts for tests. They have `apiVersion: v1`, so that every Helm takes them.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Call, Helm, Sandbox};

const CONFIG_MAP: &str = "\
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  a: {{ .Values.a | quote }}
  values: {{ toJson .Values | quote }}
";

/// Only the API server objects to this name, so the release fails after it is recorded.
const REJECTED: &str = "\
{{- if .Values.bad }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-Not_Valid
{{- end }}
";

const DEPLOYMENT: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      app: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}
      annotations:
        a: {{ .Values.a | quote }}
    spec:
      containers:
        - name: main
          image: {{ .Values.image | quote }}
";

impl Sandbox {
    /// Writes `files` into `charts/NAME`, over what is there. A chart that has no Chart.yaml
    /// then gets one, at version 1.0.0.
    pub fn chart(&self, name: &str, files: &[(&str, &str)]) -> PathBuf {
        let folder = self.path("charts").join(name);
        for (path, text) in files {
            self.write(folder.join(path), text);
        }
        if !folder.join("Chart.yaml").exists() {
            let metadata =
                format!("apiVersion: v1\nname: {name}\nversion: 1.0.0\nappVersion: \"1.0\"\n");
            self.write(folder.join("Chart.yaml"), metadata);
        }
        folder
    }

    /// `cm`: one ConfigMap, named as the release, with the value `a` (default 1) in `data.a` and
    /// all values as JSON in `data.values`. `bad=true` adds an object that the API server rejects.
    pub fn cm_chart(&self) -> PathBuf {
        let files = [
            ("values.yaml", "a: 1\n"),
            ("templates/configmap.yaml", CONFIG_MAP),
            ("templates/rejected.yaml", REJECTED),
        ];
        self.chart("cm", &files)
    }

    /// The values that a release of `cm` was rendered with.
    #[track_caller]
    pub fn cm_values(&self, release: &str) -> Value {
        let object = self.get("configmap", release);
        serde_json::from_str(object["data"]["values"].as_str().unwrap()).unwrap()
    }

    /// `dep`: one Deployment, named as the release, that never becomes ready unless `image` is
    /// set (see `scripts/node`). It also takes `replicas`, and `a` for a pod annotation.
    pub fn dep_chart(&self) -> PathBuf {
        let files = [
            ("values.yaml", "image: never-ready\nreplicas: 1\na: 1\n"),
            ("templates/deployment.yaml", DEPLOYMENT),
        ];
        self.chart("dep", &files)
    }

    /// An archive of `chart` at `version`.
    pub fn package(&self, chart: &Path, version: &str) -> PathBuf {
        let folder = self.own_folder("package");
        let package = self
            .chart_tool()
            .arg("package")
            .arg(chart)
            .args(["--version", version]);
        package.arg("--destination").arg(&folder).run().succeeds();
        folder.read_dir().unwrap().next().unwrap().unwrap().path()
    }

    /// A Helm for making and publishing charts, which leaves no trace in the sandbox's HOME.
    pub(super) fn chart_tool(&self) -> Call {
        let call = self.call(Helm::V3.path()).env_remove("XDG_CACHE_HOME");
        call.env("HOME", self.root().join("own"))
    }
}
