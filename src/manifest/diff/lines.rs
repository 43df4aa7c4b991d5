//! A diff in few lines, the most dangerous first.

use super::effects::{ChangeAction, Effect};
use super::phrases::{self, PATHS_LISTED, Phrase};
use super::redaction::Shown;
use crate::base::secret::HIDDEN;
use crate::base::text;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

const NAMES_LISTED: usize = 5;
/// From this many objects on, the same change is one line.
const SMALLEST_GROUP: usize = 3;
/// More creations than this are listed by kind, so that they do not bury the changes.
const MOST_SINGLE_CREATIONS: usize = 40;

/// In the order in which they are printed.
#[derive(Clone, Debug, Default)]
pub struct Lines {
    pub counts: Counts,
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
        counts: Counts::of(entries),
        deletions: headings(ChangeAction::Delete),
        kept: headings(ChangeAction::Keep),
        immutable: immutable.iter().map(|line| format!("! {line}")).collect(),
        hooks: headings(ChangeAction::Hook),
        creations: creations(&Vec::from_iter(of(ChangeAction::Create))),
        updates: updates(&Vec::from_iter(of(ChangeAction::Update))),
        warnings: losses.chain(immutable).collect(),
    }
}

/// How many objects a plan touches.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    by_action: BTreeMap<ChangeAction, usize>,
    with_data: usize,
}

impl Counts {
    fn of(entries: &[Shown]) -> Self {
        let mut counts = Self::default();
        let mut seen = BTreeSet::new();
        for entry in entries {
            let action = entry.effect.action();
            // An object may be both repaired and upgraded, and a hook may run twice.
            if seen.insert((action, &entry.id)) || entry.id.name == HIDDEN {
                *counts.by_action.entry(action).or_default() += 1;
                counts.with_data += usize::from(entry.data_lost.is_some());
            }
        }
        counts
    }

    pub fn plus(mut self, other: Self) -> Self {
        for (action, number) in other.by_action {
            *self.by_action.entry(action).or_default() += number;
        }
        self.with_data += other.with_data;
        self
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use ChangeAction::{Create, Delete, Hook, Keep, Update};

        let [create, update, delete, keep, hooks] = [Create, Update, Delete, Keep, Hook]
            .map(|action| self.by_action.get(&action).copied().unwrap_or_default());
        write!(
            f,
            "{create} to create, {update} to change, {delete} to delete"
        )?;
        if self.with_data > 0 {
            write!(f, " ({} WITH DATA)", self.with_data)?;
        }
        if keep > 0 {
            write!(f, ", {keep} to keep")?;
        }
        if hooks > 0 {
            write!(f, ", {} to run", text::count(hooks, "hook"))?;
        }
        Ok(())
    }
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
    let way_out = match entry.id.kind.as_str() {
        "CustomResourceDefinition" | "PersistentVolumeClaim" => {
            "; undo that change, since deleting the object would lose data"
        }
        "StatefulSet" => {
            " unless the object is deleted first with --cascade=orphan, which keeps its pods and claims"
        }
        _ => " unless the object is deleted first",
    };
    (!paths.is_empty()).then(|| {
        text::one_line(&format!(
            "{}: {paths} is immutable, so the upgrade will fail{way_out}",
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
