//! Whether the Helm 3 release of the same name is a copy of the Helm 2 one. Pure.

use super::history::ReleaseHistory;
use super::revision_digest::RevisionDigest;
use crate::helm::records::{Record, Status};
use jiff::Timestamp;

/// A revision that Helm 3 or 4 has.
#[derive(Clone, Debug)]
pub struct Helm3Revision {
    pub revision: u32,
    status: Status,
    digest: RevisionDigest,
    first_deployed: Option<Timestamp>,
    last_deployed: Option<Timestamp>,
    /// Whether it equals the copy that this run would write.
    pub is_exact: bool,
    pub resource_version: String,
}

impl Helm3Revision {
    pub fn of(record: &Record, resource_version: &str, history: &ReleaseHistory) -> Self {
        Self {
            revision: record.revision,
            status: record.status,
            digest: RevisionDigest::of(record),
            first_deployed: record.first_deployed,
            last_deployed: record.last_deployed,
            is_exact: history.copies.contains(record),
            resource_version: resource_version.to_owned(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lineage {
    /// Helm 3 has nothing but copies, and lacks these revisions.
    Copy {
        lacking: Vec<u32>,
    },
    /// Helm 3 had the last revision, and has since upgraded or uninstalled the release.
    Continued,
    Unrelated,
}

/// `in_helm3` has Helm 3's revisions, oldest first, up to the first that is newer than Helm 2's last.
pub fn trace(history: &ReleaseHistory, in_helm3: &[Helm3Revision]) -> Lineage {
    let newest = &history.newest;
    let counterparts = in_helm3.iter().filter_map(|each| {
        let digest = history.digests.get(&each.revision)?;
        Some(*digest == each.digest)
    });
    let matches: Vec<bool> = counterparts.collect();
    if matches.contains(&false) {
        return Lineage::Unrelated;
    }

    let last = in_helm3
        .iter()
        .find(|each| each.revision == newest.revision);
    if let Some(next) = in_helm3.iter().find(|each| each.revision > newest.revision) {
        // Helm may have pruned the copied revisions, but every later revision keeps the time of the first deployment.
        let follows = newest.first_deployed.is_some()
            && next.first_deployed == newest.first_deployed
            && next.last_deployed > newest.last_deployed;
        return if last.is_some() || follows {
            Lineage::Continued
        } else {
            Lineage::Unrelated
        };
    }
    if !in_helm3.is_empty() && matches.is_empty() {
        return Lineage::Unrelated;
    }
    let is_removed = |status| matches!(status, Status::Uninstalled | Status::Uninstalling);
    if last.is_some_and(|last| is_removed(last.status) && last.status != newest.status) {
        return Lineage::Continued;
    }
    let revisions = history.copies.iter().rev().map(|copy| copy.revision);
    let is_lacking = |revision: &u32| in_helm3.iter().all(|each| each.revision != *revision);
    Lineage::Copy {
        lacking: revisions.filter(is_lacking).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::super::history::tests::{history, revision};
    use super::*;
    use Status::*;

    fn lineage(records: &[Record]) -> Lineage {
        let history = history(&[Superseded, Deployed], 10);
        let in_helm3 = records
            .iter()
            .map(|each| Helm3Revision::of(each, "", &history));
        trace(&history, &in_helm3.collect::<Vec<_>>())
    }

    fn foreign(number: u32) -> Record {
        Record {
            first_deployed: Timestamp::from_second(500).ok(),
            last_deployed: Timestamp::from_second(500).ok(),
            ..revision(number, Deployed)
        }
    }

    #[test]
    fn a_copy_is_known_however_far_it_got() {
        let lacks = |lacking: &[u32]| Lineage::Copy {
            lacking: lacking.into(),
        };
        assert_eq!(lineage(&[]), lacks(&[1, 2]));
        assert_eq!(lineage(&[revision(1, Deployed)]), lacks(&[2]));
        let whole = [revision(1, Superseded), revision(2, Deployed)];
        assert_eq!(lineage(&whole), lacks(&[]));
    }

    #[test]
    fn a_copy_that_helm_3_went_on_with_is_known_even_after_pruning() {
        let upgraded = [revision(2, Superseded), revision(3, Deployed)];
        assert_eq!(lineage(&upgraded), Lineage::Continued);
        assert_eq!(lineage(&[revision(12, Superseded)]), Lineage::Continued);
        assert_eq!(lineage(&[revision(2, Uninstalled)]), Lineage::Continued);
    }

    #[test]
    fn another_release_of_the_name_is_unrelated() {
        assert_eq!(lineage(&[foreign(1)]), Lineage::Unrelated);
        assert_eq!(lineage(&[foreign(7)]), Lineage::Unrelated);
        let forked = [revision(1, Superseded), foreign(2)];
        assert_eq!(lineage(&forked), Lineage::Unrelated);
    }
}
