//! Release records of both formats are decoded, edited and converted without loss.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

#[expect(dead_code, reason = "only tests/values.rs uses all of it")]
mod common;

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use common::*;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde_json::{Value, json};
use tillerman::base::error::render;
use tillerman::base::limits::MIB;
use tillerman::helm::records::*;
use tillerman::manifest::{self, Object};
use tillerman::values::{Difference, YamlRules, differences, get, merge, parse_values};

const RECORDINGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/helm2/storage");

fn recording(name: &str) -> Value {
    let path = Path::new(RECORDINGS).join(format!("{name}.json"));
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn recording_names() -> Vec<String> {
    let files = std::fs::read_dir(RECORDINGS).unwrap();
    let files = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    let names = files.filter_map(|file| Some(file.strip_suffix(".expected.json")?.to_owned()));
    let names: Vec<_> = names.collect();
    assert!(names.len() >= 20);
    names
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn driver_of(object: &Value) -> Driver {
    serde_json::from_value(object["kind"].as_str().unwrap().to_lowercase().into()).unwrap()
}

fn records(name: &str) -> Vec<Record> {
    let decode =
        |json: &Value| decode(Format::Helm2, driver_of(json), &json.clone().into()).unwrap();
    list(&recording(name)["items"]).iter().map(decode).collect()
}

/// Makes a record's ConfigMap as a list returns it, without a `kind`.
fn holding(bytes: impl AsRef<[u8]>) -> Object {
    json!({"metadata": {"name": "web.v1"}, "data": {"release": BASE64_STANDARD.encode(bytes)}})
        .into()
}

fn payload(object: &Value) -> Vec<u8> {
    let packed = BASE64_STANDARD.decode(object["data"]["release"].as_str().unwrap());
    let mut payload = Vec::new();
    GzDecoder::new(&*packed.unwrap())
        .read_to_end(&mut payload)
        .unwrap();
    payload
}

fn gzip(chunk: &[u8], times: usize) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    (0..times).for_each(|_| encoder.write_all(chunk).unwrap());
    encoder.finish().unwrap()
}

fn read(format: Format, object: &Object) -> Record {
    decode(format, Driver::ConfigMap, object).unwrap()
}

fn refusal(format: Format, bytes: impl AsRef<[u8]>) -> String {
    render(&decode(format, Driver::ConfigMap, &holding(bytes)).unwrap_err())
}

/// A protobuf field of bytes.
fn field(number: u8, content: impl AsRef<[u8]>) -> Vec<u8> {
    let (mut bytes, mut length) = (vec![number << 3 | 2], content.as_ref().len());
    while length >= 0x80 {
        bytes.push(length as u8 | 0x80);
        length >>= 7;
    }
    bytes.push(length as u8);
    bytes.extend(content.as_ref());
    bytes
}

fn helm2_payload() -> Vec<u8> {
    payload(&recording("hooks")["items"][0])
}

const HELM4_PAYLOAD: &str = r#"{"name":"web","namespace":"shop","version":2,"future":1.50,
"info":{"first_deployed":"2026-01-02T03:04:05.5+01:00","deleted":"","status":"pending-upgrade","later":[]},
"chart":{"metadata":{"name":"web","version":"1.0.0","home":""},"lock":null,"schema":null,"files":null,
"templates":[{"name":"templates/a","data":"aGk=","modtime":"0001-01-01T00:00:00Z"}],"values":{"a":1.0}},
"config":{"big":9007199254740993,"password":"hunter2"},"manifest":"hunter2","apply_method":"ssa",
"hooks":[{"name":"h","manifest":"hunter2","events":["test"],"delete_policies":["odd"],"last_run":{"phase":""},"novel":true}]}"#;

fn every_change(record: &Record) -> Edit {
    Edit {
        status: Some(Status::Failed),
        description: Some("interrupted".into()),
        manifest: Some("kind: New\n".repeat(20)),
        hook_manifests: Some(record.hooks.iter().map(|hook| hook.name.clone()).collect()),
    }
}

