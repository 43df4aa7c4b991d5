//! Whom a RoleBinding or a ClusterRoleBinding names.

use serde_json::Value;

fn subjects(binding: &Value) -> impl Iterator<Item = &Value> {
    binding["subjects"].as_array().into_iter().flatten()
}

/// Whether it names this very account.
pub fn names_account(binding: &Value, namespace: &str, account: &str) -> bool {
    let user = format!("system:serviceaccount:{namespace}:{account}");
    subjects(binding).any(|subject| match subject["kind"].as_str() {
        Some("ServiceAccount") => {
            let home = subject["namespace"].as_str();
            let home = home.or(binding["metadata"]["namespace"].as_str());
            subject["name"] == account && home == Some(namespace)
        }
        Some("User") => subject["name"] == user,
        _ => false,
    })
}

/// Whether it names the account, or a group that the account is in.
pub fn covers_account(binding: &Value, namespace: &str, account: &str) -> bool {
    let own = format!("system:serviceaccounts:{namespace}");
    let groups = ["system:authenticated", "system:serviceaccounts", &own];
    names_account(binding, namespace, account)
        || subjects(binding).any(|subject| {
            subject["kind"] == "Group" && groups.iter().any(|group| subject["name"] == *group)
        })
}

pub fn is_to_cluster_admin(binding: &Value) -> bool {
    binding["roleRef"]["name"] == "cluster-admin"
}
