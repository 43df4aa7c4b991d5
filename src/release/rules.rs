//! What deciding must know of how a Helm behaves. All of it is pure.

use super::history::History;
use super::inventory::{ManifestEntry, Revision};
use super::spec::Target;
use super::state::Manifest;
use crate::helm::failure::Cause;
use crate::helm::records::Record;
use crate::helm::release::{Attempt, Mode};
use crate::kube::live::Live;
use crate::manifest::Object;
use crate::ownership::marker::Announcement;
use anyhow::Result;
use serde_json::Value;

pub trait Rules: Sync {
    /// Whether the next revision is an install or an upgrade. An upgrade over a failed install
    /// would skip the install hooks.
    fn deploy_mode(&self, history: &History) -> Mode;

    /// Refuses what this Helm would refuse only in the middle of an apply.
    fn check_deploy(
        &self,
        target: &Target,
        history: &History,
        manifest: Option<&Manifest>,
    ) -> Result<()>;

    /// The revision that Helm patches and prunes by, given the one whose objects are in the cluster.
    fn base<'a>(&self, mode: Mode, current: Option<&'a Revision>) -> Option<&'a Revision>;

    /// Whether a removed API in a stored manifest is replaced even if Helm is not about to read it.
    fn rewrites_removed_apis_in_sync(&self) -> bool;

    /// Whether the deploy of `record` passed over the failed revisions before it.
    fn ignored_failed_revisions(&self, record: &Record) -> bool;

    fn update_method(&self, object: &Object, client_side: bool) -> UpdateMethod;

    /// How much of a deploy's real manifest the gate gets to see.
    fn gate_view(&self) -> GateView;

    fn hook_events(&self, attempt: Attempt) -> &'static [&'static str];

    /// Whether Helm deletes the object of a hook's last run before it makes the next.
    fn replaces_hook(&self, hook: &Object) -> bool;

    /// Whether a revision that lists a hook of the name of `live` can have made it.
    fn may_have_made(&self, revision: &Revision, live: &Live) -> bool;

    /// The labels and annotations that Helm adds to the release's objects.
    fn marks(&self, target: &Target) -> Option<Value>;

    /// Whether an object with no such marks is the work of `entry`'s revision, which is not a
    /// deployed one. `all` are the entries for that object.
    fn owns_unmarked(&self, entry: &ManifestEntry, all: &[&ManifestEntry], live: &Object) -> bool;

    /// Whether an object that may not be read may be someone else's, that was in a revision's way.
    fn may_be_an_obstacle(&self, entry: &ManifestEntry, all: &[&ManifestEntry]) -> bool;

    /// Whether the work on a revision ends when Helm is stopped.
    fn stops_with_helm(&self) -> bool;

    /// What tells the next run that a pending revision was ours, and has no Helm behind it.
    fn announcement(&self, revision: u32, attempt: Option<String>) -> Option<Announcement>;

    /// Why the latest revision, which is pending after our Helm has failed, will stay so.
    fn abandoned_because(&self, history: &History, cause: Option<Cause>) -> Option<&'static str>;

    /// Whether a failed install may have left objects that only the marker's age tells from others.
    fn may_have_left_objects(&self, history: &History) -> bool;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UpdateMethod {
    /// The patch is the difference of two manifests, so a field on which they agree is left as it is.
    TwoWay,
    /// The patch also sets each field in which the live object differs from the new manifest.
    ThreeWay,
    /// The same, but a field that someone else has written is not removed.
    ServerSide,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GateView {
    /// There is no gate, so tillerman's own render is all that an apply can go by.
    Nothing,
    WithoutHooks,
    /// All of it, but not as the chart wrote it; see `helm::respelling`.
    Respelt,
}
