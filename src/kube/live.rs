//! The live objects that a manifest names, read side by side and at a cost that follows their number.

use super::{Cluster, Fault, Page, Query, Resource, unless_forbidden, unless_missing};
use crate::base::parallel;
use crate::manifest;
use crate::manifest::{Document, object};
use anyhow::{Context, Result};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use std::collections::{BTreeMap, HashMap, HashSet};

const THREADS: usize = 8;
/// With fewer objects of one kind and namespace, single reads cost less than a list.
const WORTH_A_LIST: usize = 6;
/// A list is given up after this many items for each wanted one.
const LIST_ALLOWANCE: usize = 4;
const LARGEST_PAGE: usize = 250;
/// Release records lie among the Secrets and ConfigMaps, and are many and large.
const NOT_RECORDS: &str = "owner notin (helm,tillerman),OWNER!=TILLER";

/// Objects come with their `apiVersion` and `kind`, and without `managedFields`.
pub enum Live {
    Found(Resource, Value),
    Missing(Resource),
    /// The server does not serve this kind in this version.
    Unserved,
    Forbidden,
}

/// Reads each of a manifest's objects, given with its default namespace. The order is kept.
pub fn fetch(cluster: &Cluster, wanted: &[(&Value, &str)]) -> Result<Vec<Live>> {
    let mut answers = Vec::with_capacity(wanted.len());
    let mut shelves: BTreeMap<Shelf, Vec<(usize, &str)>> = BTreeMap::new();
    for (at, (object, namespace)) in wanted.iter().enumerate() {
        let name = object::name(object);
        answers.push(match unless_forbidden(resource_of(cluster, object))? {
            None => Live::Forbidden,
            Some(None) => Live::Unserved,
            Some(Some(resource)) if name.is_empty() => Live::Missing(resource),
            Some(Some(resource)) => {
                let shelf = Shelf::new(&resource, manifest::namespace_of(object, namespace));
                shelves.entry(shelf).or_default().push((at, name));
                Live::Missing(resource)
            }
        });
    }
    let mut record = |at: usize, live| {
        if let Some(answer) = answers.get_mut(at) {
            *answer = live;
        }
    };

    let shelves = Vec::from_iter(shelves);
    let listed = parallel::map(&shelves, THREADS, |(shelf, names)| {
        shelf.list(cluster, names.iter().map(|(_, name)| *name).collect())
    });
    // Absence from a list proves nothing, since the list is filtered and may be cut short.
    let mut rest = Vec::new();
    for ((shelf, names), listed) in shelves.iter().zip(listed) {
        let mut listed = listed?;
        for (at, name) in names {
            match listed.remove(*name) {
                Some(object) => record(*at, Live::Found(shelf.resource.clone(), object)),
                None => rest.push((*at, shelf, *name)),
            }
        }
    }
    let single = parallel::map(&rest, THREADS, |(_, shelf, name)| shelf.get(cluster, name));
    for ((at, ..), live) in rest.iter().zip(single) {
        record(*at, live?);
    }
    Ok(answers)
}

/// `fetch` for objects that have one default namespace.
pub fn fetch_in<'a>(
    cluster: &Cluster,
    namespace: &str,
    objects: impl IntoIterator<Item = &'a Value>,
) -> Result<Vec<Live>> {
    let objects = objects.into_iter().map(|object| (object, namespace));
    fetch(cluster, &Vec::from_iter(objects))
}

/// `fetch` for one release's documents.
pub fn of_documents(
    cluster: &Cluster,
    namespace: &str,
    documents: &[Document],
) -> Result<Vec<Live>> {
    fetch_in(
        cluster,
        namespace,
        documents.iter().map(|each| &each.object),
    )
}

