//! Reads the live objects that a manifest names, in parallel. The cost depends on their number, and
//! not on the size of the cluster.

use super::{AT_ONCE, Cluster, Fault, Page, Query, Resource, unless_forbidden, unless_missing};
use crate::base::parallel;
use crate::manifest::Object;
use crate::manifest::crd_metadata;
use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::value::RawValue;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

/// With fewer objects of one kind and namespace, single reads cost less than a list.
const WORTH_A_LIST: usize = 6;
/// A list is abandoned after this many items for each wanted object.
const LIST_ALLOWANCE: usize = 4;
const FORBIDDEN: &str = "reading it is forbidden";
const LARGEST_PAGE: usize = 250;
/// This selector leaves out release records, which are numerous and large Secrets and ConfigMaps.
const NOT_RECORDS: &str = "owner notin (helm,tillerman),OWNER!=TILLER";

/// The result of reading one object. A found object has its `apiVersion` and `kind`.
#[derive(Clone)]
pub enum Live {
    Found(Resource, Object),
    Missing,
    /// The server does not serve this kind in this version.
    Unserved,
    /// The object cannot be read, and the text says why.
    Unreadable(&'static str),
}

impl Live {
    pub fn found(&self) -> Option<&Object> {
        match self {
            Self::Found(_, object) => Some(object),
            _ => None,
        }
    }
}

/// Reads each object, which is given with its default namespace, and keeps their order. For a CRD
/// that is given without its `spec`, it reads only the metadata.
pub fn fetch(cluster: &Cluster, wanted: &[(&Object, &str)]) -> Result<Vec<Live>> {
    let served = discover(cluster, wanted)?;
    let mut answers = Vec::with_capacity(wanted.len());
    let mut collections: BTreeMap<Collection, Vec<(usize, &str)>> = BTreeMap::new();
    for (at, (object, namespace)) in wanted.iter().enumerate() {
        let name = object.name();
        answers.push(match served.get(&kind_of(object)) {
            None => Live::Unreadable(FORBIDDEN),
            Some(None) => Live::Unserved,
            Some(Some(resource)) => {
                if !name.is_empty() {
                    let collection = Collection::of(resource, object, namespace);
                    collections.entry(collection).or_default().push((at, name));
                }
                Live::Missing
            }
        });
    }
    // Lists and single reads are sent together, so that a distant server costs only one round trip.
    let batches = collections.iter().flat_map(|(collection, names)| {
        // CRDs are never listed, because one unwanted CRD can be larger than all the wanted ones.
        let listed =
            names.len() >= WORTH_A_LIST && collection.resource.kind != "CustomResourceDefinition";
        let size = if listed { names.len() } else { 1 };
        names.chunks(size).map(move |batch| (collection, batch))
    });
    let read = parallel::map(&Vec::from_iter(batches), AT_ONCE, |(collection, batch)| {
        collection.read(cluster, batch)
    });
    for batch in read {
        for (at, live) in batch? {
            if let Some(answer) = answers.get_mut(at) {
                *answer = live;
            }
        }
    }
    Ok(answers)
}

/// Like `fetch`, for objects that share one default namespace.
pub fn fetch_in<'a>(
    cluster: &Cluster,
    namespace: &str,
    objects: impl IntoIterator<Item = &'a Object>,
) -> Result<Vec<Live>> {
    let objects = objects.into_iter().map(|object| (object, namespace));
    fetch(cluster, &Vec::from_iter(objects))
}

type VersionAndKind<'a> = (&'a str, &'a str);

fn kind_of(object: &Object) -> VersionAndKind<'_> {
    (object.api_version(), object.kind())
}

/// Finds the resource of each kind, and leaves out those for which discovery is forbidden. A common
/// kind is assumed to be served, which saves most releases a round trip. That is checked only if an
/// object is not found.
fn discover<'a>(
    cluster: &Cluster,
    wanted: &[(&'a Object, &str)],
) -> Result<BTreeMap<VersionAndKind<'a>, Option<Resource>>> {
    let kinds = BTreeSet::from_iter(wanted.iter().map(|(object, _)| kind_of(object)));
    let found = parallel::map(&Vec::from_iter(kinds), AT_ONCE, |&(version, kind)| {
        let resource = match Resource::likely_served(version, kind) {
            Some(likely) => Some(Some(likely)),
            None if version.is_empty() => Some(None),
            None => unless_forbidden(cluster.discover(version, kind))?,
        };
        Ok(resource.map(|resource| ((version, kind), resource)))
    });
    found.into_iter().filter_map(Result::transpose).collect()
}

