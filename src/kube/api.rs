//! Reading and writing objects. A failed read is an error, never "absent".

use super::connection::Connection;
use super::fault::Fault;
use super::resource::{Resource, group_path, segment};
use super::transport::{Call, Transport};
use crate::base::parallel::lock;
use crate::manifest::object;
use crate::process::Program;
use crate::protocol::Common;
use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

const JSON: &str = "application/json";
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const FIELD_MANAGER: &str = "tillerman";

pub struct Cluster {
    pub(super) transport: Transport,
    /// What each API version serves; empty if it is not served.
    discovered: Mutex<HashMap<String, Vec<Resource>>>,
}

/// Which objects to list. Items of a list have no `apiVersion` or `kind`.
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub labels: Option<String>,
    pub fields: Option<String>,
    pub metadata_only: bool,
    /// Objects in a page. Default: 250.
    pub page_size: Option<usize>,
}

impl Query {
    pub fn labelled(selector: impl Into<String>) -> Self {
        Self {
            labels: Some(selector.into()),
            ..Self::default()
        }
    }

    pub fn metadata_only(self) -> Self {
        Self {
            metadata_only: true,
            ..self
        }
    }
}

pub struct Page<T> {
    pub items: Vec<T>,
    /// Asks for the next page, if there is one.
    pub next: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patch<'a> {
    Merge,
    /// For built-in kinds only: lists are merged by their keys.
    Strategic,
    /// Server-side apply in this manager's name, taking over conflicting fields.
    Apply(&'a str),
}

impl Cluster {
    /// Starts kubectl and returns at once; nothing is sent yet.
    pub fn connect(common: &Common) -> Result<Self> {
        let connection = Connection::resolve(common)?;
        let kubectl = Program::find("kubectl", common.kubectl.as_deref())?;
        Ok(Self {
            transport: Transport::open(&kubectl, connection, common.timeout())?,
            discovered: Mutex::default(),
        })
    }

    pub fn connection(&self) -> &Connection {
        &self.transport.connection
    }

    pub fn timeout(&self) -> Duration {
        self.transport.timeout
    }

    /// The time by the server's clock, so that runs on different machines agree on what is stale.
    pub fn now(&self) -> Timestamp {
        self.transport.now()
    }

    /// Any path, such as `/version`.
    pub fn get_raw<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.transport.send(&Call::get(path))
    }

    /// Such as `v1.34.3`.
    pub fn version(&self) -> Result<String> {
        let version: Value = self.get_raw("/version")?;
        Ok(object::text(&version, "/gitVersion").to_owned())
    }

    pub fn get(&self, resource: &Resource, namespace: &str, name: &str) -> Result<Option<Value>> {
        unless_missing(self.get_raw(&resource.object_path(namespace, name)?))
    }

