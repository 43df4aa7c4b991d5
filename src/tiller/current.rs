//! The Tiller that is in the cluster, and the state that tillerman has stored for it.

use crate::ownership::marker::Declarer;

use super::installed::launch::Launch;
use super::installed::{self, Installed};
use super::objects::{ObjectKind, ObjectRef};
use super::state::{self, TillerState};
use super::{deployment, rights};
use crate::base::secret;
use crate::kube::{Cluster, Query, Resource, unless_forbidden};
use crate::manifest::Object;
use anyhow::Result;

/// This is read first, since the fields that a request leaves out depend on it.
pub struct CurrentTiller {
    pub namespace: String,
    pub tiller: Option<Installed>,
    pub state: Option<TillerState>,
    /// The ConfigMap that holds `state`.
    pub state_object: Option<Object>,
    /// Whether its Service exists. This is read only for a Tiller that is taken over.
    pub has_service: bool,
    /// The ClusterRoleBindings to `cluster-admin`, where they matter and may be read.
    pub admin_bindings: Vec<Object>,
}

impl CurrentTiller {
    pub fn read(cluster: &Cluster, namespace: &str) -> Result<Self> {
        let tiller = Installed::find(cluster, namespace)?;
        tiller.iter().for_each(hide_database_password);
        let state_object = cluster.get(&Resource::CONFIG_MAP, namespace, state::NAME)?;
        Ok(Self {
            namespace: namespace.to_owned(),
            tiller,
            state: state_object.as_ref().map(TillerState::read).transpose()?,
            state_object,
            has_service: false,
            admin_bindings: Vec::new(),
        })
    }

    pub fn declarers(&self) -> Vec<Declarer> {
        self.state
            .iter()
            .flat_map(TillerState::all_declarers)
            .collect()
    }

    /// The service account of Tiller's Deployment, or of the last apply if that has been deleted.
    pub fn present_account(&self) -> Option<String> {
        let running = self.tiller.as_ref().map(|tiller| &tiller.deployment);
        let deployment = running.or(self.state.as_ref().map(|state| &state.deployment))?;
        Some(installed::account_of(deployment::pod(deployment)).to_owned())
    }

    pub fn read_admin_bindings(&mut self, cluster: &Cluster) -> Result<()> {
        let all = cluster.list(&Resource::CLUSTER_ROLE_BINDING, None, &Query::default());
        self.admin_bindings = unless_forbidden(all)?.unwrap_or_default();
        self.admin_bindings.retain(rights::is_to_cluster_admin);
        Ok(())
    }

    /// The names of others' bindings that make this account a cluster-admin.
    pub fn foreign_admin_bindings(
        &self,
        namespace: &str,
        account: &str,
    ) -> impl Iterator<Item = &str> {
        let own = ObjectRef::grant(ObjectKind::ClusterRoleBinding, None, namespace).name;
        let bindings = self.admin_bindings.iter();
        bindings
            .filter(move |binding| rights::covers_account(binding, namespace, account))
            .map(Object::name)
            .filter(move |name| *name != own)
    }
}

pub fn hide_database_password(tiller: &Installed) {
    let launch = Launch::of(deployment::pod(&tiller.deployment));
    if let Some(address) = launch.flag("sql-connection-string") {
        secret::register(address);
    }
}
