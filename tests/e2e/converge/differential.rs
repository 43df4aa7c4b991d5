//! After going from random values A to B, with edits by people and controllers in between, the
//! live objects mean the same as bare Helm's fresh install of B, or the plan said why they cannot.
//! An autoscaler's count stays, and the next plan is empty.
//!
//! `TILLERMAN_TEST_SEED` chooses the values, and `TILLERMAN_TEST_PAIRS` how many pairs each Helm
//! gets. Each B is the next A, except that every fourth release starts afresh.

use super::*;
use proptest::prelude::RngExt;
use proptest::test_runner::TestRng;
use std::collections::BTreeMap;

#[test]
fn on_helm_3() {
    run(Helm::V3);
}

#[test]
fn on_helm_4() {
    run(Helm::V4);
}

#[test]
#[ignore = "needs Helm 2: set TILLERMAN_TEST_HELM2"]
fn helm2_live() {
    run(Helm::V2);
}

const LOOKED_UP: &str = r#"{{- if .Values.lookup }}{{ $name := printf "%s-login" .Release.Name }}
{{- $old := lookup "v1" "Secret" .Release.Namespace $name }}
{apiVersion: v1, kind: Secret, metadata: {name: {{ $name }}}, data: {password: {{ dig "data" "password" (randAlphaNum 9 | b64enc) $old }} } }
{{- end }}
{{- if .Values.namespace }}
---
{apiVersion: v1, kind: Namespace, metadata: {name: {{ .Release.Namespace }}-{{ .Release.Name }}-{{ .Values.namespace }} } }
{{- end }}"#;
const OF_SUBCHART: &str = "{{ with .Values.a }}{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ $.Release.Name }}-sub, labels: {of: {{ $.Release.Name }}} }, data: {a: {{ . }} } }{{ end }}";

fn run(helm: Helm) {
    let t = Sandbox::new();
    let (bare, group) = (t.name("bare"), format!("{}.test", t.namespace));
    t.create_namespace(&bare);
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let versions = json!([{"name": "v1", "served": true, "storage": true, "schema": schema}]);
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"}, "versions": versions});
    let crd = object(
        "apiextensions.k8s.io/v1/CustomResourceDefinition",
        &format!("widgets.{group}"),
        json!({"spec": spec}),
    );
    let subchart = "apiVersion: v1\nname: sub\nversion: 1.0.0\n";
    let files = [
        ("crds/widget.yaml", &*crd.to_string()),
        ("templates/more.yaml", LOOKED_UP),
        ("charts/sub/Chart.yaml", subchart),
        ("charts/sub/templates/map.yaml", OF_SUBCHART),
    ];
    t.chart("objects", &files);
    if helm == Helm::V2 {
        // It knows neither `crds/` nor `lookup`.
        t.create(crd);
        t.chart("objects", &[("templates/more.yaml", "")]);
    }
    let live = |namespace: &str, name: &str| {
        let kinds = format!("configmaps,services,deployments,widgets.{group}");
        serde_json::Map::from_iter(
            t.list_in(namespace, &kinds, &format!("of={name}"))
                .iter()
                .map(meaning),
        )
    };
    let mut dice = Dice(seeded(helm));
    let mut tally = BTreeMap::<&str, usize>::new();
    for pair in 0..setting("TILLERMAN_TEST_PAIRS", 4) {
        let name = format!("r{}", pair / 4);
        let release = t.release(helm, &name);
        if pair % 4 == 0 {
            release
                .with(json!({"values": dice.values(&name, &group, 2 * pair)}))
                .run("apply")
                .ok();
        }
        let values = dice.values(&name, &group, 2 * pair + 1);
        println!("{helm:?} {} pair {pair}: {values}", t.namespace);
        let is_scaled = dice.interfere(&t, &name, &group);
        let release = release.with(json!({"values": values}));
        let plan = release.plan();
        let mut applied = release.apply(&plan);
        if applied
            .stderr
            .contains("the next plan offers to remove them")
        {
            *tally
                .entry("a second plan removed an addition")
                .or_default() += 1;
            applied = release.apply(&release.plan());
        }
        if applied.code != Some(0) && plan["warnings"].contains("immutable") {
            *tally.entry("immutable, as the plan said").or_default() += 1;
            applied.fails().says("immutable");
            t.kubectl(["delete", "deployment", &name]);
            release.run("apply").ok();
        } else {
            assert_eq!(applied.code, Some(0), "{}", applied.stderr);
            assert_eq!(
                t.get("deployment", &name)["spec"]["replicas"],
                u8::from(is_scaled)
            );
        }
        if is_scaled {
            scale(&t, &name, 0);
        }
        for sign in ["trying again client-side", "trying again\n"] {
            *tally.entry(sign).or_default() += usize::from(applied.stderr.contains(sign));
        }
        let next = release.plan();
        assert_eq!(
            [&next["diff"], &next["warnings"], &next["action"]],
            ["", "", "none"],
            "{}",
            applied.stderr
        );

        let file = t.write("values.yaml", values.to_string());
        let words = [
            "install",
            &name,
            "charts/objects",
            "-n",
            &bare,
            "--no-hooks",
            "--skip-crds",
            "--disable-openapi-validation",
            "-f",
            file.to_str().unwrap(),
        ];
        t.helm(Helm::V3, words);
        let (ours, fresh) = (live(&t.namespace, &name), live(&bare, &name));
        let differences = tillerman::values::differences(&ours, &fresh);
        let paths = Vec::from_iter(differences.iter().map(|each| each.path.to_string()));
        assert!(
            ours == fresh,
            "{paths:?}\n{}\n{}\n{}",
            json!(ours),
            json!(fresh),
            applied.stderr
        );
        t.helm(Helm::V3, ["uninstall", &name, "-n", &bare, "--no-hooks"]);
        if pair % 4 == 3 {
            release.run("destroy").ok();
        }
    }
    println!("{helm:?}: {tally:?}");
}

