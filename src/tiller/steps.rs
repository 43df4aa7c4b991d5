//! The writes that take each object from what it is to what is wanted.

use super::deployment::{self, CERTIFICATE_ANNOTATION, TLS_SECRET, container_mut};
use super::installed::ACCOUNT_ANNOTATION;
use super::installed::launch::Launch;
use super::leftover_bindings::LeftoverBinding;
use super::merge::{merge, prune, replace};
use super::objects::{self, MADE_FOR, ObjectKind, ObjectRef, WantedObject};
use super::observe::{Lookup, TillerObservation};
use crate::base::digest::Digest;
use crate::manifest::Object;
use crate::manifest::merge;
use crate::manifest::object;
use crate::plan::Effect;
use serde_json::{Value, json};

const NOT_OURS: &str = "tillerman did not make it";

pub struct ObjectChange {
    pub id: ObjectRef,
    /// `None` if the object is to be created.
    pub live: Option<Object>,
    /// `None` if the object is to be deleted.
    pub next: Option<Object>,
}

impl ObjectChange {
    /// Kubernetes cannot change a binding's role, so the binding is deleted and created again.
    pub fn recreates(&self) -> bool {
        self.live
            .as_ref()
            .zip(self.next.as_ref())
            .is_some_and(|(live, next)| live["roleRef"] != next["roleRef"])
    }

    pub fn effects(&self) -> Vec<Effect> {
        let (live, next) = (self.live.as_ref(), self.next.as_ref());
        let effects = match self.recreates() {
            true => [Effect::between(live, None), Effect::between(None, next)],
            false => [Effect::between(live, next), None],
        };
        effects.into_iter().flatten().collect()
    }
}

/// An object that stays, although Tiller no longer uses it.
pub struct KeptObject {
    pub object: Object,
    pub why: &'static str,
}

impl KeptObject {
    pub fn binding(leftover: &LeftoverBinding) -> Self {
        Self {
            object: leftover.binding.clone(),
            why: NOT_OURS,
        }
    }

    /// Those of `objects` that are there, and that no step touches.
    pub fn among<'a>(
        objects: impl Iterator<Item = (&'a ObjectRef, &'a Lookup)>,
        steps: &[ObjectChange],
    ) -> Vec<Self> {
        let untouched = objects.filter(|(id, _)| steps.iter().all(|step| step.id != **id));
        Vec::from_iter(untouched.filter_map(|(id, lookup)| {
            let object = lookup.present()?.clone();
            let why = match id.kind {
                ObjectKind::Namespace => "a namespace is never deleted",
                _ if object.label(MADE_FOR).is_some() => "it is still in use",
                _ => NOT_OURS,
            };
            Some(Self { object, why })
        }))
    }
}

impl ObjectChange {
    pub fn delete(id: &ObjectRef, live: &Object) -> Self {
        Self {
            id: id.clone(),
            live: Some(live.clone()),
            next: None,
        }
    }

    /// Whether the change replaces running pods.
    pub fn restarts(&self) -> bool {
        let template = |object: &Object| object["spec"]["template"].clone();
        match (&self.live, &self.next) {
            (Some(live), Some(next)) => template(live) != template(next),
            _ => false,
        }
    }
}

/// The objects that Tiller stops using and that these steps do not delete.
pub fn left_behind(observed: &TillerObservation, steps: &[ObjectChange]) -> Vec<KeptObject> {
    let used = observed
        .current
        .state
        .iter()
        .flat_map(|state| &state.objects);
    let unwanted = used.filter(|id| observed.wanted.ids().all(|other| other != *id));
    let lookup = unwanted.map(|id| (id, observed.lookup(id)));
    let mut kept = KeptObject::among(lookup, steps);
    kept.extend(observed.leftover_bindings.iter().map(KeptObject::binding));
    kept
}

