//! Helm 2, whose Tiller does the work and keeps the records in its own namespace.

use super::interface::{Habits, ReleaseBackend};
use super::stores::{self, Candidate};
use super::through_helm;
use crate::base::error::{self, failure};
use crate::base::parallel::Memo;
use crate::base::{deadline, text};
use crate::helm::Helm;
use crate::helm::records::Format;
use crate::helm::release::Client;
use crate::helm::tiller_access::TillerAccess;
use crate::kube::{Cluster, unless_forbidden};
use crate::release::seen::{Elsewhere, Seen};
use crate::release::spec::Target;
use crate::tiller::installed::Installed;
use anyhow::Result;
use std::sync::Arc;

pub struct Helm2<'a> {
    cluster: &'a Cluster,
    helm: &'a Helm,
    tillers: Memo<String, Option<Option<Arc<Installed>>>>,
    reached: Memo<TillerAccess, ()>,
}

impl ReleaseBackend for Helm2<'_> {
    fn habits(&self) -> Habits {
        Habits {
            works_remotely: true,
            makes_namespace: true,
            has_crd_hooks: true,
            reinstall_prunes: true,
            leaves_hooks: true,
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
            let mut seen = match self.choose(target, &readable, readable.len() == own.len())? {
                Some((store, listing)) => stores::open(cluster, target, store, listing, &readable)?,
                None => {
                    self.reach(target)?;
                    through_helm::see(cluster, &self.client(target), target)?
                }
            };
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
        self.reached.get(target.tiller.clone(), || {
            let TillerAccess {
                namespace,
                host,
                tls,
                ..
            } = &target.tiller;
            if let Some(tiller) = self.tiller(namespace)?.filter(|_| host.is_none()) {
                if !tiller.ready {
                    let faults = text::some_of(tiller.faults(), 5);
                    return Err(failure(
                        format!("Tiller in {namespace} is not ready: {faults}"),
                        "`tillerman tiller apply` repairs it or says why it cannot",
                    ));
                }
                if tiller.tls != tls.is_some() {
                    let (state, remedy) = if tiller.tls {
                        ("demands TLS", "give `tiller_tls`")
                    } else {
                        ("has no TLS", "drop `tiller_tls`")
                    };
                    return Err(failure(format!("Tiller in {namespace} {state}"), remedy));
                }
                if let Some(version) = &tiller.version {
                    self.client(target).check_tiller_version(version)?;
                }
            }
            self.client(target).check_tiller()
        })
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
            tillers: Memo::default(),
            reached: Memo::default(),
        }
    }

    fn client<'t>(&'t self, target: &'t Target) -> Client<'t> {
        target.client(self.helm, self.cluster)
    }

    /// Tiller's Deployment, if there is one and we may look.
    fn tiller(&self, namespace: &str) -> Result<Option<Arc<Installed>>> {
        let look = || {
            unless_forbidden(
                Installed::find(self.cluster, namespace).map(|found| found.map(Arc::new)),
            )
        };
        Ok(self.tillers.get(namespace.to_owned(), look)?.flatten())
    }

    /// The store that holds the release or would hold it. `None` if that may be one we cannot read.
    fn choose<'c>(
        &self,
        target: &Target,
        readable: &[Candidate<'c>],
        all_readable: bool,
    ) -> Result<Option<Candidate<'c>>> {
        let configured = self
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
        if let Some(tiller) = self.tiller(namespace)? {
            seen.warnings.extend(
                tiller
                    .faults()
                    .into_iter()
                    .map(|fault| format!("Tiller in {namespace}: {fault}")),
            );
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
