//! Whether a Tiller that is confined to some namespaces may work in a release's.

use crate::kube::{Cluster, Query, Resource, unless_forbidden};
use crate::manifest::{Object, object};
use crate::release::history::Problem;
use crate::tiller::installed::Installed;
use anyhow::Result;
use serde_json::Value;

/// Says if Tiller lacks rights in `namespace`. It reads the role bindings, since an access review
/// is a POST and a plan only reads. If they may not be listed, it reports nothing.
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
    // Kubernetes' own `system:` bindings are ignored, since they only let every account use
    // discovery.
    !binding.name().starts_with("system:")
        && object::items(binding, "/subjects").iter().any(is_tillers)
}
