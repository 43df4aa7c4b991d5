//! The request decoder: every spelling of a request means the same, and no input breaks it.

#![allow(clippy::panic, clippy::unwrap_used)]

#[expect(dead_code, reason = "only tests/values.rs uses all of it")]
mod common;

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};
use tillerman::base::{error, secret, text};
use tillerman::protocol::request::{decode, parse_json, parse_json_or_yaml, schema};
use tillerman::release::fields::Layer;
use tillerman::release::settings::Settings;
use tillerman::values::{YamlRules, parse_values};
use tillerman::{doctor, migrate, release, stack, tiller};

fn release(request: Value) -> release::ReleaseRequest {
    decode(request).unwrap_or_else(|failure| panic!("{}", error::render(&failure)))
}

#[track_caller]
fn refusal<T>(outcome: anyhow::Result<T>) -> String {
    let failure = outcome.map(drop).unwrap_err();
    assert!(error::is_bad_request(&failure), "{failure:?}");
    error::render(&failure)
}

fn full_request() -> Value {
    json!({
        "name": "web", "chart": "./web", "wait": false, "max_history": 3.0, "timeout": 90,
        "values": [{"a": null}, "b: 1"], "set": {"c": null, "d": "2"}, "set_string": {"e": 3},
        "drift_ignore": [{"kind": "Deployment", "paths": ["spec.replicas"]}],
        "kubernetes": {"host": "cluster.test", "insecure": "true", "exec": {"command": "login", "args": "[\"a\"]"}},
    })
}

#[test]
fn fields_mean_the_same_natively_and_as_strings() {
    let native = full_request();
    let strings = native.as_object().unwrap().iter().map(|(name, value)| {
        let text = value.as_str().map_or(value.to_string(), str::to_owned);
        (name.clone(), text)
    });
    for request in [strings.collect(), native] {
        let release::ReleaseRequest { fields, common, .. } = release(request);
        assert_eq!((fields.wait, fields.max_history), (Some(false), Some(3)));
        assert_eq!(common.timeout().as_secs(), 90);
        let set = json!({"c": null, "d": "2"});
        assert!(matches!(&fields.set, Some(Settings::Map(map)) if json!(map) == set));
        assert_eq!(json!(fields.set_string), json!({"e": "3"}));
        assert_eq!(fields.drift_ignore.unwrap().len(), 1);
        assert!(matches!(
            fields.values.unwrap().as_slice(),
            [Layer::Object(first), Layer::Text(second)] if first["a"].is_null() && second == "b: 1"
        ));
        let cluster = common.kubernetes.unwrap();
        assert!(cluster.insecure);
        assert_eq!(cluster.exec.unwrap().args, ["a"]);
    }
}

fn field_names(schema: &Value) -> Vec<String> {
    Vec::from_iter(schema["properties"].as_object().unwrap().keys().cloned())
}

#[test]
fn null_means_left_out_but_drops_no_member_of_a_stack() {
    let names = field_names(&schema::<release::ReleaseRequest>());
    let mut request = Value::from_iter(names.into_iter().map(|name| (name, Value::Null)));
    assert!(
        refusal(decode::<release::ReleaseRequest>(request.clone()))
            .contains("lacks the field \"name\"")
    );
    request["name"] = json!("web");
    let decoded = release(request);
    assert_eq!(decoded.fields.wait, None);
    assert_eq!(decoded.common.timeout().as_secs(), 300);

    let stack = json!({"name": "shop", "releases": {"db": null}});
    assert!(
        refusal(decode::<stack::StackRequest>(stack)).contains("`releases.db` must be an object")
    );
}

#[test]
fn each_schema_is_valid_draft_7_and_closed() {
    for schema in [
        schema::<tiller::TillerRequest>(),
        schema::<release::ReleaseRequest>(),
        schema::<stack::StackRequest>(),
        schema::<migrate::MigrateRequest>(),
        schema::<doctor::DoctorRequest>(),
    ] {
        assert_eq!(schema["$schema"], "http://json-schema.org/draft-07/schema#");
        jsonschema::draft7::meta::validate(&schema).unwrap();
        assert_eq!(schema["additionalProperties"], false);
    }
}

