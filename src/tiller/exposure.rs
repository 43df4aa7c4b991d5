//! How a plan gives Tiller more rights, or lets more people use them. A plan says this first.

use super::installed::Installed;
use super::objects::{ObjectKind, ObjectRef};
use super::observe::TillerObservation;
use super::rights;
use super::steps::ObjectChange;
use crate::base::text::some_of;
use crate::manifest::object;

/// The warnings about wider access. A first install has none, since there is nothing to compare it with.
pub fn widenings(observed: &TillerObservation, steps: &[ObjectChange]) -> Vec<String> {
    let current = &observed.current;
    let stored = || Some(Installed::read(current.state.as_ref()?.deployment.clone()));
    let Some(before) = current.tiller.clone().or_else(stored) else {
        return Vec::new();
    };
    let after = &observed.wanted.tiller;
    let more_rights = more_rights(observed, &before, steps);
    let all = [
        more_rights,
        less_tls(&before, after),
        after
            .open_to()
            .filter(|who| ![Some(*who), Some("any pod")].contains(&before.open_to()))
            .map(|who| format!("{who} will be able to reach Tiller")),
        more_users(observed),
    ];
    all.into_iter().flatten().collect()
}

fn more_rights(
    observed: &TillerObservation,
    before: &Installed,
    steps: &[ObjectChange],
) -> Option<String> {
    let (current, wanted) = (&observed.current, &observed.wanted);
    let namespace = before.namespace.as_str();
    let own = ObjectRef::grant(ObjectKind::ClusterRoleBinding, None, namespace);
    let by_others = |it: &Installed| {
        let mut bindings = current.foreign_admin_bindings(namespace, &it.service_account);
        bindings.next().is_some()
    };
    let by_own = observed.lookup(&own).present().is_some_and(|binding| {
        rights::is_to_cluster_admin(binding)
            && rights::names_account(binding, namespace, &before.service_account)
    });
    if by_own || by_others(before) {
        return None;
    }
    let mut writes = steps.iter().filter(|step| step.next.is_some());
    if by_others(&wanted.tiller) || writes.any(|step| step.id == own) {
        return Some("Tiller becomes a cluster-admin".to_owned());
    }
    let new_grants = steps.iter().filter(|step| {
        step.live.is_none()
            && step.id
                == ObjectRef::grant(
                    ObjectKind::RoleBinding,
                    Some(step.id.namespace_or_empty()),
                    namespace,
                )
    });
    let namespaces = some_of(new_grants.map(|step| step.id.namespace_or_empty()), 10);
    (!namespaces.is_empty()).then(|| format!("Tiller gains every right in {namespaces}"))
}

fn less_tls(before: &Installed, after: &Installed) -> Option<String> {
    if before.tls && !after.tls {
        return Some("Tiller drops TLS".to_owned());
    }
    (before.verifies_clients && !after.verifies_clients)
        .then(|| "Tiller stops checking TLS client certificates".to_owned())
}

fn more_users(observed: &TillerObservation) -> Option<String> {
    let binding = ObjectRef::of_users(ObjectKind::RoleBinding, &observed.wanted.tiller.namespace);
    let live = observed.lookup(&binding).present();
    let named = live.map_or(&[][..], |live| object::items(live, "/subjects"));
    let users = observed.wanted.users.iter();
    let new = some_of(users.filter(|user| !named.contains(&user.to_json())), 10);
    (!new.is_empty()).then(|| format!("{new} will be able to use Tiller's rights"))
}
