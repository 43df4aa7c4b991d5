//! Edits by hand: what counts as drift, and what a repair does.

use crate::support::*;
use tillerman::helm::records::{Driver, Format, decode, to_helm3};

const CANARY: &str = "drift-canary-4711";

/// Spelt in ways that the server rewrites. `slim` drops fields, for an upgrade to prune.
const APP: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata:
  name: web
  creationTimestamp: null
  labels: {app.kubernetes.io/managed-by: the-chart}
data:
  a: {{ .Values.a | default "1" | quote }}
  {{- if not .Values.slim }}
  b: "2"
  {{- end }}
---
apiVersion: v1
kind: Secret
metadata: {name: web}
stringData:
  password: drift-canary-4711{{ randAlphaNum 8 }}
  empty: ""
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  type: ClusterIP
  selector: {app: web}
  ports:
    - {name: http, port: 80, targetPort: 0, nodePort: null}
    {{- if not .Values.slim }}
    - {name: metrics, port: 9090}
    {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 0
  strategy: {type: Recreate}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, annotations: {}}
    spec:
      hostNetwork: false
      tolerations: []
      containers:
        - name: main
          image: web:1
          imagePullPolicy: ""
          resources: {requests: {cpu: 0.5, memory: 1024Mi}}
          env:
            - {name: EMPTY, value: ""}
            {{- if not .Values.slim }}
            - {name: MODE, value: fast}
            {{- end }}
"#;

const HOOK: &str = "
apiVersion: v1
kind: ConfigMap
metadata:
  name: hook
  annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}
";

/// An installed release, named `web`.
struct Release {
    t: Sandbox,
    helm: Helm,
    request: Value,
}

impl Release {
    fn of(helm: Helm, templates: &str) -> Self {
        Self::in_sandbox(Sandbox::new(), helm, templates)
    }

    fn in_sandbox(t: Sandbox, helm: Helm, templates: &str) -> Self {
        let chart = t.chart("web", &[("templates/all.yaml", templates)]);
        let request = t.request(helm, json!({"name": "web", "chart": chart, "wait": false}));
        let release = Self { t, helm, request };
        release.run("apply").has("action", "install");
        release
    }

    #[track_caller]
    fn run(&self, verb: &str) -> Reply {
        let outcome = self.t.run("release", verb, &self.request);
        outcome.hides(CANARY).ok()
    }

    #[track_caller]
    fn is_in_sync(&self) {
        self.run("plan").has("action", "none").has("warnings", "");
    }

    /// The plan shows exactly these lines and writes nothing, and one apply settles them.
    #[track_caller]
    fn repairs(&self, lines: &[&str]) {
        let plan = self.t.assert_no_writes(|| self.run("plan"));
        let mut shown = plan.changes();
        let mut lines = lines.to_vec();
        shown.sort_unstable();
        lines.sort_unstable();
        assert_eq!(shown, lines, "{plan:?}");
        plan.has("action", "repair");
        self.run("apply").has("action", "repair");
        self.is_in_sync();
    }

    fn container(&self) -> Value {
        self.t.get("deployment", "web")["spec"]["template"]["spec"]["containers"][0].clone()
    }

    fn scale(&self, name: &str) {
        self.t
            .kubectl(["scale", "deployment", name, "--replicas=2"]);
    }
}

