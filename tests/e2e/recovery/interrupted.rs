//! Runs that are stopped, and runs that meet.

use super::*;
use tillerman::helm::records::Status;

on_helm_3_and_4!(
    a_signal_leaves_nothing_behind_and_the_next_apply_goes_on,
    a_revision_whose_helm_died_with_tillerman_is_recovered_at_once,
    applies_at_once_take_turns,
);

impl App {
    /// An apply whose Helm has made the objects, and waits for them.
    fn hanging(&self) -> Running {
        let values = json!({"hang": true, "parts": ["orphan"]});
        let mut running = self.call("apply", &values, json!({})).spawn();
        eventually("Helm to wait", || {
            assert!(running.is_running(), "{}", running.output());
            self.parts().contains_key("slow")
        });
        running
    }

    /// Helm gets no time to mark its revision failed, nor tillerman to do it for Helm.
    fn kill_with_helm(&self, mut running: Running) {
        running.signal(libc::SIGSTOP);
        self.kill_helm();
        running.kill();
        self.outwait_killed_run();
    }
}

fn a_signal_leaves_nothing_behind_and_the_next_apply_goes_on(helm: Helm) {
    let (app, mut core) = (App::new(helm), None);
    for signal in [libc::SIGKILL, libc::SIGTERM, libc::SIGINT] {
        let mut running = app.hanging();
        let core = core.get_or_insert_with(|| app.t.uid("configmap", "core"));
        running.signal(signal);
        let outcome = running.wait();
        if signal != libc::SIGKILL {
            outcome.fails().says("interrupted");
        }
        app.outwait_killed_run();
        app.run("apply", &json!({})).ok().has("action", "recover");
        assert_eq!(app.assert_live(&json!({}))["core"], *core);
    }
}

fn a_revision_whose_helm_died_with_tillerman_is_recovered_at_once(helm: Helm) {
    let app = App::new(helm);
    app.kill_with_helm(app.hanging());
    assert_eq!(app.statuses(), ["pending-install"]);
    app.run("apply", &json!({}))
        .ok()
        .mentions("reason", "is gone");
    let uids = app.assert_live(&json!({}));

    // Only the end of the lease tells.
    app.kill_with_helm(app.hanging());
    eventually("a plan that is quicker than the lease", || {
        app.edit_marker(|marker| {
            marker["lease"]["renewed"] = json!(jiff::Timestamp::now().as_second() + 15);
        });
        app.run("plan", &json!({})).ok()["action"] == "unknown"
    });
    app.edit_marker(|marker| marker["lease"]["renewed"] = json!(1));
    app.converge(&json!({})).mentions("reason", "is gone");
    assert_eq!(app.assert_live(&json!({})), uids);
}

#[test]
fn so_is_that_of_a_helm_that_cannot_label_it() {
    let app = App::new(Helm::V3_9);
    let running = app.hanging();
    let seen_at = || app.marker()["announced"]["running_at"].as_i64().unwrap();
    let made = jiff::Timestamp::now().as_second();
    eventually("the lease to be renewed", || seen_at() > made + 1);
    app.kill_with_helm(running);
    app.run("apply", &json!({}))
        .ok()
        .mentions("reason", "is gone");
}

#[test]
fn a_helm_that_dies_alone_leaves_a_failed_revision() {
    let app = App::new(Helm::V3);
    let running = app.hanging();
    app.kill_helm();
    running.wait().fails().says("Helm was killed");
    assert_eq!(app.statuses(), ["failed"]);
}

#[test]
fn a_revision_that_only_has_the_number_of_a_killed_run_is_not_taken_over() {
    for helm in [Helm::V3_9, Helm::V3] {
        let app = App::new(helm);
        app.run("apply", &json!({})).ok();
        // Helm renders before it stores its revision. The first render is tillerman's own.
        let stall = app.t.script(
            "stall",
            "#!/bin/sh\nmkdir first 2>&- && exec cat\ntouch stalled\nexec sleep 300\n",
        );
        let running = app
            .call("apply", &json!({}), json!({"post_renderer": stall}))
            .spawn();
        eventually("Helm to render", || app.t.path("stalled").exists());
        running.kill();
        app.outwait_killed_run();

        app.t
            .helm(helm, ["upgrade", "app", app.chart.to_str().unwrap()]);
        app.set_status(2, Status::PendingUpgrade);
        let early = app.call("apply", &json!({}), json!({"timeout": 1}));
        app.t.assert_no_writes(|| early.run()).fails().says("busy");
    }
}

/// The apply that is killed has listed the failed revision's objects in the deployed one, for Helm to prune.
#[test]
fn a_rollback_to_a_manifest_that_a_killed_apply_adjusted_is_mended() {
    let (app, good) = (App::new(Helm::V3), json!({}));
    app.run("apply", &good).ok();
    app.run("apply", &json!({"bad": true, "parts": ["stray"]}))
        .fails();
    app.hanging().kill();
    app.outwait_killed_run();
    app.t.helm(app.helm, ["rollback", "app", "1"]);
    app.converge(&good);
    app.assert_live(&good);
}

fn applies_at_once_take_turns(helm: Helm) {
    let app = App::new(helm);
    let all = [1, 2, 2].map(|value| json!({"value": value, "parts": [format!("p{value}")]}));
    let runs = all
        .each_ref()
        .map(|values| app.call("apply", values, json!({})).spawn());
    let replies = runs.map(|running| running.wait().ok());
    let installs = replies.iter().filter(|reply| reply["action"] == "install");
    assert_eq!(installs.count(), 1);
    let (_, last) = replies
        .iter()
        .zip(&all)
        .max_by_key(|(reply, _)| &reply["revision"])
        .unwrap();
    app.assert_live(last);
    let mut statuses = app.statuses();
    assert_eq!(statuses.pop().unwrap(), "deployed");
    assert!(statuses.iter().all(|status| status == "superseded"));
}

#[test]
fn a_live_run_is_never_taken_over_however_old_its_revision() {
    let app = App::new(Helm::V3);
    let mut first = app.hanging();
    // This changes the marker's version, and must not end the lease.
    app.t
        .kubectl(["annotate", "secret", "tillerman.release.app", "backup=done"]);
    let renewed = || app.marker()["lease"]["renewed"].clone();
    let before = renewed();
    let second = app.call("apply", &json!({}), json!({"stale_after": 1, "timeout": 2}));
    second.run().fails().says("busy").says("another tillerman");
    eventually("the lease to be renewed", || renewed() != before);
    assert!(first.is_running());
    assert_eq!(app.statuses(), ["pending-install"]);

    app.t
        .kubectl(["scale", "deployment", "slow", "--replicas=0"]);
    first.wait().ok().has("revision", "1");
}

#[test]
fn a_run_that_has_lost_its_lease_stops_its_helm() {
    let app = App::new(Helm::V3);
    let running = app.hanging();
    app.edit_marker(|marker| marker["lease"]["id"] = json!("another"));
    running.wait().fails().says("another run has taken over");
    app.assert_nothing_is_left_behind();
    assert_eq!(app.marker()["lease"]["id"], "another");
}

#[test]
fn a_run_that_cannot_renew_its_lease_stops_before_that_runs_out() {
    let app = App::new(Helm::V3);
    let running = app.hanging();
    // The server then rejects every write of the marker.
    app.t.patch(
        "secret",
        "tillerman.release.app",
        json!({"immutable": true}),
    );
    running.wait().fails().says("could not be renewed");
    app.assert_nothing_is_left_behind();
    assert_eq!(app.statuses(), ["failed"]);
}
