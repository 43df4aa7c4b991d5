//! The Tiller that is installed in a namespace, as its Deployment, account and pods show it.

pub mod image;
pub mod launch;
mod storage;

pub use storage::Storage;

use crate::kube::{Cluster, Query, Resource, unless_forbidden};
use crate::manifest::Object;
use crate::manifest::object;
use anyhow::Result;
use launch::Launch;
use semver::Version;
use serde_json::Value;
use std::net::IpAddr;

/// The name of Tiller's Deployment and of its Service.
pub const NAME: &str = "tiller-deploy";
/// How Helm finds Tiller's pods.
pub const SELECTOR: &str = "app=helm,name=tiller";
/// A pod annotation: the UID of the account that the pod was made for.
pub const ACCOUNT_ANNOTATION: &str = "tillerman.io/account-uid";

#[derive(Clone, Debug)]
pub struct Installed {
    pub namespace: String,
    pub image: String,
    /// `None` if the image's tag is no version.
    pub version: Option<Version>,
    pub storage: Storage,
    pub tls: bool,
    pub verifies_clients: bool,
    pub listen: String,
    pub service_account: String,
    pub token_mounted: bool,
    pub account: AccountStatus,
    /// Whether any pod is ready, even one from before the last change.
    pub ready: bool,
    pub deployment: Object,
    /// Empty if this user may not read pods.
    pub pods: Vec<Object>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AccountStatus {
    /// This user may not read the account or the pods.
    Unknown,
    Missing,
    /// The account is newer than a pod, so that pod holds the invalid token of a deleted account.
    Recreated,
    Sound {
        uid: String,
    },
}

impl Installed {
    /// Fails if the Deployment may not be read. Its account and pods are optional.
    pub fn find(cluster: &Cluster, namespace: &str) -> Result<Option<Self>> {
        let deployment = cluster.get(&Resource::DEPLOYMENT, namespace, NAME)?;
        deployment.map(|it| Self::examine(cluster, it)).transpose()
    }

    pub fn examine(cluster: &Cluster, deployment: Object) -> Result<Self> {
        let mut tiller = Self::read(deployment);
        let (namespace, account) = (&tiller.namespace, &tiller.service_account);
        let pods = cluster.list(&Resource::POD, Some(namespace), &Query::labelled(SELECTOR));
        let pods = unless_forbidden(pods)?;
        let account = cluster.get(&Resource::SERVICE_ACCOUNT, namespace, account);
        if let Some(account) = unless_forbidden(account)? {
            tiller.judge_account(account.as_ref(), pods.as_deref());
        }
        tiller.pods = pods.unwrap_or_default();
        Ok(tiller)
    }

    /// Reads the Deployment alone, without its account and its pods.
    pub fn read(deployment: Object) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let pod = &deployment["spec"]["template"]["spec"];
        let launch = Launch::of(pod);
        let image = text(&launch.container["image"]);
        let verifies_clients = launch.switch("tls-verify", launch::VERIFY_VARIABLE);

        Self {
            namespace: text(&deployment["metadata"]["namespace"]),
            version: image::version(&image),
            image,
            storage: Storage::from_flag(launch.flag("storage")),
            tls: verifies_clients || launch.switch("tls", launch::TLS_VARIABLE),
            verifies_clients,
            listen: launch.flag("listen").unwrap_or(":44134").to_owned(),
            service_account: account_of(pod).to_owned(),
            token_mounted: pod["automountServiceAccountToken"] != false,
            account: AccountStatus::Unknown,
            ready: deployment["status"]["readyReplicas"].as_u64() > Some(0),
            pods: Vec::new(),
            deployment,
        }
    }

    /// `account` is `None` if it is missing, and `pods` is `None` if this user may not read them.
    fn judge_account(&mut self, account: Option<&Object>, pods: Option<&[Object]>) {
        let Some(account) = account else {
            self.account = AccountStatus::Missing;
            return;
        };
        if !self.deployment["spec"]["template"]["spec"]["automountServiceAccountToken"].is_boolean()
        {
            self.token_mounted = account["automountServiceAccountToken"] != false;
        }
        let outlived = |pod: &Object| {
            pod["spec"]["serviceAccountName"] == *self.service_account
                && !pod.is_terminating()
                && pod["status"]["phase"] != "Failed"
                && predates(pod, account)
        };
        self.account = match (pods, account["metadata"]["uid"].as_str()) {
            (Some(pods), _) if pods.iter().any(outlived) => AccountStatus::Recreated,
            (Some(_), Some(uid)) => AccountStatus::Sound { uid: uid.into() },
            _ => AccountStatus::Unknown,
        };
    }

