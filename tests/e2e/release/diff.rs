//! What a plan says of a change.

use super::*;

const APP: &str = r#"
{{- define "labels" }}{helm.sh/chart: app-{{ .Chart.Version }}}{{ end }}
apiVersion: v1
kind: Secret
metadata: {name: login, labels: {{ include "labels" . }}}
type: {{ .Values.type | default "Opaque" }}
stringData: {password: chart-canary-{{ .Values.a }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Values.extra }}}
data: {a: b}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, labels: {{ include "labels" . }}}
data:
  file: "one\ntwo\nthree\nfour\n{{ .Values.a }}\n"
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {{ include "labels" . }}}
spec:
  replicas: 0
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - {name: main, image: "app:{{ .Chart.Version }}", env: [{name: MODE, value: {{ .Values.a }}}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: migrate, annotations: {helm.sh/hook: pre-upgrade}}
{{- if .Values.store }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: precious, annotations: {helm.sh/resource-policy: keep}}
{{- end }}
"#;

impl Web<'_> {
    fn prints(&self, words: &[&str]) -> String {
        let call = self.t.tillerman(["release"]).args(words);
        let outcome = call.stdin(self.request.to_string()).run().succeeds();
        self.t.steady(&outcome.stdout)
    }

    /// A plan in each of its forms.
    fn all_forms(&self) -> String {
        self.run("plan").ok().outcome.output() + &self.prints(&["diff"])
    }
}

fn at_version(t: &Sandbox, name: &str, version: &str, template: &str) -> std::path::PathBuf {
    let about = format!("apiVersion: v1\nname: {name}\nversion: {version}\n");
    t.chart(
        name,
        &[("Chart.yaml", &about), ("templates/all.yaml", template)],
    )
}

#[test]
fn an_upgrade_and_a_repair_in_every_form() {
    let t = Sandbox::new();
    let web = Web::new(&t, Helm::V3, at_version(&t, "app", "1.0.0", APP))
        .with(json!({"wait": false, "set": {"a": "before", "extra": "old", "store": true}}));
    web.applies("install");
    insta::assert_snapshot!("status", web.prints(&["status", "--format", "text"]));

    t.patch("deployment", "web", json!({"spec": {"replicas": 1}}));
    t.patch(
        "secret",
        "login",
        json!({"stringData": {"password": "live-canary"}}),
    );
    t.kubectl(["delete", "configmap", "old"]);
    insta::assert_snapshot!(
        "repair",
        web.with(json!({"show_values": true}))
            .prints(&["plan", "--format", "text"])
    );
    web.applies("repair");

    at_version(&t, "app", "1.1.0", APP);
    let web = web.with(json!({"set": {"a": "after", "extra": "new", "type": "example.com/other"}}));
    let plan = web.plans("upgrade");
    insta::assert_snapshot!("changes", t.steady(&plan["changes"]).replace("},", "},\n"));
    insta::assert_snapshot!("upgrade", web.prints(&["plan", "--format", "text"]));
    let web = web.with(json!({"show_values": true}));
    insta::assert_snapshot!(
        "upgrade_with_values",
        t.steady(&web.run("plan").ok()["diff"])
    );
    insta::assert_snapshot!("hunks", web.prints(&["diff"]));

    let fields = json!({"chart": web.request["chart"], "set": web.request["set"]});
    let stack = t.request(
        Helm::V3,
        json!({"name": "all", "releases": {"web": fields}}),
    );
    t.run("stack", "diff", &stack)
        .succeeds()
        .says("/web: the chart goes from")
        .says("+ image: app:1.1.0");
}

/// Each way to reshape a secret, as a value of free text, of a harmless field, as a key and as a name.
const RESHAPING: &str = r#"
{{- $secret := .Values.secret | default "" }}
apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data:
  plain: {{ .Values.plain }}
  {{- if and $secret (not .Values.hidden) }}
  query: canary{{ $secret | urlquery | quote | b32enc | trimAll "=" }}
  url: "canary://u:{{ $secret | urlquery }}@host"
  json: {{ dict "canary" $secret | toJson | toJson }}
  hash: canary{{ $secret | sha256sum }}
  part: canary{{ index (splitList "/" $secret) 1 | upper }}
  end: canary{{ $secret | regexFind "...$" | b64enc }}
  canary{{ $secret | sha1sum }}: key
  {{- else }}
  url: none
  {{- end }}
{{- if $secret }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: canary{{ $secret | sha1sum }}}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 0
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - {name: main, image: "{{ .Values.plain }}"}
        - {name: side, image: "{{ if $secret }}canary{{ $secret | adler32sum }}{{ else }}none{{ end }}"}
"#;

