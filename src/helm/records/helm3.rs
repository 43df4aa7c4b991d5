//! The JSON record of Helm 3 and 4. Go writes `null` for what is empty, hence the `Option`s.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::value::{RawValue, to_raw_value};

use super::{
    DeletePolicy, Edit, Format, Hook, HookEvent, HookPhase, HookRun, Record, Status, StoredChart,
};
use crate::base::limits::YAML_NODES;
use crate::values::{Map, normalize_map};

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct JsonRelease {
    name: String,
    namespace: String,
    version: u32,
    info: Option<JsonInfo>,
    chart: Option<JsonChart>,
    #[serde(skip_serializing_if = "Option::is_none")]
    config: Option<Map>,
    manifest: String,
    hooks: Option<Vec<JsonHook>>,
    #[serde(skip_serializing_if = "String::is_empty")]
    apply_method: String,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct JsonInfo {
    first_deployed: Time,
    last_deployed: Time,
    deleted: Time,
    description: String,
    status: String,
    notes: String,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct JsonChart {
    metadata: Option<Map>,
    templates: Option<Vec<JsonFile>>,
    files: Option<Vec<JsonFile>>,
    values: Option<Map>,
    schema: Option<Bytes>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct JsonFile {
    name: String,
    data: Option<Bytes>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct JsonHook {
    name: String,
    kind: String,
    path: String,
    manifest: String,
    events: Option<Vec<HookEvent>>,
    weight: i64,
    delete_policies: Option<Vec<DeletePolicy>>,
    last_run: JsonHookRun,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct JsonHookRun {
    started_at: Time,
    completed_at: Time,
    phase: HookPhase,
}

#[derive(Clone, Serialize)]
#[serde(into = "String")]
struct Bytes(Vec<u8>);

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Base64Text<'a>(#[serde(borrow)] Cow<'a, str>);
        let Base64Text(text) = Base64Text::deserialize(deserializer)?;
        BASE64_STANDARD
            .decode(&*text)
            .map(Self)
            .map_err(de::Error::custom)
    }
}

impl From<Bytes> for String {
    fn from(bytes: Bytes) -> Self {
        BASE64_STANDARD.encode(bytes.0)
    }
}

/// A time that may be unset. Helm 3 writes `""` for that, and Helm 4 leaves it out or writes the
/// year 1.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(try_from = "Option<String>", into = "String")]
struct Time(Option<Timestamp>);

impl TryFrom<Option<String>> for Time {
    type Error = jiff::Error;

    fn try_from(text: Option<String>) -> Result<Self, Self::Error> {
        let time = text.filter(|text| !text.is_empty()).map(|t| t.parse());
        Ok(Self(
            time.transpose()?.filter(|&t| t > Timestamp::UNIX_EPOCH),
        ))
    }
}

impl From<Time> for String {
    fn from(time: Time) -> Self {
        time.0.map(|time| time.to_string()).unwrap_or_default()
    }
}

pub fn decode(payload: &[u8]) -> Result<Record> {
    let release: JsonRelease = parse(checked(payload)?)?;
    let info = release.info.unwrap_or_default();
    let chart = release.chart.unwrap_or_default();
    let files = |files: Option<Vec<JsonFile>>| {
        let entry = |file: JsonFile| (file.name, file.data.map(|data| data.0).unwrap_or_default());
        files.into_iter().flatten().map(entry).collect()
    };
    let hook = |hook: JsonHook| Hook {
        name: hook.name,
        kind: hook.kind,
        path: hook.path,
        manifest: hook.manifest,
        events: hook.events.unwrap_or_default(),
        weight: hook.weight,
        delete_policies: hook.delete_policies.unwrap_or_default(),
        last_run: HookRun {
            started: hook.last_run.started_at.0,
            completed: hook.last_run.completed_at.0,
            phase: hook.last_run.phase,
        },
    };
    Ok(Record {
        format: Format::Helm3,
        name: release.name,
        namespace: release.namespace,
        revision: release.version,
        status: Status::from_label(Format::Helm3, &info.status),
        description: info.description,
        first_deployed: info.first_deployed.0,
        last_deployed: info.last_deployed.0,
        deleted: info.deleted.0,
        notes: info.notes,
        chart: StoredChart {
            templates: files(chart.templates),
            files: files(chart.files),
            values: normalize_map(chart.values.unwrap_or_default()),
            schema: chart.schema.map(|schema| schema.0),
            ..StoredChart::with_metadata(chart.metadata.unwrap_or_default())
        },
        values: normalize_map(release.config.unwrap_or_default()),
        manifest: release.manifest,
        hooks: release.hooks.into_iter().flatten().map(hook).collect(),
        server_side: release.apply_method == "ssa",
    })
}

pub fn encode(record: Record) -> Result<Vec<u8>> {
    let files = |files: BTreeMap<String, Vec<u8>>| {
        let file = |(name, data)| JsonFile {
            name,
            data: Some(Bytes(data)),
        };
        Some(files.into_iter().map(file).collect())
    };
    let hook = |hook: Hook| JsonHook {
        name: hook.name,
        kind: hook.kind,
        path: hook.path,
        manifest: hook.manifest,
        events: Some(hook.events),
        weight: hook.weight,
        delete_policies: Some(hook.delete_policies),
        last_run: JsonHookRun {
            started_at: Time(hook.last_run.started),
            completed_at: Time(hook.last_run.completed),
            phase: hook.last_run.phase,
        },
    };
    Ok(serde_json::to_vec(&JsonRelease {
        name: record.name,
        namespace: record.namespace,
        version: record.revision,
        info: Some(JsonInfo {
            first_deployed: Time(record.first_deployed),
            last_deployed: Time(record.last_deployed),
            deleted: Time(record.deleted),
            description: record.description,
            status: record.status.as_str().into(),
            notes: record.notes,
        }),
        chart: Some(JsonChart {
            metadata: Some(record.chart.metadata),
            templates: files(record.chart.templates),
            files: files(record.chart.files),
            values: Some(record.chart.values),
            schema: record.chart.schema.map(Bytes),
        }),
        config: Some(record.values).filter(|values| !values.is_empty()),
        manifest: record.manifest,
        hooks: Some(record.hooks.into_iter().map(hook).collect()),
        apply_method: if record.server_side { "ssa" } else { "" }.into(),
    })?)
}

/// A JSON object whose fields keep their exact text, so that an edit changes nothing else.
type RawFields = BTreeMap<String, Box<RawValue>>;

pub fn edit(payload: &[u8], edit: &Edit) -> Result<Vec<u8>> {
    let mut release: RawFields = parse(checked(payload)?)?;
    let mut info: RawFields = field(&release, "info")?;
    put(&mut info, "status", edit.status.map(Status::as_str))?;
    put(&mut info, "description", edit.description.as_ref())?;
    put(&mut release, "info", Some(info))?;
    put(&mut release, "manifest", edit.manifest.as_ref())?;

    let mut hooks: Vec<RawFields> = field(&release, "hooks")?;
    if let Some(manifests @ [_, ..]) = edit.manifests_for(hooks.len())? {
        for (hook, manifest) in hooks.iter_mut().zip(manifests) {
            put(hook, "manifest", Some(manifest))?;
        }
        put(&mut release, "hooks", Some(hooks))?;
    }
    Ok(serde_json::to_vec(&release)?)
}

fn field<'a, T: Deserialize<'a> + Default>(fields: &'a RawFields, name: &str) -> Result<T> {
    let text = fields.get(name).map_or("null", |raw| raw.get());
    parse(text).map(Option::unwrap_or_default)
}

fn put(fields: &mut RawFields, name: &str, value: Option<impl Serialize>) -> Result<()> {
    if let Some(value) = value {
        fields.insert(name.into(), to_raw_value(&value)?);
    }
    Ok(())
}

/// Parses JSON, and replaces serde's error message, which may quote a secret.
fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| {
        let column = error.column();
        anyhow!("it is not a Helm 3 record, or it is damaged or nested too deeply at byte {column}")
    })
}

/// Refuses a payload with too many nodes. Two bytes of JSON can take dozens in memory, so the limit
/// on bytes is not enough.
fn checked(payload: &[u8]) -> Result<&str> {
    let json = str::from_utf8(payload).context("it is not a Helm 3 record, or it is damaged")?;
    // A count that includes the characters inside strings is much faster, and is nearly always
    // below the limit.
    let count = |sign| json.matches(sign).count();
    if json.len() <= YAML_NODES || count(',') + count('[') + count('{') <= YAML_NODES {
        return Ok(json);
    }
    let (mut nodes, mut in_string, mut bytes) = (0, false, json.bytes());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            b',' | b'[' | b'{' if !in_string => nodes += 1,
            _ => {}
        }
        ensure!(
            nodes <= YAML_NODES,
            "it holds more than the limit of {YAML_NODES} nodes"
        );
    }
    Ok(json)
}
