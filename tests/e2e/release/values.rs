//! Values mean what they would to the Helm at hand, and are compared by meaning.

use super::*;

const NUMBERS: &str = "\"{{ .Values.date }} {{ .Values.huge }} {{ .Values.list }}\"";

#[test]
fn every_layer_renders_as_it_does_by_hand_and_settles() {
    let first = "flag: yes\nnested: {drop: null, one: 1}\nglobal: {g: 1.0}\nsub: {gone: null, own: 1e3}\nlayer: 1\n";
    for helm in Helm::MODERN {
        let t = Sandbox::new();
        let chart = t.cm_chart();
        write_subchart(&t, "{{ toJson .Values | quote }}");
        t.chart("cm", &[
            ("Chart.yaml", "apiVersion: v2\nname: cm\nversion: 1.0.0\ndependencies: [{name: sub, version: 1.0.0}]\n"),
            ("values.yaml", "a: 1\nunset: 1\nnested: {drop: 1, stay: 1}\n"),
            ("charts/sub/values.yaml", "gone: 1\nkept: 1\n"),
        ]);
        let web = Web::new(&t, helm, chart).with(json!({
            "values": [first, {"layer": 2, "nested": {"two": 2}}],
            "overrides": "layer: 3\nlater: 3",
            "sensitive_values": "later: fourth\nlast: fourth",
            "set": {"unset": "null", "last": "5", "list[1].n": "6"},
            "set_string": {"last": "007"},
        }));
        web.applies("install").has("warnings", "");
        let file = t.write("first.yaml", first);
        let by_hand = [
            "--reset-values",
            &format!("--values={}", file.display()),
            "--set=layer=3,nested.two=2,later=fourth,unset=null,list[1].n=6",
            "--set-string=last=007",
        ];
        let rendered = || {
            t.list("configmaps", "app.kubernetes.io/managed-by=Helm")
                .into_iter()
                .map(|map| map["data"].clone())
                .collect::<Vec<_>>()
        };
        let ours = rendered();
        assert_eq!(ours.len(), 2);
        web.by_hand("upgrade", &by_hand);
        assert_eq!(ours, rendered(), "{helm:?}");
        web.plans("none").has("revision", "2");
    }
}

#[test]
fn text_arrives_byte_for_byte_and_numbers_keep_their_digits() {
    for helm in Helm::MODERN {
        let t = Sandbox::new();
        let chart = t.cm_chart();
        t.chart(
            "cm",
            &[("templates/numbers.yaml", &config_map("numbers", NUMBERS))],
        );
        let web = Web::new(&t, helm, chart).with(json!({
            "set": {
                "commas": "a,b", "braces": "{x}", "slash": "a\\b", "lines": "one\n two\n",
                "keys.example\\.io/x": "3", "date": "20240101", "huge": "9007199254740993", "list[0]": 12345678,
            },
            "set_string": {"s.a": "007", "s.b": "1e3", "s.c": "no"},
            "set_sensitive": {"s.d": "010101"},
            "set_from_env": {"s.e": "FROM_ENV"},
        }));
        let run = |verb| {
            t.command("release", verb, &web.request)
                .env("FROM_ENV", "null")
                .run()
                .ok()
        };
        run("apply");
        assert_eq!(data(&t, "numbers"), "20240101 9007199254740993 [12345678]");
        assert_eq!(
            t.cm_values("web"),
            json!({
                "a": 1, "commas": "a,b", "braces": "{x}", "slash": "a\\b", "lines": "one\n two\n",
                "keys": {"example.io/x": 3}, "date": 20240101, "huge": 9007199254740993_u64, "list": [12345678],
                "s": {"a": "007", "b": "1e3", "c": "no", "d": "010101", "e": "null"},
            })
        );
        run("plan").has("action", "none");
    }
}

#[test]
fn spelling_is_no_change_but_a_type_is() {
    let t = Sandbox::new();
    let web = Web::new(&t, Helm::V3, t.cm_chart());
    web.with(json!({"values": "b: {c: true, d: 2}\n"}))
        .applies("install");
    web.with(json!({"values": "\u{feff}# note\r\nb:\r\n  d: 2.0\r\n", "set": {"b.c": "true"}}))
        .plans("none");
    web.with(json!({"values": {"b": {"c": true, "d": "2"}, "a": null}}))
        .plans("upgrade")
        .mentions("diff", "+ value a\n~ value b.d");
}

#[test]
fn moving_a_long_number_to_set_is_a_change_since_it_prints_otherwise() {
    let t = Sandbox::new();
    let web = Web::new(&t, Helm::V3, t.cm_chart());
    web.with(json!({"values": "a: 20240101"}))
        .applies("install");
    assert_eq!(data(&t, "web"), "2.0240101e+07");
    let web = web.with(json!({"set": {"a": "20240101"}}));
    web.applies("upgrade").mentions("reason", "integers");
    assert_eq!(data(&t, "web"), "20240101");
    // Stored values come back as floats.
    web.by_hand("upgrade", &["--reuse-values"]);
    web.plans("upgrade").mentions("diff", "~ ConfigMap web");
}
