//! Helm 2, whose Tiller does the work and keeps the records in its own namespace. All that is
//! particular to it is in this folder.

mod described_marker;
mod link;
mod other_tillers;
mod records;
mod rights;
mod rules;
mod template;
mod through_helm;
mod traces;

pub use other_tillers::likely_stores;
pub use records::note_unmigrated;
pub use template::select_documents;

use super::deployer::{Deployer, GateCheck, HelmJob, Offline, Rendered, Warnings};
use super::history::History;
use super::plan::{Deploy, Rollback};
use super::rules::Rules;
use super::spec::{Spec, Target};
use super::state::{Manifest, Render};
use super::{post_render, stores};
use crate::base::deadline;
use crate::base::error::{self, failure};
use crate::chart::Chart;
use crate::helm::Helm;
use crate::helm::failure::{Cause, Failure};
use crate::helm::records::store::StoredRecord;
use crate::helm::release::{Inputs, Mode};
use crate::kube::{Cluster, unless_forbidden};
use crate::manifest::{Object, removed_apis};
use crate::ownership::marker::Marker;
use anyhow::Result;
use link::{Helm2, TillerLink};
use rules::TillerRules;
use std::collections::BTreeSet;

/// Returns `None` for Helm 3 and 4.
pub fn deployer<'a>(cluster: &'a Cluster, helm: &'a Helm) -> Option<Box<dyn Deployer + 'a>> {
    helm.uses_tiller().then(|| {
        Box::new(Helm2 {
            cluster,
            helm,
            link: TillerLink::new(cluster),
        }) as _
    })
}

/// Returns `text` with the marker appended, if the marker can be stored nowhere else.
fn with_marker(text: &str, job: &HelmJob) -> Result<Option<String>> {
    let marker = job.unstored_marker.as_ref();
    marker
        .map(|marker| described_marker::describe(text, marker, job.history))
        .transpose()
}

