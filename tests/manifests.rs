//! Manifests are split into objects, and their removed APIs are replaced.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

use serde_json::{Value, json};
use tillerman::base::error::render;
use tillerman::manifest::removed_apis::{find, is_removed, rewrite};
use tillerman::manifest::{ObjectId, parse};

const OLD: &str = include_str!("data/removed-apis.yaml");

fn current(api_version: &str, kind: &str) -> bool {
    !is_removed(api_version, kind)
}

fn objects(manifest: &str) -> Vec<Value> {
    let documents = parse(manifest).unwrap().into_iter();
    documents
        .map(|document| document.object.into_json())
        .collect()
}

#[test]
fn a_manifest_gives_its_objects_with_their_sources() {
    let manifest = "
---
# Source: web/templates/empty.yaml
---
# Source: web/templates/list.yaml
apiVersion: v1
kind: ConfigMapList
items: [{metadata: {name: a}}, {metadata: {name: b, namespace: other}}]
---apiVersion: example.io/v1
kind: AllowList
metadata: {name: c}
text: |
  ---
  # Source: not/this.yaml";
    let documents = parse(manifest).unwrap();
    let ids = documents
        .iter()
        .map(|d| ObjectId::of(&d.object).unwrap().to_string());
    assert_eq!(
        ids.collect::<Vec<_>>(),
        ["ConfigMap a", "ConfigMap other/b", "AllowList c"]
    );
    let sources: Vec<_> = documents.iter().map(|d| d.source.as_deref()).collect();
    let list = Some("web/templates/list.yaml");
    assert_eq!(sources, [list, list, None]);
    assert_eq!(
        documents[2].object["text"],
        "---\n# Source: not/this.yaml\n"
    );
}

#[test]
fn an_object_keeps_its_identity_when_its_api_moves() {
    let ids = |manifest| {
        objects(manifest)
            .iter()
            .map(|json| ObjectId::of(&json.clone().into()))
            .collect::<Vec<_>>()
    };
    let rewritten = rewrite(OLD, &current).unwrap();
    assert_eq!(ids(&rewritten), ids(OLD)[..6]);
}

#[test]
fn the_successor_is_the_newest_that_is_served() {
    let successors = |served: &dyn Fn(&str, &str) -> bool| -> Vec<_> {
        let found = find(OLD, served).unwrap().into_iter();
        found.map(|removed| removed.successor).collect()
    };
    assert_eq!(successors(&|_, _| true), []);
    assert_eq!(successors(&current).last(), Some(&None));
    let older = |api: &str, _: &str| !["extensions/v1beta1", "networking.k8s.io/v1"].contains(&api);
    let expected = ["apps/v1", "networking.k8s.io/v1beta1", "policy/v1beta1"];
    assert_eq!(successors(&older), expected.map(Some));
}

#[test]
fn kinds_of_one_api_go_at_their_own_versions() {
    for (kind, version) in [
        ("StorageClass", "1.22"),
        ("CSIStorageCapacity", "1.27"),
        ("VolumeAttributesClass", "1.37"),
    ] {
        let manifest =
            format!("{{apiVersion: storage.k8s.io/v1beta1, kind: {kind}, metadata: {{name: a}}}}");
        let removed = &find(&manifest, &current).unwrap()[0];
        assert_eq!(
            (removed.removed_in, removed.successor),
            (version, Some("storage.k8s.io/v1"))
        );
    }
}

#[test]
fn bodies_are_converted_and_kinds_that_are_gone_are_dropped() {
    let rewritten = rewrite(OLD, &current).unwrap();
    assert!(rewritten.starts_with("---\n# Source: old/templates/web.yaml\napiVersion: apps/v1\n"));
    assert_eq!(find(&rewritten, &current).unwrap(), []);
    let specs: Vec<_> = objects(&rewritten)
        .iter()
        .map(|o| o["spec"].clone())
        .collect();
    let [deployment, ingress, _, autoscaler, definition, budget] = &specs[..] else {
        panic!("{rewritten}");
    };
    assert_eq!(
        deployment["selector"],
        json!({"matchLabels": {"app": "web", "canary": "no"}})
    );
    assert_eq!(
        ingress["defaultBackend"]["service"]["port"],
        json!({"name": "http"})
    );
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let path = json!({"path": "/", "pathType": "ImplementationSpecific", "backend": backend});
    assert_eq!(ingress["rules"][0]["http"]["paths"][0], path);
    let target = json!({"type": "Utilization", "averageUtilization": 80});
    assert_eq!(
        autoscaler["metrics"][0]["resource"],
        json!({"name": "cpu", "target": target})
    );
    assert_eq!(
        definition["versions"][0]["subresources"],
        json!({"status": {}})
    );
    assert_eq!(budget, &json!({"minAvailable": 1}));
}

#[test]
fn other_documents_stay_byte_for_byte() {
    let before = "\n--- # odd\r\nkind:   ConfigMap\r\ndata:\r\n  a: |\r\n    apiVersion: extensions/v1beta1\r\n    kind: Deployment\r\n";
    let after = "---\n{kind: Secret} # no newline";
    let rewritten = rewrite(&[before, OLD, after].concat(), &current).unwrap();
    assert_eq!(
        rewritten,
        [before, &rewrite(OLD, &current).unwrap(), after].concat()
    );
    assert_eq!(rewrite(OLD, &|_, _| true).unwrap(), OLD);
}

#[test]
fn an_object_is_not_dropped_because_its_successor_seems_to_be_missing() {
    let error = render(&rewrite(OLD, &|_, _| false).unwrap_err());
    assert!(
        error.contains("Deployment web") && error.contains("apps/v1"),
        "{error}"
    );
}
