use super::*;
use crate::base::secret;
use crate::manifest::{Document, ObjectId, merge, parse};

/// Returns the effects of an upgrade, as if the live objects were exactly the old manifest's.
fn between(old: &[Document], new: &[Document]) -> Vec<Effect> {
    let find = |among: &[Document], one: &Document| {
        let same = among
            .iter()
            .find(|each| ObjectId::of(&each.object) == ObjectId::of(&one.object));
        same.map(|each| each.object.clone())
    };
    let mut effects = Vec::new();
    for each in new {
        match find(old, each) {
            Some(before) => effects.extend(Effect::updates(
                &merge::two_way(&before, &each.object),
                &each.object,
                Some(&in_home(before)),
                "home",
            )),
            None => effects.push(Effect::new(EffectKind::Create, &each.object, None, "home")),
        }
    }
    let deleted = old.iter().filter(|each| find(new, each).is_none());
    effects.extend(deleted.map(|each| {
        Effect::new(
            EffectKind::Delete(Deletion::default()),
            &each.object,
            None,
            "home",
        )
    }));
    effects
}

fn in_home(mut object: crate::manifest::Object) -> crate::manifest::Object {
    object.merge_metadata(serde_json::json!({"namespace": "home"}));
    object
}

fn diff<'a>(effects: &'a [Effect], redaction: Redaction<'a>) -> Diff<'a> {
    Diff {
        effects,
        namespace: "home",
        redaction,
    }
}

/// `head` is `apiVersion kind name`, and `rest` the other fields in flow style.
fn object(head: &str, rest: &str) -> String {
    let [version, kind, name] = head.split(' ').collect::<Vec<_>>()[..] else {
        panic!("{head}");
    };
    let metadata = match rest.strip_prefix("labels: ") {
        Some(labels) => format!("metadata: {{name: {name}, labels: {labels}}}"),
        None => format!("metadata: {{name: {name}}}, {rest}"),
    };
    format!("---\n{{apiVersion: {version}, kind: {kind}, {metadata}}}\n")
}

fn config(name: &str, data: &str) -> String {
    object(
        &format!("v1 ConfigMap {name}"),
        &format!("data: {{{data}}}"),
    )
}

fn deployment(container: &str) -> String {
    let pod = format!("spec: {{template: {{spec: {{containers: [{{name: app, {container}}}]}}}}}}");
    object("apps/v1 Deployment web", &pod)
}

fn flat(lines: Lines) -> Vec<String> {
    let Lines {
        deletions,
        kept,
        immutable,
        hooks,
        creations,
        updates,
        ..
    } = lines;
    let all = [deletions, kept, immutable, hooks, creations, updates].concat();
    let short = |line: &String| line.replace("spec.template.spec.containers[0]", "C");
    all.iter().map(short).collect()
}

fn lines(old: &str, new: &str, redaction: Redaction) -> Vec<String> {
    let (old, new) = (parse(old).unwrap(), parse(new).unwrap());
    flat(diff(&between(&old, &new), redaction).lines())
}

/// Prints the short diff, the full diff and `changes` as one text.
fn everything(old: &str, new: &str, redaction: Redaction) -> String {
    let (old, new) = (parse(old).unwrap(), parse(new).unwrap());
    let effects = between(&old, &new);
    let redaction = Redaction {
        manifests: [&old, &new],
        ..redaction
    };
    let diff = diff(&effects, redaction);
    format!(
        "{:?} {:?} {:?}",
        diff.lines(),
        diff.hunks(),
        diff.changes("web")
    )
}

const PLAIN: Redaction = Redaction {
    show_values: false,
    old: Decoys::NotNeeded,
    new: Decoys::NotNeeded,
    new_vouches_for_old: false,
    hides_old_text: false,
    hides_flags: false,
    manifests: [&[], &[]],
};
const VALUES: Redaction = Redaction {
    show_values: true,
    ..PLAIN
};

