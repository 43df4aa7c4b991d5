//! A diff in few lines, the most dangerous first.

use super::effects::{ChangeAction, Effect};
use super::kinds;
use super::redaction::{NOT_SHOWN, Shown, ShownEdit};
use crate::base::secret::HIDDEN;
use crate::base::text;
use crate::values;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

const PATHS_LISTED: usize = 8;
const NAMES_LISTED: usize = 5;
const LONGEST_VALUE: usize = 200;
/// From this many objects on, the same change is one line.
const SMALLEST_GROUP: usize = 3;
/// More creations than this are listed by kind, so that they do not bury the changes.
const MOST_SINGLE_CREATIONS: usize = 40;

/// In the order in which they are printed.
#[derive(Clone, Debug, Default)]
pub struct Lines {
    pub counts: String,
    pub deletions: Vec<String>,
    pub kept: Vec<String>,
    pub immutable: Vec<String>,
    pub hooks: Vec<String>,
    pub creations: Vec<String>,
    pub updates: Vec<String>,
    /// For the result `warnings`.
    pub warnings: Vec<String>,
}

pub fn print(entries: &[Shown]) -> Lines {
    let of = |action| {
        entries
            .iter()
            .filter(move |entry| entry.effect.action() == action)
    };
    let headings = |action| of(action).map(heading).collect();
    let immutable: Vec<String> = entries.iter().filter_map(immutable).collect();
    let losses = entries.iter().filter_map(|entry| {
        let lost = entry.data_lost?;
        Some(text::one_line(&format!(
            "{} will be deleted: {lost}",
            entry.label
        )))
    });
    Lines {
        counts: counts(entries),
        deletions: headings(ChangeAction::Delete),
        kept: headings(ChangeAction::Keep),
        immutable: immutable.iter().map(|line| format!("! {line}")).collect(),
        hooks: headings(ChangeAction::Hook),
        creations: creations(&Vec::from_iter(of(ChangeAction::Create))),
        updates: updates(&Vec::from_iter(of(ChangeAction::Update))),
        warnings: losses.chain(immutable).collect(),
    }
}

pub fn counts(entries: &[Shown]) -> String {
    let number = |action| {
        let entries = entries
            .iter()
            .filter(|entry| entry.effect.action() == action);
        // An object may be both repaired and upgraded, and a hook may run twice.
        let named = entries.clone().filter(|entry| entry.id.name != HIDDEN);
        BTreeSet::from_iter(named.map(|entry| &entry.id)).len()
            + entries.filter(|entry| entry.id.name == HIDDEN).count()
    };
    let losses = match entries
        .iter()
        .filter(|entry| entry.data_lost.is_some())
        .count()
    {
        0 => String::new(),
        losses => format!(" ({losses} WITH DATA)"),
    };
    let mut line = format!(
        "{} to create, {} to change, {} to delete{losses}",
        number(ChangeAction::Create),
        number(ChangeAction::Update),
        number(ChangeAction::Delete),
    );
    if let kept @ 1.. = number(ChangeAction::Keep) {
        line += &format!(", {kept} to keep");
    }
    if let hooks @ 1.. = number(ChangeAction::Hook) {
        line += &format!(", {} to run", text::count(hooks, "hook"));
    }
    line
}

pub fn heading(entry: &Shown) -> String {
    let label = &entry.label;
    text::one_line(&match (entry.effect, entry.data_lost) {
        (Effect::Delete, None) => format!("- {label}"),
        (Effect::Delete, Some(lost)) => format!("- {label} (DATA LOSS: {lost})"),
        (Effect::Keep { why }, _) => format!("= {label} is kept: {why}"),
        (Effect::Hook { event }, _) => format!("> {label} runs as a {event} hook"),
        (Effect::Create, _) => format!("+ {label}"),
        (Effect::Restore, _) => format!("+ {label}: deleted outside Helm"),
        (Effect::Update { .. }, _) => format!("~ {label}"),
        (Effect::Repair { .. }, _) => format!("~ {label} (drift)"),
    })
}

