//! Tiller's record, the protobuf message `hapi.release.Release`. The numbers in this file are its
//! field numbers.

use crate::manifest::scalars::is_empty;
use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::Value;

use super::wire::{EncodedField, Message, NodeBudget};
use super::{
    DeletePolicy, Edit, Format, Hook, HookEvent, HookPhase, HookRun, Record, Status, StoredChart,
};
use crate::base::limits::{NESTING, UNPACKED_BYTES, YAML_NODES};
use crate::values::{Map, YamlRules, parse_values};

const RELEASE_INFO: u64 = 2;
const RELEASE_MANIFEST: u64 = 5;
const RELEASE_HOOKS: u64 = 6;
const INFO_STATUS: u64 = 1;
const INFO_DESCRIPTION: u64 = 5;
const STATUS_CODE: u64 = 1;
const HOOK_MANIFEST: u64 = 4;

pub fn decode(payload: &[u8]) -> Result<Record> {
    let budget = NodeBudget::new();
    let release = Message::parse(payload, &budget)?;
    let info = release.message(RELEASE_INFO)?;
    let status = info.message(INFO_STATUS)?;
    let test_runs = test_runs(&status.message(5)?)?;
    let hooks = release.messages(RELEASE_HOOKS)?;
    let hooks = hooks.iter().map(|message| hook(message, &test_runs));
    Ok(Record {
        format: Format::Helm2,
        name: release.text(1),
        namespace: release.text(8),
        revision: u32::try_from(release.integer(7)).unwrap_or(0),
        status: Status::from_code(status.integer(STATUS_CODE)),
        description: info.text(INFO_DESCRIPTION),
        first_deployed: time(&info.message(2)?),
        last_deployed: time(&info.message(3)?),
        deleted: time(&info.message(4)?),
        notes: status.text(4),
        chart: chart(&release.message(3)?, 0)?,
        values: values(&release.message(4)?).context("in its values")?,
        manifest: release.text(RELEASE_MANIFEST),
        hooks: hooks.collect::<Result<_>>()?,
        server_side: false,
    })
}

pub fn edit(payload: &[u8], edit: &Edit) -> Result<Vec<u8>> {
    let budget = NodeBudget::new();
    let release = Message::parse(payload, &budget)?;
    let info = release.message(RELEASE_INFO)?;

    let mut to_info = Vec::new();
    if let Some(status) = edit.status {
        let code = EncodedField::integer(STATUS_CODE, status as u64);
        let status = info.message(INFO_STATUS)?.with(&[code]);
        to_info.push(EncodedField::bytes(INFO_STATUS, status));
    }
    if let Some(description) = &edit.description {
        to_info.push(EncodedField::bytes(INFO_DESCRIPTION, description));
    }

    let mut to_release = vec![EncodedField::bytes(RELEASE_INFO, info.with(&to_info))];
    if let Some(manifest) = &edit.manifest {
        to_release.push(EncodedField::bytes(RELEASE_MANIFEST, manifest));
    }
    let hooks = release.messages(RELEASE_HOOKS)?;
    let manifests = edit.manifests_for(hooks.len())?.unwrap_or_default();
    for (hook, manifest) in hooks.iter().zip(manifests) {
        let hook = hook.with(&[EncodedField::bytes(HOOK_MANIFEST, manifest)]);
        to_release.push(EncodedField::bytes(RELEASE_HOOKS, hook));
    }
    Ok(release.with(&to_release))
}

fn time(time: &Message) -> Option<Timestamp> {
    let seconds = i64::try_from(time.integer(1)).ok().filter(|&s| s > 0)?;
    Timestamp::new(seconds, i32::try_from(time.integer(2)).ok()?).ok()
}

fn chart(message: &Message, depth: usize) -> Result<StoredChart> {
    ensure!(
        depth <= NESTING,
        "its subcharts are nested deeper than the limit of {NESTING} levels"
    );
    let mut stored = StoredChart::with_metadata(metadata(&message.message(1)?)?);
    stored.templates = files(message.messages(2)?);
    stored.files = files(message.messages(5)?);
    stored.values = values(&message.message(4)?).context("in a chart's default values")?;
    for subchart in message.messages(3)? {
        stored.subcharts.push(chart(&subchart, depth + 1)?);
    }
    Ok(stored)
}

fn files(files: Vec<Message>) -> BTreeMap<String, Vec<u8>> {
    let entry = |file: &Message| (file.text(1), file.bytes(2).to_vec());
    files.iter().map(entry).collect()
}

