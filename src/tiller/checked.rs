//! The request after its checks. Nothing here looks at a cluster.

use super::installed::image;
use super::spec::{self, ContainerResources, Listen, Rbac, TillerRequest, Toleration};
use super::users::RbacSubject;
use crate::base::error::refusal;
use crate::base::secret::{self, Secret};
use crate::kube::Driver;
use crate::protocol::{check_name, check_namespace, defaults, either};
use anyhow::Result;
use semver::Version;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// `None` is a field left out, whose meaning depends on the Tiller that is found.
#[derive(Debug, Default)]
pub struct TillerSettings {
    pub namespace: String,
    /// Whether the request has an owner. A module's plan counts as having one, although it cannot name it yet.
    pub has_owner: bool,
    pub service_account: Option<String>,
    pub image: Option<Image>,
    pub allow_downgrade: bool,
    pub rbac: Option<Rbac>,
    pub namespaces: BTreeSet<String>,
    pub users: Option<BTreeSet<RbacSubject>>,
    pub listen: Option<Listen>,
    pub storage: Option<Driver>,
    pub max_history: Option<u32>,
    pub tls: Option<Tls>,
    pub node_selector: Option<BTreeMap<String, String>>,
    pub tolerations: Option<Vec<Toleration>>,
    pub resources: Option<ContainerResources>,
    pub image_pull_secrets: Option<Vec<String>>,
    pub host_network: Option<bool>,
    pub patch: Option<Value>,
    pub wait: bool,
}

#[derive(Debug)]
pub enum Image {
    Reference(String),
    OfVersion(Version),
}

#[derive(Debug)]
pub struct Tls {
    pub ca_certificate: Option<String>,
    pub certificate: String,
    pub key: Secret,
    pub verify: bool,
}

/// `status` and `destroy` check only the namespace, so that they work even if, say, a key's variable is not set.
pub fn namespace(request: &TillerRequest) -> Result<String> {
    let namespace = request
        .namespace
        .as_deref()
        .unwrap_or(defaults::TILLER_NAMESPACE);
    check_namespace("namespace", namespace)?;
    Ok(namespace.to_owned())
}

impl TillerSettings {
    pub fn check(request: &TillerRequest) -> Result<Self> {
        if let Some(account) = &request.service_account {
            check_name("service_account", account, 253)?;
        }
        for secret in request.image_pull_secrets.iter().flatten() {
            check_name("image_pull_secrets", secret, 253)?;
        }
        for namespace in &request.namespaces {
            check_namespace("namespaces", namespace)?;
        }
        if !request.namespaces.is_empty() && request.rbac != Some(Rbac::Namespaced) {
            return Err(refusal(
                "`namespaces` limits nothing unless `rbac` is `namespaced`",
                "set `rbac` to `namespaced`, or leave `namespaces` out",
            ));
        }
        let (common, namespace) = (&request.common, namespace(request)?);
        let users = request.users.as_ref().map(|users| {
            let subjects = users
                .iter()
                .map(|user| RbacSubject::check(user, &namespace));
            subjects.collect::<Result<_>>()
        });
        Ok(Self {
            namespace,
            has_owner: common.owner.is_some() || common.module_version.is_some(),
            users: users.transpose()?,
            service_account: request.service_account.clone(),
            image: chosen_image(request)?,
            allow_downgrade: request.allow_downgrade,
            rbac: request.rbac,
            namespaces: request.namespaces.iter().cloned().collect(),
            listen: request.listen,
            storage: request.storage,
            max_history: request.max_history,
            tls: request.tls.as_ref().map(Tls::check).transpose()?,
            node_selector: request.node_selector.clone(),
            tolerations: request.tolerations.clone(),
            resources: request.resources.clone(),
            image_pull_secrets: request.image_pull_secrets.clone(),
            host_network: request.host_network,
            patch: request.patch.clone().map(check_patch).transpose()?,
            wait: request.wait.unwrap_or(true),
        })
    }
}

fn chosen_image(request: &TillerRequest) -> Result<Option<Image>> {
    let version = either([
        ("version", request.version.as_deref()),
        ("tiller_version", request.tiller_version.as_deref()),
    ])?;
    let version = version.map(tiller_version).transpose()?;
    let reference = either([
        ("image", request.image.as_deref()),
        ("tiller_image", request.tiller_image.as_deref()),
    ])?;
    let Some(reference) = reference else {
        return Ok(version.map(Image::OfVersion));
    };
    if reference.is_empty() || reference.contains(char::is_whitespace) {
        return Err(refusal(
            "`image` is empty or holds white space",
            "give a reference such as ghcr.io/helm/tiller:v2.17.0, or leave it out",
        ));
    }
    if version.is_some() && version != image::version(reference) {
        return Err(refusal(
            "`version` is not the version in the tag of `image`",
            "give only one of them",
        ));
    }
    Ok(Some(Image::Reference(reference.to_owned())))
}

