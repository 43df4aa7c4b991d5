//! What a person would do with kubectl and helm. These calls use another identity than the
//! sandbox's, so they never show in `requests_during`.

use serde_json::{Value, json};

use super::shortcut::CommonKind;
use super::{Call, Helm, Outcome, Sandbox};

const NODE_SWITCH: &str = "tillerman.test/node";

impl Sandbox {
    pub(super) fn by_hand(&self, call: Call) -> Call {
        call.env("KUBECONFIG", self.cluster().file("admin.kubeconfig"))
            .env("KUBECACHEDIR", self.root().join("own/kube-cache"))
    }

    /// Prepares kubectl, in this sandbox's namespace unless `args` name another.
    pub fn kubectl_call<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Call {
        let kubectl = self.by_hand(self.call(self.version().kubectl()));
        let kubectl = kubectl.env("HOME", self.root().join("own"));
        kubectl.args(["--namespace", &self.namespace]).args(args)
    }

    /// Runs kubectl, which must succeed.
    #[track_caller]
    pub fn kubectl<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Outcome {
        self.kubectl_call(args).run().succeeds()
    }

    /// Prepares helm, with the sandbox's HOME. Helm 3 and 4 work in this sandbox's namespace
    /// unless `args` name another. Helm 2 talks to `tiller()`, and its install needs `--namespace`.
    pub fn helm_call<'a>(&self, helm: Helm, args: impl IntoIterator<Item = &'a str>) -> Call {
        if helm == Helm::V2 {
            self.tiller();
            return self.helm2_call(&self.namespace).args(args);
        }
        let call = self.by_hand(self.call(helm.path()));
        call.env("HELM_NAMESPACE", &self.namespace).args(args)
    }

    /// Runs helm, which must succeed.
    #[track_caller]
    pub fn helm<'a>(&self, helm: Helm, args: impl IntoIterator<Item = &'a str>) -> Outcome {
        self.helm_call(helm, args).run().succeeds()
    }

    /// An object in `namespace` or at cluster scope, if it exists.
    #[track_caller]
    pub fn find_in(&self, namespace: &str, kind: &str, name: &str) -> Option<Value> {
        if let Some(kind) = CommonKind::named(kind) {
            return self.cluster().shortcut().find(kind, namespace, name);
        }
        let found = self.kubectl([
            "get",
            kind,
            name,
            "-n",
            namespace,
            "--ignore-not-found",
            "-ojson",
        ]);
        (!found.stdout.is_empty()).then(|| found.json())
    }

    #[track_caller]
    pub fn get_in(&self, namespace: &str, kind: &str, name: &str) -> Value {
        let Some(found) = self.find_in(namespace, kind, name) else {
            panic!("there is no {kind} {namespace}/{name}")
        };
        found
    }

    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Value {
        self.get_in(&self.namespace, kind, name)
    }

    #[track_caller]
    pub fn exists(&self, kind: &str, name: &str) -> bool {
        self.find_in(&self.namespace, kind, name).is_some()
    }

    #[track_caller]
    pub fn uid(&self, kind: &str, name: &str) -> String {
        let object = self.get(kind, name);
        object["metadata"]["uid"].as_str().unwrap().to_owned()
    }

    /// The objects that match a label selector, which may be empty.
    #[track_caller]
    pub fn list_in(&self, namespace: &str, kinds: &str, selector: &str) -> Vec<Value> {
        let common: Option<Vec<_>> = kinds.split(',').map(CommonKind::named).collect();
        if let Some(common) = common {
            let list = |kind| self.cluster().shortcut().list(kind, namespace, selector);
            return common.into_iter().flat_map(list).collect();
        }
        let list = self.kubectl(["get", kinds, "-n", namespace, "-l", selector, "-ojson"]);
        list.json()["items"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn list(&self, kinds: &str, selector: &str) -> Vec<Value> {
        self.list_in(&self.namespace, kinds, selector)
    }

    /// Applies an object or a `List`, and returns what was stored. One that names no namespace
    /// goes to this sandbox's.
    #[track_caller]
    pub fn apply(&self, object: Value) -> Value {
        self.send("apply", &object)
    }

    /// Like `apply`, but adds no annotation, and fails if the object exists.
    #[track_caller]
    pub fn create(&self, object: Value) -> Value {
        self.send("create", &object)
    }

    #[track_caller]
    fn send(&self, verb: &str, object: &Value) -> Value {
        let named =
            [object, &object["items"][0]].map(|each| each["metadata"]["namespace"].as_str());
        let namespace = named
            .into_iter()
            .flatten()
            .next()
            .unwrap_or(&self.namespace);
        let call = self.kubectl_call([verb, "-n", namespace, "--validate=false", "-f-", "-ojson"]);
        let stored = call.stdin(object.to_string()).run().succeeds().stdout;
        // `create` prints the members of a list one after the other.
        let stored = serde_json::Deserializer::from_str(&stored).into_iter();
        match <[Value; 1]>::try_from(stored.map(Result::unwrap).collect::<Vec<_>>()) {
            Ok([one]) => one,
            Err(items) => json!({"kind": "List", "items": items}),
        }
    }

    /// A JSON merge patch.
    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: Value) {
        self.kubectl([
            "patch",
            kind,
            name,
            "--type=merge",
            "-p",
            &patch.to_string(),
        ]);
    }

    /// Sends `body` to an API path. It skips discovery, which makes it quick.
    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Value {
        let shortcut = self.cluster().shortcut();
        shortcut.send("POST", path, &body.to_string()).expect(path)
    }

    /// Use a `name()`, on a shared control plane.
    #[track_caller]
    pub fn create_namespace(&self, name: &str) {
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        self.post("/api/v1/namespaces", namespace);
    }

    /// From now on the stand-in for a node leaves the pods of `namespace` alone.
    pub fn pause_node(&self, namespace: &str) {
        self.kubectl([
            "label",
            "namespace",
            namespace,
            &format!("{NODE_SWITCH}=off"),
        ]);
    }

    pub fn resume_node(&self, namespace: &str) {
        self.kubectl(["label", "namespace", namespace, &format!("{NODE_SWITCH}-")]);
    }

    /// Each stored revision of a release and its status, oldest first, in Helm 3's words
    /// (`deployed`, `pending-install`). For Helm 2, `namespace` is Tiller's.
    pub fn history_in(&self, helm: Helm, namespace: &str, release: &str) -> Vec<(u32, String)> {
        let (selector, version, status) = match helm {
            Helm::V2 => (format!("OWNER=TILLER,NAME={release}"), "VERSION", "STATUS"),
            _ => (format!("owner=helm,name={release}"), "version", "status"),
        };
        let records = self.list_in(namespace, "secrets,configmaps", &selector);
        let mut history = Vec::from_iter(records.iter().map(|record| {
            let label = |key| record["metadata"]["labels"][key].as_str().unwrap();
            let word = label(status).to_lowercase().replace('_', "-");
            let word = word
                .replace("deleted", "uninstalled")
                .replace("deleting", "uninstalling");
            (label(version).parse().unwrap(), word)
        }));
        history.sort();
        history
    }

    /// The status of each revision in this sandbox's namespace, oldest first.
    pub fn statuses(&self, helm: Helm, release: &str) -> Vec<String> {
        let history = self.history_in(helm, &self.namespace, release);
        history.into_iter().map(|(_, status)| status).collect()
    }

    /// The newest revision in this sandbox's namespace, or 0 if there is none.
    pub fn revision(&self, helm: Helm, release: &str) -> u32 {
        let history = self.history_in(helm, &self.namespace, release);
        history.last().map_or(0, |(revision, _)| *revision)
    }
}