    /// Whether every pod has the present template and is ready, by a status that is up to date.
    pub fn is_rolled_out(&self) -> bool {
        let number = |pointer| self.deployment.pointer(pointer).and_then(Value::as_u64);
        let counts = [
            "/status/replicas",
            "/status/updatedReplicas",
            "/status/readyReplicas",
        ];
        self.ready
            && number("/status/observedGeneration") >= number("/metadata/generation")
            && counts.map(number) == [number("/spec/replicas"); 3]
    }

    /// Who can connect to Tiller without authenticating, if anyone can. That needs no Service.
    pub fn open_to(&self) -> Option<&'static str> {
        let on_host = self.deployment["spec"]["template"]["spec"]["hostNetwork"] == true;
        match (self.verifies_clients, is_loopback(&self.listen)) {
            (true, _) => None,
            (false, false) => Some("any pod"),
            (false, true) => on_host.then_some("any pod on its node's network"),
        }
    }
}

pub fn account_of(pod_spec: &Value) -> &str {
    pod_spec["serviceAccountName"].as_str().unwrap_or("default")
}

/// Creation times are in whole seconds, so the account's UID in the pod's annotation is more exact.
fn predates(pod: &Object, account: &Object) -> bool {
    let (pod, account) = (&pod["metadata"], &account["metadata"]);
    match pod["annotations"][ACCOUNT_ANNOTATION].as_str() {
        Some(uid) => account["uid"] != uid,
        None => pod["creationTimestamp"].as_str() < account["creationTimestamp"].as_str(),
    }
}

/// Helm connects to the first pod for which this holds, even to one that is being deleted.
pub fn pod_is_ready(pod: &Object) -> bool {
    let mut conditions = object::items(pod, "/status/conditions").iter();
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

/// Whether a value of `--listen` is a loopback address.
pub fn is_loopback(address: &str) -> bool {
    let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
    let host = host.trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kube::Driver;
    use serde_json::json;

    fn made_by_helm_init(name: &str) -> Installed {
        let root = env!("CARGO_MANIFEST_DIR");
        let text = std::fs::read_to_string(format!("{root}/tests/data/helm2/init/{name}.yaml"));
        let documents = crate::values::parse_documents(&text.unwrap()).unwrap();
        Installed::read(
            documents
                .into_iter()
                .find(|each| each["kind"] == "Deployment")
                .unwrap()
                .into(),
        )
    }

    #[test]
    fn what_helm_init_makes_is_read() {
        let plain = made_by_helm_init("default");
        assert_eq!(plain.version, Some(Version::new(2, 17, 0)));
        assert_eq!(plain.storage.driver(), Some(Driver::ConfigMap));
        assert_eq!(plain.service_account, "default");
        assert!(plain.token_mounted && plain.open_to().is_some() && !plain.tls);

        assert_eq!(
            made_by_helm_init("secret-storage").storage.driver(),
            Some(Driver::Secret)
        );
        assert_eq!(made_by_helm_init("canary").version, None);
        assert_eq!(made_by_helm_init("listen-localhost").open_to(), None);
        assert!(!made_by_helm_init("no-automount").token_mounted);
        let (tls, mutual) = (made_by_helm_init("tls"), made_by_helm_init("tls-verify"));
        assert!(tls.tls && !tls.verifies_clients && mutual.verifies_clients);
    }

    #[test]
    fn an_account_that_is_newer_than_a_pod_is_a_fault() {
        let account =
            json!({"metadata": {"uid": "new", "creationTimestamp": "2020-01-02T00:00:00Z"}});
        let judged = |metadata: Value| {
            let pod = json!({"metadata": metadata, "spec": {"serviceAccountName": "default"}});
            let mut tiller = made_by_helm_init("default");
            tiller.judge_account(Some(&account.clone().into()), Some(&[pod.into()]));
            tiller.account
        };
        let (before, after) = ("2020-01-01T00:00:00Z", "2020-01-03T00:00:00Z");
        assert_eq!(
            judged(json!({"creationTimestamp": before})),
            AccountStatus::Recreated
        );
        assert_eq!(
            judged(json!({"creationTimestamp": after})),
            AccountStatus::Sound { uid: "new".into() }
        );
        assert_eq!(
            judged(json!({"creationTimestamp": after, "annotations": {ACCOUNT_ANNOTATION: "old"}})),
            AccountStatus::Recreated
        );
    }

    #[test]
    fn a_status_from_before_the_last_change_is_not_a_rollout() {
        let rolled_out = |observed: u32, replicas: u32| {
            let status = json!({"observedGeneration": observed, "replicas": replicas, "updatedReplicas": 1, "readyReplicas": 1});
            let deployment =
                json!({"metadata": {"generation": 2}, "spec": {"replicas": 1}, "status": status});
            Installed::read(deployment.into()).is_rolled_out()
        };
        assert!(rolled_out(2, 1));
        assert!(!rolled_out(1, 1));
        assert!(!rolled_out(2, 2));
    }
}