fn resource_of(cluster: &Cluster, object: &Value) -> Result<Option<Resource>> {
    const ALWAYS_SERVED: [Resource; 9] = [
        Resource::CLUSTER_ROLE,
        Resource::CLUSTER_ROLE_BINDING,
        Resource::CONFIG_MAP,
        Resource::DEPLOYMENT,
        Resource::ROLE,
        Resource::ROLE_BINDING,
        Resource::SECRET,
        Resource::SERVICE,
        Resource::SERVICE_ACCOUNT,
    ];
    let version = object::text(object, "/apiVersion");
    let kind = object::text(object, "/kind");
    let mut known = ALWAYS_SERVED.into_iter();
    match known.find(|known| known.api_version == version && known.kind == kind) {
        None if !version.is_empty() => cluster.discover(version, kind),
        known => Ok(known),
    }
}

/// The objects of one kind in one namespace.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Shelf<'a> {
    resource: Resource,
    namespace: &'a str,
}

impl<'a> Shelf<'a> {
    fn new(resource: &Resource, namespace: &'a str) -> Self {
        Self {
            resource: resource.clone(),
            namespace: if resource.namespaced { namespace } else { "" },
        }
    }

    fn get(&self, cluster: &Cluster, name: &str) -> Result<Live> {
        let resource = self.resource.clone();
        let read = unless_forbidden(cluster.get(&resource, self.namespace, name));
        Ok(
            match read.with_context(|| format!("cannot read {} {name}", resource.kind))? {
                None => Live::Forbidden,
                Some(None) => Live::Missing(resource),
                Some(Some(mut object)) => {
                    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
                        metadata.remove("managedFields");
                    }
                    Live::Found(resource, object)
                }
            },
        )
    }

    /// As many of `names` as a list of bounded length yields.
    fn list(&self, cluster: &Cluster, mut names: HashSet<&str>) -> Result<HashMap<String, Value>> {
        let holds_records = [Resource::SECRET, Resource::CONFIG_MAP].contains(&self.resource);
        let mut allowance = names.len() * LIST_ALLOWANCE;
        let mut found = HashMap::new();
        let mut after = None;
        while names.len() >= WORTH_A_LIST && allowance > 0 {
            let size = allowance.min(LARGEST_PAGE);
            allowance -= size;
            let query = Query {
                labels: holds_records.then(|| NOT_RECORDS.to_owned()),
                page_size: Some(size),
                ..Query::default()
            };
            let page = cluster.page(
                &self.resource,
                Some(self.namespace),
                &query,
                after.as_deref(),
            );
            // Single reads fetch the rest.
            if page
                .as_ref()
                .is_err_and(|error| Fault::of(error) == Some(Fault::Expired))
            {
                break;
            }
            let page = unless_missing(unless_forbidden::<Page<Box<RawValue>>>(page))
                .with_context(|| format!("cannot list {}", self.resource.plural))?;
            let Some(page) = page.flatten() else { break };
            found.extend(
                page.items
                    .iter()
                    .filter_map(|item| self.pick(item, &mut names)),
            );
            after = page.next;
            if after.is_none() {
                break;
            }
        }
        Ok(found)
    }

    /// Parses an item only if it is wanted, and never its `managedFields`, which are most of it.
    fn pick(&self, item: &RawValue, names: &mut HashSet<&str>) -> Option<(String, Value)> {
        type Unparsed<'a> = BTreeMap<String, &'a RawValue>;
        let parse = |fields: Unparsed| -> Option<Map<String, Value>> {
            let fields = fields.into_iter();
            fields
                .map(|(key, raw)| Some((key, serde_json::from_str(raw.get()).ok()?)))
                .collect()
        };
        let mut fields: Unparsed = serde_json::from_str(item.get()).ok()?;
        let mut metadata: Unparsed = serde_json::from_str(fields.remove("metadata")?.get()).ok()?;
        let name: String = serde_json::from_str(metadata.get("name")?.get()).ok()?;
        names.take(name.as_str())?;
        metadata.remove("managedFields");
        let mut object = parse(fields)?;
        object.insert("metadata".to_owned(), parse(metadata)?.into());
        object.insert(
            "apiVersion".to_owned(),
            self.resource.api_version.as_ref().into(),
        );
        object.insert("kind".to_owned(), self.resource.kind.as_ref().into());
        Some((name, object.into()))
    }
}
