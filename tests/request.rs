//! The request decoder: every spelling of a request means the same, and no input breaks it.

#![allow(clippy::panic, clippy::unwrap_used)]

mod common;

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};
use tillerman::base::{error, secret, text};
use tillerman::protocol::request::{decode, parse_json, parse_json_or_yaml, schema};
use tillerman::release::fields::Layer;
use tillerman::values::{YamlRules, parse_values};
use tillerman::{doctor, migrate, release, stack, tiller};

fn release(request: Value) -> release::Request {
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
        let release::Request { fields, common, .. } = release(request);
        assert_eq!((fields.wait, fields.max_history), (Some(false), Some(3)));
        assert_eq!(common.timeout().as_secs(), 90);
        assert_eq!(json!(fields.set), json!({"c": null, "d": "2"}));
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
    let names = field_names(&schema::<release::Request>());
    let mut request = Value::from_iter(names.into_iter().map(|name| (name, Value::Null)));
    assert!(
        refusal(decode::<release::Request>(request.clone())).contains("lacks the field \"name\"")
    );
    request["name"] = json!("web");
    let decoded = release(request);
    assert_eq!(decoded.fields.wait, None);
    assert_eq!(decoded.common.timeout().as_secs(), 300);

    let stack = json!({"name": "shop", "releases": {"db": null}});
    assert!(refusal(decode::<stack::Request>(stack)).contains("`releases.db` must be an object"));
}

#[test]
fn each_schema_is_valid_draft_7_and_closed() {
    for schema in [
        schema::<tiller::Request>(),
        schema::<release::Request>(),
        schema::<stack::Request>(),
        schema::<migrate::Request>(),
        schema::<doctor::Request>(),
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
        ("max_history", json!(1_u64 << 40), "maximum of 4294967295"),
        ("max_history", json!(-1), "minimum"),
        ("max_history", json!(2.5), "whole number"),
        ("chart_version", json!(1.1), "must be text"),
        ("set_sensitive", json!("{\"a\": canary"), "not valid JSON"),
        ("set_sensitive", json!({"a": ["canary"]}), "must be text"),
        ("sensitive_values", json!([["canary"]]), "must be"),
        ("kubernetes", json!({"token": "canary"}), "host"),
    ] {
        let said = refusal(decode::<release::Request>(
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
fn a_no_break_space_is_named() {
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
fn only_the_requests_own_fields_withhold_a_variable() {
    let member = json!({"set_from_env": {"a": "OF_MEMBER"}, "values": {"token_env": "OF_CHART"}});
    let defaults = json!({"repository_password_env": "OF_DEFAULTS"});
    let request = json!({"name": "shop", "defaults": defaults, "releases": {"token_env": member}});
    decode::<stack::Request>(request).unwrap();
    assert!(secret::is_withheld("OF_MEMBER") && secret::is_withheld("OF_DEFAULTS"));
    assert!(!secret::is_withheld("OF_CHART"));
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
    let field = select(field_names(&schema::<release::Request>()));
    let mut taken = 0;
    for (field, value) in common::samples(200, (field, value)) {
        let request = json!({"name": "web", &field: value});
        match decode::<release::Request>(request.clone()) {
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
        if let failed @ Err(_) = parse_json_or_yaml(&text).and_then(decode::<release::Request>) {
            assert!(!refusal(failed).is_empty());
        }
    }
}
