//! The interface to the program that deploys releases, which is Helm 3 or 4, or Tiller. One is
//! chosen for a whole run, and the loop's tests use a fake.

use super::history::History;
use super::plan::{Deploy, KeptFields, Rollback};
use super::rules::Rules;
use super::spec::{Spec, Target};
use super::state::{Manifest, Render};
use crate::chart::Chart;
use crate::helm::failure::Failure;
use crate::helm::records::store::StoredRecord;
use crate::helm::release::Inputs;
use crate::kube::Capabilities;
use crate::manifest::Object;
use crate::ownership::marker::Marker;
use anyhow::Result;
use std::collections::BTreeSet;

/// The result of a render. Helm's own failure is the inner error.
pub type Rendered = Result<Result<Manifest, Failure>>;

/// The warnings of a Helm that has succeeded.
pub type Warnings = Result<Vec<String>>;

pub trait Deployer: Sync {
    fn rules(&self) -> &dyn Rules;

    /// Reads the releases' histories, with a few requests for each namespace however many releases
    /// it has.
    fn histories(&self, targets: &[&Target]) -> Result<Vec<History>>;

    /// The revisions after the last one that was deployed or uninstalled, newest first.
    fn unfinished_revisions(&self, target: &Target, history: &History)
    -> Result<Vec<StoredRecord>>;

    /// Finds the releases that have one of the `wanted` objects but do not mark their objects.
    /// `wanted` is called with a release's namespace and one of its objects.
    fn releases_without_marks(
        &self,
        _: &History,
        _wanted: &dyn Fn(&str, &Object) -> bool,
    ) -> Result<BTreeSet<String>> {
        Ok(BTreeSet::new())
    }

    /// Returns the files in the chart's `crds/` folders, or none if this Helm does not support
    /// those folders.
    fn crd_files<'c>(&self, chart: &'c Chart) -> Vec<(&'c str, &'c [u8])>;

    /// Renders as the deploy will, or as nearly as it can. It does not write to the cluster.
    fn render(
        &self,
        spec: &Spec,
        inputs: &Inputs,
        chart: &Chart,
        history: &History,
    ) -> Result<Render>;

    /// Renders with the given capabilities and without the cluster, so `lookup` finds nothing.
    fn render_offline(
        &self,
        target: &Target,
        inputs: &Inputs,
        chart: &Chart,
        how: Offline,
    ) -> Rendered;

    fn create_namespace(&self, target: &Target) -> Result<()>;

    /// Fails within seconds, and before anything is written, if Helm would be unable to make a
    /// revision.
    fn check_ready(&self, _: &Target, _: &History) -> Result<()> {
        Ok(())
    }

    /// Fails if a release that has no records exists after all. Returns a warning if that cannot be
    /// checked.
    fn confirm_absence(&self, _: &Target, _: &History) -> Result<Option<String>> {
        Ok(None)
    }

    /// Installs or upgrades. `rendered` is tillerman's own render, if it has made one.
    fn deploy(
        &self,
        spec: &Spec,
        deploy: &Deploy,
        rendered: Option<&Manifest>,
        gate: &GateCheck,
        job: &HelmJob,
    ) -> Warnings;

    fn rollback(&self, target: &Target, rollback: &Rollback, job: &HelmJob) -> Warnings;

    /// Uninstalls but keeps the records, since they list the objects that may still be waiting for
    /// a finalizer.
    fn uninstall(&self, target: &Target, job: &HelmJob) -> Warnings;

    fn test(&self, target: &Target, job: &HelmJob) -> Warnings;

    /// Deletes the records of an uninstalled release.
    fn delete_records(&self, target: &Target, history: &History) -> Result<()>;

    /// Stores a marker that this user may not write beside the records. Returns false if there is
    /// no other way to store it.
    fn store_marker_elsewhere(&self, _: &Target, _: &Marker) -> Result<bool> {
        Ok(false)
    }
}

#[derive(Clone, Copy)]
pub struct Offline<'a> {
    pub capabilities: &'a Capabilities,
    pub as_upgrade: bool,
    /// The render includes the files in `crds/`, except those of disabled subcharts.
    pub with_crds: bool,
}

/// Checks the manifest that Helm is about to apply. It returns the fields that Helm must leave
/// alone, or stops Helm with an error.
pub type GateCheck<'a> = dyn Fn(Manifest) -> Result<Vec<KeptFields>> + Sync + 'a;

/// What one run of Helm needs from the loop.
pub struct HelmJob<'a> {
    pub history: &'a History,
    /// The new record gets this label value, by which the marker's announcement identifies it.
    pub attempt: Option<&'a str>,
    /// If the user may not write the marker, this is the marker as it should be afterwards.
    pub unstored_marker: Option<Marker>,
    /// This is called several times a second, and Helm is stopped if it fails.
    pub check: &'a dyn Fn() -> Result<()>,
}