    pub fn page<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        query: &Query,
        after: Option<&str>,
    ) -> Result<Page<T>> {
        #[derive(Deserialize)]
        struct List<T> {
            metadata: ListMetadata,
            items: Option<Vec<T>>,
        }
        #[derive(Deserialize)]
        struct ListMetadata {
            r#continue: Option<String>,
        }
        let mut target = format!(
            "{}?limit={}",
            resource.collection_path(namespace),
            query.page_size.unwrap_or(250)
        );
        for (name, value) in [
            ("labelSelector", query.labels.as_deref()),
            ("fieldSelector", query.fields.as_deref()),
            ("continue", after),
        ] {
            if let Some(value) = value {
                target.push_str(&format!("&{name}={}", segment(value)));
            }
        }
        let accept = if query.metadata_only {
            METADATA_LIST
        } else {
            JSON
        };
        let list: List<T> = self.transport.send(&Call {
            accept,
            ..Call::get(&target)
        })?;
        Ok(Page {
            items: list.items.unwrap_or_default(),
            next: list.metadata.r#continue.filter(|token| !token.is_empty()),
        })
    }

    /// Hands over one page at a time, so that a long list is never held whole.
    pub fn each_page(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        query: &Query,
        mut take: impl FnMut(Vec<Value>) -> Result<()>,
    ) -> Result<()> {
        let mut after = None;
        loop {
            let page = self.page(resource, namespace, query, after.as_deref())?;
            take(page.items)?;
            after = page.next;
            if after.is_none() {
                return Ok(());
            }
        }
    }

    pub fn list(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        query: &Query,
    ) -> Result<Vec<Value>> {
        self.list_picking(resource, namespace, query, Some)
    }

    /// Holds only what `pick` makes of each object. A list that expires midway is begun again,
    /// since one that is pieced together from two moments can lack a release's newest record.
    pub fn list_picking(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        query: &Query,
        pick: impl Fn(Value) -> Option<Value>,
    ) -> Result<Vec<Value>> {
        let whole = || {
            let mut all = Vec::new();
            self.each_page(resource, namespace, query, |items| {
                all.extend(items.into_iter().filter_map(&pick));
                Ok(())
            })?;
            Ok(all)
        };
        unless(Fault::Expired, whole())?.map_or_else(whole, Ok)
    }

    /// Fails with `Fault::Conflict` if the object exists.
    pub fn create(&self, resource: &Resource, namespace: &str, object: &Value) -> Result<Value> {
        self.create_as(FIELD_MANAGER, resource, namespace, object)
    }

    pub fn create_as(
        &self,
        manager: &str,
        resource: &Resource,
        namespace: &str,
        object: &Value,
    ) -> Result<Value> {
        let target = format!(
            "{}?fieldManager={manager}",
            resource.collection_path(Some(namespace))
        );
        self.write("POST", &target, JSON, object)
    }

    /// Fails with `Fault::Conflict` if the object's `resourceVersion` is no longer the stored one.
    pub fn replace(&self, resource: &Resource, namespace: &str, object: &Value) -> Result<Value> {
        let path = resource.object_path(namespace, object::name(object))?;
        self.write(
            "PUT",
            &format!("{path}?fieldManager={FIELD_MANAGER}"),
            JSON,
            object,
        )
    }

    pub fn patch(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
        how: Patch<'_>,
        body: &Value,
    ) -> Result<Value> {
        self.patch_as(FIELD_MANAGER, resource, namespace, name, how, body)
    }

    pub fn patch_as(
        &self,
        manager: &str,
        resource: &Resource,
        namespace: &str,
        name: &str,
        how: Patch<'_>,
        body: &Value,
    ) -> Result<Value> {
        let (content_type, manager, force) = match how {
            Patch::Merge => ("application/merge-patch+json", manager, ""),
            Patch::Strategic => ("application/strategic-merge-patch+json", manager, ""),
            Patch::Apply(manager) => ("application/apply-patch+yaml", manager, "&force=true"),
        };
        let target = format!(
            "{}?fieldManager={manager}{force}",
            resource.object_path(namespace, name)?
        );
        self.write("PATCH", &target, content_type, body)
    }

    /// Deletes the very object that was read, not a later one of its name. False if it was gone.
    pub fn delete(&self, resource: &Resource, object: &Value) -> Result<bool> {
        use object::{name, namespace, uid};
        let options =
            json!({"propagationPolicy": "Background", "preconditions": {"uid": uid(object)}});
        let path = resource.object_path(namespace(object), name(object))?;
        match self.write("DELETE", &path, JSON, &options) {
            Ok(_) => Ok(true),
            Err(error) if matches!(Fault::of(&error), Some(Fault::NotFound | Fault::Conflict)) => {
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }

    fn write(
        &self,
        method: &'static str,
        target: &str,
        content_type: &'static str,
        body: &Value,
    ) -> Result<Value> {
        self.transport.send(&Call {
            method,
            body: Some((content_type, body.to_string())),
            ..Call::get(target)
        })
    }

    /// Makes the namespace if it is missing, and says whether it did. A user who may not look is
    /// taken to have one.
    pub fn ensure_namespace(&self, name: &str) -> Result<bool> {
        if !matches!(
            unless_forbidden(self.get(&Resource::NAMESPACE, "", name))?,
            Some(None)
        ) {
            return Ok(false);
        }
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        match self.create(&Resource::NAMESPACE, "", &namespace) {
            Err(error) if Fault::of(&error) == Some(Fault::Conflict) => Ok(false),
            made => made
                .map(|_| true)
                .with_context(|| format!("cannot create the namespace {name}")),
        }
    }

    /// How the server serves this kind, if it does. Each API version is asked for once.
    pub fn discover(&self, api_version: &str, kind: &str) -> Result<Option<Resource>> {
        let mut discovered = lock(&self.discovered);
        if !discovered.contains_key(api_version) {
            discovered.insert(api_version.to_owned(), self.served_in(api_version)?);
        }
        let mut served = discovered.get(api_version).into_iter().flatten();
        Ok(served.find(|resource| resource.kind == kind).cloned())
    }

    /// After CRDs have changed.
    pub fn forget_discovery(&self) {
        lock(&self.discovered).clear();
    }

    fn served_in(&self, api_version: &str) -> Result<Vec<Resource>> {
        #[derive(Deserialize)]
        struct Group {
            resources: Option<Vec<Served>>,
        }
        #[derive(Deserialize)]
        struct Served {
            name: String,
            kind: String,
            namespaced: bool,
        }
        let answer = unless_missing(self.get_raw::<Group>(&group_path(api_version)));
        let group = unless(Fault::NoSuchPath, answer)?.flatten();
        let served = group.and_then(|group| group.resources).unwrap_or_default();
        let whole_objects = served
            .into_iter()
            .filter(|served| !served.name.contains('/'));
        Ok(whole_objects
            .map(|served| Resource {
                api_version: api_version.to_owned().into(),
                kind: served.kind.into(),
                plural: served.name.into(),
                namespaced: served.namespaced,
            })
            .collect())
    }
}

fn unless<T>(fault: Fault, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if Fault::of(&error) == Some(fault) => Ok(None),
        other => other.map(Some),
    }
}

/// `None` for a 404.
pub fn unless_missing<T>(result: Result<T>) -> Result<Option<T>> {
    unless(Fault::NotFound, result)
}

/// `None` for a 403.
pub fn unless_forbidden<T>(result: Result<T>) -> Result<Option<T>> {
    unless(Fault::Forbidden, result)
}

/// `None` for a 409.
pub fn unless_conflict<T>(result: Result<T>) -> Result<Option<T>> {
    unless(Fault::Conflict, result)
}