#[test]
fn a_wrong_value_is_refused_by_its_field_and_not_quoted() {
    for (field, value, words) in [
        ("wait", json!("canary"), "must be true or false"),
        ("crds", json!("canary"), "\"create\" or \"upgrade\""),
        ("timeout", json!("canary"), "300"),
        ("timeout", json!(-1), "300"),
        ("timeout", json!("9000h"), "limit of a year"),
        ("timeout", json!(40_000_000), "limit of a year"),
        ("stale_after", json!("9".repeat(30)), "limit of a year"),
        ("max_history", json!(1_u64 << 40), "maximum of 4294967295"),
        ("max_history", json!(-1), "minimum"),
        ("max_history", json!(2.5), "whole number"),
        ("chart_version", json!(1.1), "must be text"),
        ("set_sensitive", json!("{\"a\": canary"), "not valid JSON"),
        ("set_sensitive", json!({"a": ["canary"]}), "must be text"),
        ("sensitive_values", json!([["canary"]]), "must be"),
    ] {
        let said = refusal(decode::<release::ReleaseRequest>(
            json!({"name": "web", field: value}),
        ));
        assert!(
            said.contains(field) && said.contains(words),
            "{field}: {said}"
        );
        assert!(!said.contains("canary"), "{said}");
    }
}

#[test]
fn only_a_near_name_is_offered_as_the_one_that_was_meant() {
    let said = |field: &str| refusal(decode::<release::ReleaseRequest>(json!({field: 1})));
    for (slip, meant) in [
        ("nmae", "name"),
        ("version", "chart_version"),
        ("repo", "repository"),
        ("createNamespace", "create_namespace"),
    ] {
        assert!(
            said(slip).contains(&format!("did you mean `{meant}`?")),
            "{slip}"
        );
    }
    for stranger in ["banana", "lunch"] {
        assert!(
            said(stranger).contains("no field is much like it; the nearest is `"),
            "{stranger}"
        );
    }
}

#[test]
fn names_and_passwords_in_a_yaml_request_keep_their_spelling() {
    let text = "
name: 007
namespace: no
repository_password: 1_000
kubernetes: {host: cluster.test, password: 0123, insecure: yes}
";
    let request = release(parse_json_or_yaml(text).unwrap());
    assert_eq!(request.name, "007");
    assert_eq!(request.fields.namespace.unwrap(), "no");
    let password = request.fields.chart.repository_password.unwrap();
    assert_eq!(password.expose(), "1_000");
    let cluster = request.common.kubernetes.unwrap();
    assert_eq!(cluster.password.unwrap().expose(), "0123");
    assert!(cluster.insecure);

    let lists = "releases: [007, on]\nnamespaces: [1e3]";
    let expected = json!({"releases": ["007", "on"], "namespaces": ["1e3"]});
    assert_eq!(parse_json_or_yaml(lists).unwrap(), expected);
}

#[test]
fn broken_yaml_is_refused_by_its_place_and_not_quoted() {
    for broken in [
        "*canary",
        "!!int canary",
        "\"canary\\q\"",
        "[canary",
        "canary: canary: x",
        "@canary",
        "!canary!x y",
        "|canary",
    ] {
        let text = format!("a: 1\nb: {broken}\n");
        let said = error::render(&parse_values(&text, YamlRules::HELM4).unwrap_err());
        assert!(said.contains("line ") && !said.contains("canary"), "{said}");
        assert!(!refusal(parse_json_or_yaml(&text)).contains("canary"));
    }
}

#[test]
fn a_comment_in_json_is_skipped_or_named() {
    let commented =
        |mark| parse_json_or_yaml(&format!("{{\"a\": \"//\",\n  {mark} note\n\"b\": 1}}"));
    assert_eq!(commented("#").unwrap(), json!({"a": "//", "b": 1}));
    for mark in ["//", "/*"] {
        assert!(refusal(commented(mark)).contains("comment at line 2"));
    }
}

