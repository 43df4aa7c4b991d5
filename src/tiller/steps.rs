//! The writes that take each object from what it is to what is wanted.

use super::deployment::{self, CERTIFICATE_STAMP, TLS_SECRET, container_mut};
use super::installed::ACCOUNT_STAMP;
use super::installed::launch::Launch;
use super::leftover_bindings::LeftoverBinding;
use super::merge::{merge, prune, replace};
use super::objects::{self, Id, Kind, MADE_FOR, WantedObject};
use super::observe::{Observed, Seen};
use crate::base::digest::Digest;
use crate::manifest::Object;
use crate::manifest::compare::compare;
use crate::manifest::object;
use serde_json::{Value, json};

const NOT_OURS: &str = "tillerman did not make it";

pub struct Step {
    pub id: Id,
    /// `None` to create it.
    pub live: Option<Object>,
    /// `None` to delete it.
    pub next: Option<Object>,
}

/// An object that stays, although Tiller no longer uses it.
pub struct Kept {
    pub object: Object,
    pub why: &'static str,
}

impl Kept {
    pub fn binding(leftover: &LeftoverBinding) -> Self {
        Self {
            object: leftover.binding.clone(),
            why: NOT_OURS,
        }
    }

    /// Those of `objects` that are there, and that no step touches.
    pub fn among<'a>(
        objects: impl Iterator<Item = (&'a Id, &'a Seen)>,
        steps: &[Step],
    ) -> Vec<Self> {
        let untouched = objects.filter(|(id, _)| steps.iter().all(|step| step.id != **id));
        Vec::from_iter(untouched.filter_map(|(id, seen)| {
            let object = seen.present()?.clone();
            let why = match id.kind {
                Kind::Namespace => "a namespace is never deleted",
                _ if object.label(MADE_FOR).is_some() => "it is still in use",
                _ => NOT_OURS,
            };
            Some(Self { object, why })
        }))
    }
}

impl Step {
    pub fn delete(id: &Id, live: &Object) -> Self {
        Self {
            id: id.clone(),
            live: Some(live.clone()),
            next: None,
        }
    }

    /// Whether it starts new pods in the place of running ones.
    pub fn restarts(&self) -> bool {
        let template = |object: &Object| object["spec"]["template"].clone();
        match (&self.live, &self.next) {
            (Some(live), Some(next)) => template(live) != template(next),
            _ => false,
        }
    }
}

/// The objects that an apply has made use of, that these steps leave behind, and why.
pub fn left_behind(observed: &Observed, steps: &[Step]) -> Vec<Kept> {
    let used = observed.found.state.iter().flat_map(|state| &state.objects);
    let unwanted = used.filter(|id| observed.wanted.ids().all(|other| other != *id));
    let seen = unwanted.map(|id| (id, observed.seen(id)));
    let mut kept = Kept::among(seen, steps);
    kept.extend(observed.leftover_bindings.iter().map(Kept::binding));
    kept
}

/// Writes in the order of need, and then removals. Also the Deployment as it is to be.
pub fn between(observed: &Observed) -> (Vec<Step>, Object) {
    let mut deployment = observed.wanted.tiller.deployment.clone();
    if let Some(stamps) = stamps(observed) {
        let template = json!({"metadata": {"annotations": stamps}});
        merge(&mut deployment, &json!({"spec": {"template": template}}));
    }
    let objects = observed.wanted.objects.iter();
    let mut steps: Vec<Step> = objects.filter_map(|each| write(observed, each)).collect();
    steps.extend(write_deployment(observed, &deployment));
    steps.sort_by_key(|step| step.id.kind);

    let leftovers = observed.objects.iter().rev();
    steps.extend(leftovers.filter_map(|(id, seen)| {
        let live = seen.present().filter(|live| must_go(observed, id, live))?;
        Some(Step::delete(id, live))
    }));
    (steps, deployment)
}

fn must_go(observed: &Observed, id: &Id, live: &Object) -> bool {
    let wanted = &observed.wanted;
    let volumes = deployment::pod(&wanted.tiller.deployment)["volumes"].as_array();
    let mut volumes = volumes.into_iter().flatten();
    let ours = objects::is_ours(live, &wanted.tiller.namespace);
    match id.kind {
        _ if wanted.ids().any(|other| other == id) => false,
        Kind::Namespace | Kind::Deployment => false,
        Kind::Service => ours || wanted.forbids_service,
        Kind::Secret => ours && !volumes.any(|each| each["secret"]["secretName"] == TLS_SECRET),
        _ => ours,
    }
}

