//! Tiller's Deployment: the default or the inherited one, with the request's fields laid over it.

use super::checked::{Image, TillerSettings};
use super::flags::{flag, set_flag};
use super::installed::{ACCOUNT_ANNOTATION, NAME, image, is_loopback, launch};
use super::merge::{fresh, merge, replace};
use super::spec::Listen;
use crate::base::error::refusal;
use crate::manifest::Object;
use crate::manifest::object;
use anyhow::Result;
use serde_json::{Value, json};

pub const TLS_SECRET: &str = "tiller-secret";
/// An annotation of the TLS Secret, and of the pods that started with its present content.
pub const CERTIFICATE_ANNOTATION: &str = "tillerman.io/certificate";
pub const PORT: u16 = 44134;
const PROBE_PORT: u16 = 44135;

/// Helm finds Tiller's pods by these.
pub fn labels() -> Value {
    json!({"app": "helm", "name": "tiller"})
}

/// The `spec` of a Tiller that tillerman makes.
pub fn default_spec(namespace: &str) -> Value {
    let probe = |path: &str| json!({"httpGet": {"path": path, "port": PROBE_PORT}, "initialDelaySeconds": 1, "timeoutSeconds": 1});
    json!({
        "replicas": 1,
        "selector": {"matchLabels": labels()},
        "template": {
            "metadata": {"labels": labels()},
            "spec": {
                "serviceAccountName": "tiller",
                "containers": [{
                    "name": "tiller",
                    "image": image::with_version(image::REPOSITORY, &image::LAST_VERSION),
                    "imagePullPolicy": "IfNotPresent",
                    "command": ["/tiller", format!("--listen=localhost:{PORT}")],
                    "env": [
                        {"name": "TILLER_NAMESPACE", "value": namespace},
                        {"name": launch::HISTORY_VARIABLE, "value": "0"},
                    ],
                    "ports": [
                        {"name": "tiller", "containerPort": PORT},
                        {"name": "http", "containerPort": PROBE_PORT},
                    ],
                    "livenessProbe": probe("/liveness"),
                    "readinessProbe": probe("/readiness"),
                }],
            },
        },
    })
}

/// The `spec` to keep from a Deployment that is taken over. A pause, a scale to 0 and restart annotations are dropped.
pub fn inherited_spec(live: &Object) -> Value {
    let mut spec = fresh(&live["spec"]);
    let replicas = spec["replicas"].as_u64().unwrap_or(1).max(1);
    let restarts = json!({
        "kubectl.kubernetes.io/restartedAt": null,
        ACCOUNT_ANNOTATION: null,
        CERTIFICATE_ANNOTATION: null,
    });
    let passing = json!({
        "replicas": replicas,
        "paused": null,
        "template": {"metadata": {"annotations": restarts}, "spec": {"serviceAccount": null}},
    });
    merge(&mut spec, &passing);
    spec
}

pub fn with_spec(namespace: &str, spec: &Value) -> Object {
    Object::from(json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": NAME, "namespace": namespace, "labels": labels()},
        "spec": spec,
    }))
}

/// The stored Deployment without the annotations that restart Tiller, which every apply works out anew.
pub fn without_restart_annotations(stored: &Object) -> Object {
    let mut deployment = stored.clone();
    if let Some(metadata) = deployment.pointer_mut("/spec/template/metadata") {
        let mut annotations = metadata["annotations"].clone();
        let restart_annotations = json!({ACCOUNT_ANNOTATION: null, CERTIFICATE_ANNOTATION: null});
        merge(&mut annotations, &restart_annotations);
        replace(metadata, "annotations", annotations);
    }
    deployment
}

pub fn render(settings: &TillerSettings, base: &Object) -> Result<Object> {
    let mut deployment = base.clone();
    merge(
        &mut deployment,
        &json!({"spec": {"template": {"metadata": {"labels": labels()}}}}),
    );
    if let Some(container) = container_mut(&mut deployment) {
        configure_container(container, settings)?;
    }
    if let Some(pod) = deployment.pointer_mut("/spec/template/spec") {
        configure_pod(pod, settings);
    }
    if settings.host_network == Some(true) {
        // With host ports, a new pod could not start on the node where the old one still runs.
        let strategy = json!({"type": "Recreate", "rollingUpdate": null});
        merge(&mut deployment, &json!({"spec": {"strategy": strategy}}));
    }
    if let Some(patch) = &settings.patch {
        merge(&mut deployment, patch);
        let containers = object::items(pod(&deployment), "/containers");
        let is_whole = |it: &Value| it["name"].is_string() && it["image"].is_string();
        if containers.is_empty() || !containers.iter().all(is_whole) {
            return Err(refusal(
                "`patch` leaves a container without a name or an image",
                "containers merge by name, and Tiller's is called `tiller`",
            ));
        }
    }
    Ok(deployment)
}

