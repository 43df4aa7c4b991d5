//! How a request gets in, and how a bad one is turned away.

use std::io::Write;
use std::os::fd::{FromRawFd, OwnedFd};
use std::ptr::null_mut;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, write::GzEncoder};
use tar::EntryType::{Regular, Symlink};

use crate::support::*;

const MIB: usize = 1 << 20;

/// A kubeconfig that is not written yet makes a plan answer, with what it understood.
#[track_caller]
fn assert_understood(call: Call) {
    let reply = call.run().ok();
    reply.has("action", "unknown").has("namespace", "team");
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_request_is_read_from_stdin_or_a_file_however_it_was_saved() {
    let t = Sandbox::offline();
    let saved = |text: &str| {
        let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        [
            text.as_bytes().to_vec(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            marked.into_bytes(),
        ]
    };
    let json = "{\n\t\"namespace\": \"team\",\n\t\"wait\": \"false\"\n}\n";
    let yaml = "# Zoë's\n---\nnamespace: team # ours\nwait: no\nimage:\n";
    for bytes in saved(json) {
        assert_understood(t.tillerman(["tiller", "plan"]).stdin(bytes));
    }
    for bytes in [saved(json), saved(yaml)].concat() {
        t.write("request", bytes);
        assert_understood(t.tillerman(["tiller", "plan", "--file", "request"]));
    }
}

#[test]
fn a_request_is_read_from_the_environment_whole_or_in_parts() {
    let t = Sandbox::offline();
    let request = r#"{"namespace": "team"}"#;
    let call = t.tillerman(["tiller", "plan", "--from-env"]);
    assert_understood(call.clone().env("TILLERMAN_REQUEST", request));
    call.clone()
        .run()
        .refused()
        .says("TILLERMAN_REQUEST is not set");

    let packed = BASE64_STANDARD.encode(gzip(request.as_bytes()));
    let (first, second) = packed.split_at(9);
    let call = call
        .env("TILLERMAN_REQUEST", "gzip:2")
        .env("TILLERMAN_REQUEST_1", first);
    assert_understood(call.clone().env("TILLERMAN_REQUEST_2", second));
    call.clone().run().refused().says("TILLERMAN_REQUEST_2");
    call.env("TILLERMAN_REQUEST_2", "?")
        .run()
        .refused()
        .says("not base64");
}

#[test]
fn every_help_has_an_example() {
    let t = Sandbox::offline();
    let mut commands = vec![Vec::<String>::new()];
    let mut seen = 0;
    while let Some(words) = commands.pop() {
        let help = t.tillerman([]).args(&words).arg("--help").run();
        help.succeeds().says("Example");
        let below = help.stdout.lines().skip_while(|line| *line != "Commands:");
        let names = below
            .skip(1)
            .map_while(|line| line.split_whitespace().next());
        for name in names.filter(|name| *name != "help") {
            commands.push([words.clone(), vec![name.to_owned()]].concat());
        }
        seen += 1;
    }
    assert!(seen > 20, "{seen}");
    t.tillerman(["release", "instal"]).run().refused();
    let schema = t.tillerman(["schema", "release"]).run().json();
    assert_eq!(schema["required"], json!(["name"]));
}

#[test]
fn a_bad_request_is_explained_and_nothing_is_sent() {
    let t = Sandbox::new();
    let chart = t.cm_chart();
    let release = |mut fields: Value| {
        fields["chart"] = json!(chart);
        ("release", t.request(Helm::V3, fields).to_string())
    };
    let stack = |releases: Value| {
        let request = json!({"name": "shop", "defaults": {"chart": chart}, "releases": releases});
        ("stack", t.request(Helm::V3, request).to_string())
    };
    let text = |text: &str| ("release", text.to_owned());
    let cases = [
        (text(""), "the request is empty"),
        (text(" \n"), "the request is empty"),
        (text("{\"name\": \"web\",\n"), "at line 2"),
        (text("name: web"), "need --file"),
        (text("[]"), "not an object"),
        (text("{}{}"), "not valid JSON"),
        (
            release(json!({"name": "web", "namspace": "a"})),
            "did you mean `namespace`",
        ),
        (
            release(json!({"name": "web", "kubernetes": "{\"tokn\": 1}"})),
            "`kubernetes.tokn` hint: did you mean `token`",
        ),
        (
            release(json!({"name": "web", "drift_ignore": [{"path": []}]})),
            "`drift_ignore[0].path` hint: did you mean `paths`",
        ),
        (
            stack(json!({"db": {"need": []}})),
            "`releases.db.need` hint: did you mean `needs`",
        ),
        (release(json!({"name": "--help"})), "not a valid name"),
        (
            release(json!({"name": "web", "namespace": "../x"})),
            "not a valid name",
        ),
        (stack(json!({"--help": {}})), "not a valid name"),
        (
            release(json!({"name": "web", "module_version": "999.0.0"})),
            "needs tillerman 999.0.0",
        ),
    ];
    let sent = t.requests_during(|| {
        for ((resource, request), words) in cases {
            let refused = t.run(resource, "apply", request).refused();
            refused.says(words).says("hint: ");
            assert!(refused.stderr.starts_with("error: "), "{refused}");
        }
        let missing = t.tillerman(["release", "apply", "--file", "missing.yaml"]);
        missing
            .run()
            .refused()
            .says("cannot open the request missing.yaml");
    });
    assert!(sent.is_empty(), "{sent:?}");
}

#[test]
fn a_terminal_on_stdin_is_not_waited_for() {
    let t = Sandbox::offline();
    let (mut keyboard, mut terminal) = (0, 0);
    // SAFETY: both pointers are valid, and the two new descriptors have no other owner.
    let (_keyboard, terminal) = unsafe {
        let made = libc::openpty(
            &mut keyboard,
            &mut terminal,
            null_mut(),
            null_mut(),
            null_mut(),
        );
        assert_eq!(made, 0);
        (
            OwnedFd::from_raw_fd(keyboard),
            OwnedFd::from_raw_fd(terminal),
        )
    };
    let mut command = t.tillerman(["release", "plan"]).to_command();
    let output = command.stdin(terminal).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("stdin is a terminal"));
}

/// `tillerman release plan` with at most 200 MiB of data.
fn capped_plan(t: &Sandbox) -> Call {
    let script = r#"ulimit -d 204800 && exec tillerman release plan "$@""#;
    t.call("sh").args(["-c", script, "sh"])
}

#[test]
fn a_request_past_a_limit_is_refused_in_little_memory() {
    let t = Sandbox::offline();
    let from_file = |text: &str| {
        capped_plan(&t)
            .arg("--file")
            .arg(t.write("request", text))
            .run()
    };
    let with_values = |values: &str| {
        let request = json!({"name": "web", "chart": t.cm_chart(), "values": values});
        capped_plan(&t).stdin(request.to_string()).run()
    };
    let endless = capped_plan(&t).args(["--file", "/dev/zero"]);
    endless.run().refused().says("limit of 16 MiB");
    let large = capped_plan(&t).stdin(vec![b' '; 16 * MIB + 1]);
    large.run().refused().says("limit of 16 MiB");
    let packed = BASE64_STANDARD.encode(gzip(&vec![b' '; 17 * MIB]));
    let bomb = capped_plan(&t)
        .arg("--from-env")
        .env("TILLERMAN_REQUEST", "gzip:2");
    let (first, second) = packed.split_at(packed.len() / 2);
    let bomb = bomb
        .env("TILLERMAN_REQUEST_1", first)
        .env("TILLERMAN_REQUEST_2", second);
    bomb.run().refused().says("limit of 16 MiB");

    for depth in [101, 100_000] {
        let nested = format!("{}1{}", "{\"a\": ".repeat(depth), "}".repeat(depth));
        let request = format!(r#"{{"name": "web", "values": {nested}}}"#);
        capped_plan(&t)
            .stdin(request.clone())
            .run()
            .refused()
            .says("limit of 100");
        from_file(&request).refused().says("limit of 100");
        with_values(&nested).refused().says("limit of 100");
    }

    let mut aliases = "a0: &a0 [x, x]\n".to_owned();
    for level in 1..40 {
        aliases += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
    }
    let wide = format!(
        "a: &a {}\nb: [{}]\n",
        "x".repeat(MIB / 8),
        "*a, ".repeat(20_000)
    );
    for bomb in [aliases, wide] {
        from_file(&bomb).refused().says("limit of");
        with_values(&bomb).refused().says("limit of");
    }
}

#[test]
fn a_gzip_bomb_in_a_record_is_refused_in_little_memory() {
    let t = Sandbox::new();
    let make = "head -c 270000000 /dev/zero | gzip >bomb";
    t.call("sh").args(["-c", make]).run().succeeds();
    let honest = std::fs::read(t.path("bomb")).unwrap();
    let lying = [&honest[..honest.len() - 4], &1000_u32.to_le_bytes()].concat();
    for (name, bomb, words) in [
        ("honest", honest, "limit of 256 MiB"),
        ("lying", lying, "damaged"),
    ] {
        let labels = json!({"owner": "helm", "name": name, "version": "1", "status": "deployed"});
        let record = json!({
            "metadata": {"name": format!("sh.helm.release.v1.{name}.v1"), "labels": labels},
            "type": "helm.sh/release.v1",
            "data": {"release": BASE64_STANDARD.encode(BASE64_STANDARD.encode(bomb))},
        });
        t.post(
            &format!("/api/v1/namespaces/{}/secrets", t.namespace),
            record,
        );
        let request = t.request(Helm::V3, json!({"name": name, "chart": t.cm_chart()}));
        capped_plan(&t)
            .stdin(request.to_string())
            .run()
            .fails()
            .says(words);
    }
}

#[test]
fn a_hostile_chart_archive_is_refused_in_little_memory_and_never_unpacked() {
    let t = Sandbox::new();
    // The tar builder would refuse these names.
    let entry = |name: &str, kind, mebibytes: usize| {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_size((mebibytes * MIB) as u64);
        header.set_cksum();
        [
            gzip(header.as_bytes()),
            gzip(&vec![0; MIB]).repeat(mebibytes),
        ]
        .concat()
    };
    for (archive, words) in [
        (entry("web/big", Regular, 1024), "limit of 256 MiB"),
        (
            entry("web/../../escaped", Regular, 1),
            "outside the chart's folder",
        ),
        (entry("web/escaped", Symlink, 0), "is a link"),
    ] {
        let request = t.request(
            Helm::V3,
            json!({"name": "web", "chart": t.write("web.tgz", archive)}),
        );
        let plan = capped_plan(&t).stdin(request.to_string());
        plan.run().fails().says(words);
    }
    let files = files_under(t.root());
    assert!(!files.keys().any(|path| path.ends_with("escaped")));
}
