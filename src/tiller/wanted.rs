//! Everything that should exist for a Tiller: the request, completed by defaults or by inheritance.

use super::checked::Choices;
use super::installed::{Account, Installed};
use super::objects::{self, Id, Kind, Object};
use super::observe::Found;
use super::spec::{Listen, Rbac};
use super::state::Inherited;
use super::{deployment, rights};
use crate::base::digest::Digest;
use anyhow::Result;

pub struct Wanted {
    pub inherited: Option<Inherited>,
    pub rbac: Rbac,
    /// How the wanted Deployment reads, `patch` included.
    pub tiller: Installed,
    /// All but the Deployment.
    pub objects: Vec<Object>,
    /// Whether a Service must go even if tillerman did not make it.
    pub forbids_service: bool,
}

impl Wanted {
    pub fn resolve(choices: &Choices, found: &Found) -> Result<Self> {
        let home = choices.namespace.as_str();
        let inherited = match (&found.state, &found.tiller) {
            (Some(state), _) => state.inherited.clone(),
            (None, Some(tiller)) => Some(inherit(tiller, found)),
            (None, None) => None,
        };
        let (base, rbac, had_service) = match &inherited {
            Some(had) => (had.spec.clone(), had.rbac, had.service),
            None => (deployment::default_spec(home), Rbac::ClusterAdmin, false),
        };
        let rbac = choices.rbac.unwrap_or(rbac);
        let tiller = Installed::read(deployment::render(choices, &base)?);
        let account = tiller.service_account.as_str();

        let mut all = vec![objects::namespace(home), objects::account(home, account)];
        match rbac {
            // Inherited rights need no second binding for as long as the first one lasts.
            Rbac::ClusterAdmin
                if choices.rbac.is_none()
                    && inherited.is_some()
                    && found.foreign_admin_bindings(home, account).next().is_some() => {}
            Rbac::ClusterAdmin => all.push(objects::cluster_admin(home, account)),
            Rbac::Namespaced => {
                all.extend(objects::namespace_admin(home, home, account));
                for other in choices.namespaces.iter().filter(|other| *other != home) {
                    all.push(objects::namespace(other));
                    all.extend(objects::namespace_admin(other, home, account));
                }
            }
            Rbac::None => {}
        }
        all.extend(choices.tls.iter().map(|tls| objects::tls_secret(home, tls)));
        match choices.listen {
            Some(Listen::Cluster) => all.push(objects::service(home)),
            None if had_service => all.push(objects::service(home).only_if_missing()),
            _ => {}
        }
        Ok(Self {
            inherited,
            rbac,
            tiller,
            objects: all,
            forbids_service: choices.listen == Some(Listen::Localhost),
        })
    }

    pub fn ids(&self) -> impl Iterator<Item = &Id> {
        self.objects.iter().map(|object| &object.id)
    }

    /// It is stored, so the key is no part of it. A new key comes with a new certificate.
    pub fn digest(&self) -> String {
        let mut digest = Digest::default();
        digest.add(self.tiller.deployment.to_string());
        digest.add(format!("{:?}", self.rbac));
        // Whether inherited rights need a binding follows from the cluster, not from the request.
        let objects = self.objects.iter();
        for object in objects.filter(|it| it.id.kind != Kind::ClusterRoleBinding) {
            digest.add(object.id.to_string());
            if object.id.kind == Kind::Secret {
                let data = &object.manifest["data"];
                digest.add(data["tls.crt"].to_string());
                digest.add(data["ca.crt"].to_string());
            }
        }
        digest.finish()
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