#[test]
fn the_most_dangerous_comes_first() {
    let select = |app| {
        object(
            "apps/v1 Deployment web",
            &format!("spec: {{selector: {{app: {app}}}}}"),
        )
    };
    let old = select("a") + &config("gone", "") + &object("v1 PersistentVolumeClaim db", "");
    let new = select("b") + &object("rbac.authorization.k8s.io/v1 ClusterRole new", "");
    let others = config("kept", "")
        + "---\n{apiVersion: batch/v1, kind: Job, metadata: {generateName: job-}}";
    let [old, new, others] = [old, new, others].map(|text| parse(&text).unwrap());
    let mut effects = between(&old, &new);
    effects.push(Effect::new(
        EffectKind::Hook("pre-upgrade"),
        &others[1].object,
        None,
        "home",
    ));
    effects.push(Effect::new(
        EffectKind::Keep("it says so".into()),
        &others[0].object,
        None,
        "home",
    ));
    let diff = diff(&effects, PLAIN);
    let printed = diff.lines();
    assert_eq!(
        printed.counts.to_string(),
        "1 to create, 1 to change, 2 to delete (1 WITH DATA), 1 to keep, 1 hook to run"
    );
    assert_eq!(printed.warnings.len(), 2);
    assert_eq!(
        flat(printed),
        [
            "- PersistentVolumeClaim db (DATA LOSS: its volume may be erased)",
            "- ConfigMap gone",
            "= ConfigMap kept is kept: it says so",
            "! Deployment web: spec.selector.app is immutable, so the upgrade will fail unless the object is deleted first",
            "> Job job-* runs as a pre-upgrade hook",
            "+ ClusterRole new",
            "~ Deployment web: spec.selector.app",
        ]
    );
    let changes = serde_json::to_value(diff.changes("web")).unwrap();
    assert_eq!(changes[4]["namespace"], "");
    assert_eq!(
        changes[5],
        serde_json::json!({"action": "update", "kind": "Deployment", "namespace": "home", "name": "web", "release": "web", "paths": ["spec.selector.app"]})
    );
}

#[test]
fn only_fields_that_cannot_change_are_called_immutable() {
    let warns = |head: &str, old: &str, new: &str| {
        lines(&object(head, old), &object(head, new), PLAIN)
            .concat()
            .starts_with('!')
    };
    let (a, b) = ("spec: {selector: {app: a}}", "spec: {selector: {app: b}}");
    assert!(!warns("v1 Service web", a, b) && !warns("example.io/v1 Job web", a, b));
    assert!(warns(
        "v1 ConfigMap web",
        "immutable: true, data: {a: x}",
        "immutable: true"
    ));
    let job =
        |completions| format!("spec: {{completionMode: Indexed, completions: {completions}}}");
    assert!(!warns("batch/v1 Job web", &job(1), &job(2)));
    assert!(!warns(
        "v1 ConfigMap web",
        "data: {a: x}",
        "immutable: true"
    ));
    assert!(!warns("v1 Secret web", "", "type: Opaque") && warns("v1 Secret web", "", "type: a/b"));
}

#[test]
fn harmless_places_show_by_default_and_free_text_on_request() {
    let old = deployment("image: 'app:1', args: [-a, -c], env: [{name: B, value: one}]");
    let new = deployment(
        "image: 'app:2', args: [-a, -b, -c], env: [{name: A, value: x}, {name: B, value: two}], resources: {}",
    );
    assert_eq!(
        lines(&old, &new, PLAIN),
        [
            "~ Deployment web: C.image (app): app:1 -> app:2",
            "~ Deployment web: C.args[1] added, C.env[0] (A) added, C.env[1].value (B)",
        ]
    );
    assert_eq!(
        lines(&old, &new, VALUES)[2],
        "~ Deployment web: C.env[1].value (B): one -> two"
    );
    let custom = |replicas| {
        object(
            "example.io/v1 Deployment web",
            &format!("spec: {{replicas: {replicas}}}"),
        )
    };
    assert_eq!(
        lines(&custom(1), &custom(2), PLAIN),
        ["~ Deployment web: spec.replicas"]
    );
}

