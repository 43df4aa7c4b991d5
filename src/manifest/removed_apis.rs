//! Finds and replaces the APIs in a manifest that Kubernetes no longer serves. Helm can neither
//! upgrade nor uninstall a release whose stored manifest names one.

mod bodies;
mod table;

use crate::manifest::Object;
use std::fmt;

use anyhow::{Result, bail};
use serde_json::Value;

use crate::manifest::{self, ObjectId};
use crate::values::to_yaml;

/// Whether the cluster serves an `apiVersion` and kind.
pub type Served<'a> = &'a dyn Fn(&str, &str) -> bool;

/// An object whose API the cluster no longer serves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Removed {
    /// The name is empty if the object has only a `generateName`.
    pub object: ObjectId,
    pub api_version: &'static str,
    /// This is the version of Kubernetes, such as `1.22`.
    pub removed_in: &'static str,
    /// This is the newest API version that the cluster serves for the kind.
    pub successor: Option<&'static str>,
}

impl fmt::Display for Removed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} uses {}, which Kubernetes {} removed",
            self.object, self.api_version, self.removed_in
        )
    }
}

/// Whether some version of Kubernetes has removed this API. A given cluster may still serve it.
pub fn is_removed(api_version: &str, kind: &str) -> bool {
    table::find(api_version, kind).is_some()
}

/// Lists the objects whose API is no longer served. It calls `served` only for removed APIs and
/// their successors.
pub fn find(manifest: &str, served: Served) -> Result<Vec<Removed>> {
    let documents = manifest::parse(manifest)?;
    let removed = documents.iter().filter_map(|d| check(&d.object, served));
    Ok(removed.collect())
}

/// Converts each object of a removed API to its successor, and drops the objects whose kind
/// Kubernetes no longer has at all. The other documents stay byte for byte.
pub fn rewrite(manifest: &str, served: Served) -> Result<String> {
    let mut rewritten = String::new();
    for section in super::document::sections(manifest)? {
        if section.objects.iter().all(|o| check(o, served).is_none()) {
            rewritten.push_str(section.text);
            continue;
        }
        let mut marker = section.text.starts_with("---");
        for object in section.objects {
            let Some(object) = modernize(object, served)? else {
                continue;
            };
            if std::mem::replace(&mut marker, true) {
                rewritten.push_str("---\n");
            }
            if let Some(source) = section.source {
                rewritten.extend(["# Source: ", source, "\n"]);
            }
            rewritten.push_str(&to_yaml(&object));
        }
    }
    Ok(rewritten)
}

/// Describes the removal of the object's API, if the cluster no longer serves that API.
pub fn check(object: &Object, served: Served) -> Option<Removed> {
    let kind = object.get("kind")?.as_str()?;
    let removal = table::find(object.get("apiVersion")?.as_str()?, kind)?;
    if served(removal.api_version, kind) {
        return None;
    }
    let nameless = || ObjectId {
        group: removal.api_version.split('/').next().unwrap_or("").into(),
        kind: kind.into(),
        namespace: None,
        name: String::new(),
    };
    let mut successors = removal.successors.iter().copied();
    Some(Removed {
        object: ObjectId::of(object).unwrap_or_else(nameless),
        api_version: removal.api_version,
        removed_in: removal.removed_in,
        successor: successors.find(|successor| served(successor, kind)),
    })
}

fn modernize(mut object: Object, served: Served) -> Result<Option<Object>> {
    let Some(removed) = check(&object, served) else {
        return Ok(Some(object));
    };
    let kind = &removed.object.kind;
    let Some(successor) = removed.successor else {
        // The kind still exists in Kubernetes, so dropping the object would leave a live object
        // outside its release.
        if let Some(current) = table::current(removed.api_version, kind) {
            bail!("{removed}, and the cluster does not serve {current} either");
        }
        return Ok(None);
    };
    if let Value::Object(fields) = &mut *object {
        fields.insert("apiVersion".into(), successor.into());
        bodies::convert(fields, kind, removed.api_version, successor);
    }
    Ok(Some(object))
}
