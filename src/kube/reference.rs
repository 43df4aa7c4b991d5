//! An object that a request names by its kind, without an API version.

use super::api::Cluster;
use super::resource::Resource;
use crate::base::deadline::Poll;
use crate::base::error::{failure, refusal};
use crate::base::text;
use crate::manifest::{Object, kinds};
use crate::protocol::check_namespace;
use anyhow::Result;

/// `Kind` or `Kind.group`, in any case.
#[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct KindName {
    pub kind: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
}

#[derive(Clone)]
pub struct Reference {
    pub kind: KindName,
    pub name: String,
    /// A cluster-scoped kind ignores the namespace.
    pub namespace: String,
}

impl KindName {
    pub fn parse(text: &str) -> Result<Self> {
        let (kind, group) = text.split_once('.').unwrap_or((text, ""));
        if kind.is_empty() || !kind.chars().all(|each| each.is_ascii_alphanumeric()) {
            return Err(refusal(
                "`kind` is not a kind",
                "write it as the object does, such as Service, or with its group, such as Ingress.networking.k8s.io",
            ));
        }
        Ok(Self {
            kind: kind.to_owned(),
            group: Some(group.to_owned()).filter(|group| !group.is_empty()),
        })
    }

    pub fn matches(&self, group: &str, kind: &str) -> bool {
        self.kind.eq_ignore_ascii_case(kind) && self.group.as_ref().is_none_or(|own| own == group)
    }

    /// Finds the kind's resource. If several groups have the kind, a built-in group wins.
    pub fn resource(&self, cluster: &Cluster) -> Result<Option<Resource>> {
        let is_it = |each: &Resource| self.matches(each.group(), &each.kind);
        if let Some(usual) = Resource::usual().iter().find(|each| is_it(each)) {
            return Ok(Some(usual.clone()));
        }
        let mut served = cluster.kinds()?;
        served.retain(is_it);
        // `extensions` goes last, since its kinds have moved to other groups and old servers list
        // it first.
        served.sort_by_key(|each| each.group() == "extensions");
        let built_in = served.iter().find(|each| kinds::is_built_in(each.group()));
        if built_in.is_none() && served.len() > 1 {
            let choices = served
                .iter()
                .map(|each| format!("{}.{}", each.kind, each.group()));
            return Err(failure(
                format!("several API groups have the kind {}", self.kind),
                format!("as `kind`, give one of {}", text::some_of(choices, 10)),
            ));
        }
        Ok(built_in.or(served.first()).cloned())
    }
}

impl Reference {
    pub fn new(kind: &str, name: &str, namespace: &str) -> Result<Self> {
        let kind = KindName::parse(kind)?;
        check_object_name(name)?;
        check_namespace("namespace", namespace)?;
        Ok(Self {
            kind,
            name: name.to_owned(),
            namespace: namespace.to_owned(),
        })
    }

    /// Names the object, as in `Service default/web`.
    pub fn label(&self, resource: &Resource) -> String {
        match resource.namespaced {
            true => format!("{} {}/{}", resource.kind, self.namespace, self.name),
            false => format!("{} {}", resource.kind, self.name),
        }
    }

    /// Returns the kind's resource, or what to wait for. Its CRD may be about to be created, so the
    /// next call asks the server again.
    pub fn resource(&self, cluster: &Cluster) -> Result<Poll<Resource>> {
        Ok(match self.kind.resource(cluster)? {
            Some(resource) => Poll::Ready(resource),
            None => {
                cluster.forget_discovery();
                let kind = &self.kind.kind;
                let doubt = match kind.starts_with(char::is_lowercase) {
                    true => {
                        " (write it as the object's `kind` does; a short name or a plural is not known)"
                    }
                    false => "",
                };
                Poll::Waiting(format!("the cluster to serve the kind {kind}{doubt}"))
            }
        })
    }

    /// Reads the object. It counts as missing if its kind's CRD has been deleted since discovery.
    pub fn get(&self, cluster: &Cluster, resource: &Resource) -> Result<Option<Object>> {
        match cluster.get(resource, &self.namespace, &self.name) {
            Err(error) if resource.is_gone_by(&error) => Ok(None),
            read => read,
        }
    }

    /// Returns the object, or what to wait for.
    pub fn look(&self, cluster: &Cluster) -> Result<Poll<(Resource, Object)>> {
        let resource = match self.resource(cluster)? {
            Poll::Ready(resource) => resource,
            Poll::Waiting(what) => return Ok(Poll::Waiting(what)),
        };
        Ok(match self.get(cluster, &resource)? {
            Some(object) => Poll::Ready((resource, object)),
            None => Poll::Waiting(self.label(&resource)),
        })
    }
}

pub fn check_object_name(name: &str) -> Result<()> {
    if matches!(name, "" | "." | "..") || name.contains(['/', '%']) {
        return Err(refusal(
            "`name` is not the name of an object",
            "give the name alone, and its namespace in `namespace`",
        ));
    }
    Ok(())
}