#[test]
fn the_same_change_on_many_objects_is_one_line() {
    let many = |rest: &str| {
        String::from_iter((0..50).map(|n| object(&format!("v1 ConfigMap m{n:02}"), rest)))
    };
    assert_eq!(
        lines(
            &many("labels: {chart: a-1, x: a}"),
            &many("labels: {chart: a-2, x: b}"),
            PLAIN
        ),
        [
            "~ 50 ConfigMap objects (m00, m01, m02, m03, m04 and 45 more): metadata.labels.x",
            "~ 50 objects: metadata.labels.chart: a-1 -> a-2",
        ]
    );
    assert_eq!(lines("", &many(""), PLAIN).len(), 1);
    assert_eq!(lines(&many(""), "", PLAIN).len(), 50);
}

#[test]
fn regrouped_rules_are_given_as_the_permissions_that_come_and_go() {
    let role = |rules: &[(&str, &str)]| {
        let rule = |(resources, verbs): &(&str, &str)| {
            format!("{{apiGroups: [apps], resources: [{resources}], verbs: [{verbs}]}},")
        };
        object(
            "rbac.authorization.k8s.io/v1 Role web",
            &format!("rules: [{}]", String::from_iter(rules.iter().map(rule))),
        )
    };
    let old = role(&[("a", "get"), ("b", "get"), ("c", "get"), ("d", "get, list")]);
    assert_eq!(
        lines(&old, &role(&[("a, b, c, d, e, f", "get")]), PLAIN),
        [
            "~ Role web: rules: added get on e.apps, f.apps",
            "~ Role web: rules: removed list on d.apps"
        ]
    );
}

#[test]
fn long_texts_show_where_they_differ_and_names_stay_on_their_line() {
    let text = |end| config("web", &format!("\"a\\n\\e\": {}{end}", "é".repeat(999)));
    let [line] = &lines(&text("old"), &text("new"), VALUES)[..] else {
        panic!("not one line");
    };
    assert!(line.contains("éold -> ...é") && line.len() < 400, "{line}");
    assert!(!line.contains(char::is_control));
}

#[test]
fn secret_data_and_known_secrets_never_show() {
    secret::register("known-canary");
    let all = |word: &str| {
        let inner = format!("spec: {{a: [{{kind: Secret, data: {{k: inner-canary-{word}}}}}]}}");
        config(
            "web",
            &format!("a: x-known-canary-{word}, b: 'is data-canary-{word}'"),
        ) + &object(
            "v1 Secret web",
            &format!("stringData: {{a: data-canary-{word}}}"),
        ) + &object("example.io/v1 Wrapper web", &inner)
    };
    for (old, new) in [
        (all("a"), all("b")),
        (String::new(), all("a")),
        (all("a"), String::new()),
    ] {
        let printed = everything(&old, &new, VALUES);
        assert!(!printed.contains("canary"), "{printed}");
    }
}

#[test]
fn what_moves_in_the_control_is_hidden_on_both_sides() {
    let render = |shape: &str, plain: &str| {
        config(
            "web",
            &format!("a: {shape}, plain: {plain}, key-{shape}: x"),
        ) + &config(&format!("name-{shape}"), "")
            + &deployment(&format!("image: {shape}"))
    };
    let [old_control, new_control] =
        ["one", "two"].map(|plain| parse(&render("other", plain)).unwrap());
    let (old, new) = (render("canary1", "one"), render("canary2", "two"));
    let redaction = Redaction {
        old: Decoys::Rendered(&old_control),
        new: Decoys::Rendered(&new_control),
        ..VALUES
    };
    let printed = everything(&old, &new, redaction);
    assert!(
        !printed.contains("canary") && printed.contains("data.plain: one -> two"),
        "{printed}"
    );

    // The secret has left the request, and the old chart cannot be rendered.
    let departed = Redaction {
        old: Decoys::Missing,
        ..VALUES
    };
    assert_eq!(
        lines(
            &config("web", "a: canary, b: canary"),
            &config("web", "a: plain"),
            departed
        ),
        [
            "~ ConfigMap web: data.a: (sensitive) -> plain",
            "~ ConfigMap web: data.(sensitive): removed (sensitive)"
        ]
    );
}

