//! One release of a chart whose values choose its objects, their fields, and how it fails.

use super::*;
use base64::prelude::{BASE64_STANDARD, Engine};
use std::collections::BTreeMap;
use std::path::PathBuf;
use tillerman::helm::records::{self, Driver, Edit, Format, Status};

/// The ConfigMap `core` and one for each of `parts`, each with `value` and a field for each of `keys`.
/// With `bad`, the API server rejects one more, after it has taken the others.
const PARTS: &str = r#"
{{- range $name := concat (list "core") .Values.parts (ternary (list "zz_Not_Valid") (list) .Values.bad) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels:
    role: part
data:
  value: {{ $.Values.value | quote }}
  {{- range $.Values.keys }}
  {{ . }}: "on"
  {{- end }}
{{- end }}
"#;

/// With `hang`, a Deployment that never becomes ready.
const SLOW: &str = "
{{- if .Values.hang }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: slow
  labels:
    role: part
spec:
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      app: slow
  template:
    metadata:
      labels:
        app: slow
    spec:
      containers:
        - name: main
          image: never-ready
{{- end }}
";

const HOOKS: &str = r#"
{{- range list "post-install" "pre-upgrade" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ . }}
  annotations:
    helm.sh/hook: {{ . }}
data:
  revision: {{ $.Release.Revision | quote }}
{{- end }}
"#;

pub struct App {
    pub t: Sandbox,
    pub helm: Helm,
    pub chart: PathBuf,
}

impl App {
    pub fn new(helm: Helm) -> Self {
        let t = Sandbox::new();
        let defaults = "value: 1\nparts: []\nkeys: []\nbad: false\nhang: false\n";
        let files = [
            ("values.yaml", defaults),
            ("templates/parts.yaml", PARTS),
            ("templates/slow.yaml", SLOW),
            ("templates/hooks.yaml", HOOKS),
        ];
        let chart = t.chart("app", &files);
        Self { t, helm, chart }
    }

    /// `fields` are the request's other fields.
    pub fn call(&self, verb: &str, values: &Value, fields: Value) -> Call {
        let mut request = self.t.request(self.helm, fields);
        let ours = [
            ("name", json!("app")),
            ("chart", json!(self.chart)),
            ("values", values.clone()),
            ("timeout", json!(90)),
        ];
        for (key, value) in ours {
            request.as_object_mut().unwrap().entry(key).or_insert(value);
        }
        self.t.command("release", verb, request)
    }

    pub fn run(&self, verb: &str, values: &Value) -> Outcome {
        self.call(verb, values, json!({})).run()
    }

    /// One apply reaches the wanted state, and the next writes nothing.
    #[track_caller]
    pub fn converge(&self, values: &Value) -> Reply {
        let reply = self.run("apply", values).ok().has("status", "deployed");
        self.t
            .assert_no_writes(|| self.run("apply", values).ok().has("action", "none"));
        reply
    }

    /// The release's live objects, by name.
    pub fn parts(&self) -> BTreeMap<String, Value> {
        let objects = self.t.list("configmaps,deployments", "role=part");
        let named = |object: Value| (object["metadata"]["name"].as_str().unwrap().into(), object);
        objects.into_iter().map(named).collect()
    }

    /// The live objects are those of `values`, with no field more or less. Returns their UIDs.
    #[track_caller]
    pub fn assert_live(&self, values: &Value) -> BTreeMap<String, Value> {
        let mut data = json!({"value": values.get("value").unwrap_or(&json!(1)).to_string()});
        for key in names(values, "keys") {
            data[key] = json!("on");
        }
        let wanted = names(values, "parts").into_iter().chain(["core"]);
        let wanted: BTreeMap<_, _> = wanted.map(|name| (name, &data)).collect();
        let parts = self.parts();
        let live = parts.iter().map(|(name, it)| (name.as_str(), &it["data"]));
        assert_eq!(live.collect::<BTreeMap<_, _>>(), wanted);
        let uid = |(name, object): (String, Value)| (name, object["metadata"]["uid"].clone());
        parts.into_iter().map(uid).collect()
    }

    pub fn statuses(&self) -> Vec<String> {
        self.t.statuses(self.helm, "app")
    }

    fn record(&self, revision: u32) -> Value {
        self.t
            .get("secret", &format!("sh.helm.release.v1.app.v{revision}"))
    }

    pub fn manifest(&self, revision: u32) -> String {
        records::decode(Format::Helm3, Driver::Secret, &self.record(revision).into())
            .unwrap()
            .manifest
    }

    pub fn edit_record(&self, revision: u32, edit: &Edit) {
        let record = self.record(revision);
        let edited = records::edit(Format::Helm3, Driver::Secret, &record.into(), edit).unwrap();
        let replace = self.t.kubectl_call(["replace", "--validate=false", "-f-"]);
        replace.stdin(edited.to_string()).run().succeeds();
    }

    pub fn set_status(&self, revision: u32, status: Status) {
        let status = Some(status);
        self.edit_record(
            revision,
            &Edit {
                status,
                ..Edit::default()
            },
        );
    }

    pub fn marker(&self) -> Value {
        let object = self.t.get("secret", "tillerman.release.app");
        let text = BASE64_STANDARD.decode(object["data"]["marker"].as_str().unwrap());
        serde_json::from_slice(&text.unwrap()).unwrap()
    }

    pub fn edit_marker(&self, edit: impl FnOnce(&mut Value)) {
        let mut marker = self.marker();
        edit(&mut marker);
        let data = json!({"data": {"marker": BASE64_STANDARD.encode(marker.to_string())}});
        self.t.patch("secret", "tillerman.release.app", data);
    }

    /// Spares the test the wait for a killed run's lease to end.
    pub fn outwait_killed_run(&self) {
        self.assert_nothing_is_left_behind();
        if self.t.exists("secret", "tillerman.release.app") && self.marker()["lease"].is_object() {
            self.edit_marker(|marker| marker["lease"]["renewed"] = json!(1));
        }
    }

    /// The id and program of each process that works in this sandbox's folder.
    pub fn processes(&self) -> Vec<(i32, PathBuf)> {
        let folder = self.t.path("").canonicalize().unwrap();
        let ours = |entry: std::fs::DirEntry| {
            let id = entry.file_name().to_str()?.parse().ok()?;
            (entry.path().join("cwd").read_link().ok()? == folder).then_some(())?;
            Some((id, entry.path().join("exe").read_link().ok()?))
        };
        let entries = std::fs::read_dir("/proc").unwrap();
        entries.flatten().filter_map(ours).collect()
    }

    /// SIGKILL to those of them that run Helm, as when memory runs out.
    pub fn kill_helm(&self) {
        let helm = self.helm.path().canonicalize().unwrap();
        for (id, _) in self.processes().iter().filter(|(_, it)| *it == helm) {
            // SAFETY: `kill` takes no pointers.
            unsafe { libc::kill(*id, libc::SIGKILL) };
        }
    }

    #[track_caller]
    pub fn assert_nothing_is_left_behind(&self) {
        eventually("every child to end", || self.processes().is_empty());
        let files = Vec::from_iter(self.t.tmp().read_dir().unwrap());
        assert!(files.is_empty(), "temporary files are left: {files:?}");
    }
}

/// The strings in the list `values[key]`, if there is one.
pub fn names<'a>(values: &'a Value, key: &str) -> Vec<&'a str> {
    let list = values[key].as_array().into_iter().flatten();
    list.filter_map(Value::as_str).collect()
}
