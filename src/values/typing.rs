//! Untyped trees to JSON values: scalars, keys and `<<` merges.

use std::collections::HashSet;

use anyhow::Result;
use serde_json::Value;

use super::Map;
use super::scalar::Meaning;
use super::syntax::{Content, Form, Node, Scalar};

/// A request's fields that hold names, versions and credentials. Typed, `007` would become `7`,
/// and `no` would become `false`.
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

/// What a node is part of, which decides whether its spelling matters.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// Values or a manifest.
    Data,
    /// The fields of a request, of its `kubernetes`, of a stack's member or of its defaults.
    Fields,
    /// The map of a stack's members, or the list of a migration's releases.
    Members,
    /// `set` and its like.
    Settings,
    Setting,
    /// A `{name, value, type}` in the list form of these.
    Entry,
    /// One of [`TEXT_FIELDS`], or an item of one.
    Text,
    /// Anywhere else in a request, where values are typed as Helm would type them.
    RequestData,
}

impl Place {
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
                Self::Text => Meaning::of_plain(&scalar.text) != Meaning::Null,
                Self::Setting => scalar.text != "~",
                _ => false,
            }
    }
}

/// Integers stay exact.
pub fn value_of(node: &Node, place: Place) -> Result<Value> {
    match &*node.content {
        Content::Scalar(scalar) if place.keeps_spelling(scalar) => Ok(scalar.text.clone().into()),
        Content::Scalar(scalar) => Meaning::of(scalar)
            .and_then(Meaning::into_value)
            .map_err(|cause| node.at.error(cause)),
        Content::List(items) => {
            let inner = match place {
                Place::Data => Place::Data,
                Place::Text | Place::Members => Place::Text,
                Place::Settings => Place::Entry,
                _ => Place::RequestData,
            };
            items.iter().map(|item| value_of(item, inner)).collect()
        }
        Content::Map(_) => {
            let mut map = Map::new();
            fill(&mut map, node, place)?;
            Ok(map.into())
        }
    }
}

/// Entries apply in the order in which they are written, so a late `<<` wins.
fn fill(map: &mut Map, node: &Node, place: Place) -> Result<()> {
    let Content::Map(entries) = &*node.content else {
        return Err(node.at.error("`<<` needs a map or a list of maps"));
    };
    let mut written = HashSet::new();
    for [key, value] in entries.as_chunks().0 {
        let Content::Scalar(scalar) = &*key.content else {
            return Err(key.at.error(
                "a key is a list or a map; if this is a template in braces, put it in quotes",
            ));
        };
        if is_merge(scalar) {
            let sources = match &*value.content {
                Content::List(sources) => sources.as_slice(),
                _ => std::slice::from_ref(value),
            };
            for source in sources.iter().rev() {
                fill(map, source, place)?;
            }
            continue;
        }
        let name = match place {
            Place::Members | Place::Settings => scalar.text.clone(),
            _ => Meaning::of(scalar)
                .and_then(Meaning::into_key)
                .map_err(|cause| key.at.error(cause))?,
        };
        if place != Place::Data && !written.insert(name.clone()) {
            return Err(key.at.error("this key is given twice"));
        }
        let value = value_of(value, place.under(&name))?;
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
