//! The patches of one object: who declares each, and what it has replaced.
//!
//! They are kept in one Secret, since any value that a patch replaces may be a secret. That Secret
//! is in the object's namespace, or in `default` for a cluster-scoped object.

use super::versioned;
use crate::base::digest::Digest;
use crate::base::secret;
use crate::kube::{Cluster, Fault, Query, Resource, unless_missing};
use crate::manifest::patch::Patch;
use crate::manifest::patch::edits::{self, FieldEdit};
use crate::manifest::{Object, ObjectId, object};
use crate::protocol::{Origin, defaults};
use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub const SELECTOR: &str = "owner=tillerman,kind=patch";
const FORMAT: u64 = 1;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct AppliedPatch {
    pub owner: Option<String>,
    pub origin: Option<Origin>,
    /// The token of its last apply.
    pub change: Option<String>,
    #[serde(flatten)]
    pub patch: Patch,
    /// This is the UID of the patched object. The edits do not apply to a later object of the same
    /// name.
    pub uid: String,
    pub edits: Vec<FieldEdit>,
    /// What the patch would still change right after it was written, because the server insists on another value.
    pub overridden: Vec<FieldEdit>,
    /// These are the sensitive values that the patch wrote or replaced. They stay hidden after they
    /// have left the request.
    pub secrets: Vec<String>,
    /// The ids of the conditions of `wait_for` that have held since it was written.
    pub held: Vec<String>,
}

#[derive(Clone)]
pub struct PatchRecord {
    pub id: ObjectId,
    pub patches: Vec<AppliedPatch>,
    secret: Option<Object>,
}

#[derive(Serialize, Deserialize)]
struct PatchJson {
    group: String,
    kind: String,
    namespace: Option<String>,
    name: String,
    patches: Vec<AppliedPatch>,
}

impl AppliedPatch {
    pub fn edits_of(&self, live: &Object) -> &[FieldEdit] {
        if live.uid() == Some(&self.uid) {
            &self.edits
        } else {
            &[]
        }
    }

    pub fn describe(&self) -> String {
        match (&self.owner, &self.origin) {
            (Some(owner), Some(origin)) => {
                format!("the patch of the owner {owner} in {}", origin.place)
            }
            (Some(owner), None) => format!("the patch of the owner {owner}"),
            (None, _) => "a patch with no owner".to_owned(),
        }
    }
}

impl PatchRecord {
    pub fn read(cluster: &Cluster, id: &ObjectId) -> Result<Self> {
        let found = cluster.get(&Resource::SECRET, home(id), &secret_name(id));
        match found.with_context(|| format!("cannot read the record of the patches of {id}"))? {
            Some(secret) => Self::decode(secret),
            None => Ok(Self {
                id: id.clone(),
                patches: Vec::new(),
                secret: None,
            }),
        }
    }

    /// Lists the records in this namespace.
    pub fn list(cluster: &Cluster, namespace: &str) -> Result<Vec<Self>> {
        let found = cluster.list(
            &Resource::SECRET,
            Some(namespace),
            &Query::labelled(SELECTOR),
        )?;
        found.into_iter().map(Self::decode).collect()
    }

    pub fn decode(secret: Object) -> Result<Self> {
        let bytes = BASE64_STANDARD
            .decode(object::text(&secret, "/data/patches"))
            .unwrap_or_default();
        let what = format!("the Secret {}/{}", secret.namespace_or(""), secret.name());
        let PatchJson {
            group,
            kind,
            namespace,
            name,
            patches,
        } = versioned::decode(&bytes, FORMAT, &what)?;
        patches
            .iter()
            .flat_map(|each| &each.secrets)
            .for_each(|text| secret::register(text));
        Ok(Self {
            id: ObjectId {
                group,
                kind,
                namespace,
                name,
            },
            patches,
            secret: Some(secret),
        })
    }

    /// `live` as it would be if none of the patches had been applied.
    pub fn unpatched(&self, live: &Object) -> Object {
        edits::undo(
            live,
            self.patches.iter().flat_map(|each| each.edits_of(live)),
        )
    }

    /// Stores `patches` if they have changed. Fails with a conflict if another run has written
    /// since this one read.
    pub fn store(&mut self, cluster: &Cluster, patches: Vec<AppliedPatch>) -> Result<()> {
        if patches == self.patches {
            return Ok(());
        }
        let (resource, home) = (&Resource::SECRET, home(&self.id));
        let written = match &self.secret {
            Some(secret) if patches.is_empty() => cluster.delete(resource, secret).map(|_| None),
            Some(_) => {
                let replaced =
                    unless_missing(cluster.replace(resource, home, &self.encode(&patches)?));
                let deleted = || Fault::Conflict.error("", "another run has deleted it meanwhile");
                replaced
                    .and_then(|replaced| replaced.ok_or_else(deleted))
                    .map(Some)
            }
            None => cluster
                .create(resource, home, &self.encode(&patches)?.into_json())
                .map(Some),
        };
        self.secret = written.with_context(|| {
            format!("cannot store the record of the patch, a Secret in the namespace {home}")
        })?;
        self.patches = patches;
        Ok(())
    }

    fn encode(&self, patches: &[AppliedPatch]) -> Result<Object> {
        let ObjectId {
            group,
            kind,
            namespace,
            name,
        } = self.id.clone();
        let text = versioned::encode(
            &PatchJson {
                group,
                kind,
                namespace,
                name,
                patches: patches.to_vec(),
            },
            FORMAT,
        )?;
        let metadata = json!({
            "name": secret_name(&self.id),
            "labels": {"owner": "tillerman", "kind": "patch"},
            "resourceVersion": self.secret.as_ref().and_then(Object::resource_version),
        });
        Ok(json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": metadata,
            "type": "tillerman.io/patch", "data": {"patches": BASE64_STANDARD.encode(text)},
        })
        .into())
    }
}

fn home(id: &ObjectId) -> &str {
    id.namespace.as_deref().unwrap_or(defaults::NAMESPACE)
}

/// The object's name goes into a digest, since not every object's name is valid for a Secret.
fn secret_name(id: &ObjectId) -> String {
    let digest = Digest::default()
        .add(&id.group)
        .add(&id.kind)
        .add(&id.name)
        .finish_short();
    format!("tillerman.patch.{}.{digest}", id.kind.to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_and_is_written_the_same() {
        let secret: Object =
            serde_json::from_str(include_str!("../../tests/data/formats/patch-1.json")).unwrap();
        let record = PatchRecord::decode(secret.clone()).unwrap();
        assert_eq!(record.id.to_string(), "Deployment patch-hand/coredns");
        let written = record.encode(&record.patches).unwrap();
        assert_eq!(
            (written.name(), &written["data"]),
            (secret.name(), &secret["data"])
        );

        let pod = |env, args| json!({"spec": {"template": {"spec": {"containers": [{"name": "coredns", "env": env, "args": args}]}}}});
        let mut live = Object::from(pod(
            json!([{"name": "A", "value": "new"}]),
            json!(["-conf", "-quiet"]),
        ));
        live.merge_metadata(json!({"uid": record.patches[0].uid}));
        let before = pod(json!([{"name": "A", "value": "old"}]), json!(["-conf"]));
        assert_eq!(record.unpatched(&live)["spec"], before["spec"]);
    }
}
