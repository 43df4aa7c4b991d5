//! The program that deploys releases: Helm 3 or 4, or Tiller. One is chosen for a whole run, and
//! the tests of the loop put a fake in its place.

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

/// Helm's own failure is the inner error.
pub type Rendered = Result<Result<Manifest, Failure>>;

/// The warnings of a Helm that has succeeded.
pub type Warnings = Result<Vec<String>>;

pub trait Deployer: Sync {
    fn rules(&self) -> &dyn Rules;

    /// Takes a few requests for each namespace, however many releases it has.
    fn histories(&self, targets: &[&Target]) -> Result<Vec<History>>;

    /// The revisions after the last one that was deployed or uninstalled, newest first.
    fn unfinished_revisions(&self, target: &Target, history: &History)
    -> Result<Vec<StoredRecord>>;

    /// The other releases that have one of the `wanted` objects and do not mark it as theirs.
    /// `wanted` gets a release's namespace and one of its objects.
    fn releases_without_marks(
        &self,
        _: &History,
        _wanted: &dyn Fn(&str, &Object) -> bool,
    ) -> Result<BTreeSet<String>> {
        Ok(BTreeSet::new())
    }

    /// The files in the chart's `crds/` folders, if this Helm knows of them.
    fn crd_files<'c>(&self, chart: &'c Chart) -> Vec<(&'c str, &'c [u8])>;

    /// Renders as the deploy will, or as nearly as it can. It only reads.
    fn render(
        &self,
        spec: &Spec,
        inputs: &Inputs,
        chart: &Chart,
        history: &History,
    ) -> Result<Render>;

    /// Renders with what it is told of the cluster, and with no `lookup` answered.
    fn render_offline(
        &self,
        target: &Target,
        inputs: &Inputs,
        chart: &Chart,
        how: Offline,
    ) -> Rendered;

    fn create_namespace(&self, target: &Target) -> Result<()>;

    /// Fails in seconds, and before anything is written, if Helm could not make a revision.
    fn check_ready(&self, _: &Target, _: &History) -> Result<()> {
        Ok(())
    }

    /// Fails if a release without records is there after all. Returns a warning if that stays in doubt.
    fn confirm_absence(&self, _: &Target, _: &History) -> Result<Option<String>> {
        Ok(None)
    }

    /// `rendered` is tillerman's own render, if it has made one.
    fn deploy(
        &self,
        spec: &Spec,
        deploy: &Deploy,
        rendered: Option<&Manifest>,
        gate: &GateCheck,
        job: &HelmJob,
    ) -> Warnings;

    fn rollback(&self, target: &Target, rollback: &Rollback, job: &HelmJob) -> Warnings;

    /// Keeps the records, which list the objects that may yet hang on a finalizer.
    fn uninstall(&self, target: &Target, job: &HelmJob) -> Warnings;

    fn test(&self, target: &Target, job: &HelmJob) -> Warnings;

    /// Those of an uninstalled release.
    fn delete_records(&self, target: &Target, history: &History) -> Result<()>;

    /// Stores a marker that may not be written beside the records. False if there is no other way.
    fn store_marker_elsewhere(&self, _: &Target, _: &Marker) -> Result<bool> {
        Ok(false)
    }
}

#[derive(Clone, Copy)]
pub struct Offline<'a> {
    pub capabilities: &'a Capabilities,
    pub as_upgrade: bool,
    /// Also the files in `crds/`, of the subcharts that the values leave on.
    pub with_crds: bool,
}

/// Gets the manifest that Helm is about to apply. It names the fields to leave, or stops Helm with its error.
pub type GateCheck<'a> = dyn Fn(Manifest) -> Result<Vec<KeptFields>> + Sync + 'a;

/// What one run of Helm needs from the loop.
pub struct HelmJob<'a> {
    pub history: &'a History,
    /// The label by which the marker's announcement knows the new record.
    pub attempt: Option<&'a str>,
    /// The marker as it should be afterwards, if the user may not write it.
    pub unstored_marker: Option<Marker>,
    /// Called several times a second. Its error stops Helm.
    pub check: &'a dyn Fn() -> Result<()>,
}