pub fn immutable(entry: &Shown) -> Option<String> {
    let edits = entry.edits.iter().filter(|edit| edit.immutable);
    let paths = text::some_of(edits.map(|edit| &edit.path), PATHS_LISTED);
    (!paths.is_empty()).then(|| {
        text::one_line(&format!(
            "{}: {paths} is immutable, so the upgrade will fail unless the object is deleted first",
            entry.label
        ))
    })
}

fn creations(entries: &[&Shown]) -> Vec<String> {
    let is_new = |entry: &Shown| matches!(entry.effect, Effect::Create);
    let kinds = entries.chunk_by(|a, b| a.id.kind == b.id.kind && is_new(a) && is_new(b));
    let lines = kinds.flat_map(|kind| {
        match entries.len() > MOST_SINGLE_CREATIONS && kind.len() >= SMALLEST_GROUP {
            true => vec![text::one_line(&format!("+ {}", group(kind)))],
            false => kind.iter().map(|entry| heading(entry)).collect(),
        }
    });
    lines.collect()
}

/// Like `7 Deployment objects (a, b, c, d, e and 2 more)`.
fn group(entries: &[&Shown]) -> String {
    let kinds = BTreeSet::from_iter(entries.iter().map(|entry| entry.id.kind.as_str()));
    let kind = match Vec::from_iter(kinds).as_slice() {
        [only] => format!("{only} "),
        _ => String::new(),
    };
    let names = entries
        .iter()
        .map(|entry| entry.label.strip_prefix(&kind).unwrap_or(&entry.label));
    let names = text::some_of(names, NAMES_LISTED);
    format!("{} {kind}objects ({names})", entries.len())
}

/// One edit in words. The order is that of printing.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Phrase {
    is_version_label: bool,
    lacks_values: bool,
    text: String,
}

fn updates(entries: &[&Shown]) -> Vec<String> {
    let is_drift = |entry: &Shown| matches!(entry.effect, Effect::Repair { .. });
    let phrases: Vec<Vec<Phrase>> = entries.iter().map(|entry| phrases(entry)).collect();
    let mut owners: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (at, (entry, phrases)) in entries.iter().zip(&phrases).enumerate() {
        for phrase in phrases {
            owners
                .entry((phrase, is_drift(entry)))
                .or_default()
                .push(at);
        }
    }
    owners.retain(|(phrase, _), owners| {
        owners.len()
            >= if phrase.is_version_label {
                2
            } else {
                SMALLEST_GROUP
            }
    });

    let mut lines = Vec::new();
    for (entry, phrases) in entries.iter().zip(&phrases) {
        let own = phrases
            .iter()
            .filter(|phrase| !owners.contains_key(&(*phrase, is_drift(entry))));
        lines.extend(lines_of(&heading(entry), own));
    }
    let mut groups: BTreeMap<_, Vec<&Phrase>> = BTreeMap::new();
    for ((phrase, drift), owners) in &owners {
        groups
            .entry((phrase.is_version_label, owners, drift))
            .or_default()
            .push(phrase);
    }
    for ((is_version_label, owners, drift), phrases) in groups {
        let members: Vec<&Shown> = owners
            .iter()
            .filter_map(|at| entries.get(*at).copied())
            .collect();
        let who = match is_version_label {
            true => text::count(members.len(), "object"),
            false => group(&members),
        };
        let drift = if *drift { " (drift)" } else { "" };
        lines.extend(lines_of(&format!("~ {who}{drift}"), phrases.into_iter()));
    }
    lines
}

/// A line for each phrase with values, and one for all the others.
fn lines_of<'a>(heading: &str, phrases: impl Iterator<Item = &'a Phrase>) -> Vec<String> {
    let (bare, full): (Vec<_>, Vec<_>) = phrases.partition(|phrase| phrase.lacks_values);
    let bare = text::some_of(bare.iter().map(|phrase| &phrase.text), PATHS_LISTED);
    let texts = full.iter().map(|phrase| &phrase.text);
    let texts = texts.chain(Some(&bare).filter(|bare| !bare.is_empty()));
    texts
        .map(|text| text::one_line(&format!("{heading}: {text}")))
        .collect()
}