#[test]
fn a_code_fence_and_a_no_break_space_are_named() {
    let said = refusal(parse_json_or_yaml("```yaml\nname: web\n```\n"));
    assert!(said.contains("remove the ``` lines"), "{said}");
    let said = refusal(parse_json_or_yaml("name:\u{a0}web\nchart: ./web\n"));
    assert!(said.contains("line 1 has a no-break space"), "{said}");
}

#[test]
fn values_texts_as_people_save_them_mean_the_same() {
    let clean = "---\na: 1\nb: |\n  one\n  two\n";
    for saved in [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        format!("\u{feff}# note\r\n{}", clean.replace("1\n", "1 # note\r\n")),
        "\u{feff}{\"a\": 1,\r\n\t\"b\": \"one\\ntwo\\n\"}\r\n".to_owned(),
    ] {
        for rules in [YamlRules::HELM2, YamlRules::HELM3, YamlRules::HELM4] {
            let read = parse_values(&saved, rules).unwrap();
            assert_eq!(json!(read), json!({"a": 1, "b": "one\ntwo\n"}), "{saved:?}");
        }
    }
}

#[test]
fn only_the_requests_own_fields_make_a_variable_secret() {
    let member = json!({"set_from_env": {"a": "OF_MEMBER"}, "values": {"token_env": "OF_CHART"}});
    let defaults = json!({"repository_password_env": "OF_DEFAULTS"});
    let request = json!({"name": "shop", "defaults": defaults, "releases": {"token_env": member}});
    decode::<stack::StackRequest>(request).unwrap();
    assert!(secret::is_secret_variable("OF_MEMBER") && secret::is_secret_variable("OF_DEFAULTS"));
    assert!(!secret::is_secret_variable("OF_CHART"));
}

#[test]
fn sensitive_values_are_hidden_even_if_the_verb_never_reads_them() {
    release(json!({"name": "web", "sensitive_values": ["a: text-canary", {"b": "map-canary"}]}));
    assert_eq!(
        secret::hide("text-canary map-canary"),
        "(sensitive) (sensitive)"
    );
}

#[test]
fn a_sensitive_text_is_hidden_whichever_of_its_documents_helm_reads() {
    let values = "a: first-canary\n---\na: second-canary\n";
    release(json!({"name": "web", "values": values, "sensitive_fields": ["/values"]}));
    assert_eq!(
        secret::hide("first-canary second-canary"),
        "(sensitive) (sensitive)"
    );
}

#[test]
fn any_value_in_any_field_is_taken_or_refused_by_name() {
    let value = prop_oneof![
        common::any_map().prop_map(Value::from),
        common::any_map().prop_map(|map| json!(map).to_string().into()),
        common::awkward_text().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        any::<bool>().prop_map(Value::from),
    ];
    let value = prop_oneof![3 => value.clone(), 1 => value.prop_map(|item| json!([item]))];
    let field = select(field_names(&schema::<release::ReleaseRequest>()));
    let mut taken = 0;
    for (field, value) in common::samples(200, (field, value)) {
        let request = json!({"name": "web", &field: value});
        match decode::<release::ReleaseRequest>(request.clone()) {
            Ok(_) => taken += 1,
            failed => assert!(refusal(failed).contains(&field), "{request}"),
        }
    }
    assert!((20..180).contains(&taken), "{taken}");
}

#[test]
fn a_damaged_request_is_taken_or_refused() {
    let original = full_request().to_string().into_bytes();
    for bytes in common::samples(300, common::mutations(original)) {
        let Ok(text) = text::decode(&bytes) else {
            continue;
        };
        if let Ok(strict) = parse_json(&text) {
            assert_eq!(parse_json_or_yaml(&text).unwrap(), strict);
        }
        if let failed @ Err(_) =
            parse_json_or_yaml(&text).and_then(decode::<release::ReleaseRequest>)
        {
            assert!(!refusal(failed).is_empty());
        }
    }
}