/// The release is made by `first`, repaired, and then upgraded by `later`.
fn edits_are_repaired_and_upgrades_still_prune(t: Sandbox, first: Helm, later: Helm) {
    let mut release = Release::in_sandbox(t, first, &format!("{APP}---{HOOK}"));
    let t = &release.t;
    let uids = || ["configmap", "deployment"].map(|kind| t.uid(kind, "web"));
    let before = (uids(), t.get("secret", "web")["data"].clone());
    t.kubectl(["annotate", "configmap/web", "deployment/web", "theirs=1"]);
    t.kubectl(["set", "env", "deployment/web", "THEIRS=1"]);
    release.is_in_sync();

    t.kubectl(["delete", "service/web", "configmap/hook"]);
    t.patch(
        "configmap",
        "web",
        json!({"data": {"a": null, "b": CANARY}}),
    );
    t.patch("secret", "web", json!({"stringData": {"password": "x"}}));
    let strategy = json!({"replicas": 1, "strategy": {"type": "RollingUpdate"}});
    t.patch("deployment", "web", json!({"spec": strategy}));
    t.kubectl(["set", "env", "deployment/web", "MODE=slow"]);
    release.repairs(&[
        "~ ConfigMap web: data.a, data.b",
        "~ Deployment web: spec.replicas, spec.strategy, spec.template.spec.containers[0].env[1].value",
        "~ Secret web: data.password",
        "+ Service web",
    ]);
    assert_eq!((uids(), t.get("secret", "web")["data"].clone()), before);
    let config = t.get("configmap", "web");
    assert_eq!(config["data"], json!({"a": "1", "b": "2"}));
    assert_eq!(config["metadata"]["annotations"]["theirs"], "1");
    assert_eq!(t.revision(release.helm, "web"), 1);
    assert!(!t.exists("configmap", "hook"));
    if first != Helm::V2 {
        let metadata = &t.get("service", "web")["metadata"];
        assert_eq!(metadata["annotations"]["meta.helm.sh/release-name"], "web");
        assert_eq!(metadata["labels"]["app.kubernetes.io/managed-by"], "Helm");
    }
    t.assert_no_writes(|| release.run("apply"));

    release.request["helm"] = json!(later.path());
    release.request["values"] = json!({"a": "new", "slim": true});
    release.run("apply").has("action", "upgrade");
    assert_eq!(t.get("configmap", "web")["data"], json!({"a": "new"}));
    assert!(t.get("service", "web")["spec"]["ports"][1].is_null());
    let env = json!([{"name": "EMPTY"}, {"name": "THEIRS", "value": "1"}]);
    assert_eq!(release.container()["env"], env);
    release.is_in_sync();
}

#[test]
fn repair_on_helm_3_and_an_old_cluster() {
    let old = Sandbox::on(Kubernetes::V1_18);
    edits_are_repaired_and_upgrades_still_prune(old, Helm::V3_9, Helm::V3_9);
}

#[test]
fn a_usual_kind_that_an_old_cluster_lacks_is_unserved_and_not_deleted() {
    let map = map("web", "1").to_string();
    let release = Release::in_sandbox(Sandbox::on(Kubernetes::V1_18), Helm::V3_9, &map);
    let (t, name) = (&release.t, "sh.helm.release.v1.web.v1");
    let mut record = decode(Format::Helm3, Driver::Secret, &t.get("secret", name).into()).unwrap();
    // One is read alone, and six as a list.
    let budget = [("policy/v1", "PodDisruptionBudget")];
    let kinds = budget
        .iter()
        .chain(&[("networking.k8s.io/v1", "Ingress"); 6]);
    for (at, (version, kind)) in kinds.enumerate() {
        record.manifest +=
            &format!("\n---\n{{apiVersion: {version}, kind: {kind}, metadata: {{name: n{at}}}}}\n");
    }
    let data = &to_helm3(&record, &Default::default()).unwrap()["data"];
    t.patch("secret", name, json!({"data": data}));
    let plan = release.run("plan").has("action", "none");
    for label in ["PodDisruptionBudget n0", "Ingress n6"] {
        plan.mentions(
            "warnings",
            &format!("{label} is not checked for drift: its API is not served"),
        );
    }
}

#[test]
fn repair_on_helm_3_before_a_move_to_helm_4() {
    edits_are_repaired_and_upgrades_still_prune(Sandbox::new(), Helm::V3, Helm::V4);
}

#[test]
fn repair_on_helm_4() {
    edits_are_repaired_and_upgrades_still_prune(Sandbox::new(), Helm::V4, Helm::V4);
}

#[test]
#[ignore = "needs Helm 2: set TILLERMAN_TEST_HELM2"]
fn helm2_live_repair() {
    edits_are_repaired_and_upgrades_still_prune(Sandbox::new(), Helm::V2, Helm::V2);
}

#[test]
fn after_a_repair_helm_4_by_hand_meets_no_conflict() {
    let release = Release::of(Helm::V4, APP);
    let t = &release.t;
    release.scale("web");
    t.patch("configmap", "web", json!({"data": {"a": "edited"}}));
    release.run("apply").has("action", "repair");
    t.helm(Helm::V4, ["upgrade", "web", "charts/web", "--set", "a=new"]);
    assert_eq!(t.get("configmap", "web")["data"]["a"], "new");
}

