//! What a migration remembers, in ConfigMaps in Tiller's namespace: a receipt for each release,
//! and the modules' `change` token. Both outlive Helm 2's records, and hold nothing secret.

use super::MigrateRequest;
use crate::kube::{Cluster, PatchMethod, Query, Resource, unless_conflict};
use crate::manifest::Object;
use crate::ownership::versioned;
use crate::plan::token::{self, Token};
use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeMap;

const FORMAT: u64 = 1;
const RECEIPTS: &str = "owner=tillerman,kind=migrated";
const TOKENS: &str = "tillerman.migration";

/// Proof that a release was migrated. The label on a record is not enough, since Tiller drops it when it rewrites the
/// record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MigrationReceipt {
    pub namespace: String,
    /// The newest revision at the time.
    pub revision: u32,
    /// The UID of its Helm 2 record, which tells this release from a later one of its name.
    pub record: String,
}

impl MigrationReceipt {
    /// The receipts, by the name of their release.
    pub fn all(cluster: &Cluster, tiller_namespace: &str) -> Result<BTreeMap<String, Self>> {
        let query = Query::labelled(RECEIPTS);
        let objects = cluster.list(&Resource::CONFIG_MAP, Some(tiller_namespace), &query)?;
        objects.iter().map(Self::decode).collect()
    }

    fn decode(stored: &Object) -> Result<(String, Self)> {
        let release = stored.label("release").unwrap_or_default();
        Ok((release.to_owned(), decode(stored, "receipt")?))
    }

    pub fn store(&self, cluster: &Cluster, tiller_namespace: &str, release: &str) -> Result<()> {
        let name = format!("tillerman.migrated.{release}");
        let body = json!({
            "metadata": {"labels": {"owner": "tillerman", "kind": "migrated", "release": release}},
            "data": {"receipt": versioned::encode(self, FORMAT)?},
        });
        put(cluster, tiller_namespace, &name, body)
    }
}

/// The change token. Each selection of releases has its own, so that several modules can share a Tiller.
pub struct MigrationToken<'a> {
    tiller_namespace: &'a str,
    scope: String,
    pub value: String,
}

#[derive(Serialize, Deserialize)]
struct StoredToken {
    change: String,
}

impl<'a> MigrationToken<'a> {
    pub fn read(cluster: &Cluster, request: &'a MigrateRequest) -> Result<Self> {
        let tiller_namespace = request.tiller_namespace();
        let scope = match request.releases.clone() {
            None => "all".to_owned(),
            Some(mut names) => {
                names.sort();
                token::derived_id(names)
            }
        };
        let stored = cluster.get(&Resource::CONFIG_MAP, tiller_namespace, TOKENS)?;
        let value = match stored.filter(|stored| stored["data"].get(&scope).is_some()) {
            Some(stored) => decode::<StoredToken>(&stored, &scope)?.change,
            None => Token::new(
                token::derived_id([tiller_namespace, &scope]),
                &cluster.identity()?,
                &[],
            )
            .to_string(),
        };
        Ok(Self {
            tiller_namespace,
            scope,
            value,
        })
    }

    pub fn store(&mut self, cluster: &Cluster, value: &str) -> Result<()> {
        if value != self.value {
            let change = value.to_owned();
            let body = json!({
                "metadata": {"labels": {"owner": "tillerman", "kind": "migration"}},
                "data": {&self.scope: versioned::encode(&StoredToken { change }, FORMAT)?},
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
        if unless_conflict(cluster.create(&resource, namespace, &body))?.is_none() {
            cluster.patch(&resource, namespace, name, PatchMethod::Merge, &body)?;
        }
        anyhow::Ok(())
    };
    write().with_context(|| format!("cannot write the ConfigMap {namespace}/{name}"))
}

fn decode<T: DeserializeOwned>(stored: &Object, key: &str) -> Result<T> {
    let text = stored["data"][key].as_str().unwrap_or_default();
    let what = format!("the ConfigMap {}", stored.name());
    versioned::decode(text.as_bytes(), FORMAT, &what)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(fixture: &str) -> Object {
        serde_json::from_str(fixture).unwrap()
    }

    #[test]
    fn the_first_format_of_a_receipt_opens_and_a_newer_one_is_refused() {
        let mut stored = stored(include_str!("../../tests/data/formats/receipt-1.json"));
        let receipt = MigrationReceipt {
            namespace: "shop".into(),
            revision: 7,
            record: "0c9d4e1a-52b7-4f0b-8a36-7e5d2c1b9f48".into(),
        };
        assert_eq!(
            MigrationReceipt::decode(&stored).unwrap(),
            ("web".into(), receipt)
        );

        stored["data"]["receipt"] = r#"{"format":2}"#.into();
        let error = MigrationReceipt::decode(&stored).unwrap_err();
        assert!(error.to_string().contains("format 2"));
    }

    #[test]
    fn the_first_format_of_a_token_opens() {
        let stored = stored(include_str!("../../tests/data/formats/migration-1.json"));
        let token: StoredToken = decode(&stored, "all").unwrap();
        assert_eq!(token.change, "15b86fb7748f4922");
    }
}