/// The objects of one kind in one namespace.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Collection<'a> {
    resource: Resource,
    namespace: &'a str,
    metadata_only: bool,
}

impl<'a> Collection<'a> {
    fn of(resource: &Resource, object: &'a Object, default_namespace: &'a str) -> Self {
        let namespace = object.namespace_or(default_namespace);
        Self {
            resource: resource.clone(),
            namespace: if resource.namespaced { namespace } else { "" },
            metadata_only: crd_metadata::is_metadata_only(object),
        }
    }

    fn read(&self, cluster: &Cluster, names: &[(usize, &str)]) -> Result<Vec<(usize, Live)>> {
        let mut listed = self.list(cluster, names.iter().map(|(_, name)| *name).collect())?;
        let (mut read, mut rest) = (Vec::new(), Vec::new());
        for (at, name) in names {
            match listed.remove(*name) {
                Some(object) => read.push(Ok((*at, Live::Found(self.resource.clone(), object)))),
                None => rest.push((*at, *name)),
            }
        }
        // An object that the list lacks is read singly, since the list is filtered and may have
        // been cut short.
        read.extend(parallel::map(&rest, AT_ONCE, |(at, name)| {
            Ok((*at, self.get(cluster, name)?))
        }));
        read.into_iter().collect()
    }

    fn get(&self, cluster: &Cluster, name: &str) -> Result<Live> {
        let resource = self.resource.clone();
        let read = unless_forbidden(match self.metadata_only {
            true => cluster
                .get_cached_metadata(&resource, self.namespace, name)
                .map(|found| found.map(|metadata| resource.typed(metadata))),
            false => cluster.get(&resource, self.namespace, name),
        });
        if read.as_ref().is_err_and(|error| resource.is_gone_by(error)) {
            return Ok(Live::Unserved);
        }
        match read.as_ref().map_err(Fault::of) {
            Err(Some(Fault::Unconverted)) => {
                return Ok(Live::Unreadable("its conversion webhook does not answer"));
            }
            Ok(None | Some(None)) | Err(Some(Fault::NoSuchPath)) => {
                match unless_forbidden(cluster.discover(&resource.api_version, &resource.kind))? {
                    None => return Ok(Live::Unreadable(FORBIDDEN)),
                    Some(None) => return Ok(Live::Unserved),
                    Some(Some(_)) => {}
                }
            }
            _ => {}
        }
        Ok(
            match read.with_context(|| format!("cannot read {} {name}", resource.kind))? {
                None => Live::Unreadable(FORBIDDEN),
                Some(None) => Live::Missing,
                Some(Some(object)) => Live::Found(resource, object),
            },
        )
    }

    /// Finds as many of `names` as it can in a list of limited length.
    fn list(&self, cluster: &Cluster, mut names: HashSet<&str>) -> Result<HashMap<String, Object>> {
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
            // After these errors the list is abandoned, and single reads fetch the rest.
            if page.as_ref().is_err_and(|error| {
                matches!(
                    Fault::of(error),
                    Some(Fault::Expired | Fault::Unconverted | Fault::NoSuchPath)
                )
            }) {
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

    /// Parses an item only if it is wanted.
    fn pick(&self, item: &RawValue, names: &mut HashSet<&str>) -> Option<(String, Object)> {
        #[derive(Deserialize)]
        struct Item {
            metadata: ItemMetadata,
        }
        #[derive(Deserialize)]
        struct ItemMetadata {
            name: String,
        }
        let Item { metadata } = serde_json::from_str(item.get()).ok()?;
        names.take(metadata.name.as_str())?;
        Some((
            metadata.name,
            self.resource.typed(serde_json::from_str(item.get()).ok()?),
        ))
    }
}
