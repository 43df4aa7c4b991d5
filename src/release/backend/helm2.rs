//! Helm 2, whose Tiller does the work and keeps the records in its own namespace.

use super::interface::{Habits, ReleaseBackend};
use super::stores::{self, Candidate};
use super::tiller_link::TillerLink;
use super::{described_marker, through_helm};
use crate::base::deadline;
use crate::base::error::{self, failure};
use crate::helm::Helm;
use crate::helm::records::Format;
use crate::helm::records::marker::Marker;
use crate::helm::release::Client;
use crate::kube::{Cluster, unless_forbidden};
use crate::release::applied::fingerprint;
use crate::release::seen::{Elsewhere, Seen};
use crate::release::spec::Target;
use crate::tiller::serving;
use anyhow::Result;

pub struct Helm2<'a> {
    cluster: &'a Cluster,
    helm: &'a Helm,
    link: TillerLink<'a>,
}

impl ReleaseBackend for Helm2<'_> {
    fn habits(&self) -> Habits {
        Habits {
            works_remotely: true,
            makes_namespace: true,
            has_crd_hooks: true,
            reinstall_prunes: true,
            leaves_hooks: true,
            patches_blindly: true,
            needs_an_object: true,
            describes_marker: true,
        }
    }

    fn see(&self, targets: &[&Target]) -> Result<Vec<Seen>> {
        let cluster = self.cluster;
        let own_stores = |target: &Target| stores::both(Format::Helm2, &target.tiller.namespace);
        let wanted = targets
            .iter()
            .flat_map(|target| own_stores(target).map(|store| (store, target.name.as_str())));
        let listings = stores::read_each(wanted, |store, names| {
            unless_forbidden(stores::list(cluster, store, names))
        })?;
        let mut seen = stores::open_each(targets, |target| {
            let own = own_stores(target);
            let readable =
                Vec::from_iter(own.iter().filter_map(|store| listings.get_key_value(store)));
            let (mut seen, descriptions) =
                match self.choose(target, &readable, readable.len() == own.len())? {
                    Some((store, listing)) => {
                        let seen = stores::open(cluster, target, store, listing, &readable)?;
                        let opened = seen.latest.iter().chain(&seen.earlier_deployed);
                        let descriptions = opened.map(|it| it.record.description.clone()).collect();
                        (seen, descriptions)
                    }
                    None => {
                        self.reach(target)?;
                        through_helm::see(cluster, &self.client(target), target)?
                    }
                };
            read_described_marker(&mut seen, &descriptions)?;
            self.judge_tiller(target, &mut seen)?;
            Ok(seen)
        })?;
        let of_helm3 =
            |target: &Target, _: &Seen| stores::both(Format::Helm3, &target.namespace).into();
        stores::look_elsewhere(cluster, targets, &mut seen, of_helm3, |_, _, _, seen| {
            seen.elsewhere.get_or_insert(Elsewhere::Migrated);
            Ok(())
        })?;
        Ok(seen)
    }

    fn reach(&self, target: &Target) -> Result<()> {
        self.link.reach(&self.client(target))
    }

    /// Only for a Tiller that is known to be this cluster's. One at `tiller_host` may be another.
    fn can_be_bypassed(&self, target: &Target) -> Result<bool> {
        let home = &target.tiller.namespace;
        match target.tiller.host {
            None => serving::belongs_in(self.cluster, home),
            Some(_) => Ok(self
                .link
                .tiller(home)?
                .is_some_and(|it| !it.diagnose().is_empty())),
        }
    }

    /// A rollback to the deployed revision is a new description, with no render and no hook.
    fn store_marker_elsewhere(&self, target: &Target, marker: &Marker) -> Result<bool> {
        let seen = self.see(&[target])?.pop().unwrap_or_default();
        if !described_marker::is_news(marker, seen.marker.as_ref()) {
            return Ok(true);
        }
        if !seen.is_deployed() {
            return Ok(false);
        }
        self.reach(target)?;
        target.say("adding a revision that changes no object, since this user can store the release's owner nowhere else");
        let description = described_marker::describe("Unchanged", marker, &seen)?;
        self.client(target).repeat(seen.revision(), &description)?;
        Ok(true)
    }

    /// With `tiller_host`, nothing ties that Tiller to `tiller_namespace`, so no records there prove
    /// nothing. Returns a warning if Tiller cannot be asked: it may have been removed already.
    fn confirm_absence(&self, target: &Target, seen: &Seen) -> Result<Option<String>> {
        let in_doubt = seen.store.is_some() && seen.latest.is_none();
        let Some(host) = target.tiller.host.as_ref().filter(|_| in_doubt) else {
            return Ok(None);
        };
        match self.client(target).history() {
            Ok(history) if history.is_empty() => return Ok(None),
            Ok(_) => {}
            Err(cause) => {
                deadline::check_interrupt()?;
                return Ok(Some(format!(
                    "Tiller at {host} could not be asked, so the release is gone only if its records belong in {}: {}",
                    target.tiller.namespace,
                    error::cause(&cause)
                )));
            }
        }
        Err(failure(
            format!(
                "Tiller at {host} has this release, and yet the namespace {} has no record of it",
                target.tiller.namespace
            ),
            "set `tiller_namespace` to where that Tiller keeps its records, and check that it serves this cluster",
        ))
    }

    /// Tiller may delete the records where the user may not.
    fn delete_records(&self, target: &Target, seen: &Seen) -> Result<()> {
        if let Some(store) = &seen.store
            && unless_forbidden(stores::delete_records(
                self.cluster,
                store,
                &target.name,
                seen,
            ))?
            .is_some()
        {
            return Ok(());
        }
        self.reach(target)?;
        self.client(target).purge()
    }
}

