//! One `helm install` or `helm upgrade`, and what follows if it fails.

use super::waiting::Making;
use super::{belongings, crds, destroy, leftover_hooks, records, say, waiting};
use crate::base::error::{self, Advice};
use crate::base::secret;
use crate::chart::Chart;
use crate::cluster::live::{self, Live};
use crate::cluster::manifest::Document;
use crate::cluster::object;
use crate::release::context::Run;
use crate::release::decide::Step;
use crate::release::fields::CrdPolicy;
use crate::release::observe::{self, Seen, validation};
use crate::release::plan::Assessment;
use crate::release::spec::Spec;
use crate::storage::lease::Lease;
use crate::storage::store::Stored;
use crate::storage::{Edit, Status};
use crate::tools::helm::errors;
use crate::tools::helm::release::{Attempt, Client, Mode};
use anyhow::{Context, Result, anyhow, ensure};

/// Returns Helm's warnings.
pub fn deploy(
    run: &Run,
    assessment: &Assessment,
    mode: Mode,
    lease: &Lease,
) -> Result<Vec<String>> {
    let Assessment {
        spec,
        observation,
        step,
    } = assessment;
    let (target, seen) = (&spec.target, &observation.seen);
    let chart = run.chart(spec)?;
    register_stored_secrets(&observation.documents);
    crds::apply(run, spec, &observation.crds)?;
    if let Some(record) = seen.record().filter(|record| {
        seen.deployed().is_none() || record.description.starts_with(records::WAS_UNINSTALLING)
    }) {
        // Helm would adopt an object that is about to vanish.
        waiting::until_gone(run, target, &observe::documents(record)?)?;
    }
    // Where the records are closed to this user, only a rollback undoes a failed upgrade.
    if let (None, Step::Retry(_), Some(deployed), Some(failed)) =
        (&seen.store, step, seen.deployed(), &seen.latest)
    {
        belongings::set_straight(run, target, seen, failed)?;
        let rollback = run.client(target).rollback(deployed.record.revision)?;
        waiting::run_helm(run, target, rollback, "the rollback")?;
        let now = observe::examine_one(run, spec, observe::see_one(run, target)?)?;
        let now = Assessment::of(run, spec, now)?;
        ensure!(
            now.observation.seen.is_deployed(),
            "the rollback left no deployed revision"
        );
        return deploy(run, &now, mode, lease);
    }
    // An uninstall after a failed upgrade leaves an older revision deployed. Should this install
    // fail, that one would pass for the release to upgrade or to roll back to.
    if let Some(outdated) = seen
        .earlier_deployed
        .as_ref()
        .filter(|_| !seen.is_installed() && !run.helm.uses_tiller())
    {
        let superseded = Edit {
            status: Some(Status::Superseded),
            ..Edit::default()
        };
        records::edit(run, seen, outdated, &superseded)?;
    }
    leftover_hooks::before_deploy(run, spec, seen, &chart, mode)?;
    let attempt = Attempt {
        mode,
        skips_crd_hooks: has_crd_hooks(run, mode) && spec.crds == CrdPolicy::Skip,
        skips_validation: validation::is_left_to_server(run, spec, &chart, mode == Mode::Upgrade),
    };
    // A reinstall on Helm 3 and 4 looks at no earlier revision, so it leaves their objects to us.
    let base = if mode == Mode::Upgrade || run.helm.uses_tiller() {
        seen.deployed().or(seen.latest.as_ref())
    } else {
        if let Some(failed) = seen.record().filter(|_| seen.is_installed()) {
            let since = belongings::unfinished(run, target, seen)?
                .iter()
                .map(|stored| stored.record.revision)
                .min();
            lease.note(|marker| {
                marker.untidy_since = marker.untidy_since.or(since).or(Some(failed.revision))
            });
            lease.renew()?;
        }
        None
    };
    let rewritten = base
        .map(|base| belongings::set_straight(run, target, seen, base))
        .transpose()?
        .flatten();
    let verb = if mode == Mode::Upgrade {
        "upgrading to"
    } else {
        "installing"
    };
    say(
        target,
        format!(
            "{verb} {} {} with Helm {}, within {}s",
            chart.name,
            chart.version,
            run.helm.version,
            target.timeout.as_secs()
        ),
    );
    let client = Client {
        client_side: base.is_some_and(|base| !base.record.server_side),
        ..run.client(target)
    };
    let making = Making {
        lease,
        revision: next_revision(seen),
        labelled: run.helm.labels_records(),
    };
    let outcome = run_helm(run, spec, &chart, attempt, &client, making);
    // The release is another run's now, and so is whatever follows.
    lease.check()?;
    let restored = rewritten
        .map(|original| records::restore_manifest(run, seen, original))
        .transpose();
    match outcome {
        Ok(mut warnings) => {
            warnings.extend(restored.err().map(|error| {
                format!(
                    "the history keeps an adjusted manifest: {}",
                    error::cause(&error)
                )
            }));
            Ok(warnings)
        }
        Err(error) => Err(after_failure(run, assessment, lease, error)),
    }
}

fn has_crd_hooks(run: &Run, mode: Mode) -> bool {
    run.helm.uses_tiller() && mode != Mode::Upgrade
}

fn next_revision(seen: &Seen) -> u32 {
    seen.record()
        .map_or(1, |record| record.revision.saturating_add(1))
}

