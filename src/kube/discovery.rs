//! Which kinds the server has. Since Kubernetes 1.27 two requests tell all of them; an older
//! server is asked for each API version.

use super::fault::{Fault, unless, unless_missing};
use super::resource::{Resource, group_path};
use super::transport::{AT_ONCE, ApiRequest, Transport};
use crate::base::parallel::{self, lock};
use anyhow::Result;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";

/// Each API version with its resources, or with `None` if the overview does not list them. A
/// group's preferred version comes first.
type Overview = Vec<(String, Option<Vec<Resource>>)>;
/// A cache that the first successful read fills.
type Cached<T> = Arc<Mutex<Option<Arc<T>>>>;

/// What the server has said so far.
#[derive(Default)]
pub struct Discovery {
    overview: Cached<Overview>,
    /// This holds the resource list of each API version that was asked for, which is empty if the
    /// version is not served.
    versions: Mutex<BTreeMap<String, Cached<Vec<Resource>>>>,
    overview_failed: OnceLock<()>,
}

impl Discovery {
    /// Finds a kind in an API version. The overview lags behind a new CRD and may omit a broken
    /// API, so a kind that it lacks is also looked up in the version's own list.
    pub fn find(&self, via: &Transport, version: &str, kind: &str) -> Result<Option<Resource>> {
        let pick = |served: &[Resource]| served.iter().find(|one| one.kind == kind).cloned();
        if self.overview_failed.get().is_none() {
            match self.overview(via) {
                Ok(overview) => {
                    let listed = overview.iter().find(|(known, _)| known == version);
                    let served = listed.and_then(|(_, served)| served.as_deref());
                    if let Some(found) = served.and_then(pick) {
                        return Ok(Some(found));
                    }
                }
                Err(error) if Fault::of(&error).is_none_or(Fault::is_network) => return Err(error),
                Err(_) => drop(self.overview_failed.set(())),
            }
        }
        let cell = Arc::clone(lock(&self.versions).entry(version.into()).or_default());
        let served = fill(&cell, || {
            let answer = unless_missing(via.send(&ApiRequest::get(&group_path(version))));
            let list: Option<ApiResourceList> = unless(Fault::NoSuchPath, answer)?.flatten();
            Ok(list.unwrap_or_default().resources(version))
        })?;
        Ok(pick(&served))
    }

    pub fn versions(&self, via: &Transport) -> Result<Vec<String>> {
        Ok(self
            .overview(via)?
            .iter()
            .map(|(version, _)| version.clone())
            .collect())
    }

    /// Lists each API version with its kinds. Like Helm, it ignores an API that is broken.
    pub fn served(&self, via: &Transport) -> Result<Vec<(String, Vec<Resource>)>> {
        let overview = self.overview(via)?;
        let unknown = overview
            .iter()
            .filter(|(_, served)| served.is_none())
            .count();
        Ok(parallel::map(
            &overview,
            unknown.min(AT_ONCE),
            |(version, served)| {
                let served = served.clone().unwrap_or_else(|| {
                    let list =
                        via.send_once::<ApiResourceList>(&ApiRequest::get(&group_path(version)));
                    list.unwrap_or_default().resources(version)
                });
                (version.clone(), served)
            },
        ))
    }

    fn overview(&self, via: &Transport) -> Result<Arc<Overview>> {
        fill(&self.overview, || {
            let roots = parallel::map(&["/api", "/apis"], 2, |path| {
                via.send::<ApiGroupList>(&ApiRequest {
                    accept: AGGREGATED,
                    ..ApiRequest::get(path)
                })
            });
            let mut overview = Overview::new();
            for root in roots {
                root?.add_to(&mut overview);
            }
            if overview.iter().all(|(version, _)| version != "v1") {
                overview.insert(0, ("v1".to_owned(), None));
            }
            Ok(overview)
        })
    }
}

fn fill<T>(cell: &Cached<T>, read: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
    let mut cell = lock(cell);
    Ok(Arc::clone(match &mut *cell {
        Some(known) => known,
        empty => empty.insert(Arc::new(read()?)),
    }))
}

/// The answer for `/api` or `/apis`. Aggregated discovery has `items`, and the older form has
/// `groups`. Go writes `null` for an empty list.
#[derive(Deserialize)]
struct ApiGroupList {
    items: Option<Vec<ApiGroup>>,
    groups: Option<Vec<ApiGroup>>,
}

#[derive(Deserialize)]
struct ApiGroup {
    name: Option<String>,
    metadata: Option<GroupMetadata>,
    versions: Option<Vec<ApiGroupVersion>>,
}

#[derive(Deserialize)]
struct GroupMetadata {
    name: Option<String>,
}

#[derive(Deserialize)]
struct ApiGroupVersion {
    version: String,
    freshness: Option<String>,
    resources: Option<Vec<AggregatedResource>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AggregatedResource {
    resource: String,
    response_kind: Option<ResponseKind>,
    scope: String,
}

#[derive(Deserialize)]
struct ResponseKind {
    kind: String,
}

impl ApiGroupList {
    fn add_to(self, overview: &mut Overview) {
        for group in self.items.into_iter().chain(self.groups).flatten() {
            let name = group.name.or(group.metadata.and_then(|about| about.name));
            for one in group.versions.unwrap_or_default() {
                let version = match name.as_deref() {
                    None | Some("") => one.version,
                    Some(name) => format!("{name}/{}", one.version),
                };
                let resource = |one: AggregatedResource| {
                    Some(Resource {
                        api_version: version.clone().into(),
                        kind: one.response_kind?.kind.into(),
                        plural: one.resource.into(),
                        namespaced: one.scope == "Namespaced",
                    })
                };
                let current = one.freshness.as_deref() == Some("Current");
                let served = one.resources.filter(|_| current);
                let served = served.map(|all| all.into_iter().filter_map(resource).collect());
                overview.push((version, served));
            }
        }
    }
}

/// The answer for one API version.
#[derive(Default, Deserialize)]
struct ApiResourceList {
    resources: Option<Vec<ApiResource>>,
}

#[derive(Deserialize)]
struct ApiResource {
    name: String,
    kind: String,
    namespaced: bool,
}

impl ApiResourceList {
    fn resources(self, version: &str) -> Vec<Resource> {
        let listed = self.resources.into_iter().flatten();
        let whole_objects = listed.filter(|one| !one.name.contains('/'));
        let resources = whole_objects.map(|one| Resource {
            api_version: version.to_owned().into(),
            kind: one.kind.into(),
            plural: one.name.into(),
            namespaced: one.namespaced,
        });
        resources.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn only_a_current_aggregated_version_tells_its_kinds() {
        let pods =
            json!([{"resource": "pods", "responseKind": {"kind": "Pod"}, "scope": "Namespaced"}]);
        let version =
            |freshness| json!([{"version": "v1", "freshness": freshness, "resources": pods}]);
        let root = json!({
            "items": [
                {"metadata": {}, "versions": version("Current")},
                {"metadata": {"name": "broken.io"}, "versions": version("Stale")},
            ],
            "groups": [{"name": "old.io", "versions": [{"version": "v2"}]}],
        });
        let mut overview = Overview::new();
        ApiGroupList::deserialize(root)
            .unwrap()
            .add_to(&mut overview);
        let expected = [
            ("v1".to_owned(), Some(vec![Resource::POD])),
            ("broken.io/v1".to_owned(), None),
            ("old.io/v2".to_owned(), None),
        ];
        assert_eq!(overview, expected);
    }
}
