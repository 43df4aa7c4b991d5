//! Releases that more than one declares.

use super::*;

#[test]
fn a_release_of_a_stack_and_a_module_survives_being_dropped_from_either() {
    let t = Sandbox::new();
    let object = map("db", "1");
    let stack = t
        .stack(Helm::V3, "s")
        .from("a", "1")
        .members(&[("db", &[&object])]);
    let module = t.release(Helm::V3, "db").from("a", "2").holding(&[&object]);
    stack.converge();
    let uid = t.uid("configmap", "db");
    module
        .converge()
        .mentions("warnings", "also declared by the stack");
    stack
        .converge()
        .mentions("warnings", "also declared by the owner");
    module
        .run("destroy")
        .ok()
        .mentions("warnings", "still declares it");
    stack.plan().has("warnings", "");

    module.converge();
    stack.members(&[]).converge().has("action", "none");
    module.plan().has("warnings", "");
    assert_eq!(
        (t.uid("configmap", "db"), t.revision(Helm::V3, "db")),
        (uid, 1)
    );
    module.run("destroy").ok().has("action", "uninstall");
}

#[test]
fn a_stack_prunes_only_what_its_own_owner_declared_and_a_lost_state_takes_its_members_back() {
    let t = Sandbox::new();
    let stack = t.stack(Helm::V3, "s");
    let first = stack
        .from("a", "1")
        .members(&[("one", &[&map("one", "1")])]);
    let second = stack
        .from("b", "1")
        .members(&[("two", &[&map("two", "1")])]);
    first.converge();
    second
        .converge()
        .has("reason", "install two")
        .mentions("warnings", "left alone: one");
    second.run("destroy").ok().has("reason", "uninstall two");

    let found = first.from("a", "2");
    found
        .converge()
        .has("action", "none")
        .mentions("warnings", "taken over from");
    assert_eq!(t.revision(Helm::V3, "one"), 1);
    found.run("destroy").ok().has("reason", "uninstall one");
    assert!(t.list("configmaps,secrets", "owner").is_empty());
}

#[test]
fn a_copied_block_says_from_whom_it_takes_and_the_older_one_is_told() {
    let t = Sandbox::new();
    let older = t
        .release(Helm::V3, "web")
        .from("a", "1")
        .holding(&[&map("web", "1")]);
    let token = older.converge()["change"].clone();
    let copy = older.from("a", "2");
    copy.converge()
        .mentions("warnings", "taken over from the owner release a 1");
    assert_ne!(
        older
            .converge()
            .mentions("warnings", "another owner took it over")["change"],
        token
    );
    copy.run("destroy").ok().has("action", "none");
    older.plan().has("warnings", "");
}
