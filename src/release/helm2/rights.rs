//! Whether a Tiller that is confined to some namespaces may work in a release's.

use crate::kube::{Cluster, Query, Resource, unless_forbidden};
use crate::manifest::{Object, object};
use crate::release::history::Problem;
use crate::tiller::installed::Installed;
use anyhow::Result;
use serde_json::Value;

/// Only the bindings are read, since a plan may not send a review. `None` also if they may not be listed.
pub fn lacking(cluster: &Cluster, tiller: &Installed, namespace: &str) -> Result<Option<Problem>> {
    let is_bound = |resource: &Resource, namespace: Option<&str>| {
        let bindings = unless_forbidden(cluster.list(resource, namespace, &Query::default()))?;
        anyhow::Ok(bindings.map(|bindings| bindings.iter().any(|binding| binds(binding, tiller))))
    };
    let is_confined = is_bound(&Resource::ROLE_BINDING, Some(&tiller.namespace))? == Some(true)
        && is_bound(&Resource::ROLE_BINDING, Some(namespace))? == Some(false)
        && is_bound(&Resource::CLUSTER_ROLE_BINDING, None)? != Some(true);
    Ok(is_confined.then(|| {
        Problem::new(
            format!("the Tiller in {} has no rights in the namespace {namespace}", tiller.namespace),
            format!("add {namespace} to Tiller's `namespaces`, or give the release a namespace that Tiller serves"),
        )
    }))
}

fn binds(binding: &Object, tiller: &Installed) -> bool {
    let (tiller_namespace, account) = (&tiller.namespace, &tiller.service_account);
    let is_tillers = |subject: &Value| match (
        object::text(subject, "/kind"),
        object::text(subject, "/name"),
    ) {
        ("ServiceAccount", name) => {
            name == account
                && subject["namespace"].as_str().or(binding.namespace()) == Some(tiller_namespace)
        }
        ("User", name) => name == format!("system:serviceaccount:{tiller_namespace}:{account}"),
        (_, name) => [
            "system:authenticated",
            "system:serviceaccounts",
            &format!("system:serviceaccounts:{tiller_namespace}"),
        ]
        .contains(&name),
    };
    // Kubernetes' own bindings give every account the right to ask what is served, and no more.
    !binding.name().starts_with("system:")
        && object::items(binding, "/subjects").iter().any(is_tillers)
}