#[test]
fn helm_4_upgrades_over_an_edit_that_was_not_repaired() {
    for first in [Helm::V3, Helm::V4] {
        let mut release = Release::of(first, APP);
        release.scale("web");
        release.request["helm"] = json!(Helm::V4.path());
        release.request["set"] = json!({"a": "new"});
        release.run("apply").has("action", "upgrade");
        assert_eq!(release.t.get("deployment", "web")["spec"]["replicas"], 0);
        release.is_in_sync();
    }
}

#[test]
fn drift_may_be_only_a_warning_or_not_looked_for() {
    let mut release = Release::of(Helm::V3, APP);
    let t = &release.t;
    t.patch("configmap", "web", json!({"data": {"a": "edited"}}));
    release.request["drift"] = json!("warn");
    let applied = release.run("apply").has("action", "none");
    applied.mentions("warnings", "ConfigMap web: data.a");

    release.request["drift"] = json!("ignore");
    let requests = t.requests_during(|| release.is_in_sync());
    assert!(requests.iter().all(|each| each.resource != "deployments"));
    assert_eq!(t.get("configmap", "web")["data"]["a"], "edited");
}

#[test]
fn ignored_fields_and_objects_outlast_a_repair() {
    let mut release = Release::of(Helm::V4, APP);
    let t = &release.t;
    release.request["drift_ignore"] = json!([
        {"kind": "ConfigMap", "name": "web", "paths": ["/data/b"]},
        {"kind": "Deployment", "paths": ["spec.template.spec.containers[*].image"]},
        {"kind": "Service", "name": "w*"},
    ]);
    t.patch("configmap", "web", json!({"data": {"a": "x", "b": "x"}}));
    t.kubectl(["set", "image", "deployment/web", "main=web:2"]);
    t.kubectl(["set", "env", "deployment/web", "MODE-"]);
    t.kubectl(["delete", "service", "web"]);
    release.repairs(&[
        "~ ConfigMap web: data.a",
        "~ Deployment web: spec.template.spec.containers[0].env[1]",
    ]);
    assert_eq!(
        t.get("configmap", "web")["data"],
        json!({"a": "1", "b": "x"})
    );
    assert_eq!(release.container()["image"], "web:2");
    assert!(!t.exists("service", "web"));

    release.request["drift_ignore"] = json!([{"paths": ["data[x]"]}]);
    let refused = t.run("release", "plan", &release.request).refused();
    refused.says("drift_ignore");
}

const RUN_BY_OTHERS: &str = "
apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec:
  template:
    spec: {restartPolicy: Never, containers: [{name: main, image: once}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ .Release.Namespace }}-view}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: 'true'}
rules: []
";

#[test]
fn jobs_aggregated_roles_and_autoscaled_replicas_are_left_alone() {
    let release = Release::of(Helm::V4, &format!("{APP}---{RUN_BY_OTHERS}"));
    let t = &release.t;
    t.create(json!({
        "apiVersion": "autoscaling/v1", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "x"},
        "spec": {"maxReplicas": 5, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}}
    }));
    release.scale("web");
    t.kubectl(["delete", "job", "once"]);
    eventually("the role to be filled", || {
        t.get("clusterrole", &t.name("view"))["rules"][0].is_object()
    });
    t.kubectl(["set", "image", "deployment/web", "main=web:2"]);
    release.repairs(&["~ Deployment web: spec.template.spec.containers[0].image"]);
    assert_eq!(t.get("deployment", "web")["spec"]["replicas"], 2);
    assert!(!t.exists("job", "once"));
}

const DEFINITION: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.{{ .Release.Namespace }}.test}
spec:
  group: {{ .Release.Namespace }}.test
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
{{- if .Values.widget }}
---
apiVersion: {{ .Release.Namespace }}.test/v1
kind: Widget
metadata: {name: web, namespace: {{ .Release.Namespace }}-away}
spec: {size: 1, parts: [{name: a, count: 1}]}
{{- end }}
";