fn write(observed: &Observed, object: &WantedObject) -> Option<Step> {
    let WantedObject { id, manifest, .. } = object;
    let mut manifest = manifest.clone();
    if id.kind == Kind::Secret {
        let annotations = json!({CERTIFICATE_STAMP: certificate_stamp(observed)});
        merge(
            &mut manifest,
            &json!({"metadata": {"annotations": annotations}}),
        );
    }
    let (live, next) = match observed.seen(id) {
        Seen::Hidden(_) => return None,
        Seen::Absent => {
            // Kubernetes makes an account `default` in every namespace, so that is never ours.
            if id.kind != Kind::Namespace && id.name != "default" {
                let labels = json!({MADE_FOR: observed.wanted.tiller.namespace});
                merge(&mut manifest, &json!({"metadata": {"labels": labels}}));
            }
            (None, manifest)
        }
        Seen::Present(live) => {
            // Whoever or whatever is added to a grant gains by it.
            let is_exact =
                ["rules", "subjects"].map(|list| live[list] == manifest[list]) == [true; 2];
            if object.only_if_missing || (is_exact && compare(&manifest, live).is_empty()) {
                return None;
            }
            let mut next = live.clone();
            replace(&mut next, "subjects", Value::Null);
            merge(&mut next, &manifest);
            (Some(live.clone()), next)
        }
    };
    Some(Step {
        id: id.clone(),
        live,
        next: Some(next),
    })
}

/// Pod annotations that change when running pods hold a dead token or an old certificate. They
/// follow from what is in the cluster, so the restart still comes after an apply that died halfway.
fn stamps(observed: &Observed) -> Option<Value> {
    let tiller = &observed.wanted.tiller;
    let inherited = observed.wanted.inherited.as_ref();
    let account = match observed.seen(&Id::account(&tiller.namespace, &tiller.service_account)) {
        Seen::Present(account) => account.uid(),
        Seen::Absent => Some("(known once the account exists)"),
        Seen::Hidden(_) => live_stamp(observed, ACCOUNT_STAMP),
    };
    let unchanged = account == inherited.and_then(|had| had.account_uid.as_deref());
    let (account, certificate) = (account.filter(|_| !unchanged), certificate_stamp(observed));
    (account.is_some() || certificate.is_some())
        .then(|| json!({ACCOUNT_STAMP: account, CERTIFICATE_STAMP: certificate}))
}

fn live_stamp<'a>(observed: &'a Observed, name: &str) -> Option<&'a str> {
    stamp_of(&observed.found.tiller.as_ref()?.deployment, name)
}

fn stamp_of<'a>(deployment: &'a Object, name: &str) -> Option<&'a str> {
    deployment["spec"]["template"]["metadata"]["annotations"][name].as_str()
}

/// New with every write of the Secret, also one that undoes an edit which a pod may have loaded.
fn certificate_stamp(observed: &Observed) -> Option<String> {
    if observed.wanted.kept_secret.is_some() {
        let stored = &observed.found.state.as_ref()?.deployment;
        return stamp_of(stored, CERTIFICATE_STAMP).map(str::to_owned);
    }
    let mut objects = observed.wanted.objects.iter();
    let secret = objects.find(|object| object.id.kind == Kind::Secret)?;
    let live = match observed.seen(&secret.id) {
        Seen::Hidden(_) => return live_stamp(observed, CERTIFICATE_STAMP).map(str::to_owned),
        Seen::Absent => &Object::default(),
        Seen::Present(live) => live,
    };
    let stored = live.annotation(CERTIFICATE_STAMP);
    let stored = stored.filter(|_| compare(&secret.manifest, live).is_empty());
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

fn write_deployment(observed: &Observed, wanted: &Object) -> Option<Step> {
    let id = Id::deployment(&observed.wanted.tiller.namespace);
    let Some(live) = observed.found.tiller.as_ref().map(|it| &it.deployment) else {
        return Some(Step {
            id,
            live: None,
            next: Some(wanted.clone()),
        });
    };
    // The server keeps this older spelling of the account's name, and would fill a removed name from it.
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
    prune(&mut next, &observed.claimed(), &wanted);
    prune_hand_edits(&mut next, &wanted);
    if next == *live && compare(&wanted, live).is_empty() {
        return None;
    }
    merge(&mut next, &wanted);
    if wanted["spec"]["strategy"]["type"] == "Recreate" {
        merge(
            &mut next,
            &json!({"spec": {"strategy": {"rollingUpdate": null}}}),
        );
    }
    Some(Step {
        id,
        live: Some(live.clone()),
        next: Some(next),
    })
}

/// What others add to the Deployment stays, unless it changes how Tiller runs or who can reach it.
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
    // On its node's network a pod has host ports, which older servers write into the template.
    let on_host = deployment::pod(wanted)["hostNetwork"] == true;
    let ports: Vec<Value> = object::items(launch, "/ports")
        .iter()
        .filter(|port| !on_host && !port["hostPort"].is_null())
        .map(|port| json!({"name": port["name"], "hostPort": true}))
        .collect();
    let mut claimed = Object::from(json!({"spec": {
        "paused": true,
        "template": {"spec": {"hostNetwork": true, "containers": [{}]}},
    }}));
    if let Some(container) = container_mut(&mut claimed) {
        *container = json!({"name": launch["name"], "command": [], "args": [], "env": variables, "ports": ports});
    }
    prune(live, &claimed, wanted);
}
