//! Releases of a chart that renders whatever objects its values list.

use serde_json::{Value, json};

use super::{Helm, Outcome, Reply, Sandbox};

/// `base` with `more` merged in, as values are.
pub fn merged(base: &Value, more: Value) -> Value {
    let mut all = base.as_object().unwrap().clone();
    tillerman::values::merge(&mut all, more.as_object().unwrap().clone());
    all.into()
}

/// `kind` is like `apps/v1/Deployment`.
pub fn object(kind: &str, name: &str, rest: Value) -> Value {
    let (version, kind) = kind.rsplit_once('/').unwrap();
    merged(
        &json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}}),
        rest,
    )
}

pub fn map(name: &str, value: &str) -> Value {
    object("v1/ConfigMap", name, json!({"data": {"a": value}}))
}

pub fn claim(name: &str) -> Value {
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    object("v1/PersistentVolumeClaim", name, json!({"spec": spec}))
}

/// `key` comes after `helm.sh/`.
pub fn annotated(object: &Value, key: &str, value: &str) -> Value {
    merged(
        object,
        json!({"metadata": {"annotations": {format!("helm.sh/{key}"): value}}}),
    )
}

pub fn pod_spec(image: &str) -> Value {
    json!({"containers": [{"name": "main", "image": image}]})
}

/// A request for a release, a stack or a patch, as a module would hold it.
#[derive(Clone)]
pub struct Declared<'a> {
    t: &'a Sandbox,
    pub resource: &'static str,
    pub request: Value,
}

impl Sandbox {
    fn declared(&self, resource: &'static str, helm: Helm, name: &str) -> Declared<'_> {
        let template = "{{- range .Values.objects }}\n---\n{{ toYaml . }}\n{{- end }}\n";
        let chart = self.chart("objects", &[("templates/objects.yaml", template)]);
        let mut fields = json!({"chart": chart, "wait": false, "disable_openapi_validation": true});
        if resource == "stack" {
            fields = json!({"defaults": fields});
        }
        let mut request = self.request(helm, merged(&fields, json!({"name": name, "timeout": 60})));
        if resource == "stack" && helm == Helm::V2 {
            let fields = request.as_object_mut().unwrap();
            request["defaults"]["tiller_namespace"] = fields.remove("tiller_namespace").unwrap();
        }
        Declared {
            t: self,
            resource,
            request,
        }
    }

    pub fn release(&self, helm: Helm, name: &str) -> Declared<'_> {
        self.declared("release", helm, name)
    }

    pub fn patch_of(&self, kind: &str, name: &str, patch: Value) -> Declared<'_> {
        Declared {
            t: self,
            resource: "patch",
            request: json!({"kind": kind, "name": name, "namespace": self.namespace, "patch": patch, "timeout": 60}),
        }
    }

    pub fn stack(&self, helm: Helm, name: &str) -> Declared<'_> {
        self.declared("stack", helm, name)
    }
}

impl Declared<'_> {
    pub fn with(&self, fields: Value) -> Self {
        Self {
            request: merged(&self.request, fields),
            ..*self
        }
    }

    pub fn holding(&self, objects: &[&Value]) -> Self {
        self.with(json!({"values": {"objects": objects}}))
    }

    /// Just these, each with its objects.
    pub fn members(&self, members: &[(&str, &[&Value])]) -> Self {
        let mut stack = self.clone();
        let member = |(name, objects): &(&str, _)| {
            (name.to_string(), json!({"values": {"objects": objects}}))
        };
        stack.request["releases"] = members.iter().map(member).collect();
        stack
    }

    /// Declared in the Terraform state of `place`, which dates from `since`.
    pub fn from(&self, place: &str, since: &str) -> Self {
        let owner = format!("{} {place} {since}", self.resource);
        self.with(json!({"owner": owner, "origin": {"place": place, "since": since}}))
    }

    /// A plan is sent no owner, as from the modules, and must write nothing.
    #[track_caller]
    pub fn run(&self, verb: &str) -> Outcome {
        let mut request = self.request.clone();
        if verb != "plan" {
            return self.t.run(self.resource, verb, request);
        }
        request.as_object_mut().unwrap().remove("owner");
        self.t
            .assert_no_writes(|| self.t.run(self.resource, verb, request))
    }

    #[track_caller]
    pub fn plan(&self) -> Reply {
        self.run("plan").ok()
    }

    pub fn apply(&self, plan: &Reply) -> Outcome {
        self.with(json!({"change": plan["change"]})).run("apply")
    }

    /// Plans and applies, after which the plan is empty and has the same token. Returns the first plan.
    #[track_caller]
    pub fn converge(&self) -> Reply {
        let plan = self.plan();
        self.apply(&plan).ok();
        self.plan()
            .has("action", "none")
            .has("change", &plan["change"]);
        plan
    }
}
