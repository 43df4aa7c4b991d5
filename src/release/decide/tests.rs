use super::*;
use crate::base::error;
use crate::chart::Charts;
use crate::helm::records::marker::Marker;
use crate::helm::records::store::Stored;
use crate::helm::records::{Backend, Record};
use crate::helm::{Generation, Helm};
use crate::kube::Resource;
use crate::manifest::removed_apis;
use crate::process::Program;
use serde_json::{Value, json};
use std::time::Duration;

const NOW: Timestamp = Timestamp::constant(1_000_000, 0);
const TIMEOUT: Duration = Duration::from_secs(5);
const PENDING: [Status; 3] = [
    Status::PendingInstall,
    Status::PendingUpgrade,
    Status::PendingRollback,
];

/// Nothing here runs it.
fn helm() -> Helm {
    Helm {
        program: Program::find("helm", Some("sh")).unwrap(),
        version: semver::Version::new(3, 19, 0),
        generation: Generation::Three,
    }
}

fn spec(mut fields: Value) -> Spec {
    if fields["chart"].is_null() {
        fields["chart"] = json!("oci://registry.invalid/web");
    }
    let fields = serde_json::from_value(fields).unwrap();
    Spec::new(
        Target::new("web", &fields, TIMEOUT).unwrap(),
        &fields,
        &helm(),
        None,
    )
    .unwrap()
}

fn ago(seconds: i64) -> Option<Timestamp> {
    Timestamp::from_second(NOW.as_second() - seconds).ok()
}

fn stored(status: Status) -> Stored {
    let mut record = Record {
        namespace: "default".into(),
        status,
        first_deployed: ago(10),
        last_deployed: ago(10),
        ..Record::default()
    };
    record.chart.name = "web".into();
    Stored {
        object: Value::Null,
        record,
    }
}

/// A release of one revision, made ten seconds ago by the owner `us`.
fn release(status: Status) -> Observation {
    let marker = Marker {
        owner: Some("us".into()),
        ..Marker::default()
    };
    let seen = Seen {
        latest: Some(stored(status)),
        marker: Some(marker),
        ..Seen::default()
    };
    Observation {
        seen,
        ..Observation::default()
    }
}

fn latest(observation: &mut Observation) -> &mut Record {
    &mut observation.seen.latest.as_mut().unwrap().record
}

fn marker(observation: &mut Observation) -> &mut Marker {
    observation.seen.marker.as_mut().unwrap()
}

fn step(fields: Value, observation: &Observation) -> Step {
    decide(&spec(fields), observation, NOW).unwrap()
}

fn removal(fields: Value, observation: &Observation, owner: Option<&str>) -> Removal {
    decide_removal(&spec(fields).target, &observation.seen, owner, NOW)
}

fn elsewhere() -> [Elsewhere; 5] {
    [
        Elsewhere::OtherDriver(Backend::ConfigMap),
        Elsewhere::Tiller("kube-system".into()),
        Elsewhere::Migrated,
        Elsewhere::OtherNamespace("other".into()),
        Elsewhere::TillerStorage(Backend::Secret),
    ]
}

#[test]
fn every_status_has_its_step_and_action() {
    assert_eq!(
        step(json!({}), &Observation::default()),
        Step::Install(Mode::Install)
    );
    for status in Status::ALL {
        let expected = match status {
            Status::Deployed => (Step::Nothing, Action::None),
            Status::Uninstalled => (Step::Install(Mode::Reinstall), Action::Install),
            Status::Uninstalling => (Step::Unstick, Action::Recover),
            Status::Failed | Status::Superseded | Status::Unknown => {
                (Step::Retry(Mode::Reinstall), Action::Recover)
            }
            Status::PendingInstall | Status::PendingUpgrade | Status::PendingRollback => {
                (Step::Busy, Action::Unknown)
            }
        };
        let step = step(json!({}), &release(status));
        assert_eq!((step, step.action()), expected, "{status}");
    }
}

