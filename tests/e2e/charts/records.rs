//! Charts as tillerman reads them, against what each real Helm stores and renders.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tillerman::chart::{Chart, ChartFields, Charts, Source};
use tillerman::helm::records::{self, Driver, Format, Record};
use tillerman::helm::{self, Generation};
use tillerman::process::Program;

use crate::support::*;

const OBJECT: &str = "apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-{{ .Chart.Name }}
data:
  values: {{ toJson .Values | quote }}
  files: '{{ range $path, $_ := .Files }}{{ $path }} {{ end }}'
";

const METADATA: &str = "\u{feff}name: shop\r
version: 1.0.0\r
appVersion: 1.10\r
Home: https://example.com\r
engine: gotpl\r
unknown: field\r
keywords: [2024, yes]\r
maintainers: [{name: \"ops\\tteam\", email: ''}]\r
annotations: {count: 3, empty: ''}\r
description: |\r
  Two\u{200d}\r
  lines\r
";

const DEPENDENCIES: &str = "
dependencies:
  - {name: db, version: 0.1.0, alias: main, import-values: [data, {child: ports, parent: net.db}]}
  - {name: db, version: ^0.1, alias: spare, condition: spare.enabled}
  - {name: queue, version: 2.0.0, tags: [async], import-values: [{child: leaf.deep, parent: lifted}]}
";

const VALUES: &str = "\u{feff}# defaults
size: 10000000
ratio: 0.30000000000000004
nothing: null
empty: {}
list: [1, null, {a: null}]
global: {zone: a, nested: {deep: {a: 1}}}
net: {db: {sql: 1, own: true}}
main: {user: shop, dropped: null, global: {zone: b}}
spare: {enabled: false}
last: |
  no newline";

const DB_VALUES: &str = "
user: db
dropped: 1
unset: null
ports: {sql: 5432, admin: 1}
exports: {data: {size: 5, exported: {a: b}}}
global: {own: db, nested: {deep: {b: 2}}}
";

/// A chart with all that Helm alters on its way into a record.
fn shop(t: &Sandbox, api_version: &str) -> PathBuf {
    let (metadata, extra) = match api_version {
        "v1" => (METADATA.to_owned(), ("requirements.yaml", DEPENDENCIES)),
        _ => (
            format!("{METADATA}apiVersion: v2{DEPENDENCIES}"),
            ("README.md", ""),
        ),
    };
    let lock = if api_version == "v1" {
        "requirements.lock"
    } else {
        "Chart.lock"
    };
    let queue = t.chart(
        "queue",
        &[
            (
                "requirements.yaml",
                "dependencies: [{name: leaf, version: '*'}]",
            ),
            ("templates/object.yaml", OBJECT),
            ("charts/leaf/Chart.yaml", "name: leaf\nversion: 1.0.0"),
            ("charts/leaf/values.yaml", "deep: {a: 1}"),
        ],
    );
    let shop = t.chart(
        &format!("{api_version}/shop"),
        &[
            ("Chart.yaml", &metadata),
            extra,
            (
                lock,
                "generated: 2020-01-01T00:00:00Z\ndigest: x\ndependencies: []",
            ),
            ("values.yaml", VALUES),
            ("values.schema.json", "{\"type\": \"object\"}"),
            (".helmignore", "*.bak\n/ci/\n[^a-y].txt\n"),
            ("ci/values.yaml", "ignored"),
            ("files/ci/kept.txt", "\u{feff}kept"),
            ("files/z.txt", "ignored"),
            (&format!("files/{}.txt", "long".repeat(40)), ""),
            ("templates/object.yaml", OBJECT),
            ("templates/object.yaml.bak", "{{ ignored"),
            ("templates/NOTES.txt", "\u{feff}notes"),
            ("templates/.hidden", "{{ ignored"),
            ("charts/db/Chart.yaml", "name: db\nversion: 0.1.0"),
            ("charts/db/values.yaml", DB_VALUES),
            ("charts/db/templates/object.yaml", OBJECT),
            (
                "charts/undeclared/Chart.yaml",
                "name: undeclared\nversion: 1.0.0",
            ),
            ("charts/undeclared/values.yaml", "a: 1"),
            ("charts/_parked/notes.txt", "not a chart"),
        ],
    );
    std::fs::copy(
        t.package(&queue, "2.0.0"),
        shop.join("charts/queue-2.0.0.tgz"),
    )
    .unwrap();
    std::os::unix::fs::symlink("ci/kept.txt", shop.join("files/link.txt")).unwrap();
    shop
}

/// A local chart starts no process, and so needs nothing of the sandbox's environment.
fn load(which: Helm, path: &Path) -> Arc<Chart> {
    let (generation, major, minor) = match which {
        Helm::V2 => (Generation::Two, 2, 17),
        Helm::V3_9 => (Generation::Three, 3, 9),
        Helm::V3 => (Generation::Three, 3, 19),
        Helm::V4 => (Generation::Four, 4, 2),
    };
    let helm = helm::Helm {
        program: Program::find("helm", which.path().to_str()).unwrap(),
        version: semver::Version::new(major, minor, 0),
        generation,
    };
    let fields = ChartFields {
        chart: Some(path.display().to_string()),
        ..ChartFields::default()
    };
    let source = Source::from_fields(&fields).unwrap();
    Charts::default()
        .load(&helm, &source, Duration::from_secs(60))
        .unwrap()
}

fn install(t: &Sandbox, helm: Helm, name: &str, chart: &Path, set: &str) -> Record {
    let chart = chart.to_str().unwrap();
    t.helm(
        helm,
        [
            "upgrade",
            "--install",
            name,
            chart,
            "--namespace",
            &t.namespace,
            "--set",
            set,
        ],
    );
    let record = if helm == Helm::V2 {
        let object = t.get("configmap", &format!("{name}.v1"));
        records::decode(Format::Helm2, Driver::ConfigMap, &object.into())
    } else {
        let object = t.get("secret", &format!("sh.helm.release.v1.{name}.v1"));
        records::decode(Format::Helm3, Driver::Secret, &object.into())
    };
    record.unwrap()
}

fn differences(helm: Helm, chart: &Path, record: &Record) -> Vec<String> {
    load(helm, chart).differences(&record.chart, record.format)
}

/// What differs once `old` is replaced by `new` in one file.
fn after_edit(
    helm: Helm,
    chart: &Path,
    record: &Record,
    [file, old, new]: [&str; 3],
) -> Vec<String> {
    let path = chart.join(file);
    let text = std::fs::read_to_string(&path).unwrap();
    assert!(text.contains(old), "{file} lacks {old}");
    std::fs::write(&path, text.replacen(old, new, 1)).unwrap();
    let found = differences(helm, chart, record);
    std::fs::write(&path, text).unwrap();
    found
}

fn agrees_with_its_records(helm: Helm, api_version: &str) -> (Sandbox, PathBuf, Record) {
    let t = Sandbox::new();
    let folder = shop(&t, api_version);
    let archive = t.package(&folder, "1.0.0");
    let of_folder = install(&t, helm, "a", &folder, "global.user=1");
    let of_archive = install(
        &t,
        helm,
        "b",
        &archive,
        "spare.enabled=true,tags.async=false,main.user=null",
    );
    assert_eq!(load(helm, &folder).digest, load(helm, &archive).digest);
    for chart in [&folder, &archive] {
        for record in [&of_folder, &of_archive] {
            assert_eq!(differences(helm, chart, record), [""; 0], "{}", record.name);
        }
    }

    let declaration = if api_version == "v1" {
        "requirements.yaml"
    } else {
        "Chart.yaml"
    };
    for edit in [
        ["Chart.yaml", "1.10", "1.11"],
        ["Chart.yaml", "count: 3", "count: 4"],
        [
            declaration,
            "^0.1, alias: spare, condition: spare.enabled",
            "^0.1, alias: spare",
        ],
        ["values.yaml", "zone: a", "zone: c"],
        ["values.yaml", "user: shop, ", ""],
        ["values.yaml", "empty: {}", "empty: {a: 1}"],
        ["values.schema.json", "object", "array"],
        ["templates/object.yaml", "files:", "names:"],
    ] {
        assert_eq!(
            after_edit(helm, &folder, &of_folder, edit),
            [edit[0]],
            "{edit:?}"
        );
    }
    for edit in [
        ["values.yaml", "size: 10000000", "'size': 1e7 # respelt"],
        ["ci/values.yaml", "ignored", "still ignored"],
    ] {
        assert_eq!(
            after_edit(helm, &folder, &of_folder, edit),
            [""; 0],
            "{edit:?}"
        );
    }
    (t, folder, of_folder)
}

fn agrees_in_both_api_versions(helm: Helm) {
    for api_version in ["v1", "v2"] {
        let (_t, folder, record) = agrees_with_its_records(helm, api_version);
        let edit = ["charts/db/values.yaml", "admin: 1", "admin: 2"];
        assert_eq!(after_edit(helm, &folder, &record, edit), ["values.yaml"]);
    }
}

#[test]
fn a_chart_agrees_with_what_helm_3_9_stored() {
    agrees_in_both_api_versions(Helm::V3_9);
}

#[test]
fn a_chart_agrees_with_what_helm_3_stored() {
    agrees_in_both_api_versions(Helm::V3);
}

#[test]
fn a_chart_agrees_with_what_helm_4_stored() {
    agrees_in_both_api_versions(Helm::V4);
}

#[test]
#[ignore = "needs Helm 2: set TILLERMAN_TEST_HELM2"]
fn helm2_live_a_chart_agrees_with_what_tiller_stored_and_with_its_migration() {
    let (t, folder, record) = agrees_with_its_records(Helm::V2, "v1");
    let edit = ["charts/db/templates/object.yaml", "files:", "names:"];
    let found = after_edit(Helm::V2, &folder, &record, edit);
    assert_eq!(found, ["charts/main/templates/object.yaml"]);

    let migrated = records::to_helm3(&record, &Default::default()).unwrap();
    let migrated = records::decode(Format::Helm3, Driver::Secret, &migrated).unwrap();
    assert_eq!(differences(Helm::V3, &folder, &migrated), [""; 0]);

    t.write(
        folder.join("templates/object.yaml"),
        format!("\u{feff}{OBJECT}"),
    );
    let chart = load(Helm::V2, &folder);
    let of_snapshot = install(
        &t,
        Helm::V2,
        "c",
        &chart.path(&Default::default()).unwrap(),
        "a=1",
    );
    assert_eq!(differences(Helm::V2, &folder, &of_snapshot), [""; 0]);
}

#[test]
fn a_template_that_writes_to_the_values_is_no_difference() {
    let t = Sandbox::new();
    let chart = t.chart(
        "writer",
        &[
            ("values.yaml", "image: {tag: ''}"),
            (
                "templates/a.yaml",
                "{{ $_ := set .Values.image \"tag\" \"1\" }}",
            ),
        ],
    );
    for (helm, name) in Helm::MODERN.into_iter().zip(["a", "b", "c"]) {
        let record = install(&t, helm, name, &chart, "a=1");
        assert_eq!(differences(helm, &chart, &record), [""; 0], "{helm:?}");
    }
}

#[test]
fn the_snapshot_renders_as_the_folder_did_when_it_was_read() {
    let t = Sandbox::offline();
    let folder = shop(&t, "v2");
    let render = |helm: Helm, chart: &Path| {
        t.call(helm.path())
            .arg("template")
            .arg(chart)
            .run()
            .succeeds()
            .stdout
    };
    let expected = Helm::MODERN.map(|helm| render(helm, &folder));
    let chart = load(Helm::V3, &folder);
    std::fs::remove_dir_all(&folder).unwrap();
    assert_eq!(
        Helm::MODERN.map(|helm| render(helm, &chart.path(&Default::default()).unwrap())),
        expected
    );
}

#[test]
fn subcharts_bring_their_crds_and_their_lookups() {
    let t = Sandbox::offline();
    let folder = t.chart(
        "web",
        &[
            ("crds/a.yaml", "a"),
            ("crds/README.md", "not a manifest"),
            ("templates/a.yaml", "{{ now }}"),
            ("charts/sub/Chart.yaml", "name: sub\nversion: 1.0.0"),
            ("charts/sub/crds/deep/b.JSON", "b"),
        ],
    );
    let chart = load(Helm::V3, &folder);
    assert_eq!(
        chart.crds(),
        [("crds/a.yaml", &b"a"[..]), ("crds/deep/b.JSON", b"b")]
    );
    assert!(chart.has_subcharts());
}