/// The changes in the order in which to make them, with deletions last, and the wanted fields of the Deployment.
pub fn between(observed: &TillerObservation) -> (Vec<ObjectChange>, Object) {
    let mut deployment = observed.wanted.tiller.deployment.clone();
    if let Some(restart_annotations) = restart_annotations(observed) {
        let template = json!({"metadata": {"annotations": restart_annotations}});
        merge(&mut deployment, &json!({"spec": {"template": template}}));
    }
    let objects = observed.wanted.objects.iter();
    let mut steps: Vec<ObjectChange> = objects.filter_map(|each| write(observed, each)).collect();
    steps.extend(write_deployment(observed, &deployment));
    steps.sort_by_key(|step| step.id.kind);

    let leftovers = observed.objects.iter().rev();
    steps.extend(leftovers.filter_map(|(id, lookup)| {
        let live = lookup
            .present()
            .filter(|live| must_go(observed, id, live))?;
        Some(ObjectChange::delete(id, live))
    }));
    (steps, deployment)
}

fn must_go(observed: &TillerObservation, id: &ObjectRef, live: &Object) -> bool {
    let wanted = &observed.wanted;
    let volumes = deployment::pod(&wanted.tiller.deployment)["volumes"].as_array();
    let mut volumes = volumes.into_iter().flatten();
    let ours = objects::is_ours(live, &wanted.tiller.namespace);
    match id.kind {
        _ if wanted.ids().any(|other| other == id) => false,
        ObjectKind::Namespace | ObjectKind::Deployment => false,
        ObjectKind::Service => ours || wanted.forbids_service,
        ObjectKind::Secret => {
            ours && !volumes.any(|each| each["secret"]["secretName"] == TLS_SECRET)
        }
        _ => ours,
    }
}

fn write(observed: &TillerObservation, object: &WantedObject) -> Option<ObjectChange> {
    let WantedObject { id, manifest, .. } = object;
    let mut manifest = manifest.clone();
    if id.kind == ObjectKind::Secret {
        let annotations = json!({CERTIFICATE_ANNOTATION: certificate_digest(observed)});
        merge(
            &mut manifest,
            &json!({"metadata": {"annotations": annotations}}),
        );
    }
    let (live, next) = match observed.lookup(id) {
        Lookup::Forbidden(_) => return None,
        Lookup::Absent => {
            // Kubernetes makes the account `default` in every namespace, so tillerman never labels it as its own.
            if id.kind != ObjectKind::Namespace && id.name != "default" {
                let labels = json!({MADE_FOR: observed.wanted.tiller.namespace});
                merge(&mut manifest, &json!({"metadata": {"labels": labels}}));
            }
            (None, manifest)
        }
        Lookup::Present(live) => {
            // Rules and subjects must match exactly, since anything that someone adds there grants rights.
            let is_exact =
                ["rules", "subjects"].map(|list| live[list] == manifest[list]) == [true; 2];
            if object.only_if_missing || (is_exact && merge::drift(&manifest, live).is_empty()) {
                return None;
            }
            let mut next = live.clone();
            replace(&mut next, "subjects", Value::Null);
            merge(&mut next, &manifest);
            (Some(live.clone()), next)
        }
    };
    Some(ObjectChange {
        id: id.clone(),
        live,
        next: Some(next),
    })
}

/// The pod annotations that restart Tiller when its pods hold an invalid token or an old certificate.
/// They are worked out from the cluster, so the restart still happens after an interrupted apply.
fn restart_annotations(observed: &TillerObservation) -> Option<Value> {
    let tiller = &observed.wanted.tiller;
    let inherited = observed.wanted.inherited.as_ref();
    let account = match observed.lookup(&ObjectRef::account(
        &tiller.namespace,
        &tiller.service_account,
    )) {
        Lookup::Present(account) => account.uid(),
        Lookup::Absent => Some("(known once the account exists)"),
        Lookup::Forbidden(_) => live_pod_annotation(observed, ACCOUNT_ANNOTATION),
    };
    let unchanged = account == inherited.and_then(|had| had.account_uid.as_deref());
    let (account, certificate) = (account.filter(|_| !unchanged), certificate_digest(observed));
    (account.is_some() || certificate.is_some())
        .then(|| json!({ACCOUNT_ANNOTATION: account, CERTIFICATE_ANNOTATION: certificate}))
}

fn live_pod_annotation<'a>(observed: &'a TillerObservation, name: &str) -> Option<&'a str> {
    pod_annotation(&observed.current.tiller.as_ref()?.deployment, name)
}

fn pod_annotation<'a>(deployment: &'a Object, name: &str) -> Option<&'a str> {
    deployment["spec"]["template"]["metadata"]["annotations"][name].as_str()
}

