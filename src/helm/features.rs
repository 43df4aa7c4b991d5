//! The features that only some Helm versions have.

use super::{Generation, Helm};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    CleanupOnFail,
    Driver,
    FailFast,
    OpenApiValidation,
    TillerConnection,
    SkipSchemaValidation,
    ForceUpdate,
    MaxHistory,
    Patches,
    PostRenderer,
    ServerSide,
    TakeOwnership,
    UpgradeCrds,
    WaitForJobs,
}

impl Helm {
    /// If this Helm lacks the feature, says why and what to do instead.
    pub fn lacks(&self, feature: Feature) -> Option<&'static str> {
        let two = self.generation == Generation::Two;
        let (lacking, remedy) = match feature {
            Feature::CleanupOnFail => (!self.at_least(2, 14), "it needs Helm 2.14 or later"),
            Feature::Driver => (
                two,
                "Tiller decides where records are kept; see its `storage`",
            ),
            Feature::FailFast => (
                two,
                "Tiller goes on waiting when Helm is stopped; use a shorter `timeout`",
            ),
            Feature::ForceUpdate => (
                two,
                "Helm 2's --force deletes objects and makes them again, where later Helms replace them in place",
            ),
            Feature::MaxHistory => (
                two,
                "Tiller limits the history of all its releases; see its `max_history`",
            ),
            Feature::Patches => (
                two,
                "Tiller renders inside the cluster; use Helm 3 or 4, or patch the live object with `tillerman patch`",
            ),
            Feature::PostRenderer => (
                two,
                "Tiller renders inside the cluster; a post-renderer needs Helm 3 or 4",
            ),
            Feature::OpenApiValidation => {
                (two, "Helm 2 never checks a manifest against the schema")
            }
            Feature::TillerConnection => (!two, "only Helm 2 has a Tiller"),
            Feature::SkipSchemaValidation => {
                (!two && !self.at_least(3, 16), "it needs Helm 3.16 or later")
            }
            Feature::ServerSide => (
                !self.at_least(4, 0),
                "it needs Helm 4; leave it at \"auto\"",
            ),
            Feature::TakeOwnership => (!self.at_least(3, 17), "it needs Helm 3.17 or later"),
            Feature::UpgradeCrds => (
                two,
                "Helm 2 knows no crds/ folder; its crd-install hooks run only on install",
            ),
            Feature::WaitForJobs => (
                two,
                "Tiller does not wait for Jobs; make the Job a hook, or use Helm 3 or 4",
            ),
        };
        lacking.then_some(remedy)
    }

    /// Whether an install or upgrade can be given `--labels` for its record.
    pub fn labels_records(&self) -> bool {
        self.at_least(3, 13)
    }

    /// Whether this Helm adopts an existing object that has the release's label and annotations.
    pub fn adopts_marked_objects(&self) -> bool {
        self.at_least(3, 2)
    }

    /// Whether a post-renderer gets the hooks too.
    pub fn post_renders_hooks(&self) -> bool {
        self.generation == Generation::Four
    }

    /// Whether this Helm reformats the manifest for a post-renderer. See the module `respelling`.
    pub fn respells_for_post_renderer(&self) -> bool {
        self.generation == Generation::Four
    }

    /// Whether this Helm has `--dry-run=server`, in which `lookup` works.
    pub fn looks_up_in_dry_run(&self) -> bool {
        self.at_least(3, 13)
    }

    /// Whether releases go through Tiller, and are stored in its namespace.
    pub fn uses_tiller(&self) -> bool {
        self.generation == Generation::Two
    }
}
