//! What differs between Tiller and Helm 3 and 4. One of the two is chosen once for a run.

pub mod described_marker;
mod helm2;
mod helm3;
mod interface;
mod stores;
mod through_helm;
mod tiller_link;
pub mod tiller_traces;

pub use interface::{Habits, ReleaseBackend};

use crate::helm::Helm;
use crate::kube::Cluster;

pub fn choose<'a>(cluster: &'a Cluster, helm: &'a Helm) -> Box<dyn ReleaseBackend + 'a> {
    if helm.uses_tiller() {
        Box::new(helm2::Helm2::new(cluster, helm))
    } else {
        Box::new(helm3::Helm3 { cluster })
    }
}