/// Changes with every write of the Secret, even one that undoes an edit by hand, since a pod may have loaded that edit.
fn certificate_digest(observed: &TillerObservation) -> Option<String> {
    if observed.wanted.kept_secret.is_some() {
        let stored = &observed.current.state.as_ref()?.deployment;
        return pod_annotation(stored, CERTIFICATE_ANNOTATION).map(str::to_owned);
    }
    let mut objects = observed.wanted.objects.iter();
    let secret = objects.find(|object| object.id.kind == ObjectKind::Secret)?;
    let live = match observed.lookup(&secret.id) {
        Lookup::Forbidden(_) => {
            return live_pod_annotation(observed, CERTIFICATE_ANNOTATION).map(str::to_owned);
        }
        Lookup::Absent => &Object::default(),
        Lookup::Present(live) => live,
    };
    let stored = live.annotation(CERTIFICATE_ANNOTATION);
    let stored = stored.filter(|_| merge::drift(&secret.manifest, live).is_empty());
    Some(stored.map(str::to_owned).unwrap_or_else(|| {
        let data = &secret.manifest["data"];
        let mut digest = Digest::default();
        for part in [
            &data["tls.crt"],
            &data["ca.crt"],
            &live["metadata"]["resourceVersion"],
        ] {
            digest.add(part.to_string());
        }
        digest.finish_short()
    }))
}

fn write_deployment(observed: &TillerObservation, wanted: &Object) -> Option<ObjectChange> {
    let id = ObjectRef::deployment(&observed.wanted.tiller.namespace);
    let Some(live) = observed.current.tiller.as_ref().map(|it| &it.deployment) else {
        return Some(ObjectChange {
            id,
            live: None,
            next: Some(wanted.clone()),
        });
    };
    // `serviceAccount` is an older spelling of `serviceAccountName`. The API server would restore a removed name from
    // it.
    let alias = json!({"spec": {"serviceAccount": null}});
    let live = &mut live.clone();
    merge(live, &json!({"spec": {"template": alias}}));
    // A selector cannot be changed, so the pods must go on matching it.
    let mut wanted = wanted.clone();
    let selector = &live["spec"]["selector"];
    merge(&mut wanted, &json!({"spec": {"selector": null}}));
    let labels =
        json!({"labels": selector["matchLabels"].as_object().cloned().unwrap_or_default()});
    let fixed = json!({"selector": selector, "template": {"metadata": labels}});
    merge(&mut wanted, &json!({"spec": fixed}));

    let mut next = live.clone();
    prune(&mut next, &observed.owned_fields(), &wanted);
    prune_hand_edits(&mut next, &wanted);
    if next == *live && merge::drift(&wanted, live).is_empty() {
        return None;
    }
    merge(&mut next, &wanted);
    if wanted["spec"]["strategy"]["type"] == "Recreate" {
        merge(
            &mut next,
            &json!({"spec": {"strategy": {"rollingUpdate": null}}}),
        );
    }
    Some(ObjectChange {
        id,
        live: Some(live.clone()),
        next: Some(next),
    })
}

/// Removes the edits by hand that change how Tiller runs or who can reach it. Other additions stay.
fn prune_hand_edits(live: &mut Object, wanted: &Object) {
    let launch = Launch::of(deployment::pod(live)).container;
    let variables = launch["env"].as_array().into_iter().flatten();
    let variables: Vec<Value> = variables
        .filter_map(|each| {
            each["name"]
                .as_str()
                .filter(|name| name.starts_with("TILLER_"))
        })
        .map(|name| json!({"name": name, "value": true, "valueFrom": true}))
        .collect();
    // Older API servers add host ports to a pod that is on its node's network, so there they are no edit.
    let on_host = deployment::pod(wanted)["hostNetwork"] == true;
    let ports: Vec<Value> = object::items(launch, "/ports")
        .iter()
        .filter(|port| !on_host && !port["hostPort"].is_null())
        .map(|port| json!({"name": port["name"], "hostPort": true}))
        .collect();
    let mut owned_fields = Object::from(json!({"spec": {
        "paused": true,
        "template": {"spec": {"hostNetwork": true, "containers": [{}]}},
    }}));
    if let Some(container) = container_mut(&mut owned_fields) {
        *container = json!({"name": launch["name"], "command": [], "args": [], "env": variables, "ports": ports});
    }
    prune(live, &owned_fields, wanted);
}
