//! The values of the fields that a request leaves out.

use super::current::CurrentTiller;
use super::installed::{AccountStatus, Installed};
use super::objects::{ObjectKind, ObjectRef};
use super::spec::Rbac;
use super::state::{Inherited, TillerState};
use super::users::RbacSubject;
use super::{deployment, rights};
use crate::manifest::Object;
use std::collections::BTreeSet;

pub struct Baseline {
    pub inherited: Option<Inherited>,
    pub deployment: Object,
    pub rbac: Rbac,
    pub namespaces: BTreeSet<String>,
    pub users: BTreeSet<RbacSubject>,
    pub has_service: bool,
    /// Whether an earlier request gave `tls`. Its key is not stored, so the Secret can only be left alone.
    pub has_tls_secret: bool,
}

impl Baseline {
    /// The defaults, or what the Tiller had when it was taken over.
    pub fn original(namespace: &str, current: &CurrentTiller) -> Self {
        let inherited = match (&current.state, &current.tiller) {
            (Some(state), _) => state.inherited.clone(),
            (None, Some(tiller)) => Some(inherit(tiller, current)),
            (None, None) => None,
        };
        let (spec, rbac, has_service) = match &inherited {
            Some(had) => (had.spec.clone(), had.rbac, had.service),
            None => (
                deployment::default_spec(namespace),
                Rbac::ClusterAdmin,
                false,
            ),
        };
        Self {
            inherited,
            deployment: deployment::with_spec(namespace, &spec),
            rbac,
            namespaces: BTreeSet::new(),
            users: BTreeSet::new(),
            has_service,
            has_tls_secret: false,
        }
    }

    /// What the last apply wanted. If it stopped while changing `rbac`, the narrower rights count.
    pub fn last_applied(namespace: &str, state: &TillerState) -> Self {
        let is_grant = |id: &&ObjectRef| {
            **id == ObjectRef::grant(ObjectKind::Role, Some(id.namespace_or_empty()), namespace)
        };
        let grants = state.objects.iter().filter(is_grant);
        let namespaces = BTreeSet::from_iter(grants.map(|id| id.namespace_or_empty().to_owned()));
        let has = |id| state.objects.contains(&id);
        Self {
            inherited: state.inherited.clone(),
            deployment: deployment::without_restart_annotations(&state.deployment),
            rbac: match has(ObjectRef::grant(
                ObjectKind::ClusterRoleBinding,
                None,
                namespace,
            )) {
                _ if !namespaces.is_empty() => Rbac::Namespaced,
                true => Rbac::ClusterAdmin,
                false => Rbac::None,
            },
            namespaces,
            users: state.users.clone(),
            has_service: has(ObjectRef::service(namespace)),
            has_tls_secret: has(ObjectRef::tls_secret(namespace)),
        }
    }
}

/// Of the rights, only a binding of the account to `cluster-admin` is inherited. tillerman does not manage any others.
fn inherit(tiller: &Installed, current: &CurrentTiller) -> Inherited {
    let is_admin = current
        .admin_bindings
        .iter()
        .any(|binding| rights::names_account(binding, &tiller.namespace, &tiller.service_account));
    Inherited {
        spec: deployment::inherited_spec(&tiller.deployment),
        rbac: match is_admin {
            true => Rbac::ClusterAdmin,
            false => Rbac::None,
        },
        service: current.has_service,
        account_uid: match &tiller.account {
            AccountStatus::Sound { uid } => Some(uid.clone()),
            _ => None,
        },
    }
}
