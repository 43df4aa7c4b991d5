//! What the releases of one run share.

use super::backend::{self, ReleaseBackend};
use super::seen::Seen;
use super::spec::{Spec, Target};
use crate::base::parallel::Memo;
use crate::chart::{Chart, Charts};
use crate::helm::Helm;
use crate::helm::records::members::StoredStack;
use crate::helm::release::Client;
use crate::kube::{Capabilities, Cluster};
use crate::protocol::Common;
use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use std::sync::Arc;

pub struct Run<'a> {
    pub cluster: &'a Cluster,
    pub helm: &'a Helm,
    pub backend: Box<dyn ReleaseBackend + 'a>,
    pub show_values: bool,
    pub with_hunks: bool,
    pub with_outputs: bool,
    charts: Charts,
    capabilities: Memo<(), Arc<Capabilities>>,
    stacks: Memo<String, Arc<[StoredStack]>>,
}

impl<'a> Run<'a> {
    pub fn new(cluster: &'a Cluster, helm: &'a Helm, common: &Common) -> Self {
        Self {
            cluster,
            helm,
            backend: backend::choose(cluster, helm),
            show_values: common.show_values,
            with_hunks: common.with_hunks,
            with_outputs: common.with_outputs,
            charts: Charts::default(),
            capabilities: Memo::default(),
            stacks: Memo::default(),
        }
    }

    pub fn client(&self, target: &'a Target) -> Client<'a> {
        target.client(self.helm, self.cluster)
    }

    pub fn see(&self, target: &Target) -> Result<Seen> {
        self.backend
            .see(&[target])?
            .pop()
            .context("the release was not observed")
    }

    pub fn chart(&self, spec: &Spec) -> Result<Arc<Chart>> {
        self.charts
            .load(self.helm, &spec.source, spec.target.timeout)
    }

    pub fn capabilities(&self) -> Result<Arc<Capabilities>> {
        self.capabilities
            .get((), || self.cluster.capabilities().map(Arc::new))
    }

    /// The stacks that may have a member in `namespace`.
    pub fn stacks(&self, namespace: &str) -> Result<Arc<[StoredStack]>> {
        self.stacks.get(namespace.to_owned(), || {
            Ok(StoredStack::all(self.cluster, namespace)?.into())
        })
    }

    /// How far the clock by which Helm dates its hooks is behind the API server's.
    pub fn helm_clock_behind(&self) -> SignedDuration {
        match self.backend.habits().works_remotely {
            true => SignedDuration::ZERO,
            false => self.cluster.now().duration_since(Timestamp::now()),
        }
    }

    /// The API server's address.
    pub fn server(&self) -> String {
        let (authority, prefix) = self.cluster.connection().authority_and_prefix();
        format!("{authority}{prefix}")
    }
}