impl Deployer for Helm2<'_> {
    fn rules(&self) -> &dyn Rules {
        &TillerRules
    }

    fn histories(&self, targets: &[&Target]) -> Result<Vec<History>> {
        self.read_histories(targets)
    }

    fn unfinished_revisions(
        &self,
        target: &Target,
        history: &History,
    ) -> Result<Vec<StoredRecord>> {
        records::unfinished_revisions(self.cluster, target, history)
    }

    fn releases_without_marks(
        &self,
        history: &History,
        wanted: &dyn Fn(&str, &Object) -> bool,
    ) -> Result<BTreeSet<String>> {
        records::releases_listing(self.cluster, history, wanted)
    }

    /// Helm 2 has no `crds/` folder, and gets its CRDs from `crd-install` hooks.
    fn crd_files<'c>(&self, _: &'c Chart) -> Vec<(&'c str, &'c [u8])> {
        Vec::new()
    }

    /// Renders offline. Helm 2 has no `lookup`, so a render with the cluster's version and APIs
    /// matches Tiller's.
    fn render(
        &self,
        spec: &Spec,
        inputs: &Inputs,
        chart: &Chart,
        history: &History,
    ) -> Result<Render> {
        let as_upgrade = TillerRules.deploy_mode(history) == Mode::Upgrade;
        let how = Offline {
            capabilities: &self.cluster.capabilities()?,
            as_upgrade,
            with_crds: false,
        };
        let manifest = match self.render_offline(&spec.target, inputs, chart, how)? {
            Ok(manifest) => manifest,
            Err(failure) if failure.cause == Cause::Template && chart.asks_cluster_in(&failure) => {
                return Ok(Render::MayFail(failure));
            }
            Err(failure) => return Ok(Render::Fails(failure)),
        };
        let has_unserved = self.cluster.asking_what_is_served(|served| {
            Ok(manifest
                .all()
                .any(|each| removed_apis::check(&each.object, served).is_some()))
        })?;
        Ok(match has_unserved && chart.asks_cluster() {
            true => Render::Unsure(manifest, "Helm 2 tells a chart of APIs that this cluster no longer serves, where Tiller does not".into()),
            false => Render::Exact(manifest),
        })
    }

    fn render_offline(
        &self,
        target: &Target,
        inputs: &Inputs,
        chart: &Chart,
        how: Offline,
    ) -> Rendered {
        post_render::offline(&self.client(target), inputs, chart, how)
    }

    /// A failure is ignored, since Tiller also creates a missing namespace, and may have rights
    /// that the user lacks.
    fn create_namespace(&self, target: &Target) -> Result<()> {
        let _ = self.cluster.create_namespace(&target.namespace);
        Ok(())
    }

    fn check_ready(&self, target: &Target, history: &History) -> Result<()> {
        self.reach(target)?;
        self.confirm_absence(target, history).map(drop)
    }

    /// Asks the Tiller at `tiller_host`, which may keep its records somewhere other than
    /// `tiller_namespace`. If it does not answer, that is only a warning, since it may have been
    /// removed already.
    fn confirm_absence(&self, target: &Target, history: &History) -> Result<Option<String>> {
        let in_doubt = history.store.is_some() && history.latest.is_none();
        let (tiller_namespace, Some(host)) = (
            &target.tiller.namespace,
            target.tiller.host.as_ref().filter(|_| in_doubt),
        ) else {
            return Ok(None);
        };
        match self.client(target).history() {
            Ok(revisions) if revisions.is_empty() => Ok(None),
            Ok(_) => Err(failure(
                format!(
                    "Tiller at {host} has this release, and yet the namespace {tiller_namespace} has no record of it"
                ),
                "set `tiller_namespace` to where that Tiller keeps its records, and check that it serves this cluster",
            )),
            Err(cause) => {
                deadline::check_interrupt()?;
                Ok(Some(format!(
                    "Tiller at {host} could not be asked, so the release is gone only if its records belong in {tiller_namespace}: {}",
                    error::cause(&cause)
                )))
            }
        }
    }

    fn deploy(
        &self,
        spec: &Spec,
        deploy: &Deploy,
        _: Option<&Manifest>,
        _: &GateCheck,
        job: &HelmJob,
    ) -> Warnings {
        let (client, mut options) = (self.reach(&spec.target)?, spec.options.clone());
        options.description =
            with_marker(options.description.as_deref().unwrap_or("Applied"), job)?
                .or(options.description);
        client.run(
            client.deploy(
                deploy.attempt,
                &deploy.chart.path(&spec.inputs.additions)?,
                &spec.inputs,
                &options,
            )?,
            job.check,
        )
    }

    fn rollback(&self, target: &Target, rollback: &Rollback, job: &HelmJob) -> Warnings {
        let client = self.reach(target)?;
        let description = with_marker(&format!("Rollback to {}", rollback.to), job)?;
        client.run(
            client
                .rollback(rollback.to, rollback.client_side)?
                .option_if("--description", description),
            job.check,
        )
    }

    /// Terraform removes a release before it repairs Tiller. So if Tiller is broken, the error has
    /// `Cause::HelmUnusable`, and the loop uninstalls without it.
    fn uninstall(&self, target: &Target, job: &HelmJob) -> Warnings {
        let error = match self
            .reach(target)
            .and_then(|client| client.run(client.uninstall()?, job.check))
        {
            Ok(warnings) => return Ok(warnings),
            Err(error) => error,
        };
        deadline::check_interrupt()?;
        let cause = error::find::<Failure>(&error).map(|failure| failure.cause);
        let is_broken = cause == Some(Cause::TillerRefused) || self.reach(target).is_err();
        let has_rights = job.unstored_marker.is_none() && job.history.store.is_some();
        if !(is_broken && has_rights && self.can_be_bypassed(target)?) {
            return Err(error);
        }
        target.say(format!(
            "uninstalling without Tiller: {}",
            error::cause(&error)
        ));
        Err(Failure::new(Cause::HelmUnusable, error::cause(&error)).into())
    }

    fn test(&self, target: &Target, job: &HelmJob) -> Warnings {
        let client = self.reach(target)?;
        client.run(client.test()?, job.check)
    }

    /// If the user may not delete the records, Tiller is asked to.
    fn delete_records(&self, target: &Target, history: &History) -> Result<()> {
        if history.store.is_some()
            && unless_forbidden(stores::delete_records(self.cluster, &target.name, history))?
                .is_some()
        {
            return Ok(());
        }
        self.reach(target)?.purge()
    }

    /// Stores the marker by a rollback to the deployed revision, which adds a description without a
    /// render or a hook.
    fn store_marker_elsewhere(&self, target: &Target, marker: &Marker) -> Result<bool> {
        let history = self.read_histories(&[target])?.pop().unwrap_or_default();
        if !described_marker::needs_new_revision(marker, history.marker.as_ref()) {
            return Ok(true);
        }
        if !history.is_deployed() {
            return Ok(false);
        }
        let client = self.reach(target)?;
        target.say("adding a revision that changes no object, since this user can store the release's owner nowhere else");
        client.repeat(
            history.revision(),
            &described_marker::describe("Unchanged", marker, &history)?,
        )?;
        Ok(true)
    }
}