fn check_history(records: &[Record], release: &str, history: &Value) {
    let records: Vec<_> = records.iter().filter(|r| r.name == release).collect();
    assert_eq!(records.len(), list(history).len(), "{release}");
    for record in records {
        let updated = record.last_deployed.unwrap().strftime("%a %b %e %T %Y");
        let line = json!({
            "revision": record.revision,
            "updated": updated.to_string(),
            "status": record.status.label(Format::Helm2),
            "chart": format!("{}-{}", record.chart.name, record.chart.version),
            "appVersion": record.chart.app_version,
            "description": record.description,
        });
        assert!(list(history).contains(&line), "{line}");
    }
}

fn check_revision(record: &Record, expected: &Value) {
    let text = |pointer| {
        expected
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or("")
    };
    assert_eq!(record.namespace, text("/namespace"));
    assert_eq!(record.notes, text("/status/info/status/notes"));
    assert_eq!(format!("{}\n", record.manifest), text("/manifest"));
    assert!(manifest::parse(&record.manifest).is_ok());
    let hook = |hook: &Hook| format!("---\n# {}\n{}\n", hook.name, hook.manifest);
    assert_eq!(
        record.hooks.iter().map(hook).collect::<String>(),
        text("/hooks")
    );
    assert_eq!(
        record.values,
        parse_values(text("/values"), YamlRules::HELM2).unwrap()
    );

    let first = &expected["status"]["info"]["first_deployed"];
    assert_eq!(record.first_deployed.unwrap().as_second(), first["seconds"]);
    let mut all_values = record.as_helm3().chart.values;
    merge(&mut all_values, record.values.clone());
    // Helm 2 leaves out what is null.
    let reported = serde_json::from_value(expected["all_values"].clone()).unwrap();
    for Difference { path, .. } in differences(&all_values, &reported) {
        let pair = (get(&all_values, &path), get(&reported, &path));
        assert_eq!(pair, (Some(&Value::Null), None), "{path} in {record:?}");
    }
}

#[test]
fn every_recorded_release_decodes_to_what_helm_reported() {
    for name in recording_names() {
        let (records, expected) = (records(&name), recording(&format!("{name}.expected")));
        if let Some(histories) = expected["histories"].as_object() {
            for (release, history) in histories {
                check_history(&records, release, history);
            }
            continue;
        }
        check_history(
            &records,
            expected["release"].as_str().unwrap(),
            &expected["history"],
        );
        assert_eq!(records.len(), list(&expected["revisions"]).len());
        for revision in list(&expected["revisions"]) {
            let record = records.iter().find(|r| r.revision == revision["revision"]);
            check_revision(record.unwrap(), revision);
        }
    }
}

#[test]
fn every_recorded_release_converts_to_a_helm3_secret() {
    let labels = BTreeMap::from([("from".into(), "tiller".into())]);
    for record in recording_names().iter().flat_map(|name| records(name)) {
        let secret = to_helm3(&record, &labels).unwrap();
        let back = decode(Format::Helm3, Driver::Secret, &secret).unwrap();
        assert_eq!(back, record.as_helm3());
        assert_eq!(
            (&back.values, &back.manifest),
            (&record.values, &record.manifest)
        );
        let metadata = &secret["metadata"];
        let name = format!("sh.helm.release.v1.{}.v{}", record.name, record.revision);
        assert_eq!(metadata["name"], name);
        assert_eq!(metadata["namespace"], record.namespace);
        assert_eq!(metadata["labels"]["status"], record.status.as_str());
        assert_eq!(metadata["labels"]["from"], "tiller");
    }
}

