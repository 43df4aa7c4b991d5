//! What a migration remembers, in ConfigMaps in Tiller's namespace: a receipt for each release,
//! and the modules' `change` token. Both outlive Helm 2's records, and hold nothing secret.

use super::Request;
use crate::base::error::failure;
use crate::cluster::{Cluster, Patch, Query, Resource, object};
use crate::protocol::change;
use anyhow::{Context, Result};
use serde_json::{Value, json};
use std::collections::BTreeMap;

const FORMAT: &str = "1";
const RECEIPTS: &str = "owner=tillerman,kind=migrated";
const TOKENS: &str = "tillerman.migration";

/// Proof that a release was migrated. The mark on a record is lost when Tiller rewrites it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub namespace: String,
    /// The newest revision at the time.
    pub revision: u32,
    /// The UID of its Helm 2 record, which tells this release from a later one of its name.
    pub record: String,
}

impl Receipt {
    /// By release.
    pub fn all(cluster: &Cluster, tiller_namespace: &str) -> Result<BTreeMap<String, Self>> {
        let query = Query::labelled(RECEIPTS);
        let objects = cluster.list(&Resource::CONFIG_MAP, Some(tiller_namespace), &query)?;
        objects.iter().map(Self::decode).collect()
    }

    fn decode(stored: &Value) -> Result<(String, Self)> {
        check_format(stored)?;
        let receipt = Self {
            namespace: object::text(stored, "/data/namespace").to_owned(),
            revision: object::text(stored, "/data/revision").parse().unwrap_or(0),
            record: object::text(stored, "/data/record").to_owned(),
        };
        Ok((object::text(stored, "/data/release").to_owned(), receipt))
    }

    pub fn store(&self, cluster: &Cluster, tiller_namespace: &str, release: &str) -> Result<()> {
        let name = format!("tillerman.migrated.{release}");
        let body = json!({
            "metadata": {"labels": {"owner": "tillerman", "kind": "migrated", "release": release}},
            "data": {
                "format": FORMAT,
                "release": release,
                "namespace": self.namespace,
                "revision": self.revision.to_string(),
                "record": self.record,
            },
        });
        put(cluster, tiller_namespace, &name, body)
    }
}

/// The token of one selection of releases, so that several modules can share a Tiller.
pub struct Token<'a> {
    tiller_namespace: &'a str,
    scope: String,
    pub value: String,
}

impl<'a> Token<'a> {
    pub fn read(cluster: &Cluster, request: &'a Request) -> Result<Self> {
        let tiller_namespace = request.tiller_namespace();
        let scope = match request.releases.clone() {
            None => "all".to_owned(),
            Some(mut names) => {
                names.sort();
                change::derived(names)
            }
        };
        let stored = cluster.get(&Resource::CONFIG_MAP, tiller_namespace, TOKENS)?;
        stored.as_ref().map(check_format).transpose()?;
        let pointer = format!("/data/change.{scope}");
        let value = match stored.as_ref().map(|stored| object::text(stored, &pointer)) {
            None | Some("") => change::derived([tiller_namespace, &scope]),
            Some(value) => value.to_owned(),
        };
        Ok(Self {
            tiller_namespace,
            scope,
            value,
        })
    }

    pub fn store(&mut self, cluster: &Cluster, value: &str) -> Result<()> {
        if value != self.value {
            let body = json!({
                "metadata": {"labels": {"owner": "tillerman", "kind": "migration"}},
                "data": {"format": FORMAT, format!("change.{}", self.scope): value},
            });
            cluster.ensure_namespace(self.tiller_namespace)?;
            put(cluster, self.tiller_namespace, TOKENS, body)?;
            value.clone_into(&mut self.value);
        }
        Ok(())
    }
}

/// Creates the ConfigMap, or merges `body` into the one that is there.
fn put(cluster: &Cluster, namespace: &str, name: &str, mut body: Value) -> Result<()> {
    body["metadata"]["name"] = name.into();
    let resource = Resource::CONFIG_MAP;
    let write = || {
        if crate::cluster::unless_conflict(cluster.create(&resource, namespace, &body))?.is_none() {
            cluster.patch(&resource, namespace, name, Patch::Merge, &body)?;
        }
        anyhow::Ok(())
    };
    write().with_context(|| format!("cannot write the ConfigMap {namespace}/{name}"))
}

fn check_format(stored: &Value) -> Result<()> {
    match object::text(stored, "/data/format") {
        FORMAT => Ok(()),
        other => Err(failure(
            format!(
                "the ConfigMap {} has format {other:?}, and this tillerman reads only {FORMAT}",
                object::name(stored)
            ),
            "a newer tillerman wrote it; upgrade this one",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_format_of_a_receipt_opens_and_a_newer_one_is_refused() {
        let mut stored = json!({"data": {
            "format": "1", "release": "web", "namespace": "shop", "revision": "7", "record": "u-1",
        }});
        let receipt = Receipt {
            namespace: "shop".into(),
            revision: 7,
            record: "u-1".into(),
        };
        assert_eq!(Receipt::decode(&stored).unwrap(), ("web".into(), receipt));
        stored["data"]["format"] = "2".into();
        let error = Receipt::decode(&stored).unwrap_err();
        assert!(error.to_string().contains("format \"2\""));
    }
}