/// Helm's errors can quote the objects of the last revision, whose secrets the request may no longer have.
fn register_stored_secrets(documents: &[Document]) {
    for secret in documents
        .iter()
        .map(|document| &document.object)
        .filter(|object| object.get("kind").is_some_and(|kind| kind == "Secret"))
    {
        ["data", "stringData"]
            .into_iter()
            .filter_map(|field| secret.get(field))
            .for_each(secret::register_leaves);
    }
}

fn run_helm(
    run: &Run,
    spec: &Spec,
    chart: &Chart,
    first: Attempt,
    client: &Client,
    making: Making,
) -> Result<Vec<String>> {
    let attempt = |skips_crd_hooks: bool| {
        let attempt = Attempt {
            skips_crd_hooks,
            ..first
        };
        let command = client.deploy(attempt, &chart.path()?, &spec.inputs, &spec.options)?;
        making.run_helm(run, &spec.target, command, "Helm")
    };
    match attempt(first.skips_crd_hooks) {
        // Tiller stops at the hook, before it has stored or made anything else.
        Err(error)
            if has_crd_hooks(run, first.mode)
                && errors::is_existing_crd(&error::cause(&error))
                && crds::create_from_hooks(run, spec, chart)? =>
        {
            attempt(true)
        }
        outcome => outcome,
    }
}

/// Adds what was not ready, and rolls back if `atomic` asks for it.
fn after_failure(
    run: &Run,
    assessment: &Assessment,
    lease: &Lease,
    error: anyhow::Error,
) -> anyhow::Error {
    let Assessment {
        spec, observation, ..
    } = assessment;
    let target = &spec.target;
    let words = error::cause(&error);
    let made = |seen: &Seen| {
        seen.record()
            .is_some_and(|record| record.revision == next_revision(&observation.seen))
    };
    let Some(mut seen) = observe::see_one(run, target).ok().filter(made) else {
        return error;
    };
    // When a pre-upgrade hook fails, Tiller leaves its revision pending for good.
    if run.helm.uses_tiller()
        && seen.status().is_some_and(Status::is_pending)
        && errors::tiller_gave_up(&words)
    {
        let marked =
            records::mark_failed(run, &seen, "A hook failed; marked as failed by tillerman");
        seen = marked
            .and_then(|()| observe::see_one(run, target))
            .unwrap_or(seen);
    }
    // So does a Helm that is killed.
    let announced = lease.marker().announced;
    let is_ours = |latest: &Stored| announced.is_some_and(|announced| announced.is_of(latest));
    if seen.status().is_some_and(Status::is_pending) && seen.latest.as_ref().is_some_and(is_ours) {
        seen = records::mark_failed(
            run,
            &seen,
            "Helm was stopped; marked as failed by tillerman",
        )
        .and_then(|()| observe::see_one(run, target))
        .unwrap_or(seen);
    }
    let mut lines = vec![words];
    lines.extend(
        seen.record()
            .map(|record| waiting::explain_failure(run, spec, record))
            .unwrap_or_default(),
    );
    if spec.atomic && seen.status() == Some(Status::Failed) {
        lines.push(undo(run, assessment, lease, &seen).unwrap_or_else(|error| {
            format!("atomic: undoing it failed too: {}", error::cause(&error))
        }));
    }
    error::hints(&error)
        .into_iter()
        .rfold(anyhow!(lines.join("\n")), Advice::hint)
}

/// Says what it did.
fn undo(run: &Run, assessment: &Assessment, lease: &Lease, failed: &Seen) -> Result<String> {
    let (spec, target) = (assessment.spec, &assessment.spec.target);
    if let Some(deployed) = failed.deployed() {
        let revision = deployed.record.revision;
        say(target, format!("rolling back to revision {revision}"));
        let latest = failed
            .latest
            .as_ref()
            .context("the failed revision is gone")?;
        belongings::set_straight(run, target, failed, latest)?;
        let client = Client {
            client_side: !deployed.record.server_side,
            ..run.client(target)
        };
        let making = Making {
            lease,
            revision: next_revision(failed),
            labelled: false,
        };
        let command = client.rollback(revision)?;
        making.run_helm(run, target, command, "the rollback")?;
        waiting::until_ready(run, target, &observe::documents(&deployed.record)?)?;
        return Ok(format!("atomic: rolled back to revision {revision}"));
    }
    // Only then is all that the revision lists of this apply's own making.
    if !matches!(assessment.step, Step::Install(_))
        || spec.options.take_ownership
        || has_adopted(run, spec, failed)?
    {
        return Ok(
            "atomic: not uninstalled, since some of its objects may have been there before".into(),
        );
    }
    destroy::uninstall(
        run,
        target,
        failed,
        assessment.observation.seen.latest.is_some(),
    )?;
    Ok("atomic: the failed install was uninstalled".into())
}

/// Whether the install took in objects that an earlier release of this name left, as it does when
/// only the records were lost.
fn has_adopted(run: &Run, spec: &Spec, failed: &Seen) -> Result<bool> {
    let latest = failed
        .latest
        .as_ref()
        .context("the failed revision is gone")?;
    let documents = observe::documents(&latest.record)?;
    let wanted: Vec<_> = documents
        .iter()
        .map(|document| (&document.object, spec.target.namespace.as_str()))
        .collect();
    Ok(live::fetch(run.cluster, &wanted)?.iter().any(|live| {
        matches!(live, Live::Found(_, live)
            if belongings::is_marked_as(&spec.target, live) == Some(true)
                && !belongings::is_kept(live)
                && object::created(live) < object::created(&latest.object))
    }))
}
