//! The objects in a stored or rendered manifest.

use crate::manifest::Object;
use std::fmt;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::values::parse_stream;

#[derive(Clone, PartialEq)]
pub struct Document {
    /// The template that it came from, as Helm's `# Source:` comment gives it.
    pub source: Option<String>,
    pub object: Object,
}

// The object may be a Secret.
impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Document")
            .field("source", &self.source)
            .field("id", &ObjectId::of(&self.object))
            .finish_non_exhaustive()
    }
}

/// Empty documents are dropped, and a list gives way to its items. Integers are exact.
pub fn parse(text: &str) -> Result<Vec<Document>> {
    let sections = sections(text)?.into_iter();
    let documents = sections.flat_map(
        |Section {
             source, objects, ..
         }| {
            objects.into_iter().map(move |object| Document {
                source: source.map(String::from),
                object,
            })
        },
    );
    Ok(documents.collect())
}

/// The text from one `---` to the next, and what it holds.
pub struct Section<'a> {
    pub text: &'a str,
    pub source: Option<&'a str>,
    pub objects: Vec<Object>,
}

pub fn sections(text: &str) -> Result<Vec<Section<'_>>> {
    let mut sections = Vec::new();
    for (text, value) in parse_stream(text).context("cannot read the manifest")? {
        let source = source_of(text);
        let mut objects = Vec::new();
        flatten(value, &mut objects)
            .with_context(|| format!("cannot read {}", source.unwrap_or("the manifest")))?;
        sections.push(Section {
            text,
            source,
            objects,
        });
    }
    Ok(sections)
}

fn source_of(text: &str) -> Option<&str> {
    let lines = text.strip_prefix("---").unwrap_or(text).lines();
    lines
        .map(str::trim)
        .take_while(|line| line.is_empty() || line.starts_with('#'))
        .find_map(|line| line.strip_prefix("# Source: "))
}

fn flatten(value: Value, objects: &mut Vec<Object>) -> Result<()> {
    let mut object = match value {
        Value::Object(object) if !object.is_empty() => object,
        Value::Object(_) | Value::Null => return Ok(()),
        _ => bail!("a document is not a Kubernetes object"),
    };
    let kind = object.get("kind").and_then(Value::as_str);
    let item_kind = kind.and_then(|kind| kind.strip_suffix("List"));
    // A custom kind may end in "List" too.
    let item_kind = item_kind.filter(|kind| kind.is_empty() || object.contains_key("items"));
    let Some(item_kind) = item_kind.map(String::from) else {
        objects.push(Value::from(object).into());
        return Ok(());
    };
    let items = match object.remove("items") {
        Some(Value::Array(items)) => items,
        Some(Value::Null) | None => Vec::new(),
        Some(_) => bail!("the `items` of a list are not a list"),
    };
    for mut item in items {
        // The items of a `ConfigMapList` need not repeat their kind.
        if let (Value::Object(item), Some(version)) = (&mut item, object.get("apiVersion"))
            && !item_kind.is_empty()
        {
            item.entry("kind").or_insert(item_kind.as_str().into());
            item.entry("apiVersion").or_insert(version.clone());
        }
        flatten(item, objects)?;
    }
    Ok(())
}

/// Which object is meant, whatever the version of its API.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId {
    /// Empty for the core group. The kinds of `extensions` have the group that they moved to.
    pub group: String,
    pub kind: String,
    /// As the object states it.
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectId {
    /// `None` without an `apiVersion`, a kind or a name.
    pub fn of(object: &Object) -> Option<Self> {
        let text = |pointer| object.pointer(pointer)?.as_str().filter(|t| !t.is_empty());
        let kind = text("/kind")?;
        let group = text("/apiVersion")?.split_once('/').unwrap_or_default().0;
        let group = match (group, kind) {
            ("extensions", "Deployment" | "DaemonSet" | "ReplicaSet") => "apps",
            ("extensions", "Ingress" | "NetworkPolicy") => "networking.k8s.io",
            ("extensions", "PodSecurityPolicy") => "policy",
            _ => group,
        };
        Some(Self {
            group: group.into(),
            kind: kind.into(),
            namespace: text("/metadata/namespace").map(String::from),
            name: text("/metadata/name")?.into(),
        })
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

/// The object's identity, in `namespace` unless it names its own.
pub fn locate(object: &Object, namespace: &str) -> Option<ObjectId> {
    let mut id = ObjectId::of(object)?;
    id.namespace.get_or_insert_with(|| namespace.to_owned());
    Some(id)
}

/// `Kind name`, with the namespace only if that is not `home`.
pub fn label(id: &ObjectId, home: &str) -> String {
    let mut id = id.clone();
    id.namespace.take_if(|namespace| namespace == home);
    id.to_string()
}
