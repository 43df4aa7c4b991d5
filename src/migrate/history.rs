//! From Tiller's revisions of one release to the history that Helm 3 and 4 get. Pure.

use super::revision_digest::RevisionDigest;
use crate::base::error;
use crate::helm::records::{Record, Status};
use crate::manifest::removed_apis::{self, Removed, Served};
use anyhow::Result;
use std::collections::BTreeMap;

/// Takes a release's revisions, newest first, and holds on to those that are copied.
pub struct Selection {
    most: usize,
    /// Whether a newer revision was deployed or uninstalled, so that no older one can be the deployed one.
    decided: bool,
    history: Option<ReleaseHistory>,
}

#[derive(Default)]
pub struct ReleaseHistory {
    /// The last revision, as Tiller has it.
    pub newest: Record,
    /// Newest first. At most one is deployed, and none is pending.
    pub copies: Vec<Record>,
    /// The digest of every revision, copied or not.
    pub digests: BTreeMap<u32, RevisionDigest>,
    /// How many revisions were in another namespace, and so cannot be copied.
    pub elsewhere: usize,
    /// The APIs that were replaced in the last revision and in the deployed one.
    pub removed: Vec<Removed>,
    /// Revisions whose manifests stay as they are since they cannot be mapped, and why.
    pub unmapped: Vec<(u32, String)>,
}

impl Selection {
    pub fn new(most: usize) -> Self {
        Self {
            most,
            decided: false,
            history: None,
        }
    }

    pub fn offer(&mut self, record: &Record) {
        let history = self.history.get_or_insert_with(|| ReleaseHistory {
            newest: record.clone(),
            ..ReleaseHistory::default()
        });
        history
            .digests
            .insert(record.revision, RevisionDigest::of(record));
        let is_live = record.status == Status::Deployed && !self.decided;
        self.decided |= matches!(record.status, Status::Deployed | Status::Uninstalled);
        // Helm 2 lets a deleted name be used again in another namespace.
        let is_at_home = record.namespace == history.newest.namespace;
        history.elsewhere += usize::from(!is_at_home);
        if is_at_home && (is_live || history.copies.len() < self.most) {
            history.copies.push(settled(record.as_helm3(), is_live));
        }
    }

    pub fn finish(self) -> ReleaseHistory {
        self.history.unwrap_or_default()
    }
}

/// Corrects a copy's status. Helm 3 refuses to upgrade after a pending revision, and Tiller often leaves several
/// deployed.
fn settled(mut record: Record, is_live: bool) -> Record {
    let was = record.status;
    if was == Status::Deployed && !is_live {
        record.status = Status::Superseded;
    } else if was.is_pending() || was == Status::Unknown {
        record.status = Status::Failed;
        record.description = format!("{} (left {was} by Helm 2)", record.description);
    }
    record
}

impl ReleaseHistory {
    pub fn namespace(&self) -> &str {
        &self.newest.namespace
    }

    pub fn deployed(&self) -> Option<&Record> {
        let mut copies = self.copies.iter();
        copies.find(|copy| copy.status == Status::Deployed)
    }

    /// Moves every revision's objects and hooks to APIs that the cluster serves, so that Helm can
    /// upgrade from it, roll back to it and uninstall it.
    pub fn map_apis(&mut self, served: Served) {
        for copy in &mut self.copies {
            let is_current =
                copy.revision == self.newest.revision || copy.status == Status::Deployed;
            match map_revision(copy, served) {
                Ok(removed) if is_current => {
                    for each in removed {
                        if !self.removed.contains(&each) {
                            self.removed.push(each);
                        }
                    }
                }
                Ok(_) => {}
                Err(cause) => self.unmapped.push((copy.revision, error::cause(&cause))),
            }
        }
    }
}

