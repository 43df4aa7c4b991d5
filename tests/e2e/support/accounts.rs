//! Identities, and the forms in which programs are given them.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::certificates::CLIENT;
use super::sandbox::write_private;
use super::{KeyPair, Sandbox, eventually};

/// A service account in the sandbox's namespace. Its requests count as the test's own.
pub struct Account {
    pub name: String,
    /// As the API server names it.
    pub user: String,
    pub token: String,
    pub kubeconfig: PathBuf,
    /// For a request's `kubernetes` field: `host`, `cluster_ca_certificate` and `token`.
    pub inline: Value,
}

/// An RBAC rule for resources of any API group: `rule(&["get", "list"], &["secrets"])`.
pub fn rule(verbs: &[&str], resources: &[&str]) -> Value {
    json!({"apiGroups": ["*"], "resources": resources, "verbs": verbs})
}

impl Sandbox {
    pub(super) fn issue_administrator(&self) -> KeyPair {
        let ca = KeyPair::read(self.cluster().file("ca.crt"), self.cluster().file("ca.key"));
        let subject = format!("/O=system:masters/CN={}", self.namespace);
        self.issue(&self.root().join("own/user"), &subject, CLIENT, Some(&ca))
    }

    /// The client certificate in the sandbox's KUBECONFIG.
    pub fn administrator(&self) -> KeyPair {
        let own = self.root().join("own");
        KeyPair::read(own.join("user.crt"), own.join("user.key"))
    }

    /// The administrator's credentials, for a request's `kubernetes` field.
    pub fn inline(&self) -> Value {
        let KeyPair {
            certificate, key, ..
        } = self.administrator();
        self.inline_with(json!({"client_certificate": certificate, "client_key": key}))
    }

    /// `credentials`, such as a `token`, with the cluster's `host` and `cluster_ca_certificate`.
    pub fn inline_with(&self, mut credentials: Value) -> Value {
        let ca = fs::read_to_string(self.cluster().file("ca.crt")).unwrap();
        credentials["host"] = json!(self.cluster().server());
        credentials["cluster_ca_certificate"] = json!(ca);
        credentials
    }

    /// A kubeconfig for this cluster with one context, `test`, and a `user` such as `{"token": …}`.
    pub fn kubeconfig_text(&self, user: Value) -> String {
        let ca = self.cluster().file("ca.crt");
        let cluster = json!({"server": self.cluster().server(), "certificate-authority": ca});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        });
        format!("{config:#}")
    }

    /// Writes `kubeconfig_text(user)` to a new file.
    pub fn kubeconfig_for(&self, user: Value) -> PathBuf {
        let path = self.own_folder("user").join("kubeconfig");
        write_private(&path, &self.kubeconfig_text(user));
        path
    }

    /// An account with `rules` in this sandbox's namespace, and no other right.
    pub fn account(&self, name: &str, rules: &[Value]) -> Account {
        let accounts = format!("/api/v1/namespaces/{}/serviceaccounts", self.namespace);
        self.post(&accounts, json!({"metadata": {"name": name}}));
        let token = self.token(&self.namespace, name);
        let account = Account {
            name: name.to_owned(),
            user: format!("system:serviceaccount:{}:{name}", self.namespace),
            kubeconfig: self.kubeconfig_for(json!({"token": token})),
            inline: self.inline_with(json!({"token": token})),
            token,
        };
        self.grant(&account, Some(&self.namespace), rules);
        account
    }

    /// An account that may do anything, for tests of tokens.
    pub fn admin_account(&self, name: &str) -> Account {
        let account = self.account(name, &[]);
        self.grant(&account, None, &[rule(&["*"], &["*"])]);
        account
    }

    /// Adds rights in a namespace, or with `None` in the whole cluster. They hold on return.
    pub fn grant(&self, account: &Account, namespace: Option<&str>, rules: &[Value]) {
        let Some(first) = rules.first() else { return };
        let api = "/apis/rbac.authorization.k8s.io/v1";
        let (kind, roles, bindings) = match namespace {
            Some(name) => {
                let home = format!("{api}/namespaces/{name}");
                (
                    "Role",
                    format!("{home}/roles"),
                    format!("{home}/rolebindings"),
                )
            }
            None => (
                "ClusterRole",
                format!("{api}/clusterroles"),
                format!("{api}/clusterrolebindings"),
            ),
        };
        let metadata = json!({"generateName": self.name("grant-")});
        let role = self.post(&roles, json!({"metadata": metadata, "rules": rules}));
        let binding = json!({
            "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": role["metadata"]["name"]},
            "subjects": [{"kind": "ServiceAccount", "namespace": self.namespace, "name": account.name}],
        });
        self.post(&bindings, binding);
        let attributes = json!({
            "namespace": namespace,
            "verb": first["verbs"][0],
            "group": first["apiGroups"][0],
            "resource": first["resources"][0],
            "name": first["resourceNames"][0],
        });
        eventually("the grant to hold", || {
            self.allows(&account.user, &attributes)
        });
    }

    /// Asks the API server whether `user` may do what these `resourceAttributes` say.
    pub fn allows(&self, user: &str, attributes: &Value) -> bool {
        let review = json!({"spec": {"user": user, "resourceAttributes": attributes}});
        let answer = self.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", review);
        answer["status"]["allowed"] == true
    }

    /// A token for any service account that exists.
    pub fn token(&self, namespace: &str, account: &str) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let answer = self.post(&path, json!({"spec": {"expirationSeconds": 7200}}));
        answer["status"]["token"].as_str().unwrap().to_owned()
    }

    /// Deletes the account, and waits until its token is refused. The API server remembers a
    /// good token for ten seconds.
    pub fn revoke(&self, account: &Account) {
        self.kubectl(["delete", "serviceaccount", &account.name]);
        let probe = self.kubectl_call(["get", "--raw", "/api"]);
        let probe = probe.env("KUBECONFIG", &account.kubeconfig);
        eventually("the token to be refused", || {
            probe.clone().run().stderr.contains("logged in")
        });
    }
}
