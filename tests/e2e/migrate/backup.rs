//! The backup: private, restorable with kubectl alone, and never diminished.

use super::reruns::upgrade_as_tiller;
use super::seed::{self, Revision};
use super::{MARKED, apply, records};
use crate::support::*;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use tillerman::helm::records::Status::*;

const CANARY: &str = "backup-canary-4417";

fn saved(t: &Sandbox, file: &str) -> Vec<Value> {
    let list: Value = serde_json::from_slice(&fs::read(t.path(file)).unwrap()).unwrap();
    let mut items = list["items"].as_array().unwrap().clone();
    items.sort_by_key(|item| item["metadata"]["name"].to_string());
    items
}

fn names(items: &[Value]) -> Vec<&Value> {
    items.iter().map(|item| &item["metadata"]["name"]).collect()
}

#[test]
fn kubectl_alone_restores_what_cleanup_deleted() {
    let t = Sandbox::new();
    let mut safe = Revision::new(&t, "safe", 1, Deployed);
    safe.in_secret = true;
    safe.values = format!("password: {CANARY}\n");
    let web = seed::history(&t, "web", &[Superseded, Superseded, Deployed]);
    seed::store(&t, web.iter().chain([&safe]));
    let contents = || {
        let all = t.list("configmaps,secrets", "OWNER=TILLER").into_iter();
        let content = |o: Value| json!([o["kind"], o["metadata"]["labels"], o["data"]]);
        Vec::from_iter(all.map(content))
    };
    let before = contents();

    apply(&t, json!({"max_history": 1, "debug": true}))
        .ok()
        .outcome
        .hides(CANARY);
    let fields = json!({"max_history": 1, "backup": "new/b.json", "cleanup": true, "debug": true});
    apply(&t, fields)
        .ok()
        .outcome
        .hides(CANARY)
        .says("holds 4 Helm 2 records");
    assert_eq!(records(&t, ""), [""; 0]);
    let mode = fs::metadata(t.path("new/b.json"))
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o600);

    t.kubectl(["create", "-f", "new/b.json"]);
    assert_eq!(contents(), before);
}

#[test]
fn a_rerun_adds_to_the_backup_and_sets_aside_one_that_it_would_contradict() {
    let t = Sandbox::new();
    let deployed = ["a", "b"].map(|name| Revision::new(&t, name, 1, Deployed));
    seed::store(&t, &deployed);
    apply(
        &t,
        json!({"backup": "out/b.json", "releases": ["a"], "cleanup": true}),
    )
    .ok();
    let fields = json!({"backup": "out/b.json"});
    apply(&t, fields.clone()).ok();
    let both = saved(&t, "out/b.json");
    assert_eq!(names(&both), ["a.v1", "b.v1"]);

    let inode = || fs::metadata(t.path("out/b.json")).unwrap().ino();
    let before = inode();
    apply(&t, fields.clone()).ok();
    assert_eq!(inode(), before);

    upgrade_as_tiller(&t, "b");
    apply(&t, fields).ok().outcome.says("is kept as");
    assert_eq!(saved(&t, "out/b.json.1"), both);
    let newer = saved(&t, "out/b.json");
    assert_eq!(names(&newer), ["a.v1", "b.v1", "b.v2"]);
    assert_eq!(newer[1]["metadata"]["labels"]["STATUS"], "SUPERSEDED");
    assert_eq!(files_under(&t.path("out")).len(), 2);
}

#[test]
fn nothing_is_migrated_unless_the_backup_is_written() {
    let t = Sandbox::new();
    seed::store(&t, &seed::history(&t, "web", &[Deployed]));
    let notes = t.write("folder/notes.txt", CANARY);
    t.write("newer.json", r#"{"tillermanBackup": 2, "items": []}"#);
    let attempt = |path: &str| t.assert_no_writes(|| apply(&t, json!({"backup": path})));

    attempt("folder/notes.txt")
        .refused()
        .says("not a backup")
        .hides(CANARY);
    attempt("newer.json").refused().says("has format 2");
    attempt("folder").refused().says("not a regular file");
    attempt("folder/notes.txt/b.json")
        .fails()
        .says("nothing was migrated");
    assert_eq!(fs::read_to_string(notes).unwrap(), CANARY);
    assert_eq!(records(&t, MARKED), [""; 0]);
}

#[test]
fn a_backup_of_the_first_format_is_added_to_and_restored() {
    let t = Sandbox::new();
    let fixture = fs::read_to_string(project_path("tests/data/formats/backup-1.json")).unwrap();
    t.write("b.json", fixture.replace("kube-system", &t.namespace));
    let earlier = saved(&t, "b.json");
    seed::store(&t, &seed::history(&t, "web", &[Deployed]));
    apply(&t, json!({"backup": "b.json", "cleanup": true})).ok();
    assert_eq!(saved(&t, "b.json")[..2], earlier);

    t.kubectl(["create", "-f", "b.json"]);
    let restored = super::plan(&t, json!({}))
        .has("blocked", "")
        .json("releases");
    for name in ["safe", "site"] {
        assert_eq!(restored[name]["namespace"], "default");
    }
}

#[test]
fn the_documented_commands_give_a_release_back_to_helm_2() {
    let t = Sandbox::new();
    seed::store(&t, &seed::history(&t, "shop", &[Superseded, Deployed]));
    apply(&t, json!({})).ok();

    let page = fs::read_to_string(project_path("docs/guides/migrate.md")).unwrap();
    let commands = page.rsplit("```sh").next().unwrap().replace("```", "");
    let here = format!("-n {}", t.namespace);
    let commands = commands
        .replace("-n shop", &here)
        .replace("-n kube-system", &here);
    t.call("sh").args(["-ec", &commands]).run().succeeds();
    assert_eq!(t.statuses(Helm::V3, "shop"), [""; 0]);
    let again = super::plan(&t, json!({}));
    assert_eq!(again.json("releases")["shop"]["state"], "unmigrated");
}
