//! Values are read, merged, set, compared and written as Helm does it.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod common;

use common::*;
use serde_json::{Value, json};
use tillerman::base::error::render;
use tillerman::values::*;

const HELMS: [(&str, YamlRules); 3] = [
    ("helm2", YamlRules::HELM2),
    ("helm3", YamlRules::HELM3),
    ("helm4", YamlRules::HELM4),
];

#[test]
fn every_recorded_case_is_read_as_each_helm_read_it() {
    let cases = include_str!("data/values/cases.jsonl");
    assert!(cases.lines().count() > 40);
    for line in cases.lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        for (helm, rules) in HELMS {
            let mut layers = case["values"].as_array().unwrap().iter();
            let read = layers.try_fold(Map::new(), |mut values, text| {
                merge(&mut values, parse_values(text.as_str().unwrap(), rules)?);
                anyhow::Ok(values)
            });
            let read = read.map_or(json!("error"), Value::Object);
            assert_eq!(read, case[helm], "{} on {helm}", case["name"]);
        }
    }
}

fn read(text: &str) -> Value {
    parse_values(text, YamlRules::HELM3).unwrap().into()
}

fn refusal(text: &str) -> String {
    render(&parse_values(text, YamlRules::HELM3).unwrap_err())
}

fn map(value: Value) -> Map {
    serde_json::from_value(value).unwrap()
}

fn path(text: &str) -> ValuePath {
    text.parse().unwrap()
}

#[test]
fn a_comment_needs_no_space_after_a_quote_or_bracket() {
    let text = "é: \"x\"#c\nb: [1]#c\nc: x#c\n";
    assert_eq!(read(text), json!({"é": "x", "b": [1], "c": "x#c"}));
}

#[test]
fn errors_give_the_place_and_never_the_text() {
    for (text, place) in [
        ("a: 1\nb: @hunter2\n", "line 2, column 4"),
        ("a: !!int hunter2\n", "line 1, column 10"),
        ("a: *hunter2\n", "line 1, column 4"),
        ("a: 1\nb: hunter2\u{1}\n", "line 2, column 11"),
        ("a: {{ hunter2 }}\n", "line 1, column 5"),
        ("a: \"hunter2\n", "line 1, column 4"),
    ] {
        let error = refusal(text);
        assert!(error.starts_with(place), "{error}");
        assert!(
            !error.contains("hunter2") && !error.contains('@'),
            "{error}"
        );
    }
    let error = parse_values("a: 1\n---\nb: 2\nc: @\n", YamlRules::HELM4).unwrap_err();
    assert!(render(&error).starts_with("line 4, column 4"));
}

#[test]
fn aliases_may_not_expand_past_the_limits() {
    let bomb = |seed: &str, levels| {
        (1..=levels).fold(format!("a0: &a0 {seed}\n"), |text, level| {
            let aliases = vec![format!("*a{}", level - 1); 10].join(", ");
            format!("{text}a{level}: &a{level} [{aliases}]\n")
        })
    };
    assert!(refusal(&bomb("x", 30)).contains("limit of 1000000 YAML nodes"));
    assert!(refusal(&bomb(&"x".repeat(20_000), 3)).contains("limit of 16 MiB"));
    assert!(refusal("a: &a [*a]\n").contains("contains it"));
    let documents = format!("{}---\n", bomb("x", 5)).repeat(10);
    assert!(render(&parse_documents(&documents).unwrap_err()).contains("YAML nodes"));
}

#[test]
fn nesting_is_limited_with_aliases_expanded() {
    let nested = |depth, inner| format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(read(&format!("a: {}", nested(99, ""))).is_object());
    for text in [
        format!("a: {}", nested(100, "")),
        format!("a: {}", nested(100_000, "")),
        format!("a:\n{}x", "- ".repeat(100_000)),
        format!("a: &a {}\nb: {}", nested(60, ""), nested(60, "*a")),
    ] {
        assert!(refusal(&text).contains("limit of 100 levels"));
    }
}

#[test]
fn documents_keep_integers_exact_and_drop_empty_ones() {
    let text = "---\n# none\n---\na: 9007199254740993\nb: 1.0\n--- # c\nc: |\n  x";
    let expected = [
        json!({"a": 9007199254740993_i64, "b": 1}),
        json!({"c": "x\n"}),
    ];
    assert_eq!(parse_documents(text).unwrap(), expected);
}

#[test]
fn a_request_keeps_the_spelling_of_versions_and_settings() {
    let text = "
chart_version: 1.10
wait: yes
timeout: 9007199254740993
set: {a: 010, on: 1.10, b: null, c: }
values: {version: 1.10, set: {a: 010}}
defaults: {version: 2, chart_version: null}
releases:
  set: {wait: no, set_string: {a: 1e3}}
  no: {chart_version: 1.0}
";
    let expected = json!({
        "chart_version": "1.10",
        "wait": true,
        "timeout": 9007199254740993_i64,
        "set": {"a": "010", "on": "1.10", "b": "null", "c": null},
        "values": {"version": 1.1, "set": {"a": 8}},
        "defaults": {"version": "2", "chart_version": null},
        "releases": {
            "set": {"wait": false, "set_string": {"a": "1e3"}},
            "no": {"chart_version": "1.0"},
        },
    });
    assert_eq!(parse_request(text).unwrap(), expected);
}