fn tiller_version(text: &str) -> Result<Version> {
    let version = image::parse_version(text).filter(|version| version.major == 2);
    version.ok_or_else(|| {
        refusal(
            "`version` is not a version of Tiller",
            "give a whole Helm 2 version, such as 2.17.0; Helm 3 and 4 need no Tiller",
        )
    })
}

/// Refuses a patch that changes the Deployment's name, its selector or its service account.
fn check_patch(patch: serde_json::Map<String, Value>) -> Result<Value> {
    const FIXED: &str = "remove it from `patch`: Helm finds Tiller by it";
    const ACCOUNT: &str = "set `service_account`, whose token is always mounted";
    if let Some(key) = patch.keys().find(|k| *k != "metadata" && *k != "spec") {
        return Err(refusal(
            format!("`patch` has the key `{key}`"),
            "it is laid over the whole Deployment, so its keys are `metadata` and `spec`",
        ));
    }
    let patch = Value::Object(patch);
    for (path, remedy) in [
        ("metadata.name", FIXED),
        ("metadata.namespace", FIXED),
        ("spec.selector", FIXED),
        ("spec.template.metadata.labels.app", FIXED),
        ("spec.template.metadata.labels.name", FIXED),
        ("spec.template.spec.serviceAccount", ACCOUNT),
        ("spec.template.spec.serviceAccountName", ACCOUNT),
        ("spec.template.spec.automountServiceAccountToken", ACCOUNT),
    ] {
        let mut reached = Some(&patch);
        for key in path.split('.') {
            // A patch that puts anything but a map above the field would replace the field too.
            reached = reached.and_then(|at| at.as_object().map_or(Some(at), |map| map.get(key)));
        }
        if reached.is_some() {
            return Err(refusal(format!("`patch` changes {path}"), remedy));
        }
    }
    Ok(patch)
}

impl Tls {
    fn check(tls: &spec::TlsFields) -> Result<Self> {
        let key = match (&tls.key, &tls.key_env) {
            (Some(key), None) => key.clone(),
            (None, Some(variable)) => secret::from_environment("`tls.key_env`", variable)?,
            _ => {
                return Err(refusal(
                    "`tls` needs exactly one of `key` and `key_env`",
                    "give the key's PEM text, or the name of a variable that holds it",
                ));
            }
        };
        if key.expose().contains("ENCRYPTED") {
            return Err(refusal(
                "`tls.key` is encrypted, and Tiller cannot ask for a passphrase",
                "decrypt it with `openssl pkey`",
            ));
        }
        let verify = tls.verify.unwrap_or(tls.ca_certificate.is_some());
        if verify && tls.ca_certificate.is_none() {
            return Err(refusal(
                "`tls.verify` needs `tls.ca_certificate`",
                "give the authority that signs the clients' certificates",
            ));
        }
        let authority = tls.ca_certificate.as_deref();
        Ok(Self {
            ca_certificate: authority
                .map(|text| pem("ca_certificate", text, "CERTIFICATE"))
                .transpose()?,
            certificate: pem("certificate", &tls.certificate, "CERTIFICATE")?,
            key: Secret::new(pem("key", key.expose(), "PRIVATE KEY")?),
            verify,
        })
    }
}

/// Normalises line ends and indentation, so that only a new certificate restarts Tiller.
fn pem(field: &str, text: &str, block: &str) -> Result<String> {
    let text = crate::base::text::decode_lossy(text.as_bytes());
    let lines = text.lines().map(str::trim);
    let lines: Vec<&str> = lines.filter(|line| !line.is_empty()).collect();
    let ending = format!(" {block}-----");
    let has = |start: &str| {
        let mut lines = lines.iter();
        lines.any(|line| line.starts_with(start) && line.ends_with(&ending))
    };
    if !has("-----BEGIN") || !has("-----END") {
        return Err(refusal(
            format!("`tls.{field}` holds no PEM block of the kind {block}"),
            "give the file's content, not its path or its base64",
        ));
    }
    Ok(lines.join("\n") + "\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn pem_text_is_the_same_however_it_was_saved() {
        let clean = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
        let saved =
            "\u{feff}  -----BEGIN CERTIFICATE-----\r\n  AAAA\r\n\r\n-----END CERTIFICATE-----";
        assert_eq!(pem("certificate", saved, "CERTIFICATE").unwrap(), clean);
        assert!(pem("key", clean, "PRIVATE KEY").is_err());
    }

    #[test]
    fn a_patch_cannot_replace_what_holds_the_fixed_fields() {
        let check = |patch: Value| check_patch(patch.as_object().unwrap().clone());
        assert!(check(json!({"spec": {"replicas": 2}})).is_ok());
        assert!(check(json!({"spec": {"template": {"metadata": {"labels": {"a": "b"}}}}})).is_ok());
        assert!(check(json!({"spec": {"template": null}})).is_err());
        assert!(check(json!({"spec": 3})).is_err());
        assert!(check(json!({"replicas": 2})).is_err());
    }
}
