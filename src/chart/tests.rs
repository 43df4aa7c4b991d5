use super::budget::Budget;
use super::source::Location;
use super::*;
use crate::base::error;
use crate::base::limits::MIB;
use flate2::{Compression, write::GzEncoder};
use proptest::prelude::*;
use serde_json::{Value, json};
use std::io::Write;
use std::os::unix::fs::symlink;
use tar::EntryType;

const WEB: &str = "apiVersion: v2\nname: web\nversion: 1.0.0\n";
const SUB: &str = "name: sub\nversion: 0.1.0\n";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Makes a header with any name, including those that the tar builder refuses.
fn header(name: &str, kind: EntryType, size: usize) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_size(size as u64);
    header.set_cksum();
    header.as_bytes().to_vec()
}

fn pack(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut tar = Vec::new();
    for (name, data) in files {
        tar.extend(header(name, EntryType::Regular, data.len()));
        tar.extend(*data);
        tar.resize(tar.len().next_multiple_of(512), 0);
    }
    gzip(&tar)
}

fn folder_of(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    folder
}

fn read(folder: &TempDir) -> Result<Contents> {
    let mut budget = Budget::default();
    Contents::from_files(folder::read(folder.path(), &mut budget)?, &mut budget, 0)
}

#[track_caller]
fn assert_says<T>(outcome: Result<T>, words: &str) {
    let said = error::render(&outcome.err().unwrap());
    assert!(said.contains(words), "{said}");
}

#[test]
fn the_digest_is_the_same_in_every_form_and_every_release() {
    let full = "apiVersion: v2\nname: web\nversion: 1.0.0\nappVersion: 1.10\nkeywords: [a]\n\
        maintainers: [{name: ops}]\nannotations: {a: b}\ndependencies:\n\
        - {name: sub, alias: s, version: 0.x, condition: s.on, tags: [t], import-values: [e]}\n";
    let folder = folder_of(&[
        ("Chart.yaml", full),
        ("Chart.lock", "generated: today"),
        ("templates/a.yaml", "\u{feff}a"),
        ("templates/.a.yaml.swp", "a"),
        ("charts/sub/Chart.yaml", SUB),
        ("charts/_old/Chart.yaml", SUB),
    ]);
    let unpacked = read(&folder).unwrap();
    let respelt = format!(
        "# packed\n{}type: application\n",
        full.replace("1.10", "'1.1'")
    );
    let packed = pack(&[
        (
            "x/charts/sub-0.1.0.tgz",
            &pack(&[("y/Chart.yaml", SUB.as_bytes())]),
        ),
        ("x\\templates\\a.yaml", b"a"),
        ("x/./Chart.yaml", respelt.as_bytes()),
    ]);
    let mut snapshot = Vec::new();
    super::snapshot::write(&unpacked, &Default::default(), &mut snapshot).unwrap();

    let stored_in_clusters = "7fe2bfc80ab63037cf9212f99c3f70eefc43f5c2c143a6403999895e4479c54c";
    assert_eq!(unpacked.digest(), stored_in_clusters);
    for archive in [packed, snapshot] {
        assert_eq!(
            Contents::from_archive(&archive).unwrap().digest(),
            stored_in_clusters
        );
    }
}

#[test]
fn any_edit_changes_the_digest() {
    let base = [("Chart.yaml", WEB), ("charts/sub/Chart.yaml", SUB)];
    let edits = [
        ("Chart.yaml", WEB),
        ("Chart.yaml", &format!("{WEB}description: new")),
        (
            "requirements.yaml",
            "dependencies: [{name: sub, alias: other}]",
        ),
        ("values.yaml", "a: 1"),
        ("templates/a.yaml", ""),
        ("charts/sub/templates/a.yaml", ""),
        ("charts/twin/Chart.yaml", SUB),
    ];
    let digests = edits.map(|edit| {
        read(&folder_of(&[base[0], base[1], edit]))
            .unwrap()
            .digest()
    });
    assert_eq!(std::collections::BTreeSet::from(digests).len(), edits.len());
}

#[test]
fn links_in_a_folder_are_followed_unless_they_loop_or_dangle() {
    let shared = folder_of(&[("a.yaml", "shared")]);
    let chart = folder_of(&[("Chart.yaml", WEB), (".helmignore", "\u{feff}gone\r\n")]);
    symlink(shared.path(), chart.path().join("templates")).unwrap();
    symlink("nowhere", chart.path().join("gone")).unwrap();
    assert_eq!(read(&chart).unwrap().files["templates/a.yaml"], b"shared");

    symlink(chart.path(), shared.path().join("back")).unwrap();
    assert_says(
        read(&chart),
        "templates/back/ is a link to a folder that holds it",
    );
    std::fs::remove_file(shared.path().join("back")).unwrap();
    symlink("nowhere", chart.path().join("lost")).unwrap();
    assert_says(read(&chart), "cannot read lost");
}

