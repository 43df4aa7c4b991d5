//! The Tiller that is there, and tillerman's note about it.

use crate::helm::records::marker::Declarer;

use super::installed::launch::Launch;
use super::installed::{self, Installed};
use super::objects::{Id, Kind};
use super::state::{self, State};
use super::{deployment, rights};
use crate::base::secret;
use crate::kube::{Cluster, Query, Resource, unless_forbidden};
use crate::manifest::Object;
use anyhow::Result;

/// What is needed to know what is wanted.
pub struct Found {
    pub namespace: String,
    pub tiller: Option<Installed>,
    pub state: Option<State>,
    /// The ConfigMap that holds `state`.
    pub note: Option<Object>,
    /// Read only for a Tiller that is taken over.
    pub has_service: bool,
    /// The ClusterRoleBindings to `cluster-admin`, where they matter and may be read.
    pub admin_bindings: Vec<Object>,
}

impl Found {
    pub fn read(cluster: &Cluster, home: &str) -> Result<Self> {
        let tiller = Installed::find(cluster, home)?;
        tiller.iter().for_each(hide_database_password);
        let note = cluster.get(&Resource::CONFIG_MAP, home, state::NAME)?;
        Ok(Self {
            namespace: home.to_owned(),
            tiller,
            state: note.as_ref().map(State::read).transpose()?,
            note,
            has_service: false,
            admin_bindings: Vec::new(),
        })
    }

    pub fn declarers(&self) -> Vec<Declarer> {
        self.state.iter().flat_map(State::all_declarers).collect()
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
    pub fn foreign_admin_bindings(&self, home: &str, account: &str) -> impl Iterator<Item = &str> {
        let own = Id::grant(Kind::ClusterRoleBinding, None, home).name;
        let bindings = self.admin_bindings.iter();
        bindings
            .filter(move |binding| rights::covers_account(binding, home, account))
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
