//! A diff in few lines, the most dangerous first.

use super::effects::{ChangeAction, Effect};
use super::phrases::{self, PATHS_LISTED, Phrase};
use super::redaction::Shown;
use crate::base::secret::HIDDEN;
use crate::base::text;
use std::collections::{BTreeMap, BTreeSet};

const NAMES_LISTED: usize = 5;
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

fn updates(entries: &[&Shown]) -> Vec<String> {
    let is_drift = |entry: &Shown| matches!(entry.effect, Effect::Repair { .. });
    let phrases: Vec<Vec<Phrase>> = entries.iter().map(|entry| phrases::of(entry)).collect();
    let mut owners: BTreeMap<_, BTreeSet<usize>> = BTreeMap::new();
    for (at, (entry, phrases)) in entries.iter().zip(&phrases).enumerate() {
        for phrase in phrases {
            owners
                .entry((phrase.shared(), is_drift(entry)))
                .or_default()
                .insert(at);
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
            .filter(|phrase| !owners.contains_key(&(phrase.shared(), is_drift(entry))));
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