/// The chart writes "canary" beside all that it makes of the secret.
fn nothing_that_depends_on_a_secret_shows(helm: Helm) {
    let t = Sandbox::new();
    let web = Web::new(&t, helm, at_version(&t, "odd", "1.0.0", RESHAPING))
        .with(json!({"show_values": true, "wait": false, "set": {"plain": "first"}}));
    let secret = |text: &str| json!({"set_sensitive": {"secret": text}});
    let hides = |printed: String| {
        assert!(!printed.to_lowercase().contains("canary"), "{printed}");
        printed
    };
    let shows_the_rest = |web: Web| {
        let printed = hides(web.all_forms());
        assert!(
            printed.contains("data.plain: first -> second")
                && printed.contains("(main): first -> second"),
            "{printed}"
        );
    };
    hides(web.with(secret("canary <1>/&\"é")).prints(&["diff"]));
    hides(
        web.with(secret("canary <1>/&\"é"))
            .applies("install")
            .outcome
            .stdout,
    );

    let web = web.with(json!({"set": {"plain": "second"}}));
    shows_the_rest(web.with(secret("canary <2>/&\"è")));
    // The secret has left the request, or is a plain value now, or the chart no longer uses it.
    shows_the_rest(web.clone());
    shows_the_rest(
        web.with(secret("canary <1>/&\"é"))
            .with(json!({"set": {"plain": "second", "hidden": true}})),
    );
    at_version(
        &t,
        "odd",
        "2.0.0",
        &RESHAPING.replace(".Values.secret | default", ""),
    );
    shows_the_rest(web.with(json!({"set": {"plain": "second", "secret": "open"}})));
    hides(web.with(json!({"plan_destroy": true})).all_forms());

    // Nobody has noted which values of a revision made by hand are secret.
    at_version(&t, "odd", "1.0.0", RESHAPING);
    web.by_hand("upgrade", &["--set", "plain=first,secret=canary/3"]);
    let printed = hides(web.all_forms());
    assert!(printed.contains("(main): first -> second"), "{printed}");
}

#[test]
fn nothing_that_depends_on_a_secret_shows_on_either_side() {
    nothing_that_depends_on_a_secret_shows(Helm::V4);
}

#[test]
#[ignore = "needs Helm 2: set TILLERMAN_TEST_HELM2"]
fn helm2_live_nothing_that_depends_on_a_secret_shows() {
    nothing_that_depends_on_a_secret_shows(Helm::V2);
}

#[test]
fn what_a_chart_looks_up_in_a_secret_does_not_show() {
    const LOOKING: &str = r#"
{{- $found := dig "data" "pin" "" (lookup "v1" "Secret" .Release.Namespace "theirs") | b64dec }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {a: {{ .Values.a }}, url: "{{ upper $found }}@{{ .Values.a }}"}}
"#;
    let t = Sandbox::new();
    t.kubectl([
        "create",
        "secret",
        "generic",
        "theirs",
        "--from-literal=pin=found-canary",
    ]);
    let web = Web::new(&t, Helm::V3, at_version(&t, "looking", "1.0.0", LOOKING));
    web.with(json!({"set": {"a": "one"}})).applies("install");
    let printed = web
        .with(json!({"set": {"a": "two"}, "show_values": true}))
        .all_forms();
    assert!(
        printed.contains("data.a: one -> two") && !printed.contains("CANARY"),
        "{printed}"
    );
}

#[test]
fn a_long_diff_is_cut_but_never_its_deletions() {
    let t = Sandbox::new();
    let maps = |range: &str, name: &str, key: &str| {
        format!(
            "{{{{ range {range} }}}}\n---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}-{{{{ . }}}}}}, data: {{{key}: x}}}}\n{{{{ end }}}}"
        )
    };
    let both = maps("until 105", "stays", "a") + &maps("until 105", "goes", "a");
    let web = Web::new(&t, Helm::V3, at_version(&t, "many", "1.0.0", &both));
    web.applies("install")
        .mentions("diff", "+ 210 ConfigMap objects (");
    at_version(&t, "many", "1.0.0", &maps("until 105", "stays", "k{{ . }}"));
    let plan = web.run("plan").ok();
    let deletions = plan["diff"]
        .lines()
        .skip(1)
        .take_while(|line| line.starts_with("- ConfigMap goes-"));
    assert_eq!(deletions.count(), 105);
    assert!(plan["diff"].ends_with("... and 7 more"), "{}", plan["diff"]);
    assert_eq!(plan.json("changes").as_array().unwrap().len(), 210);
}

#[test]
fn a_template_error_stops_the_plan_unless_the_cluster_may_yet_mend_it() {
    let needs_api = "{{ if not (.Capabilities.APIVersions.Has \"later.example.com/v1\") }}{{ fail \"no such API\" }}{{ end }}";
    let t = Sandbox::new();
    for helm in Helm::MODERN {
        let plan = |template: &str| {
            Web::new(
                &t,
                helm,
                t.chart("odd", &[("templates/odd.yaml", template)]),
            )
            .run("plan")
        };
        plan("{{ required \"give a\" .Values.a }}")
            .fails()
            .says("does not render")
            .says("give a");
        plan(&format!("{needs_api}{{{{ end }}}}"))
            .fails()
            .says("templates/odd.yaml");
        plan(needs_api)
            .ok()
            .has("action", "install")
            .mentions("warnings", "no such API");
    }
}

#[test]
fn the_warnings_of_helm_and_the_chart_come_back_in_the_result() {
    let endpoints = "apiVersion: v1\nkind: Endpoints\nmetadata:\n  name: web\n";
    for helm in Helm::MODERN {
        let t = Sandbox::new();
        let about = "apiVersion: v2\nname: old\nversion: 1.0.0\ndeprecated: true\n";
        let chart = t.chart(
            "old",
            &[("Chart.yaml", about), ("templates/old.yaml", endpoints)],
        );
        let web = Web::new(&t, helm, chart);
        web.applies("install")
            .mentions("warnings", "the chart old is deprecated")
            .mentions("warnings", "Endpoints is deprecated");
        web.plans("none")
            .outcome
            .does_not_say("chart old is deprecated");
    }
}