/// An object's name, and all of it that matters, without what the server allots.
fn meaning(live: &Value) -> (String, Value) {
    let mut spec = live["spec"].clone();
    let sorted_ports = |holder: &mut Value| {
        if let Some(ports) = holder.get_mut("ports").and_then(Value::as_array_mut) {
            ports
                .iter_mut()
                .for_each(|port| port["nodePort"] = port["nodePort"].is_number().into());
            ports.sort_by_key(Value::to_string);
        }
    };
    sorted_ports(&mut spec);
    if let Some(container) = spec.pointer_mut("/template/spec/containers/0") {
        container["env"] = environment(container);
        container["env"].as_object_mut().unwrap().remove("THEIRS");
        sorted_ports(container);
    }
    if let Some(fields) = spec.as_object_mut() {
        fields.retain(|key, _| !key.starts_with("clusterIP"));
    }
    (
        format!("{} {}", live["kind"], live["metadata"]["name"]),
        json!([spec, live["data"]]),
    )
}

fn scale(t: &Sandbox, name: &str, replicas: u8) {
    let patch = json!({"spec": {"replicas": replicas}}).to_string();
    t.kubectl([
        "patch",
        "deployment",
        name,
        "--field-manager=autoscaler",
        "-p",
        &patch,
    ]);
}

struct Dice(TestRng);