fn map_revision(record: &mut Record, served: Served) -> Result<Vec<Removed>> {
    let mut removed = Vec::new();
    let mut map = |manifest: &str| {
        let found = removed_apis::find(manifest, served)?;
        let mapped = (!found.is_empty()).then(|| removed_apis::rewrite(manifest, served));
        removed.extend(found);
        mapped.transpose()
    };
    if let Some(mapped) = map(&record.manifest)? {
        record.manifest = mapped;
    }
    for hook in record.hooks.iter_mut().filter(|h| !h.events.is_empty()) {
        match map(&hook.manifest)? {
            // Helm fails on a hook that has no object, so its events are cleared and it never runs.
            Some(mapped) if mapped.trim().is_empty() => hook.events.clear(),
            Some(mapped) => hook.manifest = mapped,
            None => {}
        }
    }
    Ok(removed)
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::helm::records::{Format, Hook, HookEvent};
    use Status::*;

    pub fn revision(revision: u32, status: Status) -> Record {
        Record {
            format: Format::Helm2,
            name: "web".into(),
            namespace: "shop".into(),
            revision,
            status,
            first_deployed: jiff::Timestamp::from_second(1).ok(),
            last_deployed: jiff::Timestamp::from_second(revision.into()).ok(),
            ..Record::default()
        }
    }

    pub fn history(statuses: &[Status], most: usize) -> ReleaseHistory {
        let records = (1..).zip(statuses).map(|(n, &status)| revision(n, status));
        select(records.collect(), most)
    }

    pub fn select(records: Vec<Record>, most: usize) -> ReleaseHistory {
        let mut selection = Selection::new(most);
        records.iter().rev().for_each(|each| selection.offer(each));
        selection.finish()
    }

    fn copied(history: &ReleaseHistory) -> Vec<(u32, Status)> {
        let copies = history.copies.iter().rev();
        copies.map(|copy| (copy.revision, copy.status)).collect()
    }

    #[test]
    fn the_deployed_revision_survives_the_cap() {
        let history = history(&[Superseded, Deployed, Failed, Failed, Failed], 2);
        assert_eq!(copied(&history), [(2, Deployed), (4, Failed), (5, Failed)]);
        assert_eq!(history.digests.len(), 5);
    }

    #[test]
    fn one_revision_at_most_is_deployed_and_none_is_pending() {
        assert_eq!(
            copied(&history(&[Deployed, Deployed, PendingUpgrade], 10)),
            [(1, Superseded), (2, Deployed), (3, Failed)]
        );
        assert_eq!(
            copied(&history(&[Deployed, Uninstalled], 10)),
            [(1, Superseded), (2, Uninstalled)]
        );
    }

    #[test]
    fn revisions_of_an_earlier_life_in_another_namespace_stay_behind() {
        let mut earlier = revision(1, Uninstalled);
        earlier.namespace = "elsewhere".into();
        let history = select(vec![earlier, revision(2, Deployed)], 10);
        assert_eq!(copied(&history), [(2, Deployed)]);
    }

    #[test]
    fn hooks_are_mapped_and_one_whose_kind_is_gone_never_runs() {
        let hook = |api_version: &str, kind: &str| Hook {
            manifest: format!("apiVersion: {api_version}\nkind: {kind}\nmetadata:\n  name: a\n"),
            events: vec![HookEvent::PreDelete],
            ..Hook::default()
        };
        let mut record = revision(1, Deployed);
        record.hooks = vec![
            hook("rbac.authorization.k8s.io/v1beta1", "Role"),
            hook("policy/v1beta1", "PodSecurityPolicy"),
        ];
        let mut history = select(vec![record], 10);
        history.map_apis(&|api_version, _| api_version.ends_with("/v1"));
        let hooks = &history.copies[0].hooks;
        assert!(hooks[0].manifest.contains("rbac.authorization.k8s.io/v1\n"));
        assert_eq!((hooks[0].events.len(), hooks[1].events.len()), (1, 0));
        assert_eq!(history.removed.len(), 2);
    }
}
