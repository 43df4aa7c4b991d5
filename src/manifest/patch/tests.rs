use super::*;
use crate::base::error;
use serde_json::json;

fn patch(body: Value) -> Patch {
    Patch::new(&serde_json::from_value(body).unwrap(), None).unwrap()
}

fn pod(container: Value) -> Object {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": {"containers": [container]}}).into()
}

fn refusal_of<T>(outcome: Result<T>) -> String {
    let error = outcome.err().unwrap();
    assert!(error::is_bad_request(&error));
    error::render(&error)
}

#[test]
fn a_text_gives_the_same_as_an_object_whatever_its_line_ends() {
    let wanted = patch(json!({"spec": {"replicas": 2, "paused": null}}));
    for text in [
        r#"{"spec":{"replicas":2,"paused":null}}"#,
        "\u{feff}spec:\r\n  replicas: 2\r\n  paused: ~\r\n",
    ] {
        assert!(patch(text.into()) == wanted);
    }
}

#[test]
fn what_is_no_patch_is_refused() {
    for (body, given, words) in [
        (json!(""), None, "it is empty"),
        (json!("'{\"a\": 1}'"), None, "without the shell's quotes"),
        (json!("a: 1\n---\nb: 2"), None, "several YAML documents"),
        (json!([]), Some(PatchType::Merge), "only a JSON patch"),
        (json!({}), Some(PatchType::Json), "not a list"),
        (
            json!([{"op": "add", "path": "spec", "value": "canary"}]),
            None,
            "`patch[0]` is not an operation",
        ),
    ] {
        let said = refusal_of(Patch::new(&serde_json::from_value(body).unwrap(), given));
        assert!(said.contains(words) && !said.contains("canary"), "{said}");
    }
    let nameless = patch(json!({"spec": {"containers": [{"image": "b"}]}}));
    assert!(
        refusal_of(nameless.apply(&pod(json!({"name": "a"}))))
            .contains("spec.containers in the patch has an item without `name`")
    );
}

#[test]
fn on_a_custom_resource_strategic_means_merge() {
    let custom =
        json!({"apiVersion": "example.com/v1", "kind": "Pod", "env": [{"name": "A"}]}).into();
    let patched = patch(json!({"env": [{"name": "B"}]}))
        .apply(&custom)
        .unwrap();
    assert_eq!(patched["env"], json!([{"name": "B"}]));
    assert!(
        refusal_of(patch(json!({"env": [{"name": "A", "$patch": "delete"}]})).apply(&custom))
            .contains("a custom resource knows none")
    );
}

#[test]
fn a_json_patch_that_is_satisfied_changes_nothing() {
    let at = |rest: &str| format!("/spec/containers/0/{rest}");
    let operations = patch(json!([
        {"op": "remove", "path": at("tty")},
        {"op": "remove", "path": "/metadata/annotations/gone"},
        {"op": "add", "path": at("args/-"), "value": "--set"},
        {"op": "add", "path": at("args/-"), "value": "b"},
        {"op": "add", "path": at("args/0"), "value": "run"},
        {"op": "add", "path": at("env/-"), "value": {"name": "A", "value": "new"}},
        {"op": "add", "path": at("ports/-"), "value": {"containerPort": 80}},
    ]));
    let port = json!([{"containerPort": 80, "protocol": "TCP"}]);
    let live = pod(
        json!({"tty": true, "args": ["--set", "a"], "env": [{"name": "A", "value": "old"}], "ports": port}),
    );
    let wanted = pod(
        json!({"args": ["run", "--set", "a", "--set", "b"], "env": [{"name": "A", "value": "new"}], "ports": port}),
    );
    assert_eq!(*operations.apply_again(&live).unwrap(), *wanted);
    assert_eq!(*operations.apply_again(&wanted).unwrap(), *wanted);
}

#[test]
fn what_cannot_be_repeated_is_refused_with_a_form_that_can() {
    let live = pod(json!({"args": ["a"], "env": [{"name": "A"}]}));
    let removal = |path: &str| patch(json!([{"op": "remove", "path": path}]));
    assert!(
        refusal_of(removal("/spec/containers/0/env/0").apply_again(&live))
            .contains(r#""env": [{"name": ..., "$patch": "delete"}]"#)
    );
    assert!(
        refusal_of(removal("/spec/containers/0/args/0").apply_again(&live))
            .contains("`replace` the whole list /spec/containers/0/args")
    );
    assert!(
        refusal_of(patch(json!([{"op": "move", "from": "/a", "path": "/b"}])).check_repeatable())
            .contains("`add` the value itself at /b")
    );

    let ports = json!({"data": {"8080": "web"}}).into();
    assert_eq!(
        removal("/data/8080").apply_again(&ports).unwrap()["data"],
        json!({})
    );
}