impl Dice {
    /// Edits the release's objects as people and controllers do, and says whether one has scaled it.
    fn interfere(&mut self, t: &Sandbox, name: &str, group: &str) -> bool {
        let edits = json!([
            format!("set image deployment/{name} main=edited"),
            format!("set env deployment/{name} THEIRS=1"),
            format!("delete service/{name}"),
            format!(r#"patch configmap/{name} -p {{"data":{{"a":"edited"}}}}"#),
            format!(
                r#"patch widgets.{group}/{name} --type=json -p [{{"op":"move","from":"/spec/a","path":"/status"}}]"#
            ),
            format!(
                "annotate --overwrite deployment/{name} example.com/seen=1 --field-manager=operator"
            ),
        ]);
        for edit in [(); 2].map(|()| self.one_of(edits.clone())) {
            println!("kubectl {edit}");
            // It fails if these values have no such object or field.
            t.kubectl_call(edit.as_str().unwrap().split(' ')).run();
        }
        let is_scaled = self.0.random_ratio(1, 3);
        if is_scaled {
            scale(t, name, 1);
        }
        is_scaled
    }
    fn one_of(&mut self, choices: Value) -> Value {
        let choices = choices.as_array().unwrap();
        choices[self.0.random_range(0..choices.len())].clone()
    }

    fn some_of(&mut self, choices: Value) -> Vec<Value> {
        choices
            .as_array()
            .unwrap()
            .iter()
            .filter(|_| self.0.random())
            .cloned()
            .collect()
    }

    fn values(&mut self, name: &str, group: &str, serial: u64) -> Value {
        let field = json!({"fieldRef": {"fieldPath": "metadata.name"}});
        let variables = json!([{"name": "A", "value": "1"}, {"name": "A", "value": "2"}, {"name": "A", "valueFrom": field}, {"name": "B", "value": "1"}, {"name": "C", "value": "1"}]);
        let env =
            Vec::from_iter((0..self.0.random_range(0..4)).map(|_| self.one_of(variables.clone())));
        let ports = |key: &str| json!([{"name": "tcp", key: 53}, {"name": "udp", key: 53, "protocol": "UDP"}, {"name": "web", key: 80}]);
        let container = json!({
            "name": "main", "image": "web", "env": env, "ports": self.some_of(ports("containerPort")),
            "livenessProbe": self.one_of(json!([null, {"exec": {"command": ["true"]}}, {"httpGet": {"port": 80}}, {"tcpSocket": {"port": 80}}])),
        });
        let volumes = self.one_of(json!([[], [{"name": "v"}], [{"name": "v", "emptyDir": {}}], [{"name": "v", "configMap": {"name": "c"}}]]));
        let workload = deployment(name, json!({"containers": [container], "volumes": volumes}));
        let mut workload = merged(&workload, self.one_of(json!([{}, {}, {"spec": {"strategy": {"type": "Recreate"}}}, {"spec": {"strategy": {"rollingUpdate": {"maxSurge": 2}}}}])));
        if self.0.random_ratio(1, 12) {
            let labels = json!({"tier": "front"});
            workload = merged(
                &workload,
                json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}}),
            );
        }
        let service_ports = [
            self.some_of(ports("port")),
            vec![json!({"name": "always", "port": 1})],
        ]
        .concat();
        let service = json!({"spec": {"type": self.one_of(json!(["ClusterIP", "ClusterIP", "NodePort"])), "ports": service_ports}});
        let widget =
            json!({"spec": self.one_of(json!([{"a": 1}, {"b": [1, 2]}, {"a": 2, "b": [2]}]))});
        let event = self.one_of(json!([
            "pre-install,pre-upgrade",
            "post-install,post-upgrade",
            "pre-upgrade,pre-delete"
        ]));
        let mut hook = annotated(
            &map(&format!("{name}-hook"), "1"),
            "hook",
            event.as_str().unwrap(),
        );
        let policy = self.one_of(json!([
            null,
            "hook-succeeded",
            "hook-failed",
            "before-hook-creation",
            "hook-succeeded,hook-failed"
        ]));
        hook = policy.as_str().map_or(hook.clone(), |policy| {
            annotated(&hook, "hook-delete-policy", policy)
        });
        let optional = json!([
            object("v1/Service", name, service),
            object(&format!("{group}/v1/Widget"), name, widget),
            map(name, "1")
        ]);
        let labelled =
            |object: &Value| merged(object, json!({"metadata": {"labels": {"of": name}}}));
        let objects = Vec::from_iter(
            self.some_of(optional)
                .iter()
                .chain([&workload])
                .map(labelled)
                .chain([hook]),
        );
        json!({
            "objects": objects, "lookup": self.0.random::<bool>(), "sub": {"a": self.one_of(json!(["", "one", "two"]))},
            "namespace": self.0.random_ratio(1, 10).then(|| format!("n{serial}")),
        })
    }
}
