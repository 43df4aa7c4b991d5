//! What the fields that a request leaves out stand for.

use super::found::Found;
use super::installed::{Account, Installed};
use super::objects::{Id, Kind};
use super::spec::Rbac;
use super::state::{Inherited, State};
use super::users::Subject;
use super::{deployment, rights};
use crate::manifest::Object;
use std::collections::BTreeSet;

pub struct Baseline {
    pub inherited: Option<Inherited>,
    pub deployment: Object,
    pub rbac: Rbac,
    pub namespaces: BTreeSet<String>,
    pub users: BTreeSet<Subject>,
    pub has_service: bool,
    /// Whether an earlier request gave `tls`. Its key is not stored, so the Secret can only be left alone.
    pub has_tls_secret: bool,
}

impl Baseline {
    /// The defaults, or what the Tiller had when it was taken over.
    pub fn original(home: &str, found: &Found) -> Self {
        let inherited = match (&found.state, &found.tiller) {
            (Some(state), _) => state.inherited.clone(),
            (None, Some(tiller)) => Some(inherit(tiller, found)),
            (None, None) => None,
        };
        let (spec, rbac, has_service) = match &inherited {
            Some(had) => (had.spec.clone(), had.rbac, had.service),
            None => (deployment::default_spec(home), Rbac::ClusterAdmin, false),
        };
        Self {
            inherited,
            deployment: deployment::with_spec(home, &spec),
            rbac,
            namespaces: BTreeSet::new(),
            users: BTreeSet::new(),
            has_service,
            has_tls_secret: false,
        }
    }

    /// What the last apply wanted. If it stopped between two kinds of rights, the narrower holds.
    pub fn last_applied(home: &str, state: &State) -> Self {
        let is_grant = |id: &&Id| **id == Id::grant(Kind::Role, Some(id.home()), home);
        let grants = state.objects.iter().filter(is_grant);
        let namespaces = BTreeSet::from_iter(grants.map(|id| id.home().to_owned()));
        let has = |id| state.objects.contains(&id);
        Self {
            inherited: state.inherited.clone(),
            deployment: deployment::unstamped(&state.deployment),
            rbac: match has(Id::grant(Kind::ClusterRoleBinding, None, home)) {
                _ if !namespaces.is_empty() => Rbac::Namespaced,
                true => Rbac::ClusterAdmin,
                false => Rbac::None,
            },
            namespaces,
            users: state.users.clone(),
            has_service: has(Id::service(home)),
            has_tls_secret: has(Id::tls_secret(home)),
        }
    }
}

/// Rights are inherited only where they are plain to see. Any others stay with whoever gave them.
fn inherit(tiller: &Installed, found: &Found) -> Inherited {
    let is_admin = found
        .admin_bindings
        .iter()
        .any(|binding| rights::names_account(binding, &tiller.namespace, &tiller.service_account));
    Inherited {
        spec: deployment::inherited_spec(&tiller.deployment),
        rbac: match is_admin {
            true => Rbac::ClusterAdmin,
            false => Rbac::None,
        },
        service: found.has_service,
        account_uid: match &tiller.account {
            Account::Sound { uid } => Some(uid.clone()),
            _ => None,
        },
    }
}