#[test]
fn an_archive_may_not_reach_outside_itself() {
    for name in [
        "web/../x",
        "web/a/../../x",
        "../x",
        "/etc/x",
        "web\\..\\x",
        "Chart.yaml",
    ] {
        let archive = pack(&[("web/Chart.yaml", WEB.as_bytes()), (name, b"x")]);
        assert_says(
            Contents::from_archive(&archive),
            "outside the chart's folder",
        );
    }
    for kind in [EntryType::Symlink, EntryType::Link] {
        let inner = gzip(&header("sub/values.yaml", kind, 0));
        let archive = pack(&[
            ("web/Chart.yaml", WEB.as_bytes()),
            ("web/charts/sub.tgz", &inner),
        ]);
        assert_says(Contents::from_archive(&archive), "is a link");
    }
}

#[test]
fn a_gzip_bomb_is_refused_wherever_it_hides() {
    let bomb = |name, kind, mebibytes| {
        [
            gzip(&header(name, kind, mebibytes * MIB)),
            gzip(&vec![0; MIB]).repeat(mebibytes),
        ]
        .concat()
    };
    let part = [
        pack(&[("sub/Chart.yaml", SUB.as_bytes())]),
        bomb("sub/big", EntryType::Regular, 129),
    ]
    .concat();
    for archive in [
        bomb("web/big", EntryType::Regular, 1024),
        bomb("././@LongLink", EntryType::GNULongName, 1024),
        pack(&[("web/charts/a.tgz", &part), ("web/charts/b.tgz", &part)]),
    ] {
        assert_says(Contents::from_archive(&archive), "limit of 256 MiB");
    }
}

#[test]
fn subcharts_may_not_nest_without_end() {
    let nested = (0..=100).fold(pack(&[("c/Chart.yaml", SUB.as_bytes())]), |inner, _| {
        pack(&[("c/Chart.yaml", SUB.as_bytes()), ("c/charts/c.tgz", &inner)])
    });
    assert_says(Contents::from_archive(&nested), "limit of 100");
}

#[test]
fn what_is_not_a_whole_archive_is_named() {
    assert_says(Contents::from_archive(b"<html>"), "not a chart archive");
    let whole = pack(&[("web/Chart.yaml", WEB.as_bytes())]);
    assert_says(Contents::from_archive(&whole[..whole.len() / 2]), "damaged");
    assert_says(
        Contents::from_archive(&pack(&[("web/a", b"")])),
        "no Chart.yaml",
    );
}

fn source(fields: Value) -> Result<Source> {
    Source::from_fields(&serde_json::from_value(fields).unwrap())
}

#[test]
fn each_way_to_name_a_chart_has_its_identity() {
    let url = "https://ci:url-canary@example.com/charts/?sig=query-canary";
    let cases = [
        (
            json!({"chart": "./web", "chart_version": "1.0.0"}),
            "local",
            None,
        ),
        (json!({"chart": "src/chart"}), "local", None),
        (json!({"chart": "dist/web.tgz"}), "local", None),
        (json!({"chart": "web", "repository": "src"}), "local", None),
        (
            json!({"chart": "https://example.com/a/web-1.0.0.tgz?sig=1"}),
            "https://example.com/a/",
            None,
        ),
        (
            json!({"chart": "web", "repository": url, "chart_version": "1.0.0"}),
            "https://example.com/charts/web",
            Some("1.0.0"),
        ),
        (
            json!({"chart_name": "web", "chart_source": url, "chart_version": "1.0"}),
            "https://example.com/charts/web",
            None,
        ),
        (
            json!({"chart": "team/web", "repository": "", "chart_version": ""}),
            "@team/web",
            None,
        ),
        (
            json!({"chart": "stable/web", "repository": "stable", "chart_version": "v2.0.0"}),
            "@stable/web",
            Some("v2.0.0"),
        ),
        (
            json!({"chart": "oci://example.com:5000/a/web:1.0.0_b"}),
            "oci://example.com:5000/a/web",
            Some("1.0.0+b"),
        ),
        (
            json!({"chart": "web", "repository": "oci://[::1]:5000/a/"}),
            "oci://[::1]:5000/a/web",
            None,
        ),
        (
            json!({"chart": "oci://example.com/web:1.0.0@sha256:ab"}),
            "oci://example.com/web",
            None,
        ),
    ];
    for (fields, identity, version) in cases {
        let source = source(fields).unwrap();
        assert_eq!(source.identity(), identity);
        assert_eq!(
            source.exact(),
            version.map(|version| ("web", version)),
            "{identity}"
        );
        assert!(!format!("{source:?}").contains("canary"));
    }
}

