//! Finding and changing release records in the cluster.

use super::{Driver, Edit, Format, Record, Status};
use crate::base::digest::Digest;
use crate::kube::{Cluster, Fault, Query};
use crate::manifest::Object;
use anyhow::{Context, Result};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

/// This label marks the Helm 2 records that have been copied to Helm 3. Tiller never writes it, so
/// a record that Tiller made or changed after the migration lacks it.
pub const MIGRATED_LABEL: &str = "tillerman.io/migrated";

/// More names in one selector would make a URL that gateways refuse.
pub(crate) const MOST_NAMES_IN_SELECTOR: usize = 100;
/// Selects tillerman's markers, which lie beside the records.
pub(crate) const MARKERS: &str = "owner=tillerman,kind=release";

/// Where records are kept: in the release's namespace for Helm 3 and 4, and in Tiller's for Helm 2.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Store {
    pub format: Format,
    pub driver: Driver,
    pub namespace: String,
}

/// A record from a list, as its labels describe it. Its payload is not decoded.
#[derive(Clone)]
pub(crate) struct ListedRecord {
    pub release: String,
    pub revision: u32,
    pub status: Status,
    /// The Secret or ConfigMap, or only its metadata.
    pub object: Object,
}

/// A decoded record, with the Secret or ConfigMap that holds it.
#[derive(Clone)]
pub(crate) struct StoredRecord {
    pub object: Object,
    pub record: Record,
    fingerprint: OnceLock<String>,
}

impl StoredRecord {
    pub(crate) fn new(object: Object, record: Record) -> Self {
        Self {
            object,
            record,
            fingerprint: OnceLock::new(),
        }
    }

    /// Returns a digest of the record's chart and manifest. Markers store these digests, so the
    /// method must not change.
    pub(crate) fn fingerprint(&self) -> &str {
        self.fingerprint.get_or_init(|| {
            let (chart, mut digest) = (&self.record.chart, Digest::default());
            digest
                .add(&chart.name)
                .add(&chart.version)
                .add(self.record.manifest.trim_end());
            for (path, content) in chart.templates.iter().chain(&chart.files) {
                digest.add(path).add(content);
            }
            digest.finish()
        })
    }
}

/// Each release's revisions, oldest first.
pub(crate) type Histories = BTreeMap<String, Vec<ListedRecord>>;

struct Labels {
    owned: &'static str,
    name: &'static str,
    revision: &'static str,
    status: &'static str,
}

impl Format {
    fn labels(self) -> Labels {
        match self {
            Self::Helm2 => Labels {
                owned: "OWNER=TILLER",
                name: "NAME",
                revision: "VERSION",
                status: "STATUS",
            },
            Self::Helm3 => Labels {
                owned: "owner=helm",
                name: "name",
                revision: "version",
                status: "status",
            },
        }
    }

    /// Selects every record of this format.
    pub(crate) fn selector(self) -> &'static str {
        self.labels().owned
    }

    /// Selects the records of one release, whose name must be valid.
    pub(crate) fn selector_of(self, release: &str) -> String {
        format!("{},{}={release}", self.selector(), self.labels().name)
    }
}

impl ListedRecord {
    /// Returns `None` if the object is not a record of this format.
    pub(crate) fn of(format: Format, object: Object) -> Option<Self> {
        let labels = format.labels();
        let (key, owner) = labels.owned.split_once('=')?;
        (object.label(key)? == owner).then_some(())?;
        Some(Self {
            release: object.label(labels.name)?.to_owned(),
            revision: object.label(labels.revision)?.parse().ok()?,
            status: Status::from_label(format, object.label(labels.status).unwrap_or_default()),
            object,
        })
    }

    pub(crate) fn is_migrated(&self) -> bool {
        self.object.label(MIGRATED_LABEL).is_some()
    }
}

/// Groups the records among `objects` by release.
pub(crate) fn histories(format: Format, objects: impl IntoIterator<Item = Object>) -> Histories {
    let mut histories = Histories::new();
    for entry in objects
        .into_iter()
        .filter_map(|object| ListedRecord::of(format, object))
    {
        histories
            .entry(entry.release.clone())
            .or_default()
            .push(entry);
    }
    for history in histories.values_mut() {
        history.sort_by_key(|entry| entry.revision);
    }
    histories
}