#[test]
fn a_request_is_one_document_without_duplicate_keys() {
    let error = |text| render(&parse_request(text).unwrap_err());
    assert!(error("a: 1\nb: {c: 1, c: 2}\n").starts_with("line 2, column 11"));
    assert!(error("a: 1\n---\nb: 2\n").contains("second document"));
    let merged = parse_request("---\na: &a {x: 1}\nb: {<<: *a, x: 2}\n---\n").unwrap();
    assert_eq!(merged["b"], json!({"x": 2}));
    assert_eq!(parse_request("# nothing\n").unwrap(), Value::Null);
}

#[test]
fn paths_make_the_maps_and_lists_on_their_way() {
    let mut values = map(json!({"text": "x", "list": ["x"], "none": null}));
    for key in [r"a.example\.io/x", "b[1][0].c", "list[0].d", "none.e"] {
        set(&mut values, &path(key), json!(1)).unwrap();
    }
    let expected = map(json!({
        "text": "x",
        "a": {"example.io/x": 1},
        "b": [null, [{"c": 1}]],
        "list": [{"d": 1}],
        "none": {"e": 1},
    }));
    assert_eq!(values, expected);
    for key in ["text.a", "text[0]", "list.a", "a[0]"] {
        assert!(set(&mut values, &path(key), json!(1)).is_err(), "{key}");
        assert_eq!(values, expected);
    }
}

#[test]
fn paths_that_helm_would_drop_or_refuse_are_refused() {
    let (dots, indexes) = ("a.".repeat(31) + "a", "a".to_owned() + &"[0]".repeat(100));
    let bad = [
        "", ".a", "a.", "a..b", "[0]", "a[", "a[]", "a[-1]", "a[x]", "a[0]b", "a[65537]", "a=b",
        "a,b", "a\\", &dots, &indexes,
    ];
    for text in bad {
        assert!(text.parse::<ValuePath>().is_err(), "{text}");
    }
    let long = |count| (0..count).map(|n| path(&format!("a{n}[65536]")));
    assert!(check_list_sizes(&long(16).collect::<Vec<_>>()).is_err());
    assert!(check_list_sizes(&vec![path("a[65536]"); 16]).is_ok());
}

#[test]
fn any_path_survives_printing_and_finds_what_was_set() {
    for path in samples(1000, any_path()) {
        assert_eq!(path.to_string().parse::<ValuePath>().unwrap(), path);
        let mut values = Map::new();
        set(&mut values, &path, json!(7)).unwrap();
        assert_eq!(get(&values, &path), Some(&json!(7)));
    }
    for text in samples(1000, awkward_text()) {
        if let Ok(parsed) = text.parse::<ValuePath>() {
            assert_eq!(path(&parsed.to_string()), parsed);
        }
    }
}

#[test]
fn settings_are_typed_as_helm_types_them() {
    let typed_ones = [
        "TRUE",
        "false",
        "Null",
        "0",
        "-007",
        "+5",
        "9007199254740993",
    ];
    let expected = json!([true, false, null, 0, -7, 5, 9007199254740993_i64]);
    assert_eq!(json!(typed_ones.map(typed)), expected);
    for text in [
        "",
        "007",
        "1.5",
        "yes",
        "a,b",
        "{x}",
        r"a\b",
        "9223372036854775808",
    ] {
        assert_eq!(typed(text), json!(text));
    }
}

#[test]
fn differences_are_by_meaning() {
    use DifferenceKind::*;

    let old =
        json!({"big": 9007199254740993_i64, "one": 1.0, "l": [1, 2], "t": "1", "x": {"y": 1}});
    let new =
        json!({"big": 9007199254740992_i64, "one": 1, "l": [3], "t": 1, "a.b": {}, "n": null});
    let found = differences(&map(old), &map(new));
    let found: Vec<_> = found.into_iter().map(|d| (d.path, d.kind)).collect();
    let expected = [
        (r"a\.b", Added),
        ("l[0]", Changed),
        ("l[1]", Removed),
        ("n", Added),
        ("t", Changed),
        ("x.y", Removed),
    ];
    assert_eq!(found, expected.map(|(text, kind)| (path(text), kind)));
}

#[test]
fn what_is_written_is_read_back() {
    for values in samples(500, any_map()) {
        let expected = normalize_map(values.clone());
        assert_eq!(differences(&values, &expected), []);
        for text in [to_helm_text(&values), to_yaml(&values.clone().into())] {
            for rules in [YamlRules::HELM3, YamlRules::HELM4] {
                assert_eq!(parse_values(&text, rules).unwrap(), expected, "{text}");
            }
        }
    }
}

#[test]
fn damaged_text_is_read_or_refused_with_a_place() {
    let text = "a: &a {b: [1, 0x1f, 'é'], <<: {c: !!binary aGk=}}\nd:\n- *a\n- |+\n  x\n---\n? e\n: \"\\n\"#c\n";
    for bytes in samples(2000, mutations(text.into())) {
        let text = String::from_utf8_lossy(&bytes);
        let errors = [
            parse_values(&text, YamlRules::HELM4).err(),
            parse_documents(&text).err(),
            parse_request(&text).err(),
        ];
        for error in errors.iter().flatten() {
            assert!(render(error).starts_with("line "), "{error}");
        }
    }
}
