//! Plans in the shape that Terraform gives them, with only the keys that are read.

use super::*;
use serde_json::{Value, json};

#[derive(Default)]
struct PlanBuilder {
    state: Vec<Value>,
    changes: Vec<Value>,
    calls: serde_json::Map<String, Value>,
}

impl PlanBuilder {
    /// A block in the configuration, and what tillerman answered. A null `result` waits for the apply.
    fn block(mut self, module: &str, subject: &str, result: Value) -> Self {
        let enabled = result["removal"].is_null().to_string();
        let query = json!({"module_version": "0.4.0", "subject": subject, "enabled": enabled});
        let plan = json!({"type": "external", "name": "plan", "values": {"query": query, "result": result}});
        self.state
            .push(json!({"address": format!("module.{module}"), "resources": [plan]}));
        let resources =
            ["terraform_data.sync", "data.external.plan"].map(|it| json!({"address": it}));
        let name = module.split('[').next().unwrap();
        self.calls
            .insert(name.into(), json!({"module": {"resources": resources}}));
        self
    }

    fn change(
        mut self,
        module: &str,
        name: &str,
        index: Value,
        actions: &str,
        sides: [Value; 2],
    ) -> Self {
        let [before, after] = sides;
        let before = Some(before).filter(|_| actions != "create");
        let after = Some(after).filter(|_| actions != "delete" && actions != "forget");
        self.changes.push(json!({
            "address": format!("module.{module}.terraform_data.{name}[{index}]"),
            "module_address": format!("module.{module}"),
            "type": "terraform_data", "name": name, "index": index,
            "change": {"actions": Vec::from_iter(actions.split(' ')), "before": before, "after": after},
        }));
        self
    }

    fn owner_on(self, cluster: &str, module: &str, subject: &str, actions: &str) -> Self {
        let (resource, identity) = subject.split_once(' ').unwrap();
        let teardown = json!({"settings": {}, "cluster_id": format!("{cluster}.address")});
        let owner = json!({"id": format!("id of {module}"), "input": {"format": 2, "resource": resource, "teardown": teardown}});
        self.change(
            module,
            "owner",
            json!(identity),
            actions,
            [owner.clone(), owner],
        )
    }

    fn owner(self, module: &str, subject: &str, actions: &str) -> Self {
        self.owner_on("one", module, subject, actions)
    }

    fn sync(self, module: &str, actions: &str) -> Self {
        self.sync_of_stack(module, actions, ["", ""])
    }

    fn sync_of_stack(mut self, module: &str, actions: &str, members: [&str; 2]) -> Self {
        let side = |names: &str| {
            let members = names
                .split_whitespace()
                .map(|name| (name, json!({"namespace": "a"})));
            json!({"triggers_replace": {"members": Value::from_iter(members)}})
        };
        let stored = json!({"type": "terraform_data", "name": "sync"});
        self.state
            .push(json!({"address": format!("module.{module}"), "resources": [stored]}));
        self.change(module, "sync", json!(0), actions, members.map(side))
    }

    /// Sets what the last owner had stored before this plan.
    fn stored(mut self, teardown: Value) -> Self {
        self.changes.last_mut().unwrap()["change"]["before"]["input"]["teardown"] = teardown;
        self
    }

    fn with_failed_sync(mut self) -> Self {
        self.state.last_mut().unwrap()["resources"][0]["tainted"] = true.into();
        self
    }

    fn deposed(mut self) -> Self {
        self.changes.last_mut().unwrap()["deposed"] = json!("0123abcd");
        self
    }

    fn review(self) -> Review {
        self.read().unwrap()
    }

    fn read(self) -> Result<Review> {
        let plan = json!({
            "format_version": "1.2", "planned_values": {}, "resource_changes": self.changes,
            "prior_state": {"values": {"root_module": {"child_modules": self.state}}},
            "configuration": {"root_module": {"module_calls": self.calls}},
        });
        Review::read(plan.to_string().as_bytes(), Path::new("/nonexistent"))
    }
}