fn phrases(entry: &Shown) -> Vec<Phrase> {
    let same_schema =
        |a: &ShownEdit, b: &ShownEdit| a.is_in_schema() && a.summary_path() == b.summary_path();
    let runs = entry.edits.chunk_by(same_schema);
    let mut phrases: Vec<Phrase> = runs
        .filter_map(|run| Some(phrase(run.first()?, run.len())))
        .collect();
    phrases.dedup();
    phrases
}

fn phrase(edit: &ShownEdit, fields: usize) -> Phrase {
    let mut place = edit.summary_path();
    if let Some(item) = &edit.item {
        place += &format!(" ({item})");
    }
    let (text, lacks_values) = match (edit.is_in_schema(), old_and_new(&edit.old, &edit.new)) {
        (true, _) => (format!("{place} in {}", text::count(fields, "field")), true),
        (_, Some(values)) => (format!("{place}: {values}"), false),
        _ if edit.old.is_null() => (format!("{place} added"), true),
        _ if edit.new.is_null() => (format!("{place} removed"), true),
        _ => (place, true),
    };
    Phrase {
        is_version_label: kinds::is_version_label(edit.path.steps()),
        lacks_values,
        text,
    }
}

/// `1 -> 2`, `added 2` or `removed 1`. `None` if there is nothing to show but names.
pub fn old_and_new(old: &Value, new: &Value) -> Option<String> {
    let says_something = |value: &Value| {
        let is_shown =
            |value| values::any_leaf(value, &|leaf| !leaf.is_null() && leaf != NOT_SHOWN);
        match value.as_object() {
            Some(map) => map
                .iter()
                .any(|(key, value)| key != "name" && is_shown(value)),
            None => is_shown(value),
        }
    };
    if !says_something(old) && !says_something(new) {
        return None;
    }
    let (old_text, new_text) = (flow(old), flow(new));
    Some(match (old, new) {
        (Value::Null, _) => format!("added {}", text::abridge(&new_text, LONGEST_VALUE)),
        (_, Value::Null) => format!("removed {}", text::abridge(&old_text, LONGEST_VALUE)),
        _ => {
            // Of long texts, show the part where they start to differ.
            let same = old_text
                .chars()
                .zip(new_text.chars())
                .take_while(|(a, b)| a == b)
                .count();
            let is_long = old_text.len().max(new_text.len()) > LONGEST_VALUE;
            let skipped = if is_long {
                same.saturating_sub(LONGEST_VALUE / 4)
            } else {
                0
            };
            let part = |text: &str| {
                let rest: String = text.chars().skip(skipped).collect();
                let mark = if skipped > 0 { "..." } else { "" };
                format!("{mark}{}", text::abridge(&rest, LONGEST_VALUE))
            };
            format!("{} -> {}", part(&old_text), part(&new_text))
        }
    })
}

/// YAML on one line, without the fields that are not shown.
pub fn flow(value: &Value) -> String {
    let is_shown = |value: &Value| {
        !values::any_leaf(value, &|_| true) || values::any_leaf(value, &|leaf| leaf != NOT_SHOWN)
    };
    match value {
        Value::Object(map) => {
            let shown = map.iter().filter(|(_, value)| is_shown(value));
            let mut fields: Vec<_> = shown
                .map(|(key, value)| format!("{key}: {}", flow(value)))
                .collect();
            fields.extend((fields.len() < map.len()).then(|| "...".to_owned()));
            format!("{{{}}}", fields.join(", "))
        }
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(flow)).join(", ")),
        Value::String(text) if text == HIDDEN || text == NOT_SHOWN || needs_no_quotes(text) => {
            text.clone()
        }
        other => other.to_string(),
    }
}

fn needs_no_quotes(text: &str) -> bool {
    const WORDS: [&str; 9] = ["false", "n", "no", "null", "off", "on", "true", "y", "yes"];
    text.starts_with(|c: char| c.is_alphanumeric() || "/-".contains(c))
        && text
            .chars()
            .all(|c| c.is_alphanumeric() || "-./:=@_+%".contains(c))
        && !text.ends_with([':', '-'])
        && text.parse::<f64>().is_err()
        && !WORDS.contains(&text.to_lowercase().as_str())
}
