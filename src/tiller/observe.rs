//! Reading all that a decision rests on. Nothing here writes.

use super::checked::TillerSettings;
use super::current::{CurrentTiller, hide_database_password};
use super::leftover_bindings::{self, LeftoverBinding};
use super::objects::{MADE_FOR, ObjectKind, ObjectRef};
use super::releases::TillerReleases;
use super::spec::Rbac;
use super::wanted::WantedTiller;
use crate::base::{error, parallel};
use crate::kube::{Cluster, Fault, Query, unless_forbidden};
use crate::manifest::Object;
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};

pub enum Lookup {
    Present(Object),
    Absent,
    /// This user may not read the object. The text is the API server's message.
    Forbidden(String),
}

impl Lookup {
    pub fn present(&self) -> Option<&Object> {
        match self {
            Self::Present(live) => Some(live),
            Self::Absent | Self::Forbidden(_) => None,
        }
    }
}

pub struct TillerObservation {
    pub current: CurrentTiller,
    pub wanted: WantedTiller,
    /// The wanted objects, and those that may be left over from earlier applies.
    pub objects: BTreeMap<ObjectRef, Lookup>,
    /// Read only if Tiller is about to start with a storage that it did not have.
    pub releases: Option<TillerReleases>,
    /// The bindings of Tiller's present service account, if it is to move to another.
    pub leftover_bindings: Vec<LeftoverBinding>,
}

impl TillerObservation {
    pub fn read(cluster: &Cluster, settings: &TillerSettings) -> Result<Self> {
        let namespace = &settings.namespace;
        let mut current = CurrentTiller::read(cluster, namespace)?;
        let takes_over = current.state.is_none() && current.tiller.is_some();
        if takes_over {
            current.has_service = look_up(cluster, &ObjectRef::service(namespace))?
                .present()
                .is_some();
        }
        if current.tiller.is_some()
            || current.state.is_some()
            || settings.rbac == Some(Rbac::Namespaced)
        {
            current.read_admin_bindings(cluster)?;
        }
        let wanted = WantedTiller::resolve(settings, &current)?;
        hide_database_password(&wanted.tiller);
        let objects = resources(
            cluster,
            namespace,
            &current,
            wanted.ids().cloned().collect(),
        )?;
        let mut running = current.tiller.iter();
        let same_storage = running.any(|it| it.storage == wanted.tiller.storage);
        let mut left = BTreeSet::from_iter(current.present_account());
        left.remove(&wanted.tiller.service_account);
        Ok(Self {
            leftover_bindings: leftover_bindings::find(cluster, namespace, &left)?,
            releases: (!same_storage)
                .then(|| TillerReleases::read(cluster, namespace))
                .transpose()?,
            current,
            wanted,
            objects,
        })
    }

    pub fn lookup(&self, id: &ObjectRef) -> &Lookup {
        self.objects.get(id).unwrap_or(&Lookup::Absent)
    }

    /// The fields of the Deployment that tillerman has set or inherited, and so may remove.
    pub fn owned_fields(&self) -> Object {
        match (&self.current.state, &self.wanted.inherited) {
            (Some(state), _) => state.deployment.clone(),
            (None, inherited) => {
                serde_json::json!({"spec": inherited.as_ref().map(|it| &it.spec)}).into()
            }
        }
    }
}

/// Reads the objects in `ids`, and all others that may be this Tiller's. Those come from the stored state, since
/// the user may not be allowed to list them, and from a search by label, since the state may have been lost.
pub fn resources(
    cluster: &Cluster,
    namespace: &str,
    current: &CurrentTiller,
    mut ids: BTreeSet<ObjectRef>,
) -> Result<BTreeMap<ObjectRef, Lookup>> {
    ids.extend(current.state.iter().flat_map(|state| state.objects.clone()));
    ids.extend([
        ObjectRef::deployment(namespace),
        ObjectRef::service(namespace),
        ObjectRef::grant(ObjectKind::ClusterRoleBinding, None, namespace),
    ]);
    let ours = Query::labelled(format!("{MADE_FOR}={namespace}")).metadata_only();
    for (kind, within) in [
        (ObjectKind::ServiceAccount, Some(namespace)),
        (ObjectKind::Secret, Some(namespace)),
        (ObjectKind::Role, None),
        (ObjectKind::RoleBinding, None),
    ] {
        let listed = unless_forbidden(cluster.list(&kind.resource(), within, &ours))?;
        let listed = listed.iter().flatten();
        ids.extend(listed.map(|it| ObjectRef::new(kind, it.namespace(), it.name())));
    }
    let ids = Vec::from_iter(ids);
    let lookup = parallel::map(&ids, 4, |id| look_up(cluster, id));
    let pairs = ids.into_iter().zip(lookup);
    pairs.map(|(id, lookup)| Ok((id, lookup?))).collect()
}

fn look_up(cluster: &Cluster, id: &ObjectRef) -> Result<Lookup> {
    match cluster.get(&id.kind.resource(), id.namespace_or_empty(), &id.name) {
        Ok(live) => Ok(live.map_or(Lookup::Absent, Lookup::Present)),
        Err(error) if Fault::of(&error) == Some(Fault::Forbidden) => {
            Ok(Lookup::Forbidden(error::cause(&error)))
        }
        Err(error) => Err(error),
    }
}
