//! Everything that should exist for a Tiller: the request, laid over a baseline.

use super::baseline::Baseline;
use super::checked::Choices;
use super::deployment;
use super::found::Found;
use super::installed::Installed;
use super::objects::{self, Id, Kind, WantedObject};
use super::spec::{Listen, Rbac};
use super::state::Inherited;
use super::users::Subject;
use crate::base::digest::Digest;
use anyhow::Result;
use std::collections::BTreeSet;

pub struct Wanted {
    pub inherited: Option<Inherited>,
    pub rbac: Rbac,
    pub users: BTreeSet<Subject>,
    /// How the wanted Deployment reads, `patch` included.
    pub tiller: Installed,
    /// All but the Deployment.
    pub objects: Vec<WantedObject>,
    /// The TLS Secret of an earlier request, which stays as it is.
    pub kept_secret: Option<Id>,
    /// Whether a Service must go even if tillerman did not make it.
    pub forbids_service: bool,
    /// It is stored, so the key is no part of it. A new key comes with a new certificate.
    pub digest: String,
    /// If an owner's settings were kept: the digest that the request would have had without them.
    pub digest_by_itself: Option<String>,
}

impl Wanted {
    /// A request without an owner does not reset what an owner has set.
    pub fn resolve(choices: &Choices, found: &Found) -> Result<Self> {
        let home = choices.namespace.as_str();
        let by_itself = Self::over(Baseline::original(home, found), choices, found)?;
        let state = found.state.as_ref();
        let Some(state) = state.filter(|it| it.owner.is_some() && !choices.has_owner) else {
            return Ok(by_itself);
        };
        let over_owners = |choices| Self::over(Baseline::last_applied(home, state), choices, found);
        let mut wanted = over_owners(choices)?;
        if [state.digest.as_ref(), Some(&wanted.digest)].contains(&Some(&by_itself.digest)) {
            return Ok(by_itself);
        }
        let bare = Choices {
            namespace: home.to_owned(),
            ..Choices::default()
        };
        if let Some(stored) = &state.digest
            && wanted.digest == over_owners(&bare)?.digest
        {
            wanted.digest.clone_from(stored);
        }
        wanted.digest_by_itself = Some(by_itself.digest);
        Ok(wanted)
    }

    fn over(baseline: Baseline, choices: &Choices, found: &Found) -> Result<Self> {
        let home = choices.namespace.as_str();
        let rbac = choices.rbac.unwrap_or(baseline.rbac);
        let tiller = Installed::read(deployment::render(choices, &baseline.deployment)?);
        let account = tiller.service_account.as_str();

        let mut all = vec![objects::namespace(home), objects::account(home, account)];
        match rbac {
            // Inherited rights need no second binding for as long as the first one lasts.
            Rbac::ClusterAdmin
                if choices.rbac.is_none()
                    && baseline.inherited.is_some()
                    && found.foreign_admin_bindings(home, account).next().is_some() => {}
            Rbac::ClusterAdmin => all.push(objects::cluster_admin(home, account)),
            Rbac::Namespaced => {
                all.extend(objects::namespace_admin(home, home, account));
                let others = match choices.namespaces.is_empty() {
                    true => &baseline.namespaces,
                    false => &choices.namespaces,
                };
                for other in others.iter().filter(|other| *other != home) {
                    all.push(objects::namespace(other));
                    all.extend(objects::namespace_admin(other, home, account));
                }
            }
            Rbac::None => {}
        }
        let users = choices.users.clone().unwrap_or(baseline.users);
        if !users.is_empty() {
            all.extend(objects::access(&tiller, &users));
        }
        all.extend(choices.tls.iter().map(|tls| objects::tls_secret(home, tls)));
        match choices.listen {
            Some(Listen::Cluster) => all.push(objects::service(home)),
            None if baseline.has_service => all.push(objects::service(home).only_if_missing()),
            _ => {}
        }
        let keeps_secret = baseline.has_tls_secret && choices.tls.is_none();
        Ok(Self {
            inherited: baseline.inherited,
            digest: digest(&tiller, rbac, &users, &all),
            digest_by_itself: None,
            rbac,
            users,
            tiller,
            objects: all,
            kept_secret: keeps_secret.then(|| Id::tls_secret(home)),
            forbids_service: choices.listen == Some(Listen::Localhost),
        })
    }

    pub fn ids(&self) -> impl Iterator<Item = &Id> {
        let written = self.objects.iter().map(|object| &object.id);
        written.chain(&self.kept_secret)
    }
}

fn digest(
    tiller: &Installed,
    rbac: Rbac,
    users: &BTreeSet<Subject>,
    objects: &[WantedObject],
) -> String {
    let mut digest = Digest::default();
    digest.add(tiller.deployment.to_string());
    digest.add(format!("{rbac:?}"));
    // Whether inherited rights need a binding follows from the cluster, not from the request.
    let objects = objects.iter();
    for object in objects.filter(|it| it.id.kind != Kind::ClusterRoleBinding) {
        digest.add(object.id.to_string());
        if object.id.kind == Kind::Secret {
            let data = &object.manifest["data"];
            digest.add(data["tls.crt"].to_string());
            digest.add(data["ca.crt"].to_string());
        }
    }
    for user in users {
        digest.add(user.to_string());
    }
    digest.finish()
}
