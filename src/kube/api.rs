//! Reads and writes objects. A failed read is an error, and never counts as a missing object.

use super::connection::Connection;
use super::discovery::Discovery;
use super::fault::{Fault, unless, unless_forbidden, unless_missing};
use super::identity::ClusterId;
use super::resource::{Resource, segment};
use super::transport::{ApiRequest, Transport};
use crate::base::deadline::{Deadline, Poll};
use crate::base::error::failure;
use crate::base::parallel::{self, lock};
use crate::manifest::Object;
use crate::manifest::object;
use crate::manifest::removed_apis::Served;
use crate::process::Program;
use crate::protocol::Common;
use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

const JSON: &str = "application/json";
const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const FIELD_MANAGER: &str = "tillerman";

pub struct Cluster {
    pub(super) transport: Transport,
    discovery: Mutex<Arc<Discovery>>,
    identity: OnceLock<ClusterId>,
}

/// What an offline render must be told about the cluster.
#[derive(Debug, Default)]
pub struct Capabilities {
    pub kubernetes: String,
    /// The entries are like `apps/v1` and `apps/v1/Deployment`.
    pub api_versions: Vec<String>,
}

/// Which objects to list. Items of a list have no `apiVersion` or `kind`.
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub labels: Option<String>,
    pub fields: Option<String>,
    pub metadata_only: bool,
    /// Turns gzip off. Release records are compressed already, so compressing them again takes
    /// longer than it saves.
    pub uncompressed: bool,
    /// A page has this many objects, or 250 by default.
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
    /// This is the `continue` token for the next page, if there is one.
    pub next: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatchMethod<'a> {
    Merge,
    /// The server answers with what it would store, and stores nothing. Since 1.25 it also refuses unknown fields.
    MergeAsDryRun,
    /// Lists are merged by their keys. Only built-in kinds support this.
    Strategic,
    /// This is a server-side apply under the given field manager, which takes over conflicting
    /// fields.
    Apply(&'a str),
}

impl Cluster {
    /// Starts kubectl and returns at once; nothing is sent yet.
    pub fn connect(common: &Common) -> Result<Self> {
        Self::open(common, false)
    }

    /// Like `connect`, but may share a kubectl with other runs. Only a run that does not write may
    /// use it.
    pub fn connect_sharing(common: &Common) -> Result<Self> {
        Self::open(common, true)
    }

    fn open(common: &Common, shares: bool) -> Result<Self> {
        let connection = Connection::resolve(common)?;
        let kubectl = Program::find("kubectl", common.kubectl.as_deref())?;
        Ok(Self {
            transport: Transport::open(kubectl, connection, common.timeout(), shares)?,
            discovery: Mutex::default(),
            identity: OnceLock::new(),
        })
    }

    /// A cluster whose requests go to a function.
    #[cfg(test)]
    pub fn in_memory(
        server: impl Fn(&str, &str, &str) -> (u16, Value, Timestamp) + Send + Sync + 'static,
    ) -> Self {
        let connection = Connection {
            kubeconfig: super::kubectl::Kubeconfig::InCluster,
            server: "https://server".parse().unwrap(),
            has_plugin: false,
        };
        let mut transport = Transport::unstarted(
            Program::find("false", None).unwrap(),
            connection,
            Duration::ZERO,
        );
        transport.in_memory = Some(Box::new(server));
        Self {
            transport,
            discovery: Mutex::default(),
            identity: Default::default(),
        }
    }

    pub fn connection(&self) -> &Connection {
        &self.transport.connection
    }

    /// Identifies the cluster. Only the first call sends a request.
    pub fn identity(&self) -> Result<ClusterId> {
        // A failure is not cached, because a copy of the error would lose the `Fault` that says
        // what caused it.
        if let Some(known) = self.identity.get() {
            return Ok(known.clone());
        }
        let read = self.get_cached_metadata(&Resource::NAMESPACE, "", "kube-system");
        let namespace = unless_forbidden(read)?.flatten().unwrap_or_default();
        let (authority, prefix) = self.connection().authority_and_prefix();
        let uid = namespace["metadata"]["uid"].as_str();
        let found = ClusterId::new(uid, &format!("{authority}{prefix}"));
        Ok(self.identity.get_or_init(|| found).clone())
    }

