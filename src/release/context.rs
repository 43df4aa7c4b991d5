//! What the releases of one run share.

use super::deployer::Deployer;
use super::helm2;
use super::helm3::Helm3;
use super::history::History;
use super::spec::{Spec, Target};
use crate::base::parallel::Memo;
use crate::chart::{Chart, Charts};
use crate::helm::Helm;
use crate::kube::{Capabilities, Cluster};
use crate::ownership::stack_lists::StoredStack;
use crate::protocol::Common;
use anyhow::{Context, Result};
use std::sync::Arc;

pub struct Run<'a> {
    pub cluster: &'a Cluster,
    pub helm: &'a Helm,
    pub deployer: Box<dyn Deployer + 'a>,
    pub display: Display,
    pub charts: Arc<Charts>,
    capabilities: Memo<(), Arc<Capabilities>>,
    stacks: Memo<String, Arc<[StoredStack]>>,
}

/// What the answer is to show.
#[derive(Clone, Copy, Default)]
pub struct Display {
    pub show_values: bool,
    pub with_hunks: bool,
    pub with_outputs: bool,
}

impl<'a> Run<'a> {
    pub fn new(cluster: &'a Cluster, helm: &'a Helm, common: &Common) -> Self {
        Self {
            cluster,
            helm,
            deployer: helm2::deployer(cluster, helm)
                .unwrap_or_else(|| Box::new(Helm3::new(cluster, helm))),
            display: Display {
                show_values: common.show_values,
                with_hunks: common.with_hunks,
                with_outputs: common.with_outputs,
            },
            charts: Arc::default(),
            capabilities: Memo::default(),
            stacks: Memo::default(),
        }
    }

    pub fn history(&self, target: &Target) -> Result<History> {
        self.deployer
            .histories(&[target])?
            .pop()
            .context("the release was not observed")
    }

    /// Whether another run has changed the release since `before` was read, or is at work on it.
    pub fn was_overtaken(&self, target: &Target, before: &History) -> Result<bool> {
        let now = self.history(target)?;
        Ok(!now.has_same_records(before) || now.marker_location.is_leased(self.cluster.now()))
    }

    pub fn chart(&self, spec: &Spec) -> Result<Arc<Chart>> {
        self.charts
            .load(self.helm, &spec.source, spec.target.timeout)
    }

    pub fn capabilities(&self) -> Result<Arc<Capabilities>> {
        self.capabilities
            .get((), || self.cluster.capabilities().map(Arc::new))
    }

    /// Returns the stacks that may have a member in `namespace`.
    pub fn stacks(&self, namespace: &str) -> Result<Arc<[StoredStack]>> {
        self.stacks.get(namespace.to_owned(), || {
            Ok(StoredStack::all(self.cluster, namespace)?.into())
        })
    }
}