#[test]
fn a_pending_revision_is_stale_from_stale_after_on_and_never_before_it_began() {
    for status in PENDING {
        let mut pending = release(status);
        assert_eq!(step(json!({"stale_after": 11}), &pending), Step::Busy);
        assert_eq!(step(json!({"stale_after": 10}), &pending), Step::Unstick);
        latest(&mut pending).last_deployed = ago(-3600);
        assert_eq!(step(json!({"stale_after": 10}), &pending), Step::Busy);
        latest(&mut pending).last_deployed = None;
        assert_eq!(step(json!({"stale_after": 10}), &pending), Step::Busy);
    }
}

#[test]
fn only_a_release_that_was_once_deployed_is_retried_by_an_upgrade() {
    let mut failed = release(Status::Failed);
    failed.seen.earlier_deployed = Some(stored(Status::Deployed));
    assert_eq!(step(json!({}), &failed), Step::Retry(Mode::Upgrade));

    failed.seen.earlier_deployed = None;
    failed.seen.has_superseded = true;
    assert_eq!(step(json!({}), &failed), Step::Retry(Mode::Reinstall));
    latest(&mut failed).first_deployed = ago(500);
    assert_eq!(step(json!({}), &failed), Step::Retry(Mode::Upgrade));
    latest(&mut failed).format = Format::Helm2;
    assert_eq!(step(json!({}), &failed), Step::Retry(Mode::Reinstall));
}

#[test]
fn each_input_that_differs_is_an_upgrade() {
    let changes: [fn(&mut Observation); 5] = [
        |seen| seen.inputs.chart.push("Chart.yaml".into()),
        |seen| {
            let wanted = serde_json::from_value(json!({"a": 1})).unwrap();
            seen.inputs.values = crate::values::differences(&latest(seen).values, &wanted);
        },
        |seen| seen.inputs.post_renderer = true,
        |seen| seen.inputs.long_integers = true,
        |seen| seen.inputs.renders_otherwise = true,
    ];
    for change in changes {
        let mut observation = release(Status::Deployed);
        change(&mut observation);
        assert_eq!(step(json!({}), &observation), Step::Upgrade);
    }
}

#[test]
fn with_everything_amiss_the_steps_come_in_order() {
    let fields = json!({"crds": "upgrade", "run_tests": true});
    let mut all = release(Status::PendingUpgrade);
    let policy = json!({"apiVersion": "policy/v1beta1", "kind": "PodSecurityPolicy", "metadata": {"name": "p"}});
    all.removed
        .extend(removed_apis::check(&policy, &|_, _| false));
    all.inputs.post_renderer = true;
    all.crds.outdated.push((Resource::NAMESPACE, Value::Null));
    all.drifts.push(Drift::deleted("ConfigMap web"));
    marker(&mut all).untidy_since = Some(1);
    marker(&mut all).untested = true;

    let mut next = |expected: Step, action: Action, done: fn(&mut Observation)| {
        assert_eq!(step(fields.clone(), &all), expected);
        assert_eq!(expected.action(), action);
        done(&mut all);
    };
    next(Step::Busy, Action::Unknown, |all| {
        latest(all).last_deployed = ago(1800)
    });
    next(Step::Unstick, Action::Recover, |all| {
        latest(all).status = Status::Deployed
    });
    next(Step::RewriteRemovedApis, Action::Recover, |all| {
        all.removed.clear()
    });
    next(Step::Upgrade, Action::Upgrade, |all| {
        all.inputs.post_renderer = false
    });
    next(Step::Tidy, Action::Recover, |all| {
        marker(all).untidy_since = None
    });
    next(Step::UpgradeCrds, Action::Repair, |all| {
        all.crds.outdated.clear()
    });
    next(Step::RepairObjects, Action::Repair, |all| {
        all.drifts.clear()
    });
    next(Step::Test, Action::Recover, |all| {
        marker(all).untested = false
    });
    next(Step::Nothing, Action::None, |_| {});
}

