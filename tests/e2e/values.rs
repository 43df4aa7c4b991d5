//! The reader, the writer, paths and converted records, against the real Helm.

#[path = "../common/mod.rs"]
#[expect(dead_code, reason = "only tests/values.rs uses all of it")]
mod common;

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use tillerman::helm::records::{Backend, Format, decode, to_helm3};
use tillerman::manifest::removed_apis;
use tillerman::values::*;

use crate::support::*;
use common::*;

const HELMS: [(Helm, YamlRules); 3] = [
    (Helm::V3_9, YamlRules::HELM3),
    (Helm::V3, YamlRules::HELM3),
    (Helm::V4, YamlRules::HELM4),
];

/// What a chart with no defaults sees as `.Values`.
fn seen_by(helm: Helm, text: &str, settings: &[String]) -> Map {
    let t = Sandbox::offline();
    let template = "kind: Echo\nvalues: {{ toJson .Values | b64enc }}\n";
    let chart = t.chart("echo", &[("templates/echo.yaml", template)]);
    let call = t.call(helm.path()).arg("template").arg(chart);
    let call = call.arg("--values").arg(t.write("values.yaml", text));
    let call = call.args(settings.iter().map(|setting| format!("--set={setting}")));
    let documents = parse_documents(&call.run().succeeds().stdout).unwrap();
    let json = BASE64_STANDARD.decode(documents[0]["values"].as_str().unwrap());
    normalize_map(serde_json::from_slice(&json.unwrap()).unwrap())
}

#[track_caller]
fn assert_same(helm: Helm, ours: &Map, helms: &Map) {
    let differences = differences(ours, helms).into_iter();
    let describe = |Difference { path, .. }| {
        format!(
            "{path}: {:?}, not {:?}",
            get(helms, &path),
            get(ours, &path)
        )
    };
    let wrong: Vec<_> = differences.map(describe).collect();
    assert!(wrong.is_empty(), "{helm:?} sees {wrong:#?}");
}

/// Each entry under a key of its own, leaving out those that the reader refuses.
fn document(entries: impl Iterator<Item = String>) -> String {
    let entries = entries
        .enumerate()
        .map(|(n, entry)| format!("k{n}:\n  {entry}\n"));
    let readable = |entry: &String| parse_values(entry, YamlRules::HELM3).is_ok();
    entries.filter(readable).collect()
}

#[test]
fn scalars_and_keys_are_typed_as_helm_types_them() {
    const PIECES: &[&str] = &[
        "0",
        "1",
        "7",
        "9",
        "00",
        "_",
        ".",
        "e",
        "E",
        "+",
        "-",
        "0x",
        "0X",
        "0o",
        "0b",
        "f",
        "y",
        "No",
        "inf",
        "1000000",
        "9223372036854775808",
        "2001-01-01",
    ];
    let words = samples(1500, joined(PIECES, 5));
    let text = document(
        words
            .iter()
            .flat_map(|w| [format!("v: {w}"), format!("{w}: {w:?}")]),
    );
    assert!(text.lines().count() > 5000);
    for (helm, rules) in HELMS {
        assert_same(
            helm,
            &parse_values(&text, rules).unwrap(),
            &seen_by(helm, &text, &[]),
        );
    }
}

#[test]
fn loose_spellings_are_read_as_helm_reads_them() {
    let entries = [
        "é: \"x\"#comment",
        "a: [-, b, {c: -}]",
        "a: [b:, {c:}, {url: d:, e: 1}]",
        r#"a: "it\'s \\'""#,
        "a: {\n\t\"b\": [\n\t\t1,\n\t\t\"2\"\n\t]\n  }",
        "- {\n\t\"b\": \"c\"\n\t}",
        "a:\n  |\n   x",
        "a: &x k\n  *x: {*x: 1}",
        "a: 'x \u{2028}    y'",
        "a: |\n    x\u{2029}     y",
    ];
    let text = document(entries.into_iter().map(String::from));
    for (helm, rules) in HELMS {
        let ours = parse_values(&text, rules).unwrap();
        assert_eq!(ours.len(), entries.len());
        assert_same(helm, &ours, &seen_by(helm, &text, &[]));
    }
}

#[test]
fn helm_reads_back_what_is_written() {
    let maps = samples(300, any_map()).into_iter().enumerate();
    let values: Map = maps.map(|(n, map)| (format!("k{n}"), map.into())).collect();
    for text in [to_helm_text(&values), to_yaml(&values.clone().into())] {
        for (helm, _) in HELMS {
            assert_same(helm, &values, &seen_by(helm, &text, &[]));
        }
    }
}

#[test]
fn paths_and_their_values_mean_the_same_to_helm() {
    let texts = [
        "123", "20240101", "-007", "007", "TRUE", "null", "1.5", "no",
    ];
    let (mut values, mut settings) = (Map::new(), Vec::new());
    for (n, path) in samples(400, any_path()).into_iter().enumerate() {
        let path = ValuePath::from_steps([&[Step::Key(format!("k{n}"))], path.steps()].concat());
        let text = texts[n % texts.len()];
        set(&mut values, &path, typed(text)).unwrap();
        settings.push(format!("{path}={text}"));
    }
    for (helm, _) in HELMS {
        assert_same(helm, &values, &seen_by(helm, "", &settings));
    }
}

#[test]
fn the_api_server_accepts_a_rewritten_manifest() {
    let t = Sandbox::new();
    let served = |api_version: &str, kind: &str| !removed_apis::is_removed(api_version, kind);
    let manifest = removed_apis::rewrite(include_str!("../data/removed-apis.yaml"), &served);
    let create = ["create", "--dry-run=server", "--validate=strict", "-f", "-"];
    let outcome = t.kubectl_call(create).stdin(manifest.unwrap()).run();
    assert_eq!(outcome.succeeds().stdout.matches("created").count(), 6);
}

#[test]
fn helm_reads_a_converted_record_and_writes_one_that_decodes() {
    let t = Sandbox::new();
    let list: Value =
        serde_json::from_str(include_str!("../data/helm2/storage/hooks.json")).unwrap();
    let mut record = decode(Format::Helm2, Backend::ConfigMap, &list["items"][0]).unwrap();
    record.namespace = t.namespace.clone();
    t.create(to_helm3(&record, &BTreeMap::new()).unwrap());
    let chart = t.cm_chart();
    for (n, (helm, _)) in HELMS.into_iter().enumerate() {
        let hooks = t.helm(helm, ["get", "hooks", &record.name]).stdout;
        assert!(
            record
                .hooks
                .iter()
                .all(|hook| hooks.contains(&hook.manifest))
        );

        let name = format!("web{n}");
        t.helm(
            helm,
            ["install", &name, chart.to_str().unwrap(), "--set=a=1"],
        );
        let secret = t.get("secret", &format!("sh.helm.release.v1.{name}.v1"));
        let installed = decode(Format::Helm3, Backend::Secret, &secret).unwrap();
        assert_eq!(installed.server_side, helm == Helm::V4);
        assert_eq!(json!(installed.values), json!({"a": 1}));
        assert!(installed.last_deployed.is_some() && !installed.chart.templates.is_empty());
    }
}
