//! Everything that should exist for a Tiller: the request, laid over a baseline.

use super::baseline::Baseline;
use super::checked::TillerSettings;
use super::current::CurrentTiller;
use super::deployment;
use super::installed::Installed;
use super::objects::{self, ObjectKind, ObjectRef, WantedObject};
use super::spec::{Listen, Rbac};
use super::state::Inherited;
use super::users::RbacSubject;
use crate::base::digest::Digest;
use anyhow::Result;
use std::collections::BTreeSet;

pub struct WantedTiller {
    pub inherited: Option<Inherited>,
    pub rbac: Rbac,
    pub users: BTreeSet<RbacSubject>,
    /// The wanted Deployment, with `patch` applied.
    pub tiller: Installed,
    /// Every wanted object except the Deployment.
    pub objects: Vec<WantedObject>,
    /// The TLS Secret of an earlier request, which stays as it is.
    pub kept_secret: Option<ObjectRef>,
    /// Whether a Service must go even if tillerman did not make it.
    pub forbids_service: bool,
    /// A digest of all that is wanted. It is stored, so it leaves out the TLS key, which changes only with its
    /// certificate.
    pub digest: String,
    /// If an owner's settings were kept: the digest that the request would have had without them.
    pub digest_by_itself: Option<String>,
}

impl WantedTiller {
    /// A request without an owner does not reset what an owner has set.
    pub fn resolve(settings: &TillerSettings, current: &CurrentTiller) -> Result<Self> {
        let namespace = settings.namespace.as_str();
        let by_itself = Self::over(Baseline::original(namespace, current), settings, current)?;
        let state = current.state.as_ref();
        let Some(state) = state.filter(|it| it.owner.is_some() && !settings.has_owner) else {
            return Ok(by_itself);
        };
        let over_owners =
            |settings| Self::over(Baseline::last_applied(namespace, state), settings, current);
        let mut wanted = over_owners(settings)?;
        if [state.digest.as_ref(), Some(&wanted.digest)].contains(&Some(&by_itself.digest)) {
            return Ok(by_itself);
        }
        let bare = TillerSettings {
            namespace: namespace.to_owned(),
            ..TillerSettings::default()
        };
        if let Some(stored) = &state.digest
            && wanted.digest == over_owners(&bare)?.digest
        {
            wanted.digest.clone_from(stored);
        }
        wanted.digest_by_itself = Some(by_itself.digest);
        Ok(wanted)
    }

    fn over(
        baseline: Baseline,
        settings: &TillerSettings,
        current: &CurrentTiller,
    ) -> Result<Self> {
        let namespace = settings.namespace.as_str();
        let rbac = settings.rbac.unwrap_or(baseline.rbac);
        let tiller = Installed::read(deployment::render(settings, &baseline.deployment)?);
        let account = tiller.service_account.as_str();

        let mut all = vec![
            objects::namespace(namespace),
            objects::account(namespace, account),
        ];
        match rbac {
            // A Tiller that was taken over needs no binding of ours while the binding that it had still exists.
            Rbac::ClusterAdmin
                if settings.rbac.is_none()
                    && baseline.inherited.is_some()
                    && current
                        .foreign_admin_bindings(namespace, account)
                        .next()
                        .is_some() => {}
            Rbac::ClusterAdmin => all.push(objects::cluster_admin(namespace, account)),
            Rbac::Namespaced => {
                all.extend(objects::namespace_admin(namespace, namespace, account));
                let others = match settings.namespaces.is_empty() {
                    true => &baseline.namespaces,
                    false => &settings.namespaces,
                };
                for other in others.iter().filter(|other| *other != namespace) {
                    all.push(objects::namespace(other));
                    all.extend(objects::namespace_admin(other, namespace, account));
                }
            }
            Rbac::None => {}
        }
        let users = settings.users.clone().unwrap_or(baseline.users);
        if !users.is_empty() {
            all.extend(objects::access(&tiller, &users));
        }
        all.extend(
            settings
                .tls
                .iter()
                .map(|tls| objects::tls_secret(namespace, tls)),
        );
        match settings.listen {
            Some(Listen::Cluster) => all.push(objects::service(namespace)),
            None if baseline.has_service => all.push(objects::service(namespace).only_if_missing()),
            _ => {}
        }
        let keeps_secret = baseline.has_tls_secret && settings.tls.is_none();
        Ok(Self {
            inherited: baseline.inherited,
            digest: digest(&tiller, rbac, &users, &all),
            digest_by_itself: None,
            rbac,
            users,
            tiller,
            objects: all,
            kept_secret: keeps_secret.then(|| ObjectRef::tls_secret(namespace)),
            forbids_service: settings.listen == Some(Listen::Localhost),
        })
    }

    pub fn ids(&self) -> impl Iterator<Item = &ObjectRef> {
        let written = self.objects.iter().map(|object| &object.id);
        written.chain(&self.kept_secret)
    }
}

fn digest(
    tiller: &Installed,
    rbac: Rbac,
    users: &BTreeSet<RbacSubject>,
    objects: &[WantedObject],
) -> String {
    let mut digest = Digest::default();
    digest.add(tiller.deployment.to_string());
    digest.add(format!("{rbac:?}"));
    // The ClusterRoleBinding is left out, since whether a taken-over Tiller needs one depends on the cluster.
    let objects = objects.iter();
    for object in objects.filter(|it| it.id.kind != ObjectKind::ClusterRoleBinding) {
        digest.add(object.id.to_string());
        if object.id.kind == ObjectKind::Secret {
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