fn metadata(message: &Message) -> Result<Map> {
    let mut metadata = texts(
        message,
        &[
            (1, "name"),
            (2, "home"),
            (4, "version"),
            (5, "description"),
            (9, "icon"),
            (10, "apiVersion"),
            (11, "condition"),
            (12, "tags"),
            (13, "appVersion"),
            (17, "kubeVersion"),
        ],
    );
    let person = |person| texts(&person, &[(1, "name"), (2, "email"), (3, "url")]);
    let maintainers = message.messages(7)?.into_iter().map(person);
    let annotations = message.messages(16)?.into_iter();
    let annotations = annotations.map(|pair| (pair.text(1), pair.text(2)));
    metadata.insert("sources".into(), message.texts(3).into());
    metadata.insert("keywords".into(), message.texts(6).into());
    metadata.insert("maintainers".into(), maintainers.collect());
    metadata.insert("deprecated".into(), (message.integer(14) != 0).into());
    metadata.insert("annotations".into(), annotations.collect());
    Ok(metadata)
}

fn texts(message: &Message, fields: &[(u64, &str)]) -> Map {
    let entry = |&(number, name): &(u64, &str)| (name.into(), message.text(number).into());
    let entries = fields.iter().map(entry);
    entries.filter(|(_, text)| !is_empty(text)).collect()
}

/// Parses stored values by Helm 3's rules. Tiller reads them in the same way, and only the Helm 2
/// client rewrites values.
fn values(config: &Message) -> Result<Map> {
    let values = parse_values(&config.text(1), YamlRules::HELM3)?;
    config.budget.spend(weight_of_map(&values))?;
    Ok(values)
}

/// Counts a value's nodes. A long string counts as several, so that the node budget also limits the
/// bytes.
fn weight(value: &Value) -> usize {
    1 + match value {
        Value::Object(map) => weight_of_map(map),
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::String(text) => weight_of_text(text),
        _ => 0,
    }
}

fn weight_of_map(map: &Map) -> usize {
    let entry = |(key, value): (&String, _)| weight_of_text(key) + weight(value);
    map.iter().map(entry).sum()
}

fn weight_of_text(text: &str) -> usize {
    text.len() / (UNPACKED_BYTES / YAML_NODES)
}

fn hook(message: &Message, test_runs: &HashMap<String, HookRun>) -> Result<Hook> {
    let name = message.text(1);
    let events: Vec<_> = message.integers(5)?.into_iter().map(event).collect();
    let is_test = |event| matches!(event, &HookEvent::Test | &HookEvent::TestFailure);
    let test_run = test_runs.get(&name).filter(|_| events.iter().any(is_test));
    // Tiller notes the time of a hook only once it has succeeded.
    let success = time(&message.message(6)?).map(|time| HookRun {
        started: Some(time),
        completed: Some(time),
        phase: HookPhase::Succeeded,
    });
    Ok(Hook {
        name,
        kind: message.text(2),
        path: message.text(3),
        manifest: message.text(HOOK_MANIFEST),
        events,
        weight: message.integer(7).cast_signed(),
        delete_policies: message.integers(8)?.into_iter().map(policy).collect(),
        last_run: test_run.copied().or(success).unwrap_or_default(),
    })
}

fn test_runs(suite: &Message) -> Result<HashMap<String, HookRun>> {
    let entry = |run: Message| {
        let outcome = HookRun {
            started: time(&run.message(4)?),
            completed: time(&run.message(5)?),
            phase: match run.integer(2) {
                1 => HookPhase::Succeeded,
                2 => HookPhase::Failed,
                3 => HookPhase::Running,
                _ => HookPhase::Unknown,
            },
        };
        Ok((run.text(1), outcome))
    };
    suite.messages(3)?.into_iter().map(entry).collect()
}

fn event(code: u64) -> HookEvent {
    match code {
        1 => HookEvent::PreInstall,
        2 => HookEvent::PostInstall,
        3 => HookEvent::PreDelete,
        4 => HookEvent::PostDelete,
        5 => HookEvent::PreUpgrade,
        6 => HookEvent::PostUpgrade,
        7 => HookEvent::PreRollback,
        8 => HookEvent::PostRollback,
        9 => HookEvent::Test,
        10 => HookEvent::TestFailure,
        11 => HookEvent::CrdInstall,
        _ => HookEvent::Unknown,
    }
}

fn policy(code: u64) -> DeletePolicy {
    match code {
        0 => DeletePolicy::HookSucceeded,
        1 => DeletePolicy::HookFailed,
        2 => DeletePolicy::BeforeHookCreation,
        _ => DeletePolicy::Unknown,
    }
}