#[test]
fn hooks_that_helm3_lacks_are_kept_but_never_run() {
    use HookEvent::*;

    let failing_test = field(6, [field(1, "must-fail"), field(5, [10])].concat());
    let run = [
        field(1, "hooked-test"),
        vec![2 << 3, 2],
        field(4, [1 << 3, 9]),
    ]
    .concat();
    let info = field(2, field(1, field(5, field(3, run))));
    let record = read(
        Format::Helm2,
        &holding([helm2_payload(), failing_test, info].concat()),
    );
    let events = |r: &Record| r.hooks.iter().map(|h| h.events.clone()).collect::<Vec<_>>();
    let before = [
        vec![CrdInstall],
        vec![Test],
        vec![PreInstall, PreUpgrade],
        vec![TestFailure],
    ];
    assert_eq!(events(&record), before);

    let converted = record.as_helm3();
    assert_eq!(
        events(&converted),
        [vec![], vec![Test], vec![PreInstall, PreUpgrade], vec![]]
    );
    let (test, prepare) = (&converted.hooks[1], &converted.hooks[2]);
    assert_eq!(test.last_run.phase, HookPhase::Failed);
    assert_eq!(test.last_run.started.unwrap().as_second(), 9);
    assert_eq!(prepare.weight, -5);
    let policies = [
        DeletePolicy::BeforeHookCreation,
        DeletePolicy::HookSucceeded,
    ];
    assert_eq!(prepare.delete_policies, policies);
}

#[test]
fn a_converted_chart_has_the_defaults_of_its_enabled_subcharts() {
    let chart = |name: &str, values| StoredChart {
        name: name.into(),
        values: parse_values(values, YamlRules::HELM3).unwrap(),
        ..StoredChart::default()
    };
    let requirements = "dependencies: [{name: redis, alias: cache, version: 1}, {name: unused}]";
    let record = Record {
        format: Format::Helm2,
        chart: StoredChart {
            files: BTreeMap::from([("requirements.yaml".into(), requirements.into())]),
            subcharts: vec![chart("cache", "{size: 1, port: 2, global: {zone: b}}")],
            ..chart("shop", "{cache: {size: 3}, global: {zone: a}}")
        },
        ..Record::default()
    };
    let converted = record.as_helm3().chart;
    let cache = json!({"size": 3, "port": 2, "global": {"zone": "a"}});
    assert_eq!(converted.values["cache"], cache);
    let dependency = json!({"name": "cache", "alias": "cache", "version": "1", "enabled": true});
    assert_eq!(converted.metadata["dependencies"], json!([dependency]));
}

#[test]
fn a_helm4_record_decodes_with_and_without_gzip() {
    let record = read(Format::Helm3, &holding(HELM4_PAYLOAD));
    let packed = holding(gzip(HELM4_PAYLOAD.as_bytes(), 1));
    assert_eq!(read(Format::Helm3, &packed), record);
    assert!(record.server_side && record.status.is_pending() && record.deleted.is_none());
    assert_eq!(
        record.first_deployed.unwrap().to_string(),
        "2026-01-02T02:04:05.5Z"
    );
    assert_eq!(record.values["big"], json!(9007199254740992_i64));
    assert_eq!(record.chart.values["a"], json!(1));
    assert_eq!(record.chart.templates["templates/a"], b"hi");
    assert_eq!(
        json!(record.chart.metadata),
        json!({"name": "web", "version": "1.0.0"})
    );
}