    pub fn timeout(&self) -> Duration {
        self.transport.timeout
    }

    /// The time by the server's clock, so that runs on different machines agree on what is stale.
    pub fn now(&self) -> Timestamp {
        self.transport.now()
    }

    /// Gets any path of the API, such as `/version`.
    pub fn get_raw<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.transport.send(&ApiRequest::get(path))
    }

    /// Returns the server's version, such as `v1.34.3`.
    pub fn version(&self) -> Result<String> {
        let version: Value = self.get_raw("/version")?;
        Ok(object::text(&version, "/gitVersion").to_owned())
    }

    pub fn get(&self, resource: &Resource, namespace: &str, name: &str) -> Result<Option<Object>> {
        unless_missing(self.get_raw(&resource.object_path(namespace, name)?))
    }

    /// Gets an object's metadata from the API server's watch cache, which may be a moment behind. A
    /// read from etcd would make the server decode the whole object, which is slow for a CRD. The
    /// server may or may not send the rest of the object too.
    pub fn get_cached_metadata(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Object>> {
        let path = resource.object_path(namespace, name)?;
        unless_missing(self.transport.send(&ApiRequest {
            accept: METADATA,
            ..ApiRequest::get(&format!("{path}?resourceVersion=0"))
        }))
    }

    pub fn page<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        query: &Query,
        after: Option<&str>,
    ) -> Result<Page<T>> {
        #[derive(Deserialize)]
        struct ObjectList<T> {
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
        let list: ObjectList<T> = self.transport.send(&ApiRequest {
            accept,
            uncompressed: query.uncompressed,
            ..ApiRequest::get(&target)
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
        mut take: impl FnMut(Vec<Object>) -> Result<()>,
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
    ) -> Result<Vec<Object>> {
        self.list_picking(resource, namespace, query, Some)
    }

    /// Lists objects, and keeps only what `pick` returns for each. A list that expires midway is
    /// started again, since pages from two moments could miss a release's newest record.
    pub fn list_picking(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        query: &Query,
        pick: impl Fn(Object) -> Option<Object>,
    ) -> Result<Vec<Object>> {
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
    pub fn create(&self, resource: &Resource, namespace: &str, object: &Value) -> Result<Object> {
        self.create_as(FIELD_MANAGER, resource, namespace, object)
    }

    pub fn create_as(
        &self,
        manager: &str,
        resource: &Resource,
        namespace: &str,
        object: &Value,
    ) -> Result<Object> {
        let target = format!(
            "{}?fieldManager={manager}",
            resource.collection_path(Some(namespace))
        );
        self.write("POST", &target, JSON, object)
    }

    /// Fails with `Fault::Conflict` if the object's `resourceVersion` is no longer the stored one.
    pub fn replace(&self, resource: &Resource, namespace: &str, object: &Object) -> Result<Object> {
        let path = resource.object_path(namespace, object.name())?;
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
        how: PatchMethod<'_>,
        body: &Value,
    ) -> Result<Object> {
        self.patch_as(FIELD_MANAGER, resource, namespace, name, how, body)
    }

    pub fn patch_as(
        &self,
        manager: &str,
        resource: &Resource,
        namespace: &str,
        name: &str,
        how: PatchMethod<'_>,
        body: &Value,
    ) -> Result<Object> {
        let (content_type, manager, options) = match how {
            PatchMethod::MergeAsDryRun => (
                "application/merge-patch+json",
                manager,
                "&dryRun=All&fieldValidation=Strict",
            ),
            PatchMethod::Merge => ("application/merge-patch+json", manager, ""),
            PatchMethod::Strategic => ("application/strategic-merge-patch+json", manager, ""),
            PatchMethod::Apply(manager) => ("application/apply-patch+yaml", manager, "&force=true"),
        };
        let target = format!(
            "{}?fieldManager={manager}{options}",
            resource.object_path(namespace, name)?
        );
        self.write("PATCH", &target, content_type, body)
    }

    /// Deletes the object only if it is still as it was read. Returns false if it is gone, and
    /// fails with a conflict if it has been edited since.
    pub fn delete(&self, resource: &Resource, seen: &Object) -> Result<bool> {
        let path = resource.object_path(seen.namespace_or(""), seen.name())?;
        let deleted = self.while_unchanged(resource, seen, |version| {
            let preconditions =
                json!({"uid": seen.uid().unwrap_or_default(), "resourceVersion": version});
            self.write(
                "DELETE",
                &path,
                JSON,
                &json!({"propagationPolicy": "Background", "preconditions": preconditions}),
            )
        });
        Ok(deleted?.is_some())
    }

    /// Sends a merge patch only if the object is still as it was read. Fails with a conflict if it
    /// has been edited or deleted since.
    pub fn patch_unchanged(
        &self,
        manager: &str,
        resource: &Resource,
        seen: &Object,
        patch: &Value,
    ) -> Result<Object> {
        self.merge_into(PatchMethod::Merge, manager, resource, seen, patch)
    }

    /// Returns what `patch_unchanged` would store. A dry run needs the right to write, so a plan
    /// must not use it.
    pub fn try_patch_unchanged(
        &self,
        manager: &str,
        resource: &Resource,
        seen: &Object,
        patch: &Value,
    ) -> Result<Object> {
        self.merge_into(PatchMethod::MergeAsDryRun, manager, resource, seen, patch)
    }

    fn merge_into(
        &self,
        how: PatchMethod<'_>,
        manager: &str,
        resource: &Resource,
        seen: &Object,
        patch: &Value,
    ) -> Result<Object> {
        let patched = self.while_unchanged(resource, seen, |version| {
            let mut patch = Object::from(patch.clone());
            patch.merge_metadata(json!({"resourceVersion": version}));
            self.patch_as(
                manager,
                resource,
                seen.namespace_or(""),
                seen.name(),
                how,
                &patch,
            )
        });
        patched?.ok_or_else(|| Fault::Conflict.error("", "it has been deleted meanwhile"))
    }

    /// Calls `write` with the object's resource version, and retries a conflict as long as only the
    /// status has changed. Returns `None` if the object is gone.
    fn while_unchanged(
        &self,
        resource: &Resource,
        seen: &Object,
        write: impl Fn(Option<&str>) -> Result<Object>,
    ) -> Result<Option<Object>> {
        const TRIES: usize = 20;
        let mut current = seen.clone();
        for _ in 1..TRIES {
            let conflict = match unless_missing(write(current.resource_version())) {
                Err(error) if Fault::of(&error) == Some(Fault::Conflict) => error,
                written => return written,
            };
            current = match self.get(resource, seen.namespace_or(""), seen.name())? {
                Some(now)
                    if now.uid() != seen.uid()
                        || now.is_terminating() && !seen.is_terminating() =>
                {
                    return Ok(None);
                }
                Some(now) if now.without_status() == seen.without_status() => now,
                Some(_) => return Err(conflict),
                None => return Ok(None),
            };
        }
        unless_missing(write(current.resource_version()))
    }

    fn write(
        &self,
        method: &'static str,
        target: &str,
        content_type: &'static str,
        body: &Value,
    ) -> Result<Object> {
        self.transport.send(&ApiRequest {
            method,
            body: Some((content_type, body.to_string())),
            ..ApiRequest::get(target)
        })
    }

    /// Creates the namespace if it is missing, and says whether it did. It first waits for a
    /// terminating one to go. If the user may not read namespaces, it assumes that this one exists.
    pub fn ensure_namespace(&self, name: &str) -> Result<bool> {
        let is_missing = Deadline::after(self.timeout()).poll(|| {
            Ok(
                match unless_forbidden(self.get(&Resource::NAMESPACE, "", name))? {
                    Some(Some(live)) if live.is_terminating() => Poll::Waiting(format!(
                        "the namespace {name}, which is being deleted, to go"
                    )),
                    found => Poll::Ready(matches!(found, Some(None))),
                },
            )
        })?;
        match is_missing {
            Poll::Ready(true) => {}
            Poll::Ready(false) => return Ok(false),
            Poll::Waiting(what) => {
                return Err(failure(
                    format!("timed out waiting for {what}"),
                    "`kubectl describe namespace` names what holds it",
                ));
            }
        }
        self.create_namespace(name).map(|()| true)
    }

    /// Creates the namespace, and succeeds if it exists already.
    pub fn create_namespace(&self, name: &str) -> Result<()> {
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        let created = unless(
            Fault::Conflict,
            self.create(&Resource::NAMESPACE, "", &namespace),
        );
        created
            .map(drop)
            .with_context(|| format!("cannot create the namespace {name}"))
    }

    pub fn resource_of(&self, object: &Object) -> Result<Resource> {
        let (version, kind) = (object.api_version(), object.kind());
        let resource =
            match Resource::likely_served(version, kind).filter(|_| object.uid().is_some()) {
                None => self.discover(version, kind)?,
                known => known,
            };
        resource.with_context(|| format!("the cluster does not serve {kind} in {version}"))
    }

    /// Each kind that can be listed in a namespace, in its group's preferred version.
    pub fn namespaced_kinds(&self) -> Result<Vec<Resource>> {
        let mut kinds = self.kinds()?;
        // Events are numerous and belong to no release. Bindings and reviews cannot be listed, and
        // pod metrics are not stored.
        kinds.retain(|each| {
            each.namespaced
                && !["Binding", "Event", "PodMetrics"].contains(&&*each.kind)
                && !each.kind.ends_with("Review")
        });
        Ok(kinds)
    }

    /// Each kind that is served, in its group's preferred version.
    pub fn kinds(&self) -> Result<Vec<Resource>> {
        let served = self.discovery().served(&self.transport)?.into_iter();
        let mut kinds = Vec::from_iter(served.flat_map(|(_, resources)| resources));
        let mut known = std::collections::BTreeSet::new();
        kinds.retain(|each| {
            known.insert((
                crate::manifest::kinds::group_of(&each.api_version).to_owned(),
                each.kind.clone(),
            ))
        });
        Ok(kinds)
    }

    /// Lists what the server serves, in the forms `apps/v1` and `apps/v1/Deployment`.
    pub fn api_versions(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for (version, resources) in self.discovery().served(&self.transport)? {
            names.extend(
                resources
                    .iter()
                    .map(|each| format!("{version}/{}", each.kind)),
            );
            names.push(version);
        }
        Ok(names)
    }

    /// Returns the resource for this kind and API version, or `None` if the server does not serve
    /// it.
    pub fn discover(&self, api_version: &str, kind: &str) -> Result<Option<Resource>> {
        match Resource::always_served(api_version, kind) {
            None => self.discovery().find(&self.transport, api_version, kind),
            known => Ok(known),
        }
    }

    /// Runs `work` while discovery runs in the background. An error of discovery is reported later,
    /// by whatever needs its result.
    pub fn discovering<T>(&self, work: impl FnOnce() -> T) -> T {
        parallel::both(|| self.discovery().versions(&self.transport), work).1
    }

    /// Returns the resource for this kind, in the first version of its group that serves it.
    pub fn discover_in_group(&self, group: &str, kind: &str) -> Result<Option<Resource>> {
        let mut versions = self.discovery().versions(&self.transport)?;
        versions.retain(|version| version.split_once('/').unwrap_or_default().0 == group);
        let mut found = versions.iter().map(|version| self.discover(version, kind));
        found.find_map(Result::transpose).transpose()
    }

    /// What templates see as `.Capabilities`.
    pub fn capabilities(&self) -> Result<Capabilities> {
        let (kubernetes, api_versions) = parallel::both(|| self.version(), || self.api_versions());
        Ok(Capabilities {
            kubernetes: kubernetes?,
            api_versions: api_versions?,
        })
    }

    /// Runs a pure function that needs to ask which APIs are served. If a lookup fails, the result
    /// is that error, and the API does not count as unserved.
    pub fn asking_what_is_served<T>(&self, work: impl FnOnce(Served) -> Result<T>) -> Result<T> {
        let failure = std::cell::RefCell::new(None);
        let result = work(&|api_version, kind| {
            let found = self
                .discover(api_version, kind)
                .map_err(|error| failure.replace(Some(error)));
            matches!(found, Ok(Some(_)))
        });
        failure.into_inner().map_or(result, Err)
    }

    /// Clears the cache of discovery. Call it after changing CRDs.
    pub fn forget_discovery(&self) {
        *lock(&self.discovery) = Arc::default();
    }

    fn discovery(&self) -> Arc<Discovery> {
        Arc::clone(&lock(&self.discovery))
    }
}