pub fn pod(deployment: &Object) -> &Value {
    &deployment["spec"]["template"]["spec"]
}

pub fn container_mut(deployment: &mut Object) -> Option<&mut Value> {
    let index = launch::container_index(pod(deployment));
    deployment.pointer_mut(&format!("/spec/template/spec/containers/{index}"))
}

fn configure_pod(pod: &mut Value, settings: &TillerSettings) {
    let pull_secrets = settings.image_pull_secrets.as_ref().map(|names| {
        let named = names.iter().map(|name| json!({"name": name}));
        named.collect::<Vec<_>>()
    });
    for (key, value) in [
        ("automountServiceAccountToken", json!(true)),
        ("serviceAccountName", json!(settings.service_account)),
        ("nodeSelector", json!(settings.node_selector)),
        ("tolerations", json!(settings.tolerations)),
        ("imagePullSecrets", json!(pull_secrets)),
        ("hostNetwork", json!(settings.host_network)),
    ] {
        if !value.is_null() {
            replace(pod, key, value);
        }
    }
    if settings.tls.is_some() {
        let volume = json!({"name": "tiller-certs", "secret": {"secretName": TLS_SECRET}});
        put_item(pod, "volumes", "name", volume);
    }
}

fn configure_container(container: &mut Value, settings: &TillerSettings) -> Result<()> {
    let reference = match &settings.image {
        Some(Image::Reference(reference)) => Some(reference.clone()),
        Some(Image::OfVersion(version)) => {
            let present = container["image"].as_str().unwrap_or(image::REPOSITORY);
            Some(image::with_version(present, version))
        }
        None => None,
    };
    if let Some(reference) = reference {
        replace(container, "image", reference.into());
    }
    if let Some(resources) = &settings.resources {
        replace(container, "resources", fresh(&json!(resources)));
    }
    if settings.host_network == Some(false) {
        // Older API servers add host ports to a pod that is on its node's network.
        for port in items_mut(container, "ports") {
            replace(port, "hostPort", Value::Null);
        }
    }
    if let Some(listen) = settings.listen {
        let local = listen == Listen::Localhost;
        if local != flag(container, "listen").is_some_and(is_loopback) {
            let address = local.then(|| format!("localhost:{PORT}"));
            set_flag(container, "listen", address.as_deref())?;
        }
    }
    if let Some(storage) = settings.storage
        && flag(container, "storage").unwrap_or("configmap") != storage.word()
    {
        set_flag(container, "storage", Some(storage.word()))?;
    }
    if let Some(most) = settings.max_history {
        set_flag(container, "history-max", None)?;
        set_variable(container, launch::HISTORY_VARIABLE, &most.to_string());
    }
    if let Some(tls) = &settings.tls {
        for name in ["tls", "tls-verify", "tls-key", "tls-cert", "tls-ca-cert"] {
            set_flag(container, name, None)?;
        }
        let verify = if tls.verify { "1" } else { "" };
        set_variable(container, launch::VERIFY_VARIABLE, verify);
        set_variable(container, launch::TLS_VARIABLE, "1");
        set_variable(container, "TILLER_TLS_CERTS", "/etc/certs");
        let mount = json!({"name": "tiller-certs", "mountPath": "/etc/certs", "readOnly": true});
        put_item(container, "volumeMounts", "mountPath", mount);
    }
    Ok(())
}

fn items_mut<'a>(object: &'a mut Value, list: &str) -> impl Iterator<Item = &'a mut Value> {
    let items = object.get_mut(list).and_then(Value::as_array_mut);
    items.into_iter().flatten()
}

/// Puts `item` in the place of the one with the same `key`, or at the end.
fn put_item(object: &mut Value, list: &str, key: &str, item: Value) {
    let mut items = object[list].as_array().cloned().unwrap_or_default();
    match items.iter_mut().find(|other| other[key] == item[key]) {
        Some(other) => *other = item,
        None => items.push(item),
    }
    replace(object, list, items.into());
}

fn set_variable(container: &mut Value, name: &str, value: &str) {
    let value = Some(value).filter(|value| !value.is_empty());
    put_item(
        container,
        "env",
        "name",
        json!({"name": name, "value": value}),
    );
}
