//! What tillerman keeps about a release, in a small object of its own beside Helm's records.
//!
//! A release label would not do, since a revision made by hand inherits it, nor an annotation on
//! the record, which `helm test` erases. The marker holds no values. Without it tillerman still
//! works, from the records alone.

use super::versioned;
use crate::helm::records::store::StoredRecord;
use crate::kube::Driver;
use crate::manifest::Object;
use crate::manifest::crd_metadata::Generations;
use crate::manifest::object;
use crate::protocol::Origin;
use crate::values::sensitive::Pointers;
use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const SELECTOR: &str = crate::helm::records::store::MARKERS;
/// Selects the stacks' lists of members, which are labelled as markers are.
pub const STACK_SELECTOR: &str = "owner=tillerman,kind=stack";
/// Starts `owner` if a stack applied last.
pub const STACK_OWNER: &str = "stack:";
pub const ATTEMPT_LABEL: &str = "tillerman.io/attempt";
const FORMAT: u64 = 2;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Marker {
    pub name: String,
    /// The release's namespace, which for Helm 2 is not the marker's.
    pub namespace: String,
    /// The last to apply. Format 1 knew no other.
    pub owner: Option<String>,
    pub change: Option<String>,
    pub declarers: Vec<Declarer>,
    pub deletion_protection: bool,
    pub reached: Option<ApplyProgress>,
    /// With `first_deployed`, tells this release from a later one that someone gave the same name.
    pub chart: String,
    /// Unix nanoseconds; unset while an install is under way.
    pub first_deployed: Option<i64>,
    pub applied: Option<Applied>,
    /// Revisions from this one on may have left objects or fields behind.
    pub untidy_since: Option<u32>,
    /// `run_tests` was asked for, and the tests have not passed since the last deploy.
    pub untested: bool,
    /// Fingerprints of drift that something in the cluster insists on.
    pub tolerated: Vec<String>,
    /// The last revision that tillerman set out to make.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub own_revision: Option<u32>,
    /// Which values were sensitive in the deploys that have not succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempted: Option<Sensitive>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<Held>,
    pub lease: Option<LeaseHolder>,
    pub announced: Option<Announcement>,
}

/// A module, a stack or a script that declares the release, or once did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Declarer {
    pub owner: Option<String>,
    pub origin: Option<Origin>,
    /// `NAMESPACE/NAME`, if the release is a member there.
    pub stack: Option<String>,
    /// Each has its own token, or two would trigger each other for ever.
    pub change: Option<String>,
    pub state: DeclarerState,
    /// Another has declared the release in the same configuration since. Whether this one's block is still
    /// there, or was deleted or lost with its state, shows only when it declares the release again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_unconfirmed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeclarerState {
    #[default]
    Active,
    /// Another took its place, as after a lost state.
    Displaced,
    /// It dropped the release while another still declared it.
    Withdrawn,
}

/// How far the apply of a change token took the release, so that it can be run again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ApplyProgress {
    /// The token's id.
    pub change: String,
    pub revision: u32,
}

/// The revision that a holder of the lease set Helm to make. If that one is pending when nobody
/// holds the lease, no Helm is behind it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Announcement {
    pub revision: u32,
    /// The record's `ATTEMPT_LABEL`, where Helm can be given one.
    pub attempt: Option<String>,
    /// Unix seconds, by the API server's clock, at which that Helm was last known to run.
    pub running_at: i64,
}

impl Announcement {
    /// The number is not enough: if our Helm never got that far, anyone's may have used it since.
    pub(crate) fn is_of(&self, stored: &StoredRecord) -> bool {
        stored.record.revision == self.revision
            && match &self.attempt {
                Some(attempt) => stored.object.label(ATTEMPT_LABEL) == Some(attempt),
                None => stored
                    .object
                    .created()
                    .is_some_and(|made| made.as_second() < self.running_at),
            }
    }
}

/// What went into the last revision that tillerman made or adopted, and that its record omits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Applied {
    /// Digest of the record's chart and manifest: while it matches, the rest describes the release.
    pub record: String,
    /// Digest of the whole chart, subcharts included, if the chart was at hand.
    pub chart: Option<String>,
    /// Digest of where the chart came from.
    pub source: String,
    pub post_renderer: Option<String>,
    /// Digest of the long integers from `set`, which the record does not tell from floats.
    pub long_integers: Option<String>,
    pub crds_upgraded: bool,
    pub sensitive: Option<Sensitive>,
    #[serde(skip_serializing_if = "Generations::is_empty")]
    pub crds_in_sync: Generations,
    /// The names of the CRDs in the chart's `crds/` folders.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub crds: Vec<String>,
    /// The APIs that the chart asked about, and that the cluster did not serve.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub awaited_apis: Vec<String>,
}

/// Which values of a revision were sensitive, so that a later diff hides them when they have left the request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sensitive {
    pub revision: u32,
    pub places: Pointers,
}

/// The ids of the conditions of `wait_for` that have held since this revision was made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Held {
    pub revision: u32,
    pub conditions: Vec<String>,
}

