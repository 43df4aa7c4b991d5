//! Plans that run side by side read through one kubectl, if they would start the same one.

use crate::support::*;
use std::path::PathBuf;

struct Neighbours<'a> {
    t: &'a Sandbox,
    request: Value,
    gate: PathBuf,
}

impl<'a> Neighbours<'a> {
    fn new(t: &'a Sandbox) -> Self {
        let real = t.version().kubectl();
        let noting = format!("#!/bin/sh\necho \"$1\" >>\"$0.log\"\nexec {real:?} \"$@\"\n");
        let kubectl = t.script("noting-kubectl", &noting);
        // As a post-renderer, it holds a plan between two of its reads.
        let gate = "#!/bin/sh\ntouch \"$1.reached\"\nuntil [ -e \"$1.open\" ]; do sleep 0.1; done\nexec cat\n";
        let fields = json!({"name": "web", "chart": t.cm_chart(), "kubectl": kubectl});
        let request = t.request(Helm::V3, fields);
        t.run("release", "apply", &request).ok();
        t.write("noting-kubectl.log", "");
        let gate = t.script("gate", gate);
        Self { t, request, gate }
    }

    fn plan(&self, more: Value) -> Call {
        self.t
            .command("release", "plan", merged(&self.request, more))
    }

    fn held_plan(&self, name: &str, mut more: Value) -> Running {
        more["post_renderer"] = json!([self.gate, self.t.path(name)]);
        let running = self.plan(more).spawn();
        let reached = self.t.path(format!("{name}.reached"));
        eventually("the plan to render", || reached.exists());
        running
    }

    fn finish(&self, name: &str, plan: Running) -> Reply {
        self.t.write(format!("{name}.open"), "");
        plan.wait().ok()
    }

    fn kubectls(&self) -> usize {
        let log = std::fs::read_to_string(self.t.path("noting-kubectl.log")).unwrap();
        log.lines().filter(|verb| *verb == "proxy").count()
    }
}

#[test]
fn a_kubectl_is_lent_only_to_a_plan_with_the_same_credentials_and_environment() {
    let t = Sandbox::new();
    let neighbours = Neighbours::new(&t);
    let admin = json!({"kubeconfig": null, "kubernetes": t.inline()});
    let lender = neighbours.held_plan("lender", admin.clone());

    let same = || neighbours.plan(admin.clone());
    // A lender that a busy machine keeps silent for too long is rightly passed over.
    eventually("a plan that starts no kubectl", || {
        let before = neighbours.kubectls();
        same().run().ok().has("action", "none");
        neighbours.kubectls() == before
    });

    let before = neighbours.kubectls();
    let nobody = t.account("nobody", &[]).inline;
    let other_user = neighbours.plan(json!({"kubeconfig": null, "kubernetes": nobody}));
    other_user.run().fails().says("forbidden");
    same().env("AWS_PROFILE", "other").run().ok();
    assert_eq!(neighbours.kubectls(), before + 2);

    neighbours.finish("lender", lender).has("action", "upgrade");
    assert!(files_under(&t.tmp()).is_empty());
}

#[test]
fn plans_that_start_together_take_turns_but_do_not_wait_for_a_strangers_lock() {
    let t = Sandbox::new();
    let neighbours = Neighbours::new(&t);
    // On a busy machine a plan may rightly stop waiting for its turn.
    eventually("four plans that start one kubectl", || {
        let before = neighbours.kubectls();
        let plans = [(); 4].map(|()| neighbours.plan(json!({})).spawn());
        for plan in plans {
            plan.wait().ok().has("action", "none");
        }
        neighbours.kubectls() == before + 1
    });

    let lock = std::fs::File::open(t.tmp()).unwrap();
    lock.lock().unwrap();
    neighbours.plan(json!({})).run().ok().has("action", "none");
}

#[test]
fn a_borrower_finishes_whether_its_lender_ends_or_is_killed() {
    let t = Sandbox::new();
    let neighbours = Neighbours::new(&t);
    for (name, is_killed) in [("ended", false), ("killed", true)] {
        let lender = neighbours.held_plan(name, json!({}));
        // A lender that a busy machine keeps silent for too long is rightly passed over.
        let borrows = |attempt| {
            let (name, before) = (format!("{name}-{attempt}"), neighbours.kubectls());
            let plan = neighbours.held_plan(&name, json!({}));
            if neighbours.kubectls() == before {
                return Some((name, plan));
            }
            neighbours.finish(&name, plan);
            None
        };
        let (borrower_name, borrower) = (0..10).find_map(borrows).expect("no plan borrowed");
        if is_killed {
            lender.kill();
        } else {
            neighbours.finish(name, lender);
        }
        let before = neighbours.kubectls();
        neighbours
            .finish(&borrower_name, borrower)
            .has("action", "upgrade");
        assert!(neighbours.kubectls() <= before + 1);
    }
}
