//! A stack's list of members, in a ConfigMap. It is how a dropped member is known, and holds no secret.

use super::request::Stack;
use crate::base::error::failure;
use crate::helm::records::{Backend, marker, versioned};
use crate::kube::{Cluster, Resource, unless_conflict};
use crate::manifest::object;
use crate::release::spec::Target;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::time::Duration;

const FORMAT: u64 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Roster {
    pub owner: Option<String>,
    pub change: Option<String>,
    pub members: Vec<Entry>,
}

/// All that is needed to uninstall a member once the request no longer has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub namespace: String,
    pub needs: Vec<String>,
    driver: Backend,
    tiller_namespace: String,
    tiller_host: Option<String>,
    timeout: u64,
    wait: bool,
    no_hooks: bool,
    keep_history: bool,
    keep_on_destroy: bool,
}

impl Entry {
    pub fn of(target: &Target, needs: &[String]) -> Self {
        Self {
            name: target.name.clone(),
            namespace: target.namespace.clone(),
            needs: needs.to_vec(),
            driver: target.driver,
            tiller_namespace: target.tiller.namespace.clone(),
            tiller_host: target.tiller.host.clone(),
            timeout: target.timeout.as_secs(),
            wait: target.wait,
            no_hooks: target.no_hooks,
            keep_history: target.keep_history,
            keep_on_destroy: target.keep_on_destroy,
        }
    }

    pub fn is(&self, namespace: &str, name: &str) -> bool {
        self.name == name && self.namespace == namespace
    }

    /// `target` has the stack's defaults of today. Where either says to keep, it is kept.
    pub fn restore(&self, mut target: Target) -> Target {
        target.namespace.clone_from(&self.namespace);
        target.driver = self.driver;
        if target.tiller.namespace != self.tiller_namespace || target.tiller.host.is_none() {
            target.tiller.host.clone_from(&self.tiller_host);
        }
        target.tiller.namespace.clone_from(&self.tiller_namespace);
        target.timeout = target
            .timeout
            .max(Duration::from_secs(self.timeout.min(u32::MAX.into())));
        target.wait = self.wait;
        target.no_hooks |= self.no_hooks;
        target.keep_history |= self.keep_history;
        target.keep_on_destroy |= self.keep_on_destroy;
        target
    }
}

impl Roster {
    /// The members that `wanted` no longer has.
    pub fn dropped(&self, wanted: &[Entry]) -> Vec<Entry> {
        let wanted: BTreeSet<_> = wanted
            .iter()
            .map(|entry| (&entry.namespace, &entry.name))
            .collect();
        self.members
            .iter()
            .filter(|entry| !wanted.contains(&(&entry.namespace, &entry.name)))
            .cloned()
            .collect()
    }
}

/// The roster as it was read or last written.
pub struct Kept {
    pub roster: Roster,
    object: Option<Value>,
}

fn object_name(stack: &Stack) -> String {
    format!("tillerman.stack.{}", stack.name)
}

impl Kept {
    pub fn read(cluster: &Cluster, stack: &Stack) -> Result<Self> {
        let name = object_name(stack);
        let object = cluster
            .get(&Resource::CONFIG_MAP, &stack.namespace, &name)
            .context("cannot read the stack's list of members")?;
        let decode = |object| {
            versioned::decode(
                object::text(object, "/data/roster").as_bytes(),
                FORMAT,
                &format!("the ConfigMap {name}"),
            )
        };
        let roster = object.as_ref().map(decode).transpose()?.unwrap_or_default();
        Ok(Self { roster, object })
    }

    pub fn exists(&self) -> bool {
        self.object.is_some()
    }

    /// Writes nothing if nothing differs.
    pub fn write(&mut self, cluster: &Cluster, stack: &Stack, roster: Roster) -> Result<()> {
        if self.exists() && self.roster == roster {
            return Ok(());
        }
        let object = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {
                "name": object_name(stack),
                "labels": marker::labels("stack", &stack.name),
                "resourceVersion": self.object.as_ref().map(|object| object::text(object, "/metadata/resourceVersion")),
            },
            "data": {"roster": versioned::encode(&roster, FORMAT)?},
        });
        let written = if self.exists() {
            cluster.replace(&Resource::CONFIG_MAP, &stack.namespace, &object)
        } else {
            cluster.ensure_namespace(&stack.namespace)?;
            cluster.create(&Resource::CONFIG_MAP, &stack.namespace, &object)
        };
        *self =
            match unless_conflict(written).context("cannot store the stack's list of members")? {
                Some(object) => Self {
                    roster,
                    object: Some(object),
                },
                None => Some(Self::read(cluster, stack)?)
                    .filter(|theirs| theirs.roster == roster)
                    .ok_or_else(|| {
                        failure(
                            "another run has changed the stack's list of members meanwhile",
                            "plan and apply again",
                        )
                    })?,
            };
        Ok(())
    }

    pub fn remove(self, cluster: &Cluster) -> Result<()> {
        self.object.map_or(Ok(()), |object| {
            cluster.delete(&Resource::CONFIG_MAP, &object).map(drop)
        })
    }
}