#[test]
fn neither_debug_nor_an_error_shows_a_secret() {
    let record = read(Format::Helm3, &holding(HELM4_PAYLOAD));
    assert!(!format!("{record:#?}").contains("hunter2"));
    let error = refusal(Format::Helm3, r#"{"name": "web", "config": "hunter2"}"#);
    assert!(
        error.contains("web.v1") && !error.contains("hunter2"),
        "{error}"
    );
}

#[test]
fn an_edit_changes_what_was_asked_and_keeps_unknown_fields() {
    let unknown = |text| field(15, text);
    let hook = field(6, [field(1, "h"), unknown("novel")].concat());
    let info = field(2, [field(1, unknown("inner")), unknown("later")].concat());
    let helm2 = [helm2_payload(), hook, info, unknown("future")].concat();
    let helm4_kept = [
        r#""future":1.50"#,
        "later",
        "novel",
        "modtime",
        "9007199254740993",
    ];
    for (format, original, label, kept) in [
        (
            Format::Helm2,
            helm2,
            "STATUS",
            &["novel", "inner", "later", "future"][..],
        ),
        (Format::Helm3, HELM4_PAYLOAD.into(), "status", &helm4_kept),
    ] {
        let mut object = holding(original);
        object["metadata"] = json!({"resourceVersion": "7", "labels": {"mine": "x"}});
        let mut expected = read(format, &object);
        let change = every_change(&expected);
        let edited = edit(format, Driver::ConfigMap, &object, &change).unwrap();

        expected.status = Status::Failed;
        expected.description = change.description.unwrap();
        expected.manifest = change.manifest.unwrap();
        expected
            .hooks
            .iter_mut()
            .for_each(|hook| hook.manifest = hook.name.clone());
        assert_eq!(read(format, &edited), expected);
        object["metadata"]["labels"][label] = Status::Failed.label(format).into();
        assert_eq!(edited["metadata"], object["metadata"]);
        let text = String::from_utf8_lossy(&payload(&edited)).into_owned();
        assert!(kept.iter().all(|piece| text.contains(piece)), "{text}");

        let miscounted = Edit {
            hook_manifests: Some(Vec::new()),
            ..Edit::default()
        };
        assert!(edit(format, Driver::ConfigMap, &object, &miscounted).is_err());
    }
}

#[test]
fn an_empty_edit_keeps_tillers_bytes() {
    let object = holding(helm2_payload());
    let edited = edit(Format::Helm2, Driver::ConfigMap, &object, &Edit::default());
    assert_eq!(payload(&edited.unwrap()), helm2_payload());
}

#[test]
fn a_gzip_bomb_is_refused_whatever_size_it_claims() {
    let mut bomb = gzip(&vec![0; MIB], 257);
    assert!(refusal(Format::Helm3, &bomb).contains("limit of 256 MiB"));
    *bomb.last_chunk_mut().unwrap() = 100_u32.to_le_bytes();
    assert!(refusal(Format::Helm2, &bomb).contains("damaged"));
}

#[test]
fn records_that_would_unfold_past_the_limits_are_refused() {
    let zeros = format!(r#"{{"config":{{"a":[{}0]}}}}"#, "0,".repeat(1_000_000));
    assert!(refusal(Format::Helm3, zeros).contains("limit of 1000000 nodes"));
    let hooks = field(6, "").repeat(1_000_001);
    assert!(refusal(Format::Helm2, hooks).contains("limit of 1000000 nodes"));

    let lists = format!(r#"{{"config":{{"a":{}"#, "[".repeat(100_000));
    assert!(refusal(Format::Helm3, lists).contains("nested too deeply"));
    let subcharts = (0..2000).fold(Vec::new(), |inner, _| field(3, inner));
    assert!(refusal(Format::Helm2, subcharts).contains("limit of 100 levels"));
}

#[test]
fn a_damaged_record_is_refused_or_can_be_edited_and_converted() {
    for (format, original) in [
        (Format::Helm2, helm2_payload()),
        (Format::Helm3, HELM4_PAYLOAD.into()),
    ] {
        let mut damaged = samples(100, mutations(gzip(&original, 1)));
        damaged.extend(samples(500, mutations(original)));
        let mut decoded = 0;
        for object in damaged.iter().map(holding) {
            let Ok(record) = decode(format, Driver::ConfigMap, &object) else {
                // The edit may fail, but it must not panic.
                _ = edit(format, Driver::ConfigMap, &object, &Edit::default());
                continue;
            };
            decoded += 1;
            let edited = edit(format, Driver::ConfigMap, &object, &every_change(&record));
            assert_eq!(read(format, &edited.unwrap()).values, record.values);
            let secret = to_helm3(&record, &BTreeMap::new()).unwrap();
            let back = decode(Format::Helm3, Driver::Secret, &secret).unwrap();
            assert_eq!(back, record.as_helm3());
        }
        assert!((20..580).contains(&decoded), "{decoded}");
    }
}