#[test]
fn only_what_floats_is_pinned() {
    let floating = source(json!({"chart": "team/web", "devel": true})).unwrap();
    let pinned = floating.pinned("v1.2.0");
    assert!(floating.floats() && !pinned.floats());
    assert!(pinned.is_exactly("web", "1.2.0") && !pinned.is_exactly("web", "1.2.1"));
    for chart in [
        "./web",
        "https://example.com/web.tgz",
        "oci://example.com/web@sha256:ab",
    ] {
        let fixed = source(json!({"chart": chart})).unwrap();
        assert!(!fixed.floats() && fixed.pinned("1.2.0") == fixed);
    }
}

#[test]
fn helmcmds_filesystem_is_a_folder_of_charts() {
    let fields =
        json!({"chart_name": "web", "chart_source": "all", "chart_source_type": "filesystem"});
    let expected = Location::Local {
        path: "all/web".into(),
        update: super::source::DependencyUpdate::Always,
    };
    assert_eq!(source(fields).unwrap().location, expected);
}

#[test]
fn what_a_wrapper_module_passes_to_every_release_is_taken() {
    let shared = json!({
        "devel": true, "repository": "https://example.com",
        "repository_username": "ci", "repository_password": "canary",
    });
    for local in ["./web", "src/chart"] {
        let mut fields = shared.clone();
        fields["chart"] = local.into();
        let alone = json!({"chart": format!("file://{local}")});
        assert_eq!(source(fields).unwrap(), source(alone).unwrap());
    }
    let pinned = json!({"chart": "team/web", "chart_version": "1.0.0"});
    for (field, value) in [
        ("devel", json!(true)),
        ("repository_username", json!("ci")),
        ("repository_password", json!("canary")),
    ] {
        let mut fields = pinned.clone();
        fields[field] = value;
        assert_eq!(source(fields).unwrap(), source(pinned.clone()).unwrap());
    }
}

#[test]
fn fields_that_conflict_or_do_nothing_are_refused() {
    let url = "https://example.com";
    let cases = [
        (json!({"chart": ""}), "`chart` is missing"),
        (json!({"chart_name": "other"}), "two names"),
        (json!({"home": "a", "helm_home": "b"}), "two names"),
        (
            json!({"chart": "https://example.com/web.tgz", "repository": url}),
            "not a path",
        ),
        (json!({"repository": url}), "plain name"),
        (
            json!({"chart_source_type": "repository"}),
            "without `chart_source`",
        ),
        (
            json!({"chart_source": url, "chart_source_type": "filesystem"}),
            "is a URL",
        ),
        (
            json!({"chart": "./web", "chart_version": "^1"}),
            "only one chart",
        ),
        (
            json!({"chart": "oci://example.com/web:1.0.0", "chart_version": "2.0.0"}),
            "differ",
        ),
        (json!({"chart": "oci://example.com"}), "name of a chart"),
        (json!({"keyring": "keys"}), "without `verify`"),
        (json!({"chart": "./src", "verify": true}), "no signature"),
        (json!({"plain_http": true}), "only for OCI"),
        (json!({"repository_key_file": "key"}), "together"),
        (
            json!({"repository_password_env": "A"}),
            "without `repository_username`",
        ),
        (
            json!({"repository_password": "canary", "repository_password_env": "A"}),
            "both",
        ),
        (
            json!({"repository_username": "ci", "repository_password_env": "NEVER_SET"}),
            "not set",
        ),
        (
            json!({"chart": "https://ci:canary/x@example.com/web.tgz"}),
            "%2F",
        ),
    ];
    for (mut fields, words) in cases {
        fields
            .as_object_mut()
            .unwrap()
            .entry("chart")
            .or_insert("team/web".into());
        let refusal = source(fields).unwrap_err();
        assert!(error::is_bad_request(&refusal) && !error::render(&refusal).contains("canary"));
        assert_says::<()>(Err(refusal), words);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_password_in_a_url_arrives_whole_and_is_not_shown(password in "\\PC{1,20}") {
        let encoded = percent_encoding::utf8_percent_encode(&password, percent_encoding::NON_ALPHANUMERIC);
        let address = address::Address::parse(&format!("https://ci:{encoded}@example.com/a"));
        let address = address.unwrap().unwrap();
        prop_assert_eq!(address.public(), "https://example.com/a");
        prop_assert_eq!(address.login.unwrap().password.expose().to_owned(), password);
    }
}