impl<'a> Helm2<'a> {
    pub fn new(cluster: &'a Cluster, helm: &'a Helm) -> Self {
        Self {
            cluster,
            helm,
            link: TillerLink::new(cluster),
        }
    }

    fn client<'t>(&'t self, target: &'t Target) -> Client<'t> {
        target.client(self.helm, self.cluster)
    }

    /// The store that holds the release or would hold it. `None` if that may be one we cannot read.
    fn choose<'c>(
        &self,
        target: &Target,
        readable: &[Candidate<'c>],
        all_readable: bool,
    ) -> Result<Option<Candidate<'c>>> {
        let configured = self
            .link
            .tiller(&target.tiller.namespace)?
            .map(|tiller| tiller.storage.backend());
        // Such a Tiller keeps its records in a database or in memory.
        if configured == Some(None) {
            return Ok(None);
        }
        let tillers_own = readable
            .iter()
            .find(|(store, _)| Some(store.backend) == configured.flatten());
        let holders: Vec<_> = readable
            .iter()
            .filter(|(_, listing)| !listing.history(&target.name).is_empty())
            .collect();
        let chosen = match holders.as_slice() {
            [] => tillers_own.or(readable.first().filter(|_| all_readable)),
            [only] => Some(*only),
            _ => Some(tillers_own.ok_or_else(|| {
                failure(
                    format!(
                        "{} has records of it in both ConfigMaps and Secrets",
                        target.tiller.namespace
                    ),
                    "Tiller reads only one kind; back up and delete the other",
                )
            })?),
        };
        Ok(chosen.copied())
    }

    fn judge_tiller(&self, target: &Target, seen: &mut Seen) -> Result<()> {
        let namespace = &target.tiller.namespace;
        if let Some(record) = seen
            .record()
            .filter(|record| seen.is_installed() && record.namespace != target.namespace)
        {
            seen.elsewhere = Some(Elsewhere::OtherNamespace(record.namespace.clone()));
        }
        let is_forwarded = target.tiller.host.is_none();
        if let Some(record) = seen
            .record()
            .filter(|it| is_forwarded && it.status.is_pending())
            && let Some(begun) = record.last_deployed.max(record.deleted)
        {
            seen.has_lost_its_tiller =
                serving::has_restarted_since(self.cluster, namespace, begun)?;
        }
        if let Some(tiller) = self.link.tiller(namespace)? {
            seen.refusal = tiller
                .refusal_of(&self.helm.version)
                .filter(|_| is_forwarded);
            seen.warnings.extend(tiller.faults());
            if let Some(backend) = tiller.storage.backend().filter(|backend| {
                seen.is_installed()
                    && seen
                        .store
                        .as_ref()
                        .is_some_and(|store| store.backend != *backend)
            }) {
                seen.elsewhere
                    .get_or_insert(Elsewhere::TillerStorage(backend));
            }
        }
        Ok(())
    }
}

/// `descriptions` are those of the revisions, newest first.
fn read_described_marker(seen: &mut Seen, descriptions: &[String]) -> Result<()> {
    let texts = descriptions.iter().map(String::as_str);
    let Some(mut marker) = described_marker::find(texts, seen)? else {
        return Ok(());
    };
    // A revision's description is written before its fingerprint is known.
    if let Some(deployed) = seen.deployed().map(|stored| &stored.record)
        && let Some(applied) = marker.applied.as_mut().filter(|it| it.record.is_empty())
        && described_marker::find([deployed.description.as_str()].into_iter(), seen)?.is_some()
    {
        applied.record = fingerprint(deployed);
    }
    (seen.marker, seen.is_read_only) = (Some(marker), true);
    Ok(())
}