#[test]
fn a_deletion_keeps_its_name_unless_the_control_has_another_in_its_place() {
    let deleted = |name: &str, control: &str| {
        let control = parse(control).unwrap();
        let redaction = Redaction {
            old: Decoys::Rendered(&control),
            ..PLAIN
        };
        lines(&config(name, ""), "", redaction).concat()
    };
    assert_eq!(deleted("web", ""), "- ConfigMap web");
    assert_eq!(
        deleted("web-17-x", &config("web-1-x", "")),
        "- ConfigMap web-17-x"
    );
    assert_eq!(
        deleted("web-ab12", &config("web-cd34", "")),
        "- ConfigMap (sensitive)"
    );
}

#[test]
fn drift_reads_from_live_to_stored() {
    let stored =
        parse(&(object("apps/v1 Deployment web", "spec: {replicas: 2}") + &config("gone", "")))
            .unwrap();
    let mut live = in_home(stored[0].object.clone());
    live["spec"]["replicas"] = 5.into();
    let mut effects = Effect::updates(
        &merge::drift(&stored[0].object, &live),
        &stored[0].object,
        Some(&live),
        "home",
    );
    effects.push(Effect::new(
        EffectKind::Restore,
        &stored[1].object,
        None,
        "home",
    ));
    assert_eq!(
        flat(diff(&effects, PLAIN).lines()),
        [
            "+ ConfigMap gone: deleted outside Helm",
            "~ Deployment web (drift): spec.replicas: 5 -> 2"
        ]
    );
}

#[test]
fn hunks_are_yaml_under_the_same_rules() {
    let all = |word: &str, rule: &str| {
        config("web", &format!(r#"file: "1\n2\n3\n4\n{word}\n5\n""#))
            + &object("v1 Secret web", &format!("data: {{a: {word}}}"))
            + &object(
                "rbac.authorization.k8s.io/v1 Role web",
                &format!("rules: [{{resources: [pods], verbs: [{rule}]}}]"),
            )
    };
    let [old, new] = [all("old", "get"), all("new", "get, list")].map(|text| parse(&text).unwrap());
    assert_eq!(
        diff(&between(&old, &new), VALUES).hunks().join("\n"),
        "\
\n~ ConfigMap web
@@ data @@
    file: |
      ...
      3
      4
-     old
+     new
      5

~ Secret web
@@ data @@
-   a: (sensitive)
+   a: (sensitive)

~ Role web
@@ rules @@
    - resources:
        - pods
      verbs:
        - get
+       - list"
    );
}

#[test]
fn a_text_of_many_lines_shows_those_that_change() {
    let text = |word: &str| {
        config(
            "web",
            &format!(r#"file: "{}{word}\nend\n""#, "same\\n".repeat(50)),
        )
    };
    assert_eq!(
        lines(&text("old"), &text("new"), VALUES),
        ["~ ConfigMap web: data.file:", "    - old", "    + new"]
    );
}

#[test]
fn a_manifest_loses_only_what_its_decoys_change() {
    let render = |secret: &str| {
        config("plain", "host: postgres.shop")
            + &config(
                "url",
                &format!("url: a-{secret}, user: postgres, {secret}: x"),
            )
    };
    let hidden = hide_what_differs(&render("canary"), &render("decoy")).unwrap();
    assert!(
        hidden.starts_with(&config("plain", "host: postgres.shop")),
        "{hidden}"
    );
    assert_eq!(
        parse(&hidden).unwrap()[1].object["data"],
        serde_json::json!({"url": "(sensitive)", "user": "postgres", "(sensitive)": "(sensitive)"})
    );
}
