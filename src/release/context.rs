//! What the releases of one run share.

use super::spec::{Spec, Target};
use crate::base::error::failure;
use crate::base::parallel::Memo;
use crate::base::text;
use crate::chart::{Chart, Charts};
use crate::helm::Helm;
use crate::helm::release::Client;
use crate::helm::tiller::TillerAccess;
use crate::kube::{Capabilities, Cluster, unless_forbidden};
use crate::tiller::installed::Installed;
use anyhow::Result;
use std::sync::Arc;

pub struct Run<'a> {
    pub cluster: &'a Cluster,
    pub helm: &'a Helm,
    pub show_values: bool,
    charts: Charts,
    capabilities: Memo<(), Arc<Capabilities>>,
    tillers: Memo<String, Option<Option<Arc<Installed>>>>,
    reached: Memo<TillerAccess, ()>,
    namespaces: Memo<String, bool>,
}

impl<'a> Run<'a> {
    pub fn new(cluster: &'a Cluster, helm: &'a Helm, show_values: bool) -> Self {
        Self {
            cluster,
            helm,
            show_values,
            charts: Charts::default(),
            capabilities: Memo::default(),
            tillers: Memo::default(),
            reached: Memo::default(),
            namespaces: Memo::default(),
        }
    }

    pub fn client(&self, target: &'a Target) -> Client<'a> {
        Client {
            helm: self.helm,
            kubeconfig: &self.cluster.connection().kubeconfig,
            name: &target.name,
            namespace: &target.namespace,
            driver: target.driver.word(),
            tiller: &target.tiller,
            timeout: target.timeout,
            no_hooks: target.no_hooks,
            client_side: false,
        }
    }

    pub fn chart(&self, spec: &Spec) -> Result<Arc<Chart>> {
        self.charts
            .load(self.helm, &spec.source, spec.target.timeout)
    }

    pub fn capabilities(&self) -> Result<Arc<Capabilities>> {
        self.capabilities
            .get((), || self.cluster.capabilities().map(Arc::new))
    }

    pub fn ensure_namespace(&self, name: &str) -> Result<()> {
        self.namespaces
            .get(name.to_owned(), || self.cluster.ensure_namespace(name))
            .map(drop)
    }

    /// Tiller's Deployment, if there is one and we may look.
    pub fn tiller(&self, namespace: &str) -> Result<Option<Arc<Installed>>> {
        let look = || {
            unless_forbidden(
                Installed::find(self.cluster, namespace).map(|found| found.map(Arc::new)),
            )
        };
        Ok(self.tillers.get(namespace.to_owned(), look)?.flatten())
    }

    /// Fails in seconds if this release's Helm needs a Tiller that will not answer.
    pub fn reach_tiller(&self, target: &Target) -> Result<()> {
        if !self.helm.uses_tiller() {
            return Ok(());
        }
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
                        "`tillerman tiller apply` mends it or says why it cannot",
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
}