fn fates(review: &Review) -> Vec<String> {
    let fate = |it: &Finding| format!("{} {}", it.fate.word(), it.subject);
    review.findings.iter().map(fate).collect()
}

const WEB: &str = "release a/web";

fn in_sync() -> Value {
    json!({"action": "none", "warnings": "it is also declared by the owner id of old"})
}

fn new_block(module: &str) -> PlanBuilder {
    let plan = PlanBuilder::default().block(module, WEB, in_sync());
    plan.owner(module, WEB, "create").sync(module, "create")
}

#[test]
fn a_deposed_object_neither_hides_the_plan_nor_uninstalls() {
    let upgrade = json!({"action": "upgrade", "changes": r#"[{"action": "delete"}]"#});
    let plan = PlanBuilder::default()
        .block("web", WEB, upgrade)
        .owner("web", WEB, "create delete");
    let plan = plan.owner("web", WEB, "delete").deposed();
    let review = plan
        .sync("web", "create delete")
        .sync("web", "delete")
        .deposed()
        .review();
    assert_eq!(fates(&review), ["upgrade release a/web"]);
    assert_eq!(review.subjects_with(Concern::Delete), [WEB]);
}

#[test]
fn a_replaced_owner_uninstalls() {
    let plan = PlanBuilder::default().block("web", WEB, json!({"action": "none"}));
    let review = plan
        .owner("web", WEB, "delete create")
        .sync("web", "delete create")
        .review();
    assert_eq!(fates(&review), ["uninstall release a/web"]);
    assert!(text(&review).contains("installed again"));
}

#[test]
fn a_renamed_block_abandons_nothing_unless_it_is_on_another_cluster() {
    let renamed = new_block("new").owner("old", WEB, "delete").review();
    assert_eq!(fates(&renamed), ["keep release a/web"]);
    assert!(!text(&renamed).contains("removed {"));

    let elsewhere = new_block("new")
        .owner_on("two", "old", WEB, "delete")
        .review();
    assert_eq!(elsewhere.subjects_with(Concern::Abandon), [WEB]);
    assert!(text(&elsewhere).contains("from = module.old.terraform_data.owner\n"));
}

#[test]
fn a_release_that_changes_hands_is_listed_once() {
    let removal = json!({"action": "uninstall", "cluster": "one"}).to_string();
    let disabled = new_block("new").block("old", WEB, json!({"removal": removal}));
    let rekeyed = new_block(r#"new["b"]"#).owner(r#"new["old"]"#, WEB, "delete");
    for plan in [disabled.owner("old", WEB, "delete"), rekeyed] {
        let review = plan.review();
        assert_eq!(fates(&review), ["move release a/web"]);
        assert_eq!(review.subjects_with(Concern::Uninstall), [WEB]);
        assert!(text(&review).contains("drop the old one in the next"));
    }
}

#[test]
fn the_second_of_two_applies_keeps_the_release() {
    let plan = PlanBuilder::default().block("web[1]", WEB, json!({"action": "none"}));
    let plan = plan.owner("web[1]", WEB, "no-op").sync("web[1]", "no-op");
    assert_eq!(
        fates(&plan.owner("web[0]", WEB, "delete").review()),
        ["keep release a/web"]
    );
}

#[test]
fn a_successor_with_work_to_do_counts_only_if_the_cluster_knows_it() {
    for (declared, fate) in [(json!("shared"), "keep"), (Value::Null, "move")] {
        let upgrade = json!({"action": "upgrade", "declared": declared});
        let plan = PlanBuilder::default().block("web[1]", WEB, upgrade);
        let plan = plan
            .owner("web[1]", WEB, "no-op")
            .sync("web[1]", "delete create");
        let review = plan.owner("web[0]", WEB, "delete").review();
        assert!(fates(&review).contains(&format!("{fate} {WEB}")));
    }
}

#[test]
fn a_release_goes_if_all_who_would_leave_it_to_each_other_drop_it() {
    let disabling = |plan: PlanBuilder, module| {
        let removal = json!({"action": "none", "declared": "shared"}).to_string();
        plan.block(module, WEB, json!({"removal": removal}))
            .owner(module, WEB, "delete")
    };
    let one = || disabling(PlanBuilder::default(), "one");
    assert_eq!(fates(&one().review()), ["keep release a/web"]);

    let both = || disabling(one(), "two");
    assert_eq!(fates(&both().review()), ["uninstall release a/web"; 2]);

    let keeping = json!({"settings": {"keep_on_destroy": true}});
    let keeping = one()
        .block("two[1]", WEB, Value::Null)
        .owner("two[1]", WEB, "delete")
        .stored(keeping);
    assert_eq!(keeping.review().subjects_with(Concern::Uninstall), [WEB]);

    let elsewhere = both().block("three", WEB, json!({"action": "none", "declared": "alone"}));
    let elsewhere = elsewhere
        .owner_on("two", "three", WEB, "no-op")
        .sync("three", "no-op");
    assert_eq!(fates(&elsewhere.review()), ["uninstall release a/web"; 2]);

    let third = both().block(
        "three",
        WEB,
        json!({"action": "none", "declared": "shared"}),
    );
    let third = third.owner("three", WEB, "no-op").sync("three", "no-op");
    assert_eq!(fates(&third.review()), ["keep release a/web"; 2]);
}

#[test]
fn a_destroy_step_goes_by_the_keep_on_destroy_of_the_last_apply() {
    let removal = json!({"action": "uninstall"}).to_string();
    let disabled = PlanBuilder::default().block("web", WEB, json!({"removal": removal}));
    let disabled = disabled
        .owner("web", WEB, "delete")
        .stored(json!({"settings": {"keep_on_destroy": true}}));
    assert_eq!(fates(&disabled.review()), ["keep release a/web"]);

    for (default, exception) in [(false, "db"), (true, "web")] {
        let teardown = json!({
            "settings": {"defaults/keep_on_destroy": default, "releases": {exception: {"keep_on_destroy": !default}}},
        });
        let plan = PlanBuilder::default().block("all", "stack a/all", Value::Null);
        let plan = plan.owner("all", "stack a/all", "delete").stored(teardown);
        let review = plan.sync_of_stack("all", "delete", ["db web", ""]).review();
        assert_eq!(
            fates(&review),
            ["uninstall release a/web", "keep release a/db"]
        );
    }
}

#[test]
fn a_removal_that_was_planned_on_another_cluster_proves_nothing() {
    for (cluster, fate) in [("one.address", "keep"), ("two.address", "uninstall")] {
        let removal = json!({"action": "none", "cluster_id": cluster}).to_string();
        let plan = PlanBuilder::default().block("web", WEB, json!({"removal": removal}));
        let review = plan.owner("web", WEB, "delete").review();
        assert_eq!(fates(&review), [format!("{fate} {WEB}")]);
    }
}

#[test]
fn a_stack_whose_last_apply_failed_may_have_more_members_than_the_state_shows() {
    let keeping = json!({"settings": {"defaults/keep_on_destroy": true}});
    let plan = PlanBuilder::default().block("all", "stack a/all", Value::Null);
    let plan = plan.owner("all", "stack a/all", "delete").stored(keeping);
    let review = plan
        .sync_of_stack("all", "delete", ["web", ""])
        .with_failed_sync()
        .review();
    assert_eq!(
        fates(&review),
        ["uninstall stack a/all", "keep release a/web"]
    );
}

#[test]
fn a_member_that_waits_says_what_for() {
    let waiting = json!({"action": "unknown", "namespace": "a", "name": "web", "reason": "busy"});
    let stack = json!({"action": "unknown", "releases": json!({"web": waiting}).to_string()});
    let plan = PlanBuilder::default().block("all", "stack a/all", stack);
    let review = plan.sync("all", "delete create").review();
    assert_eq!(fates(&review), ["unknown release a/web"]);
    assert!(text(&review).contains("busy"));
}

#[test]
fn a_modules_error_fails_any_plan_but_a_destroy() {
    let failed = || PlanBuilder::default().block("web", WEB, json!({"error": "no such chart"}));
    assert!(failed().read().is_err());
    let destroy = failed().owner("web", WEB, "delete").sync("web", "delete");
    assert_eq!(fates(&destroy.review()), ["uninstall release a/web"]);
}

#[test]
fn a_renamed_stack_moves_the_members_that_it_keeps() {
    let plan = PlanBuilder::default().block("all", "stack a/new", Value::Null);
    let plan = plan
        .owner("all", "stack a/new", "create")
        .owner("all", "stack a/old", "delete");
    let review = plan
        .sync_of_stack("all", "delete create", ["db web", "web"])
        .review();
    assert_eq!(
        fates(&review),
        [
            "uninstall release a/db",
            "move release a/web",
            "unknown stack a/new"
        ]
    );
}

#[test]
fn a_block_that_becomes_a_stack_keeps_its_release() {
    let plan = PlanBuilder::default().block("web", "stack a/web", Value::Null);
    let plan = plan
        .owner("web", WEB, "update")
        .sync_of_stack("web", "delete create", ["", "web"]);
    assert_eq!(
        fates(&plan.review()),
        ["unknown stack a/web", "keep release a/web"]
    );
}

#[test]
fn an_overwrite_is_named_for_a_release_and_for_a_member() {
    let undone = json!({"action": "upgrade", "namespace": "a", "name": "web", "overwrites": "the rollback to revision 3"});
    let stack = json!({"action": "upgrade", "releases": json!({"web": undone}).to_string()});
    for (subject, result) in [(WEB, undone), ("stack a/all", stack)] {
        let review = PlanBuilder::default()
            .block("web", subject, result)
            .sync("web", "delete create")
            .review();
        assert_eq!(review.subjects_with(Concern::Overwrite), [WEB]);
        assert!(text(&review).contains("it undoes the rollback to revision 3"));
    }
}

#[test]
fn a_release_that_the_provider_destroys_is_an_uninstall_and_a_forgotten_one_is_not() {
    let resource = |name: &str, action: &str| {
        let address = format!("helm_release.{name}");
        json!({"address": address, "type": "helm_release", "name": name, "change": {"actions": [action]}})
    };
    let changes = vec![resource("web", "delete"), resource("db", "forget")];
    let review = PlanBuilder {
        changes,
        ..PlanBuilder::default()
    }
    .review();
    assert_eq!(
        review.subjects_with(Concern::Uninstall),
        ["helm_release.web"]
    );
    assert!(text(&review).starts_with("Releases: 1 to uninstall."));
}

#[test]
fn what_does_not_say_all_that_would_change_is_refused() {
    let older = json!({"query": {"module_version": "0.3.0"}});
    let change = |name: &str, change: Value| json!({"module_address": "module.a", "type": "external", "name": name, "change": change});
    let changes = [
        change("plan", json!({"actions": ["read"], "after": older})),
        change("sync", json!({"actions": ["create"]})),
    ];
    for (mut plan, cause) in [
        (json!({"values": {"root_module": {}}}), "a Terraform state"),
        (
            json!({"planned_values": {}, "errored": true}),
            "this plan failed",
        ),
        (
            json!({"planned_values": {}, "resource_changes": changes}),
            "older than this tillerman",
        ),
    ] {
        plan["format_version"] = json!("1.2");
        let refused = Review::read(plan.to_string().as_bytes(), Path::new("."))
            .err()
            .unwrap();
        assert!(refused.to_string().contains(cause), "{refused}");
    }
}

#[test]
fn a_patch_that_goes_deletes_nothing_and_is_not_taken_for_its_neighbour() {
    let subject = "patch deployment/a/web";
    let review = PlanBuilder::default()
        .block("stays", subject, json!({"action": "none"}))
        .owner("stays", subject, "no-op")
        .block("keyed[\"gone\"]", subject, Value::Null)
        .owner("keyed[\"gone\"]", subject, "delete")
        .owner("deleted", subject, "delete")
        .review();
    let fates = Vec::from_iter(review.findings.iter().map(|finding| finding.fate));
    assert_eq!(fates, [Fate::Abandon, Fate::Revert]);
    assert!(review.subjects_with(Concern::Delete).is_empty());
}
