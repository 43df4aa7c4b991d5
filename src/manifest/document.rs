//! The objects in a stored or rendered manifest.

use super::id::ObjectId;
use super::kinds;
use crate::manifest::Object;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use crate::values::{parse_stream, to_yaml};

#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    /// The template that it came from, as Helm's `# Source:` comment gives it.
    pub source: Option<String>,
    pub object: Object,
    /// The `List` that the object is an item of, without its items. Helm reads its annotations from there.
    pub list: Option<Object>,
}

impl From<Object> for Document {
    fn from(object: Object) -> Self {
        Self {
            source: None,
            object,
            list: None,
        }
    }
}

/// Empty documents are dropped, and a list gives way to its items. Integers are exact.
pub fn parse(text: &str) -> Result<Vec<Document>> {
    let mut documents = Vec::new();
    for Section {
        source,
        objects,
        list,
        ..
    } in sections(text)?
    {
        let document = |object| Document {
            source: source.map(String::from),
            object,
            list: list.clone(),
        };
        documents.extend(objects.into_iter().map(document));
    }
    Ok(documents)
}

/// The text from one `---` to the next, and what it holds.
pub struct Section<'a> {
    pub text: &'a str,
    pub source: Option<&'a str>,
    pub objects: Vec<Object>,
    list: Option<Object>,
}

pub fn sections(text: &str) -> Result<Vec<Section<'_>>> {
    let mut sections = Vec::new();
    for (text, value) in parse_stream(text).context("cannot read the manifest")? {
        let source = source_of(text);
        let mut objects = Vec::new();
        let list = flatten(value, &mut objects)
            .with_context(|| format!("cannot read {}", source.unwrap_or("the manifest")))?;
        sections.push(Section {
            text,
            source,
            objects,
            list,
        });
    }
    Ok(sections)
}

/// `text` with each object for which `change` gives another. The other documents stay byte for byte.
pub fn replace_objects(
    text: &str,
    mut change: impl FnMut(&Object) -> Option<Object>,
) -> Result<String> {
    let mut replaced = String::with_capacity(text.len());
    for section in sections(text)? {
        let mut objects = Vec::from_iter(
            section
                .objects
                .iter()
                .map(|object| change(object).unwrap_or_else(|| object.clone())),
        );
        if objects == section.objects {
            replaced.push_str(section.text);
            continue;
        }
        if let Some(Value::Object(mut list)) = section.list.map(Object::into_json) {
            list.insert(
                "items".to_owned(),
                objects.into_iter().map(Object::into_json).collect(),
            );
            objects = vec![Value::Object(list).into()];
        }
        replaced.push_str("---\n");
        replaced.extend(
            section
                .source
                .iter()
                .flat_map(|path| ["# Source: ", path, "\n"]),
        );
        replaced.extend(objects.iter().map(|object| to_yaml(object)));
    }
    Ok(replaced)
}

fn source_of(text: &str) -> Option<&str> {
    let lines = text.strip_prefix("---").unwrap_or(text).lines();
    lines
        .map(str::trim)
        .take_while(|line| line.is_empty() || line.starts_with('#'))
        .find_map(|line| line.strip_prefix("# Source: "))
}

/// Adds the objects in `value`. If it is a list, returns that without its items.
fn flatten(value: Value, objects: &mut Vec<Object>) -> Result<Option<Object>> {
    let mut fields = match value {
        Value::Object(fields) if !fields.is_empty() => fields,
        Value::Object(_) | Value::Null => return Ok(None),
        _ => bail!("a document is not a Kubernetes object"),
    };
    let kind = fields.get("kind").and_then(Value::as_str);
    let item_kind = kind.and_then(|kind| kind.strip_suffix("List"));
    // A custom kind may end in "List" too.
    let item_kind = item_kind.filter(|kind| kind.is_empty() || fields.contains_key("items"));
    let Some(item_kind) = item_kind.map(String::from) else {
        objects.push(Value::Object(fields).into());
        return Ok(None);
    };
    let items = match fields.remove("items") {
        Some(Value::Array(items)) => items,
        Some(Value::Null) | None => Vec::new(),
        Some(_) => bail!("the `items` of a list are not a list"),
    };
    let (list, first) = (Object::from(Value::Object(fields)), objects.len());
    for mut item in items {
        // The items of a `ConfigMapList` need not repeat their kind.
        if let (Value::Object(item), Some(version)) = (&mut item, list.get("apiVersion"))
            && !item_kind.is_empty()
        {
            item.entry("kind").or_insert(item_kind.as_str().into());
            item.entry("apiVersion").or_insert(version.clone());
        }
        flatten(item, objects)?;
    }
    // A list that is a hook makes hooks of its items.
    let annotations = list["metadata"]["annotations"]
        .as_object()
        .into_iter()
        .flatten();
    for (key, value) in annotations.filter(|(key, _)| key.starts_with("helm.sh/hook")) {
        for item in objects.iter_mut().skip(first) {
            item.merge_metadata(json!({"annotations": {key: value}}));
        }
    }
    Ok(Some(list))
}

impl ObjectId {
    /// The id by which a plan names an object. It is in `namespace` unless it names its own, or its
    /// kind has none. A hook may have only the start of a name.
    pub fn for_display(object: &Object, namespace: &str) -> Self {
        let mut id = Self::of(object).unwrap_or_else(|| Self {
            group: kinds::group_of(object.api_version()).to_owned(),
            kind: object.kind().to_owned(),
            namespace: object.namespace().map(String::from),
            name: format!("{}*", object.generate_name().unwrap_or_default()),
        });
        id.namespace = id
            .namespace
            .take()
            .or_else(|| (!namespace.is_empty()).then(|| namespace.to_owned()));
        if kinds::is_cluster_scoped(&id) {
            id.namespace = None;
        }
        id
    }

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

/// The object's identity, in `namespace` unless it names its own.
pub fn locate(object: &Object, namespace: &str) -> Option<ObjectId> {
    let mut id = ObjectId::of(object)?;
    id.namespace.get_or_insert_with(|| namespace.to_owned());
    Some(id)
}

/// `Kind name`, with the namespace only if that is not `home`.
pub fn label(id: &ObjectId, release_namespace: &str) -> String {
    let mut id = id.clone();
    id.namespace
        .take_if(|namespace| namespace == release_namespace);
    id.to_string()
}
