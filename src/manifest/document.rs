//! The objects in a stored or rendered manifest.

use super::id::ObjectId;
use super::kinds;
use crate::manifest::Object;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use crate::values::{parse_stream, to_yaml};

#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    /// This is the object's template, from Helm's `# Source:` comment.
    pub source: Option<String>,
    pub object: Object,
    /// If the object is an item of a `List`, this is that list without its items. Helm reads the
    /// item's annotations from there.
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

/// Parses a manifest into its objects. Empty documents are dropped, a `List` is replaced by its
/// items, and integers are not rounded.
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

/// Replaces each object in `text` for which `change` returns another. The other documents stay byte
/// for byte.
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

/// Appends the objects in `value` to `objects`. If `value` is a `List`, returns that list without
/// its items.
fn flatten(value: Value, objects: &mut Vec<Object>) -> Result<Option<Object>> {
    let mut fields = match value {
        Value::Object(fields) if !fields.is_empty() => fields,
        Value::Object(_) | Value::Null => return Ok(None),
        _ => bail!("a document is not a Kubernetes object"),
    };
    let kind = fields.get("kind").and_then(Value::as_str);
    let item_kind = kind.and_then(|kind| kind.strip_suffix("List"));
    // The name of a custom kind may end in "List" too, so such a kind is a list only if it has
    // `items`.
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
    // If a list is a hook, Helm runs each of its items as a hook.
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
    /// Returns the id by which a plan names an object. `namespace` is the default for a namespaced
    /// kind, and a `generateName` is shown with a `*` after it.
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

    /// Returns `None` if the object lacks an `apiVersion`, a kind or a name.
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

/// Returns the object's id, with `namespace` as the default namespace.
pub fn locate(object: &Object, namespace: &str) -> Option<ObjectId> {
    let mut id = ObjectId::of(object)?;
    id.namespace.get_or_insert_with(|| namespace.to_owned());
    Some(id)
}

/// Returns `Kind name`, or `Kind namespace/name` for an object outside the release's namespace.
pub fn label(id: &ObjectId, release_namespace: &str) -> String {
    let mut id = id.clone();
    id.namespace
        .take_if(|namespace| namespace == release_namespace);
    id.to_string()
}
