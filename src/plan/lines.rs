//! Prints the short diff, with the most dangerous changes first.

use super::effect::Update;
use super::effect::{ChangeAction, EffectKind};
use super::phrases::{self, PATHS_LISTED, Phrase};
use super::redaction::RedactedEffect;
use crate::base::secret::HIDDEN;
use crate::base::text;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

const NAMES_LISTED: usize = 5;
/// The same change to this many objects or more is printed as one line.
const SMALLEST_GROUP: usize = 3;
/// More creations than this are listed by kind, so that they do not bury the changes.
const MOST_SINGLE_CREATIONS: usize = 40;

/// The parts of the short diff, in the order in which they are printed.
#[derive(Clone, Debug, Default)]
pub struct Lines {
    pub counts: Counts,
    pub deletions: Vec<String>,
    pub kept: Vec<String>,
    /// These lines name the changes that will make Helm fail.
    pub immutable: Vec<String>,
    pub hooks: Vec<String>,
    pub creations: Vec<String>,
    pub updates: Vec<String>,
    /// These lines go into the result `warnings`.
    pub warnings: Vec<String>,
}

pub fn print(entries: &[RedactedEffect]) -> Lines {
    let of = |action| {
        entries
            .iter()
            .filter(move |entry| entry.kind.action() == action)
    };
    let headings = |action| of(action).map(heading).collect();
    let is_obstacle =
        |entry: &&RedactedEffect| matches!(entry.kind, EffectKind::Update(Update::Obstacle(_), _));
    let obstacles = entries.iter().filter(is_obstacle).map(heading);
    let immutable = Vec::from_iter(obstacles.chain(entries.iter().filter_map(immutable)));
    let is_adoption =
        |entry: &&RedactedEffect| matches!(entry.kind, EffectKind::Update(Update::Adoption(_), _));
    let adoptions = entries.iter().filter(is_adoption).map(heading);
    let changed = Vec::from_iter(of(ChangeAction::Update).filter(|entry| !entry.fields.is_empty()));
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
        updates: adoptions.chain(updates(&changed)).collect(),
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
    fn of(entries: &[RedactedEffect]) -> Self {
        let mut counts = Self::default();
        let mut seen = BTreeSet::new();
        for entry in entries {
            let action = entry.kind.action();
            // Each object counts once for an action, although it may be both repaired and upgraded,
            // and a hook may run twice.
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

pub fn heading(entry: &RedactedEffect) -> String {
    let label = &entry.label;
    let whose = |owner: &Option<String>| {
        owner.as_ref().map_or("no release".to_owned(), |owner| {
            format!("the release {owner}")
        })
    };
    text::one_line(&match entry.kind {
        EffectKind::Delete(deletion) => {
            let lost = entry.data_lost.map(|lost| format!(" (DATA LOSS: {lost})"));
            let why = deletion.why.as_ref().map(|why| format!(": {why}"));
            format!(
                "- {label}{}{}",
                lost.unwrap_or_default(),
                why.unwrap_or_default()
            )
        }
        EffectKind::Keep(why) => format!("= {label} is kept: {why}"),
        EffectKind::Hook(event) => format!("> {label} runs as a {event} hook"),
        EffectKind::Create => format!("+ {label}"),
        EffectKind::Restore => format!("+ {label}: deleted outside Helm"),
        EffectKind::Update(Update::Declared, _) => format!("~ {label}"),
        EffectKind::Update(Update::Drift, _) => format!("~ {label} (drift)"),
        EffectKind::Update(Update::Adoption(owner), _) => {
            format!("~ {label} exists, and is taken over from {}", whose(owner))
        }
        EffectKind::Update(Update::Obstacle(owner), _) => format!(
            "{label} exists and belongs to {}, so Helm will refuse, unless it is gone by then or `take_ownership` is set",
            whose(owner)
        ),
    })
}

pub fn immutable(entry: &RedactedEffect) -> Option<String> {
    let edits = entry.fields.iter().filter(|edit| edit.immutable);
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

fn creations(entries: &[&RedactedEffect]) -> Vec<String> {
    let is_new = |entry: &RedactedEffect| matches!(entry.kind, EffectKind::Create);
    let kinds = entries.chunk_by(|a, b| a.id.kind == b.id.kind && is_new(a) && is_new(b));
    let lines = kinds.flat_map(|kind| {
        match entries.len() > MOST_SINGLE_CREATIONS && kind.len() >= SMALLEST_GROUP {
            true => vec![text::one_line(&format!("+ {}", group(kind)))],
            false => kind.iter().map(|entry| heading(entry)).collect(),
        }
    });
    lines.collect()
}

/// Names several objects, as in `7 Deployment objects (a, b, c, d, e and 2 more)`.
fn group(entries: &[&RedactedEffect]) -> String {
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

fn updates(entries: &[&RedactedEffect]) -> Vec<String> {
    let is_drift =
        |entry: &RedactedEffect| matches!(entry.kind, EffectKind::Update(Update::Drift, _));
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
        let drift = if is_drift(entry) { " (drift)" } else { "" };
        lines.extend(lines_of(&format!("~ {}{drift}", entry.label), own));
    }
    let mut groups: BTreeMap<_, Vec<&Phrase>> = BTreeMap::new();
    for ((phrase, drift), owners) in &owners {
        groups
            .entry((phrase.is_version_label, owners, drift))
            .or_default()
            .push(phrase);
    }
    for ((is_version_label, owners, drift), phrases) in groups {
        let members: Vec<&RedactedEffect> = owners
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

/// Prints a line for each phrase that shows values, and one line for all the others.
fn lines_of<'a>(heading: &str, phrases: impl Iterator<Item = &'a Phrase>) -> Vec<String> {
    let (bare, full): (Vec<_>, Vec<_>) = phrases.partition(|phrase| phrase.lacks_values);
    let bare = text::some_of(bare.iter().map(|phrase| &phrase.text), PATHS_LISTED);
    let mut lines = Vec::new();
    for phrase in full {
        lines.push(format!("{heading}: {}", phrase.text));
        lines.extend(phrase.changed_lines.iter().cloned());
    }
    lines.extend((!bare.is_empty()).then(|| format!("{heading}: {bare}")));
    lines.iter().map(|line| text::one_line(line)).collect()
}
