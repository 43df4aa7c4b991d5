//! The bindings that others made for a service account that Tiller stops using. tillerman never
//! deletes them, and whoever may start a pod in Tiller's namespace can go on using their rights.

use super::objects::{self, ObjectKind};
use super::rights;
use crate::kube::{Cluster, Query, unless_forbidden};
use crate::manifest::{Object, object};
use anyhow::Result;
use std::collections::BTreeSet;

pub struct LeftoverBinding {
    /// With its `apiVersion` and `kind`.
    pub binding: Object,
    /// `NAMESPACE/NAME`
    account: String,
}

/// The bindings that name one of these accounts in Tiller's namespace, as far as this user may look.
pub fn find(
    cluster: &Cluster,
    namespace: &str,
    accounts: &BTreeSet<String>,
) -> Result<Vec<LeftoverBinding>> {
    if accounts.is_empty() {
        return Ok(Vec::new());
    }
    let account_in = |binding: &Object| {
        let mut accounts = accounts.iter();
        accounts.find(|account| rights::names_account(binding, namespace, account))
    };
    let is_leftover =
        |binding: &Object| account_in(binding).is_some() && !objects::is_ours(binding, namespace);
    let mut current = Vec::new();
    for resource in
        [ObjectKind::ClusterRoleBinding, ObjectKind::RoleBinding].map(ObjectKind::resource)
    {
        let list = |within| {
            let pick = |binding| Some(binding).filter(is_leftover);
            unless_forbidden(cluster.list_picking(&resource, within, &Query::default(), pick))
        };
        let bindings = match list(None)? {
            None if resource.namespaced => list(Some(namespace))?,
            everywhere => everywhere,
        };
        for mut binding in bindings.into_iter().flatten() {
            binding["apiVersion"] = resource.api_version.as_ref().into();
            binding["kind"] = resource.kind.as_ref().into();
            let account = account_in(&binding).map(|name| format!("{namespace}/{name}"));
            current.extend(account.map(|account| LeftoverBinding { binding, account }));
        }
    }
    Ok(current)
}

impl LeftoverBinding {
    pub fn warning(&self) -> String {
        format!("{}: {}", self.cause(), self.remedy())
    }

    pub fn cause(&self) -> String {
        let binding = &self.binding;
        let place = binding
            .namespace()
            .map(|namespace| format!(" in {namespace}"));
        format!(
            "the {} {} stays{}, and gives the role {} to the account {}, which Tiller leaves behind",
            binding.kind(),
            binding.name(),
            place.unwrap_or_default(),
            object::text(binding, "/roleRef/name"),
            self.account
        )
    }

    pub fn remedy(&self) -> &'static str {
        match object::items(&self.binding, "/subjects") {
            [_] => "delete that binding, unless something else runs as that account",
            _ => {
                "take that account out of the binding's subjects, unless something else runs as it"
            }
        }
    }
}