impl Store {
    /// Lists every revision of these releases, or of all releases, without the payloads.
    pub(crate) fn histories(&self, cluster: &Cluster, names: Option<&[&str]>) -> Result<Histories> {
        let labels = self.format.labels();
        let objects = self.list(
            cluster,
            Query::labelled(labels.owned).metadata_only(),
            labels.name,
            names,
        )?;
        Ok(histories(self.format, objects))
    }

    pub(crate) fn history(&self, cluster: &Cluster, name: &str) -> Result<Vec<ListedRecord>> {
        Ok(self
            .histories(cluster, Some(&[name]))?
            .remove(name)
            .unwrap_or_default())
    }

    /// Lists the records of these releases that are not superseded, with their payloads, and
    /// tillerman's markers. For Helm 3 and 4 that takes one request.
    pub(crate) fn current_objects(&self, cluster: &Cluster, names: &[&str]) -> Result<Vec<Object>> {
        let list = |selector: &str, name_label| {
            let query = Query {
                uncompressed: true,
                ..Query::labelled(selector)
            };
            self.list(cluster, query, name_label, Some(names))
        };
        match self.format {
            Format::Helm3 => list("owner in (helm,tillerman),status!=superseded", "name"),
            Format::Helm2 => {
                let mut objects = list(MARKERS, "name")?;
                objects.extend(list("OWNER=TILLER,STATUS!=SUPERSEDED", "NAME")?);
                Ok(objects)
            }
        }
    }

    fn list(
        &self,
        cluster: &Cluster,
        mut query: Query,
        name_label: &str,
        names: Option<&[&str]>,
    ) -> Result<Vec<Object>> {
        if let Some(names) =
            names.filter(|names| (1..=MOST_NAMES_IN_SELECTOR).contains(&names.len()))
        {
            query.labels = query
                .labels
                .map(|selector| format!("{selector},{name_label} in ({})", names.join(",")));
        }
        let wanted: Option<BTreeSet<&str>> = names.map(|names| names.iter().copied().collect());
        let is_wanted = |object: &Object| {
            let name = object.label(name_label).unwrap_or_default();
            wanted.as_ref().is_none_or(|wanted| wanted.contains(name))
        };
        let pick = |object| is_wanted(&object).then(|| without_managed_fields(object));
        cluster
            .list_picking(&self.driver.resource(), Some(&self.namespace), &query, pick)
            .with_context(|| format!("cannot read the release records in {}", self.namespace))
    }

    /// Decodes the entry, first fetching its payload if it has none.
    pub(crate) fn open(&self, cluster: &Cluster, entry: ListedRecord) -> Result<StoredRecord> {
        let name = entry.object.name().to_owned();
        let object = match entry.object.get("data") {
            Some(_) => entry.object,
            None => cluster
                .get(&self.driver.resource(), &self.namespace, &name)?
                .with_context(|| {
                    format!("the release record {name} was deleted while it was being read")
                })?,
        };
        self.decode(object)
    }

    /// Calls `read` with the listed history, and once more with a fresh one if it fails. Someone
    /// may have uninstalled the release, or pruned its history, since it was listed.
    pub(crate) fn with_history<T>(
        &self,
        cluster: &Cluster,
        name: &str,
        listed: &[ListedRecord],
        read: impl Fn(&[ListedRecord]) -> Result<T>,
    ) -> Result<T> {
        match read(listed) {
            Err(error) if Fault::of(&error).is_none() => read(&self.history(cluster, name)?),
            result => result,
        }
    }

    fn decode(&self, object: Object) -> Result<StoredRecord> {
        let record = super::decode(self.format, self.driver, &object).with_context(|| {
            format!(
                "cannot decode the release record {}/{}",
                self.namespace,
                object.name()
            )
        })?;
        Ok(StoredRecord::new(object, record))
    }

    /// Edits the record in one write, which fails with a conflict if the record has changed since
    /// it was read.
    pub(crate) fn edit(
        &self,
        cluster: &Cluster,
        stored: &StoredRecord,
        edit: &Edit,
    ) -> Result<StoredRecord> {
        let edited = super::edit(self.format, self.driver, &stored.object, edit)?;
        let written = cluster
            .replace(&self.driver.resource(), &self.namespace, &edited)
            .with_context(|| format!("cannot update the release record {}", edited.name()))?;
        self.decode(written)
    }
}

fn without_managed_fields(mut object: Object) -> Object {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
    }
    object
}
