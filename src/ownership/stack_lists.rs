//! A stack's lists of members, which are stored in a ConfigMap so that a dropped member can be
//! found. They hold no secret.

use super::{marker, versioned};
use crate::base::error::failure;
use crate::kube::Driver;
use crate::kube::{Cluster, Query, Resource, unless_conflict, unless_forbidden};
use crate::kube::{Fault, unless_missing};
use crate::manifest::Object;
use crate::manifest::object;
use crate::protocol::Origin;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;

const FORMAT: u64 = 2;

/// The members that one owner declared. There can be several lists, since two workspaces may each
/// have a stack of the same name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MemberList {
    pub owner: Option<String>,
    pub origin: Option<Origin>,
    pub change: Option<String>,
    pub members: Vec<StoredMember>,
}

/// All that is needed to uninstall a member once the request no longer has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredMember {
    pub name: String,
    pub namespace: String,
    pub needs: Vec<String>,
    pub driver: Driver,
    pub tiller_namespace: String,
    pub tiller_host: Option<String>,
    pub timeout: u64,
    pub wait: bool,
    pub no_hooks: bool,
    pub keep_history: bool,
    pub keep_on_destroy: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,
    /// The fields that the stack's `defaults` turn on and this member turns off.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub turned_off: Vec<String>,
}

impl StoredMember {
    pub fn is(&self, namespace: &str, name: &str) -> bool {
        self.name == name && self.namespace == namespace
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum ListsJson {
    Format2 { lists: Vec<MemberList> },
    Format1(Format1),
}

/// The one list of format 1. `members` is required, or a damaged list of format 2 would be read as
/// an empty one.
#[derive(Serialize, Deserialize)]
struct Format1 {
    owner: Option<String>,
    change: Option<String>,
    members: Vec<StoredMember>,
}

/// A stack's ConfigMap, as it was read or last written.
#[derive(Clone, Debug, Default)]
pub struct StoredStack {
    pub namespace: String,
    pub name: String,
    /// The list of the last owner to apply comes last.
    pub lists: Vec<MemberList>,
    object: Option<Object>,
}

fn object_name(stack: &str) -> String {
    format!("tillerman.stack.{stack}")
}

impl StoredStack {
    pub fn read(cluster: &Cluster, namespace: &str, name: &str) -> Result<Self> {
        let object = cluster
            .get(&Resource::CONFIG_MAP, namespace, &object_name(name))
            .context("cannot read the stack's list of members")?;
        Self::decode(namespace, name, object)
    }

    /// Lists the stacks in the whole cluster, or only in `namespace` if the user may list no more.
    pub fn all(cluster: &Cluster, namespace: &str) -> Result<Vec<Self>> {
        let query = Query::labelled(marker::STACK_SELECTOR);
        let list =
            |namespace| unless_forbidden(cluster.list(&Resource::CONFIG_MAP, namespace, &query));
        let found = match list(None)? {
            None => list(Some(namespace))?,
            everywhere => everywhere,
        };
        // A damaged list is skipped, since someone else's stack must not stop this release.
        let decode = |object: &Object| {
            let name = object.label("name")?;
            Self::decode(object.namespace()?, name, Some(object.clone())).ok()
        };
        Ok(found.iter().flatten().filter_map(decode).collect())
    }

    pub fn decode(namespace: &str, name: &str, object: Option<Object>) -> Result<Self> {
        let decode = |object: &Object| {
            let what = format!("the ConfigMap {}", object_name(name));
            versioned::decode(
                object::text(object, "/data/roster").as_bytes(),
                FORMAT,
                &what,
            )
        };
        let lists = match object.as_ref().map(decode).transpose()? {
            None => Vec::new(),
            Some(ListsJson::Format1(Format1 {
                owner,
                change,
                members,
            })) => vec![MemberList {
                owner,
                origin: None,
                change,
                members,
            }],
            Some(ListsJson::Format2 { lists }) => lists,
        };
        Ok(Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            lists,
            object,
        })
    }

    /// Returns `NAMESPACE/NAME`.
    pub fn id(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// Applies `change` to the lists and stores the result, and starts again if another run has
    /// written them meanwhile. The ConfigMap is deleted with its last list.
    pub fn update(
        &mut self,
        cluster: &Cluster,
        change: impl Fn(&[MemberList]) -> Vec<MemberList>,
    ) -> Result<()> {
        const TRIES: usize = 5;
        for _ in 0..TRIES {
            let lists = change(&self.lists);
            if self.lists == lists {
                return Ok(());
            }
            match unless_conflict(self.write(cluster, lists))
                .context("cannot store the stack's list of members")?
            {
                Some(object) => {
                    return Self::decode(&self.namespace, &self.name, object)
                        .map(|written| *self = written);
                }
                None => *self = Self::read(cluster, &self.namespace, &self.name)?,
            }
        }
        Err(failure(
            "other runs keep changing the stack's list of members",
            "plan and apply again",
        ))
    }

    fn write(&self, cluster: &Cluster, lists: Vec<MemberList>) -> Result<Option<Object>> {
        let resource = &Resource::CONFIG_MAP;
        if let Some(object) = self.object.as_ref().filter(|_| lists.is_empty()) {
            return cluster.delete(resource, object).map(|_| None);
        }
        let object = Object::from(json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {
                "name": object_name(&self.name),
                "labels": marker::labels("stack", &self.name),
                "resourceVersion": self.object.as_ref().and_then(Object::resource_version),
            },
            "data": {"roster": versioned::encode(&ListsJson::Format2 { lists }, FORMAT)?},
        }));
        if self.object.is_some() {
            // Another run may have deleted the ConfigMap with its own last list.
            let replaced = unless_missing(cluster.replace(resource, &self.namespace, &object))?;
            return replaced
                .map(Some)
                .ok_or_else(|| Fault::Conflict.error("", "it is gone"));
        }
        cluster.ensure_namespace(&self.namespace)?;
        cluster.create(resource, &self.namespace, &object).map(Some)
    }
}