/// The run that is changing the release.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeaseHolder {
    pub id: String,
    /// Unix seconds, by the API server's clock.
    pub renewed: i64,
}

/// A marker, and the object that holds it.
#[derive(Clone, Debug)]
pub struct StoredMarker {
    pub marker: Marker,
    pub driver: Driver,
    pub object: Object,
}

pub fn nanoseconds(time: Option<Timestamp>) -> Option<i64> {
    i64::try_from(time?.as_nanosecond()).ok()
}

/// The labels of an object of tillerman's own, of the kind `release` or `stack`.
pub fn labels(kind: &str, name: &str) -> Value {
    json!({"owner": "tillerman", "kind": kind, "name": name})
}

pub fn is_marker(object: &Object) -> bool {
    object.label("owner") == Some("tillerman") && object.label("kind") == Some("release")
}

pub fn object_name(release: &str) -> String {
    format!("tillerman.release.{release}")
}

impl StoredMarker {
    pub fn decode(driver: Driver, object: Object) -> Result<Self> {
        let name = object.name();
        let text = object::text(&object, "/data/marker");
        let bytes = match driver {
            Driver::Secret => STANDARD.decode(text).unwrap_or_default(),
            Driver::ConfigMap => text.into(),
        };
        let marker = versioned::decode(&bytes, FORMAT, &format!("the {} {name}", driver.word()))?;
        Ok(Self {
            marker,
            driver,
            object,
        })
    }
}

impl Marker {
    /// The owner in a marker of format 1 is its one declarer.
    pub fn all_declarers(&self) -> Vec<Declarer> {
        let Some(owner) = self.owner.as_ref().filter(|_| self.declarers.is_empty()) else {
            return self.declarers.clone();
        };
        let stack = owner.strip_prefix(STACK_OWNER).map(str::to_owned);
        vec![Declarer {
            owner: stack.is_none().then(|| owner.clone()),
            stack,
            change: self.change.clone(),
            ..Declarer::default()
        }]
    }

    /// The last revision that tillerman made, or found to be in sync.
    pub fn last_own_revision(&self) -> Option<u32> {
        let in_sync = self
            .applied
            .as_ref()
            .and_then(|applied| applied.sensitive.as_ref());
        self.own_revision
            .max(in_sync.map(|sensitive| sensitive.revision))
    }

    /// With these declarers, of which the last active one is the owner.
    pub fn with_declarers(&self, declarers: Vec<Declarer>) -> Self {
        let last = declarers
            .iter()
            .rfind(|each| each.state == DeclarerState::Active);
        let owner = last.and_then(|last| {
            last.stack
                .as_ref()
                .map(|stack| format!("{STACK_OWNER}{stack}"))
                .or_else(|| last.owner.clone())
        });
        Self {
            owner,
            change: last.and_then(|last| last.change.clone()),
            declarers,
            ..self.clone()
        }
    }

    /// The format, who of several declarers came last, and what only saves time are not worth a write.
    pub fn means_the_same(&self, other: &Self) -> bool {
        // Without a note of its sensitive values, a revision's are all hidden, so none need be added.
        let noted = |marker: &Self| Some(marker.applied.as_ref()?.sensitive.as_ref()?.revision);
        let meaning = |marker: &Self| Self {
            applied: marker.applied.clone().map(|applied| Applied {
                sensitive: applied.sensitive.filter(|_| noted(self) == noted(other)),
                crds_in_sync: Generations::new(),
                crds: Vec::new(),
                ..applied
            }),
            declarers: marker.all_declarers(),
            owner: None,
            ..marker.clone()
        };
        meaning(self) == meaning(other)
    }

    /// With `before`, writing the object fails if another run has written since.
    pub fn encode(&self, driver: Driver, before: Option<&StoredMarker>) -> Result<Object> {
        let text = versioned::encode(self, FORMAT)?;
        let metadata = json!({
            "name": object_name(&self.name),
            "labels": labels("release", &self.name),
            "resourceVersion": before.and_then(|held| held.object.resource_version()),
        });
        Ok(Object::from(match driver {
            Driver::Secret => json!({
                "apiVersion": "v1", "kind": "Secret", "metadata": metadata,
                "type": "tillerman.io/release", "data": {"marker": STANDARD.encode(text)},
            }),
            Driver::ConfigMap => {
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"marker": text}})
            }
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_round_trips_and_a_newer_format_is_refused() {
        let marker = Marker {
            name: "web".into(),
            owner: Some("a".into()),
            ..Marker::default()
        };
        for driver in Driver::BOTH {
            let object = marker.encode(driver, None).unwrap();
            assert!(is_marker(&object));
            assert_eq!(StoredMarker::decode(driver, object).unwrap().marker, marker);
        }
        let newer = json!({"data": {"marker": r#"{"format": 3}"#}});
        let error = StoredMarker::decode(Driver::ConfigMap, newer.into()).unwrap_err();
        assert!(error.to_string().contains("format 3"));
    }
}
