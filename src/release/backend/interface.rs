//! What a backend does, and what deciding must know of it.

use crate::helm::records::marker::Marker;
use crate::release::seen::Seen;
use crate::release::spec::Target;
use anyhow::Result;

pub trait ReleaseBackend: Sync {
    fn habits(&self) -> Habits;

    /// A few requests for each namespace, however many releases it has. History is not decoded.
    fn see(&self, targets: &[&Target]) -> Result<Vec<Seen>>;

    /// Fails in seconds if Helm could not do its work.
    fn reach(&self, _: &Target) -> Result<()> {
        Ok(())
    }

    /// Fails if a release without records is there after all. Returns a warning if that stays in doubt.
    fn confirm_absence(&self, _: &Target, _: &Seen) -> Result<Option<String>> {
        Ok(None)
    }

    /// Whether an uninstall that Helm cannot do may be done through the API server instead.
    fn can_be_bypassed(&self, _: &Target) -> Result<bool> {
        Ok(false)
    }

    /// Stores a marker that may not be written beside the records. False if there is no other way.
    fn store_marker_elsewhere(&self, _: &Target, _: &Marker) -> Result<bool> {
        Ok(false)
    }

    /// Those of an uninstalled release.
    fn delete_records(&self, target: &Target, seen: &Seen) -> Result<()>;
}

/// The default is Helm 3's and 4's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Habits {
    /// The work goes on when the client ends, and a failure may leave its revision pending or unrecorded.
    pub works_remotely: bool,
    /// It makes a missing namespace, perhaps with rights that the user lacks.
    pub makes_namespace: bool,
    /// CRDs come from `crd-install` hooks, and not from `crds/`.
    pub has_crd_hooks: bool,
    /// An install over a history patches and prunes by the last revision, as an upgrade does.
    pub reinstall_prunes: bool,
    /// The object of a hook without a delete policy blocks that hook's next run.
    pub leaves_hooks: bool,
    /// Its patch is the difference of two manifests, whatever the live object has.
    pub patches_blindly: bool,
    /// It refuses a release without objects.
    pub needs_an_object: bool,
    /// A user may be able to deploy without any right on the records, and then keeps the marker in descriptions.
    pub describes_marker: bool,
}
