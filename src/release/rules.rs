//! What `decide` must know about how a Helm version behaves. Nothing here does any I/O.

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
    /// Says whether the next revision is an install or an upgrade. An upgrade over a failed install
    /// would skip the install hooks.
    fn deploy_mode(&self, history: &History) -> Mode;

    /// Refuses what this Helm would refuse only in the middle of an apply.
    fn check_deploy(
        &self,
        target: &Target,
        history: &History,
        manifest: Option<&Manifest>,
    ) -> Result<()>;

    /// Returns the revision whose manifest Helm compares with the new one, if any. `current` is the
    /// revision whose objects are in the cluster.
    fn base<'a>(&self, mode: Mode, current: Option<&'a Revision>) -> Option<&'a Revision>;

    /// Whether a removed API in a stored manifest is replaced even if Helm is not about to read it.
    fn rewrites_removed_apis_in_sync(&self) -> bool;

    /// Whether Helm ignored the earlier failed revisions when it deployed `record`.
    fn ignored_failed_revisions(&self, record: &Record) -> bool;

    fn update_method(&self, object: &Object, client_side: bool) -> UpdateMethod;

    /// How much of a deploy's real manifest the gate gets to see.
    fn gate_view(&self) -> GateView;

    fn hook_events(&self, attempt: Attempt) -> &'static [&'static str];

    /// Whether Helm runs this hook before an install to make a CRD.
    fn is_crd_hook(&self, hook: &Object) -> bool;

    /// Whether Helm deletes the object of a hook's last run before it makes the next.
    fn replaces_hook(&self, hook: &Object) -> bool;

    /// Whether Helm writes a hook over an object that exists, and may then delete it as the hook's.
    fn overwrites_with_hook(&self, hook: &Object) -> bool;

    /// Whether `revision`, which has a hook of the same name, may have created `live`.
    fn may_have_made(&self, revision: &Revision, live: &Live) -> bool;

    /// The labels and annotations that Helm adds to the release's objects.
    fn marks(&self, target: &Target) -> Option<Value>;

    /// Whether `entry`'s revision, which is not a deployed one, created the unmarked object `live`.
    /// `all` are the entries of all revisions for that object.
    fn owns_unmarked(&self, entry: &ManifestEntry, all: &[&ManifestEntry], live: &Object) -> bool;

    /// Whether an object that may not be read could be someone else's, which made the revision fail
    /// because it already existed.
    fn may_be_an_obstacle(&self, entry: &ManifestEntry, all: &[&ManifestEntry]) -> bool;

    /// Whether the work on a revision ends when Helm is stopped.
    fn stops_with_helm(&self) -> bool;

    /// Returns the note by which the next run can tell that a pending revision was ours and that
    /// its Helm is gone.
    fn announcement(&self, revision: u32, attempt: Option<String>) -> Option<Announcement>;

    /// If the latest revision will stay pending now that our Helm has failed, says why.
    fn abandoned_because(&self, history: &History, cause: Option<Cause>) -> Option<&'static str>;

    /// Whether a failed install may have left objects. The marker must then stay, since only its
    /// age tells those objects from older ones.
    fn may_have_left_objects(&self, history: &History) -> bool;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UpdateMethod {
    /// The patch is the difference of two manifests, so a field on which they agree is left as it is.
    TwoWay,
    /// The patch also sets each field in which the live object differs from the new manifest.
    ThreeWay,
    /// Like `ThreeWay`, but a field that someone else has written is not removed.
    ServerSide,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GateView {
    /// There is no gate, so tillerman's own render is all that an apply can go by.
    Nothing,
    WithoutHooks,
    /// The gate sees the whole manifest, but reformatted. See `helm::respelling`.
    Respelt,
}
