//! Reading all that a decision rests on. Nothing here writes.

use super::checked::Choices;
use super::found::{Found, hide_database_password};
use super::leftover_bindings::{self, LeftoverBinding};
use super::objects::{Id, Kind, MADE_FOR};
use super::releases::Releases;
use super::spec::Rbac;
use super::wanted::Wanted;
use crate::base::{error, parallel};
use crate::kube::{Cluster, Fault, Query, unless_forbidden};
use crate::manifest::Object;
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};

pub enum Seen {
    Present(Object),
    Absent,
    /// It may not be read, in the server's words.
    Hidden(String),
}

impl Seen {
    pub fn present(&self) -> Option<&Object> {
        match self {
            Self::Present(live) => Some(live),
            Self::Absent | Self::Hidden(_) => None,
        }
    }
}

pub struct Observed {
    pub found: Found,
    pub wanted: Wanted,
    /// What is wanted, and whatever may be left over.
    pub objects: BTreeMap<Id, Seen>,
    /// Read only if Tiller is about to start with a storage that it did not have.
    pub releases: Option<Releases>,
    /// Those of the account that Tiller runs as, if it is to run as another.
    pub leftover_bindings: Vec<LeftoverBinding>,
}

impl Observed {
    pub fn read(cluster: &Cluster, choices: &Choices) -> Result<Self> {
        let home = &choices.namespace;
        let mut found = Found::read(cluster, home)?;
        let takes_over = found.state.is_none() && found.tiller.is_some();
        if takes_over {
            found.has_service = look(cluster, &Id::service(home))?.present().is_some();
        }
        if found.tiller.is_some() || found.state.is_some() || choices.rbac == Some(Rbac::Namespaced)
        {
            found.read_admin_bindings(cluster)?;
        }
        let wanted = Wanted::resolve(choices, &found)?;
        hide_database_password(&wanted.tiller);
        let objects = resources(cluster, home, &found, wanted.ids().cloned().collect())?;
        let mut running = found.tiller.iter();
        let same_storage = running.any(|it| it.storage == wanted.tiller.storage);
        let mut left = BTreeSet::from_iter(found.present_account());
        left.remove(&wanted.tiller.service_account);
        Ok(Self {
            leftover_bindings: leftover_bindings::find(cluster, home, &left)?,
            releases: (!same_storage)
                .then(|| Releases::read(cluster, home))
                .transpose()?,
            found,
            wanted,
            objects,
        })
    }

    pub fn seen(&self, id: &Id) -> &Seen {
        self.objects.get(id).unwrap_or(&Seen::Absent)
    }

    /// The fields of the Deployment that are tillerman's to remove.
    pub fn claimed(&self) -> Object {
        match (&self.found.state, &self.wanted.inherited) {
            (Some(state), _) => state.deployment.clone(),
            (None, inherited) => {
                serde_json::json!({"spec": inherited.as_ref().map(|it| &it.spec)}).into()
            }
        }
    }
}

/// The objects in `ids`, and all others that may be this Tiller's. The stored list serves a user
/// who may not search the cluster; the search serves when that list has been lost.
pub fn resources(
    cluster: &Cluster,
    home: &str,
    found: &Found,
    mut ids: BTreeSet<Id>,
) -> Result<BTreeMap<Id, Seen>> {
    ids.extend(found.state.iter().flat_map(|state| state.objects.clone()));
    ids.extend([
        Id::deployment(home),
        Id::service(home),
        Id::grant(Kind::ClusterRoleBinding, None, home),
    ]);
    let ours = Query::labelled(format!("{MADE_FOR}={home}")).metadata_only();
    for (kind, within) in [
        (Kind::ServiceAccount, Some(home)),
        (Kind::Secret, Some(home)),
        (Kind::Role, None),
        (Kind::RoleBinding, None),
    ] {
        let listed = unless_forbidden(cluster.list(&kind.resource(), within, &ours))?;
        let listed = listed.iter().flatten();
        ids.extend(listed.map(|it| Id::new(kind, it.namespace(), it.name())));
    }
    let ids = Vec::from_iter(ids);
    let seen = parallel::map(&ids, 4, |id| look(cluster, id));
    let pairs = ids.into_iter().zip(seen);
    pairs.map(|(id, seen)| Ok((id, seen?))).collect()
}

fn look(cluster: &Cluster, id: &Id) -> Result<Seen> {
    match cluster.get(&id.kind.resource(), id.home(), &id.name) {
        Ok(live) => Ok(live.map_or(Seen::Absent, Seen::Present)),
        Err(error) if Fault::of(&error) == Some(Fault::Forbidden) => {
            Ok(Seen::Hidden(error::cause(&error)))
        }
        Err(error) => Err(error),
    }
}