#[test]
fn a_custom_resource_in_another_namespace_is_repaired_even_without_its_definition() {
    for helm in [Helm::V3, Helm::V4] {
        let mut release = Release::of(helm, DEFINITION);
        let t = &release.t;
        let (away, widgets) = (t.name("away"), format!("widgets.{}.test", t.namespace));
        t.create_namespace(&away);
        eventually("the definition to be served", || {
            t.kubectl_call(["get", &widgets]).run().code == Some(0)
        });
        release.request["set"] = json!({"widget": "true"});
        release.run("apply").has("action", "upgrade");

        let edit =
            json!({"spec": {"size": 2, "parts": [{"name": "b"}, {"name": "a"}]}}).to_string();
        t.kubectl([
            "patch",
            &widgets,
            "web",
            "-n",
            &away,
            "--type=merge",
            "-p",
            &edit,
        ]);
        release.repairs(&[&format!(
            "~ Widget {away}/web: spec.parts[0].count, spec.size"
        )]);
        let parts = json!([{"name": "b"}, {"name": "a", "count": 1}]);
        assert_eq!(t.get_in(&away, &widgets, "web")["spec"]["parts"], parts);

        t.kubectl(["delete", "crd", &widgets]);
        release.repairs(&[
            &format!("+ CustomResourceDefinition {widgets}"),
            &format!("+ Widget {away}/web"),
        ]);
        assert_eq!(t.get_in(&away, &widgets, "web")["spec"]["size"], 1);
    }
}

#[test]
fn an_object_of_another_release_is_never_repaired() {
    let release = Release::of(Helm::V3, APP);
    let t = &release.t;
    let metadata = json!({"annotations": {"meta.helm.sh/release-name": "other"}});
    t.patch(
        "configmap",
        "web",
        json!({"metadata": metadata, "data": {"a": "theirs"}}),
    );
    t.kubectl(["delete", "service", "web"]);
    let applied = release.run("apply").has("action", "repair");
    applied.mentions("warnings", "ConfigMap web now belongs to release");
    assert_eq!(t.get("configmap", "web")["data"]["a"], "theirs");
    release.run("plan").has("action", "none");
}

#[test]
fn what_cannot_be_repaired_is_a_warning_until_it_changes_again() {
    let release = Release::of(Helm::V3, APP);
    let t = &release.t;
    let replace_secret = |password: &str| {
        t.kubectl(["delete", "secret", "web"]);
        t.create(json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "web"},
            "immutable": true, "stringData": {"password": password}
        }));
        t.uid("secret", "web")
    };
    let uid = replace_secret(CANARY);
    release.run("apply").mentions("warnings", "immutable");
    assert_eq!(t.uid("secret", "web"), uid);
    let plan = release.run("plan").has("action", "none");
    plan.mentions("warnings", "Secret web: data.empty, data.password");
    t.assert_no_writes(|| release.run("apply"));

    replace_secret("another");
    release.run("plan").has("action", "repair");
}

#[test]
fn a_field_that_the_server_does_not_keep_leaves_the_next_plan_empty() {
    let unknown = "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: web}\nmisplaced: x\n";
    Release::of(Helm::V3, unknown)
        .run("plan")
        .has("action", "none");
}

const MANY: &str = "
{{- range until 12 }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: web-{{ . }}}
data: {a: '1'}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: web}
";

#[test]
fn many_objects_are_listed_within_bounds_and_rights() {
    let mut release = Release::of(Helm::V3, MANY);
    let t = &release.t;
    t.patch("configmap", "web-9", json!({"data": {"a": "edited"}}));
    let reads = |release: &Release| {
        let plan = || {
            release
                .run("plan")
                .mentions("diff", "~ ConfigMap web-9 (drift): data.a")
        };
        let mut requests = release.t.requests_during(plan);
        requests.retain(|each| each.resource == "configmaps" && !each.uri.contains("name%3Dweb"));
        ["list", "get"].map(|verb| requests.iter().filter(|each| each.verb == verb).count())
    };
    assert_eq!(reads(&release), [1, 0]);

    let strangers = (0..60).map(|n| {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("a-{n}")}})
    });
    t.create(json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(strangers)}));
    assert_eq!(reads(&release), [1, 12]);

    let rules = [
        rule(&["get", "list"], &["secrets"]),
        rule(&["get"], &["configmaps"]),
    ];
    release.request["kubeconfig"] = json!(t.account("reader", &rules).kubeconfig);
    let plan = release
        .run("plan")
        .mentions("diff", "~ ConfigMap web-9 (drift): data.a");
    plan.mentions("warnings", "ServiceAccount web is not checked for drift");
}
