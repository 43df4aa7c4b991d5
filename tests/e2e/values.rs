//! The reader, the writer, paths and converted records, against the real Helm.

#[path = "../common/mod.rs"]
#[expect(dead_code, reason = "only tests/values.rs uses all of it")]
mod common;

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use tillerman::helm::records::{Driver, Format, decode, to_helm3};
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
        let path =
            ValuePath::from_steps([&[PathStep::Key(format!("k{n}"))], path.steps()].concat());
        let text = texts[n % texts.len()];
        set(&mut values, &path, typed(text)).unwrap();
        settings.push(format!("{path}={text}"));
    }
    for (helm, _) in HELMS {
        assert_same(helm, &values, &seen_by(helm, "", &settings));
    }
}

/// Names and values for `--set`, well formed or not. Few keys, so that they meet.
fn settings(count: usize) -> Vec<(String, String)> {
    const STEPS: &[&str] = &[
        ".a", ".b", ".a", "[0]", "[1]", "[0]", "\\.c", ".", "[+2]", "[x",
    ];
    const PIECES: &[&str] = &[
        "x", "y", "7", "0", "true", "NULL", "12345678", "1.5", "{p,3}", "{}", "{", "}", ",", "\\,",
        "\\", "=", ",z=", " ", "é", "\"",
    ];
    let pairs = samples(count, (0..count / 3, joined(STEPS, 3), joined(PIECES, 3)));
    let pair = |(at, (key, steps, value)): (usize, (usize, String, String))| {
        let value = if at % 8 == 0 { String::new() } else { value };
        (format!("k{key}{steps}"), value)
    };
    pairs.into_iter().enumerate().map(pair).collect()
}

/// Applies the assignment if all of it can be applied.
fn try_assign(values: &mut Map, text: &str, scalar: &dyn Fn(&str) -> Value) -> bool {
    let mut changed = values.clone();
    let done = Assigner::default().assign(&mut changed, text, scalar);
    done.map(|_| *values = changed).is_ok()
}

#[test]
fn the_whole_syntax_of_set_means_the_same_to_helm() {
    // Only Helm 2's parser, which the provider has, keeps a new list item with an empty value.
    let texts = settings(900)
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| format!("{name}={value}"));
    let mut values = Map::new();
    let (taken, refused): (Vec<_>, Vec<_>) =
        texts.partition(|text| try_assign(&mut values, text, &typed));
    assert!(taken.len() > 300, "{}", taken.len());
    assert_same(Helm::V3, &values, &seen_by(Helm::V3, "", &taken));

    let t = Sandbox::offline();
    let refused = refused
        .iter()
        .filter(|text| !try_assign(&mut Map::new(), text, &typed));
    for text in refused.take(15) {
        let template = t.call(Helm::V3.path()).arg("template").arg(t.cm_chart());
        template
            .args(["--set", text])
            .run()
            .fails()
            .says("failed parsing --set");
    }
}

#[test]
fn a_helm_release_with_generated_settings_moves_here_without_a_revision() {
    let t = Sandbox::new();
    let mut fields = json!({"set": [], "set_list": [], "set_sensitive": []});
    let mut values = Map::new();
    for (at, (name, value)) in settings(1500).into_iter().enumerate() {
        let field = ["set", "set_list", "set_sensitive"][at / 500];
        // A long secret number reaches a chart as text here, to stay out of Helm's arguments.
        let value = if at >= 1000 {
            value.replace("12345678", "w")
        } else {
            value
        };
        let mut entry = json!({"name": name, "value": value});
        let is_valid = match (field, at % 4) {
            ("set_list", _) => {
                entry["value"] = json!(["1", value]);
                try_assign(&mut values, &format!("{name}={{1,{value}}}"), &typed)
            }
            (_, 0) => {
                entry["type"] = json!("string");
                try_assign(&mut values, &format!("{name}={value}"), &|text| text.into())
            }
            (_, 1) => {
                entry =
                    json!({"name": format!("literal{name}"), "value": value, "type": "literal"});
                parse_values(&format!("literal{name}: {value}"), YamlRules::HELM3).is_ok()
            }
            _ => try_assign(&mut values, &format!("{name}={value}"), &typed),
        };
        fields[field]
            .as_array_mut()
            .unwrap()
            .extend(is_valid.then_some(entry));
    }
    let body = format!(
        "name = \"web\"\nnamespace = {:?}\nchart = {:?}\nset = local.all.set\nset_list = local.all.set_list\nset_sensitive = local.all.set_sensitive\n",
        t.namespace,
        t.cm_chart()
    );
    let locals = "locals {\n all = jsondecode(file(\"fields.json\"))\n}\n";
    let [provider, module] = [(); 2].map(|()| t.terraform(Flavour::Terraform));
    provider.write(format!(
        "{locals}resource \"helm_release\" \"web\" {{\n{body}}}\n"
    ));
    provider.env("KUBE_CONFIG_PATH", t.kubeconfig().to_str().unwrap());
    provider
        .write_file("fields.json", fields.to_string())
        .apply()
        .succeeds();
    module.write(format!(
        "{locals}module \"web\" {{\nsource = \"../../modules/release\"\n{body}}}\n"
    ));
    module
        .write_file("fields.json", fields.to_string())
        .apply()
        .succeeds();
    assert!(t.cm_values("web").as_object().unwrap().len() > 300);
    let status = t.run(
        "release",
        "status",
        t.request(Helm::V3, json!({"name": "web"})),
    );
    status.ok().has("revision", "1");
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
    let mut record = decode(
        Format::Helm2,
        Driver::ConfigMap,
        &list["items"][0].clone().into(),
    )
    .unwrap();
    record.namespace = t.namespace.clone();
    t.create(to_helm3(&record, &BTreeMap::new()).unwrap().into_json());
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
        let installed = decode(Format::Helm3, Driver::Secret, &secret.into()).unwrap();
        assert_eq!(installed.server_side, helm == Helm::V4);
        assert_eq!(json!(installed.values), json!({"a": 1}));
        assert!(installed.last_deployed.is_some() && !installed.chart.templates.is_empty());
    }
}
