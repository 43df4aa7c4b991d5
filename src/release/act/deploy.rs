//! One `helm install` or `helm upgrade`.

use super::waiting::Making;
use super::{belongings, crds, failed_deploy, leftover_hooks, records, say, waiting};
use crate::base::error;
use crate::base::secret;
use crate::chart::Chart;
use crate::helm::errors;
use crate::helm::records::lease::Lease;
use crate::helm::records::{Edit, Status};
use crate::helm::release::{Attempt, Client, Mode};
use crate::manifest::Document;
use crate::release::context::Run;
use crate::release::decide::Step;
use crate::release::fields::CrdPolicy;
use crate::release::observe;
use crate::release::plan::Assessment;
use crate::release::spec::Spec;
use anyhow::{Result, ensure};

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
        skips_validation: spec.options.disable_openapi_validation,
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
        revision: seen.next_revision(),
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
        Err(error) => Err(failed_deploy::explain_and_undo(
            run, assessment, lease, error,
        )),
    }
}

fn has_crd_hooks(run: &Run, mode: Mode) -> bool {
    run.helm.uses_tiller() && mode != Mode::Upgrade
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
