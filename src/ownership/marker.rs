//! The marker: a small object beside Helm's records, with what tillerman remembers about a release.
//!
//! A release label would not work, since a revision made by hand inherits it, and `helm test`
//! erases an annotation on the record. The marker holds no values. Without it, tillerman still
//! works from the records alone.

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
/// `owner` starts with this if a stack applied last.
pub const STACK_OWNER: &str = "stack:";
pub const ATTEMPT_LABEL: &str = "tillerman.io/attempt";
const FORMAT: u64 = 2;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Marker {
    pub name: String,
    /// The release's namespace, which for Helm 2 is not the marker's.
    pub namespace: String,
    /// This is the last declarer to apply. Format 1 stored no others.
    pub owner: Option<String>,
    pub change: Option<String>,
    pub declarers: Vec<Declarer>,
    pub deletion_protection: bool,
    pub reached: Option<ApplyProgress>,
    /// The chart's name and `first_deployed` tell this release from a later one that someone gave
    /// the same name.
    pub chart: String,
    /// The time is in Unix nanoseconds, and is unset while an install is under way.
    pub first_deployed: Option<i64>,
    pub applied: Option<Applied>,
    /// Revisions from this one on may have left objects or fields behind.
    pub untidy_since: Option<u32>,
    /// `run_tests` was asked for, and the tests have not passed since the last deploy.
    pub untested: bool,
    /// These are fingerprints of drift that a hook made or that a repair could not undo, so later
    /// plans leave it.
    pub tolerated: Vec<String>,
    /// This is the last revision that tillerman started to make.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub own_revision: Option<u32>,
    /// This says which values were sensitive in the deploys that have failed since the last
    /// success.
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
    /// If the declarer is a stack, this is the stack's `NAMESPACE/NAME`.
    pub stack: Option<String>,
    /// Each declarer has its own token, or two of them would keep triggering each other's applies.
    pub change: Option<String>,
    pub state: DeclarerState,
    /// Another block of the same configuration has declared the release since. This declarer's
    /// block may have been deleted or lost with its state, and is known to exist only once it
    /// declares the release again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_unconfirmed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeclarerState {
    #[default]
    Active,
    /// Another declarer replaced this one, as after a lost state.
    Displaced,
    /// This declarer dropped the release while another still declared it.
    Withdrawn,
}

/// How far the apply of a change token got, so that the same apply can be run again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ApplyProgress {
    /// The token's id.
    pub change: String,
    pub revision: u32,
}

/// The revision that the lease's holder told Helm to make. If that revision is pending while nobody
/// holds the lease, its Helm is gone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Announcement {
    pub revision: u32,
    /// This is the value of the record's `ATTEMPT_LABEL`, if this Helm can label records.
    pub attempt: Option<String>,
    /// That Helm was last known to run at this time, in Unix seconds by the API server's clock.
    pub running_at: i64,
}

impl Announcement {
    /// Whether `stored` is the announced revision. Its number alone does not prove that: if our
    /// Helm never stored the revision, another Helm may have used the number since.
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

/// The inputs of the last revision that tillerman made or adopted, as far as its record omits them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Applied {
    /// This is the record's fingerprint. The other fields describe the release only while it
    /// matches.
    pub record: String,
    /// This is the digest of the whole chart, subcharts included, if the chart was loaded.
    pub chart: Option<String>,
    /// This is a digest of where the chart came from.
    pub source: String,
    pub post_renderer: Option<String>,
    /// This is a digest of the long integers from `set`, which the record cannot tell from floats.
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

/// Which values of a revision were sensitive, so that a later diff still hides them after they have
/// left the request.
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
    /// The time is in Unix seconds, by the API server's clock.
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

/// Returns the labels for one of tillerman's own objects. `kind` says what it describes, such as
/// `release` or `stack`.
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
    /// Returns the declarers. A marker of format 1 has only an owner, who is then the one declarer.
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

    /// Returns the marker with these declarers, and with the last active one as its owner.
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

    /// Whether the two markers differ only in what is not worth a write: the format, which declarer
    /// applied last, and notes that only save time.
    pub fn means_the_same(&self, other: &Self) -> bool {
        // A missing note of the sensitive values needs no write, since all of that revision's
        // values are hidden without one.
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

    /// Makes the marker's Secret or ConfigMap. With `before`, writing it fails if another run has
    /// written since.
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