#[test]
fn drift_tests_and_crds_are_work_only_where_the_request_asks() {
    let mut seen = release(Status::Deployed);
    let drift = Drift::deleted("ConfigMap web");
    seen.drifts.push(drift.clone());
    seen.crds.outdated.push((Resource::NAMESPACE, Value::Null));
    marker(&mut seen).untested = true;
    assert_eq!(step(json!({"drift": "warn"}), &seen), Step::Nothing);
    marker(&mut seen).tolerated.push(drift.fingerprint());
    assert_eq!(step(json!({}), &seen), Step::Nothing);

    seen.inputs.crds_upgraded = true;
    assert_eq!(step(json!({"crds": "upgrade"}), &seen), Step::Nothing);
    seen.crds.missing.push((Resource::NAMESPACE, Value::Null));
    assert_eq!(step(json!({"crds": "upgrade"}), &seen), Step::UpgradeCrds);
}

#[test]
fn a_release_of_another_chart_needs_adopt_unless_it_is_uninstalled() {
    let folder = tempfile::tempdir().unwrap();
    let about = "apiVersion: v2\nname: other\nversion: 1.0.0\n";
    std::fs::write(folder.path().join("Chart.yaml"), about).unwrap();
    let wanted = spec(json!({"chart": folder.path()}));
    let chart = Charts::default()
        .load(&helm(), &wanted.source, TIMEOUT)
        .unwrap();
    for status in Status::ALL {
        let mut seen = release(status);
        seen.chart = Some(chart.clone());
        let outcome = decide(&wanted, &seen, NOW);
        if status == Status::Uninstalled {
            assert_eq!(outcome.unwrap(), Step::Install(Mode::Reinstall));
        } else {
            assert!(error::render(&outcome.unwrap_err()).contains("`adopt`"));
            assert!(decide(&spec(json!({"adopt": true})), &seen, NOW).is_ok());
        }
    }
}

#[test]
fn a_release_that_lives_elsewhere_is_neither_applied_nor_removed() {
    for place in elsewhere() {
        let mut seen = Observation::default();
        let (cause, remedy) = place.describe();
        seen.seen.elsewhere = Some(place);
        let refusal = decide(&spec(json!({"adopt": true})), &seen, NOW).unwrap_err();
        assert_eq!(error::hints(&refusal), [remedy]);
        assert_eq!(removal(json!({}), &seen, None), Removal::Leave(cause));
    }
}

#[test]
fn only_the_owner_or_someone_who_names_none_removes_a_release() {
    for status in [Status::Deployed, Status::Failed, Status::Uninstalling] {
        let mut seen = release(status);
        assert_eq!(removal(json!({}), &seen, Some("us")), Removal::Uninstall);
        assert_eq!(removal(json!({}), &seen, None), Removal::Uninstall);
        for fields in [json!({}), json!({"keep_on_destroy": true})] {
            assert!(
                matches!(removal(fields, &seen, Some("them")), Removal::Leave(why) if why.contains("another owner"))
            );
        }
        seen.seen.marker = None;
        assert!(
            matches!(removal(json!({}), &seen, Some("us")), Removal::Leave(why) if why.contains("no owner"))
        );
        assert_eq!(removal(json!({}), &seen, None), Removal::Uninstall);
    }
}

#[test]
fn a_removal_waits_for_a_pending_revision_unless_that_is_stale_or_stays() {
    for seen in PENDING.map(release) {
        assert_eq!(removal(json!({}), &seen, Some("us")), Removal::Busy);
        assert_eq!(
            removal(json!({"stale_after": 10}), &seen, Some("us")),
            Removal::Uninstall
        );
        assert_eq!(
            removal(json!({"keep_on_destroy": true}), &seen, Some("us")),
            Removal::Forget
        );
    }
}

#[test]
fn an_uninstall_is_finished_but_kept_history_is_purged_only_by_hand() {
    assert_eq!(
        removal(json!({}), &Observation::default(), Some("us")),
        Removal::Gone
    );
    let mut seen = release(Status::Uninstalled);
    assert_eq!(removal(json!({}), &seen, Some("us")), Removal::Uninstall);
    seen.seen.marker = None;
    assert_eq!(removal(json!({}), &seen, Some("us")), Removal::Gone);
    assert_eq!(
        removal(json!({"keep_history": true}), &seen, None),
        Removal::Gone
    );
    assert_eq!(removal(json!({}), &seen, None), Removal::Uninstall);

    latest(&mut seen).format = Format::Helm2;
    latest(&mut seen).namespace = "other".into();
    assert_eq!(removal(json!({}), &seen, None), Removal::Gone);
}
