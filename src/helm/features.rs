//! What a request may ask for that not every Helm can do with the same meaning.

use super::{Generation, Helm};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    CleanupOnFail,
    Driver,
    ForceUpdate,
    MaxHistory,
    PostRenderer,
    ServerSide,
    TakeOwnership,
    UpgradeCrds,
    WaitForJobs,
}

impl Helm {
    /// Why this Helm cannot do it, and what to do instead.
    pub fn lacks(&self, feature: Feature) -> Option<&'static str> {
        let two = self.generation == Generation::Two;
        let (lacking, remedy) = match feature {
            Feature::CleanupOnFail => (!self.at_least(2, 14), "it needs Helm 2.14 or later"),
            Feature::Driver => (
                two,
                "Tiller decides where records are kept; see its `storage`",
            ),
            Feature::ForceUpdate => (
                two,
                "Helm 2's --force deletes objects and makes them again, where later Helms replace them in place",
            ),
            Feature::MaxHistory => (
                two,
                "Tiller limits the history of all its releases; see its `max_history`",
            ),
            Feature::PostRenderer => (
                two,
                "Tiller renders inside the cluster; a post-renderer needs Helm 3 or 4",
            ),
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

    /// Whether it has `--dry-run=server`.
    pub fn renders_with_cluster(&self) -> bool {
        self.at_least(3, 13)
    }

    /// Whether releases go through Tiller, and are stored in its namespace.
    pub fn uses_tiller(&self) -> bool {
        self.generation == Generation::Two
    }
}
