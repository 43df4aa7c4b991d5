//! Finds a release's Tiller, and checks that it answers.

use crate::base::deadline::{self, Deadline};
use crate::base::parallel::Memo;
use crate::helm::Helm;
use crate::helm::release::Client;
use crate::helm::tiller_access::TillerAccess;
use crate::kube::{Cluster, unless_forbidden};
use crate::release::spec::Target;
use crate::tiller::installed::Installed;
use crate::tiller::serving::{self, Readiness};
use anyhow::Result;
use std::sync::Arc;

pub struct TillerLink<'a> {
    cluster: &'a Cluster,
    tillers: Memo<String, Option<Arc<Installed>>>,
    reached: Memo<TillerAccess, ()>,
}

impl<'a> TillerLink<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            tillers: Memo::default(),
            reached: Memo::default(),
        }
    }

    /// Returns Tiller's Deployment, if it exists and may be read. A broken one is read again each
    /// time, since it may be being repaired.
    pub fn tiller(&self, namespace: &str) -> Result<Option<Arc<Installed>>> {
        match self
            .tillers
            .get(namespace.to_owned(), || self.look(namespace))?
        {
            Some(tiller) if !tiller.diagnose().is_empty() => self.look(namespace),
            known => Ok(known),
        }
    }

    /// Waits for a Tiller that is starting or restarting, and fails within seconds for any other
    /// cause.
    pub fn reach(&self, client: &Client) -> Result<()> {
        let (access, deadline) = (client.tiller, Deadline::after(client.timeout));
        self.reached.get(access.clone(), || match access.host {
            Some(_) => client.check_tiller(),
            None => self.reach_pod(client, &deadline),
        })?;
        match access.host {
            Some(_) => Ok(()),
            None => serving::wait_until_serving(self.cluster, &access.namespace, &deadline),
        }
    }

    fn reach_pod(&self, client: &Client, deadline: &Deadline) -> Result<()> {
        let (cluster, tiller_namespace) = (self.cluster, &client.tiller.namespace);
        loop {
            serving::wait_until_serving(cluster, tiller_namespace, deadline)?;
            let mismatch = self.look(tiller_namespace)?.and_then(|tiller| {
                let tls = tiller.tls_mismatch(client.tiller.tls.is_some());
                tls.or_else(|| tiller.refusal_of(&client.helm.version))
            });
            if let Some(fault) = mismatch {
                return Err(fault.into_error());
            }
            let pods = serving::processes(cluster, tiller_namespace)?;
            let Err(error) = client.check_tiller() else {
                return Ok(());
            };
            deadline::check_interrupt()?;
            // A pod that has just died is still reported as ready for a moment, so the pods are
            // checked again after a failure.
            let is_restarting = serving::readiness(cluster, tiller_namespace)?
                != Readiness::Serving
                || serving::processes(cluster, tiller_namespace)? != pods;
            if !is_restarting || deadline.passed() {
                return Err(error);
            }
        }
    }

    fn look(&self, namespace: &str) -> Result<Option<Arc<Installed>>> {
        let found = unless_forbidden(Installed::find(self.cluster, namespace))?;
        Ok(found.flatten().map(Arc::new))
    }
}

/// Helm 2, and the Tillers that it has reached.
pub struct Helm2<'a> {
    pub cluster: &'a Cluster,
    pub helm: &'a Helm,
    pub link: TillerLink<'a>,
}

impl Helm2<'_> {
    pub fn client<'t>(&'t self, target: &'t Target) -> Client<'t> {
        target.client(self.helm, self.cluster)
    }

    /// Returns a client whose Tiller answers, and fails within seconds if there is none.
    pub fn reach<'t>(&'t self, target: &'t Target) -> Result<Client<'t>> {
        let client = self.client(target);
        self.link.reach(&client).map(|()| client)
    }

    /// Whether tillerman may do Tiller's work itself. That needs a Tiller that is known to serve
    /// this cluster, which one at `tiller_host` may not.
    pub fn can_be_bypassed(&self, target: &Target) -> Result<bool> {
        let tiller_namespace = &target.tiller.namespace;
        match target.tiller.host {
            None => serving::belongs_in(self.cluster, tiller_namespace),
            Some(_) => Ok(self
                .link
                .tiller(tiller_namespace)?
                .is_some_and(|tiller| !tiller.diagnose().is_empty())),
        }
    }
}
