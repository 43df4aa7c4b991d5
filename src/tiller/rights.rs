//! Whom a RoleBinding or a ClusterRoleBinding names.

use crate::manifest::Object;
use crate::manifest::object;
use serde_json::Value;

/// The user name under which the API server knows a service account.
pub fn account_user(namespace: &str, account: &str) -> String {
    format!("system:serviceaccount:{namespace}:{account}")
}

/// The groups of every service account in `namespace`.
pub fn account_groups(namespace: &str) -> [String; 3] {
    [
        "system:authenticated".to_owned(),
        "system:serviceaccounts".to_owned(),
        format!("system:serviceaccounts:{namespace}"),
    ]
}

fn subjects(binding: &Object) -> impl Iterator<Item = &Value> {
    object::items(binding, "/subjects").iter()
}

/// Whether the binding names the account itself, and not only a group.
pub fn names_account(binding: &Object, namespace: &str, account: &str) -> bool {
    let user = account_user(namespace, account);
    subjects(binding).any(|subject| match subject["kind"].as_str() {
        Some("ServiceAccount") => {
            let its_namespace = subject["namespace"].as_str();
            let its_namespace = its_namespace.or(binding["metadata"]["namespace"].as_str());
            subject["name"] == account && its_namespace == Some(namespace)
        }
        Some("User") => subject["name"] == user,
        _ => false,
    })
}

/// Whether the binding names the account, or a group that the account is in.
pub fn covers_account(binding: &Object, namespace: &str, account: &str) -> bool {
    let groups = account_groups(namespace);
    names_account(binding, namespace, account)
        || subjects(binding).any(|subject| {
            subject["kind"] == "Group" && groups.iter().any(|group| subject["name"] == *group)
        })
}

pub fn is_to_cluster_admin(binding: &Object) -> bool {
    binding["roleRef"]["name"] == "cluster-admin"
}
