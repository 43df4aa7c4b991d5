//! Converts parsed YAML to JSON values, by typing its scalars and keys and applying its `<<`
//! merges.

use std::collections::HashSet;

use anyhow::Result;
use serde_json::Value;

use super::Map;
use super::scalar::TypedScalar;
use super::syntax::{Form, Node, NodeContent, Scalar};

/// These fields of a request keep their spelling, because typing would turn `007` into `7` and `no`
/// into `false`.
const TEXT_FIELDS: [&str; 20] = [
    "chart",
    "chart_name",
    "chart_version",
    "description",
    "image_pull_secrets",
    "kube_context",
    "name",
    "namespace",
    "namespaces",
    "needs",
    "owner",
    "password",
    "repository_password",
    "repository_username",
    "service_account",
    "tiller_namespace",
    "tiller_version",
    "token",
    "username",
    "version",
];

/// Where a node is in its document, which decides whether it is typed or keeps its spelling.
#[derive(Clone, Copy, PartialEq)]
pub enum NodeRole {
    /// The node is in values or in a manifest.
    Data,
    /// The node holds the fields of a request, of its `kubernetes`, of a stack's member or of a
    /// stack's defaults.
    Fields,
    /// The node is the map of a stack's members, or the list of a migration's releases.
    Members,
    /// The node is `set`, `set_list`, `set_string` or `set_sensitive`.
    Settings,
    Setting,
    /// The node is a `{name, value, type}` in the list form of those fields.
    Entry,
    /// The node is one of [`TEXT_FIELDS`], or an item of one.
    Text,
    /// The node is anywhere else in a request, where values are typed as Helm would type them.
    RequestData,
}

impl NodeRole {
    fn under(self, key: &str) -> Self {
        match (self, key) {
            (Self::Data, _) => Self::Data,
            (Self::Fields, _) if TEXT_FIELDS.contains(&key) => Self::Text,
            (Self::Fields, "set" | "set_list" | "set_string" | "set_sensitive") => Self::Settings,
            (Self::Fields, "releases") => Self::Members,
            (Self::Fields, "defaults" | "kubernetes") | (Self::Members, _) => Self::Fields,
            (Self::Settings, _) => Self::Setting,
            (Self::Entry, _) => Self::Text,
            _ => Self::RequestData,
        }
    }

    fn keeps_spelling(self, scalar: &Scalar) -> bool {
        scalar.form == Form::Plain
            && match self {
                Self::Text => TypedScalar::of_plain(&scalar.text) != TypedScalar::Null,
                Self::Setting => scalar.text != "~",
                _ => false,
            }
    }
}

/// Converts a node to JSON. Integers are not rounded to floats here.
pub fn value_of(node: &Node, role: NodeRole) -> Result<Value> {
    match &*node.content {
        NodeContent::Scalar(scalar) if role.keeps_spelling(scalar) => {
            Ok(scalar.text.clone().into())
        }
        NodeContent::Scalar(scalar) => TypedScalar::of(scalar)
            .and_then(TypedScalar::into_value)
            .map_err(|cause| node.at.error(cause)),
        NodeContent::List(items) => {
            let inner = match role {
                NodeRole::Data => NodeRole::Data,
                NodeRole::Text | NodeRole::Members => NodeRole::Text,
                NodeRole::Settings => NodeRole::Entry,
                _ => NodeRole::RequestData,
            };
            items.iter().map(|item| value_of(item, inner)).collect()
        }
        NodeContent::Map(_) => {
            let mut map = Map::new();
            fill(&mut map, node, role)?;
            Ok(map.into())
        }
    }
}

/// Adds a YAML map's entries to `map` in the order in which they are written, so a later `<<`
/// overrides earlier keys.
fn fill(map: &mut Map, node: &Node, role: NodeRole) -> Result<()> {
    let NodeContent::Map(entries) = &*node.content else {
        return Err(node.at.error("`<<` needs a map or a list of maps"));
    };
    let mut written = HashSet::new();
    for [key, value] in entries.as_chunks().0 {
        let NodeContent::Scalar(scalar) = &*key.content else {
            return Err(key.at.error(
                "a key is a list or a map; if this is a template in braces, put it in quotes",
            ));
        };
        if is_merge(scalar) {
            let sources = match &*value.content {
                NodeContent::List(sources) => sources.as_slice(),
                _ => std::slice::from_ref(value),
            };
            for source in sources.iter().rev() {
                fill(map, source, role)?;
            }
            continue;
        }
        let name = match role {
            NodeRole::Members | NodeRole::Settings => scalar.text.clone(),
            _ => TypedScalar::of(scalar)
                .and_then(TypedScalar::into_key)
                .map_err(|cause| key.at.error(cause))?,
        };
        if role != NodeRole::Data && !written.insert(name.clone()) {
            return Err(key.at.error("this key is given twice"));
        }
        let value = value_of(value, role.under(&name))?;
        map.insert(name, value);
    }
    Ok(())
}

fn is_merge(key: &Scalar) -> bool {
    key.text == "<<"
        && match &key.form {
            Form::Plain => true,
            Form::Text => false,
            Form::Tagged(tag) => tag == "merge",
        }
}
