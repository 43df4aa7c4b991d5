//! Turns the field changes of one object into short phrases.

use super::redaction::{NOT_SHOWN, RedactedEffect, RedactedField};
use crate::base::secret::HIDDEN;
use crate::base::text;
use crate::manifest::kinds::fields;
use crate::manifest::object;
use crate::values::{self, PathStep, ValuePath};
use serde_json::Value;
use similar::{ChangeTag, TextDiff};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

pub const PATHS_LISTED: usize = 8;
const LONGEST_VALUE: usize = 200;
const MOST_CHANGED_LINES: usize = 8;
/// After this time, the line diff of one text stops looking for the shortest result.
pub const PATIENCE: Duration = Duration::from_secs(1);
/// If more rules of a role change, the phrases give only the permissions that are added and removed
/// overall.
const MOST_SINGLE_RULES: usize = 3;

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Phrase {
    pub is_version_label: bool,
    pub lacks_values: bool,
    pub text: String,
    /// If the value has several lines, these are the removed and added ones.
    pub changed_lines: Vec<String>,
    /// This is the phrase without the container's name, so that several objects can share it.
    general: Option<String>,
}

impl Phrase {
    /// Returns the phrase as it is printed for several objects at once.
    pub fn shared(&self) -> Self {
        Self {
            text: self.general.as_ref().unwrap_or(&self.text).clone(),
            general: None,
            changed_lines: self.changed_lines.clone(),
            ..*self
        }
    }
}

pub fn of(entry: &RedactedEffect) -> Vec<Phrase> {
    let is_rule = |edit: &&RedactedField| {
        entry.id.group == "rbac.authorization.k8s.io"
            && matches!(edit.path.steps(), [PathStep::Key(key), PathStep::Index(_)] if key == "rules")
            && ![&edit.old, &edit.new]
                .iter()
                .any(|rule| values::any_leaf(rule, &|leaf| leaf == HIDDEN))
    };
    let (mut rules, mut edits): (Vec<_>, Vec<_>) = entry.fields.iter().partition(is_rule);
    if rules.len() <= MOST_SINGLE_RULES {
        edits.append(&mut rules);
    }
    let labels = Vec::from_iter(
        entry
            .fields
            .iter()
            .filter(|edit| fields::is_version_label(edit.path.steps())),
    );
    // A pod template's version label is shown without values if it changes in the same way as its
    // workload's label.
    let values = |edit: &RedactedField| {
        let repeats = |label: &&RedactedField| {
            label.path != edit.path
                && edit.path.steps().ends_with(label.path.steps())
                && (&label.old, &label.new) == (&edit.old, &edit.new)
        };
        old_and_new(&edit.old, &edit.new).filter(|_| !labels.iter().any(repeats))
    };
    let same_schema = |a: &&RedactedField, b: &&RedactedField| {
        a.is_in_schema() && a.summary_path() == b.summary_path()
    };
    let runs = Vec::from_iter(
        edits
            .chunk_by(same_schema)
            .filter_map(|run| Some((*run.first()?, run.len()))),
    );
    let is_crowded = runs
        .iter()
        .filter(|(edit, _)| values(edit).is_none())
        .count()
        > PATHS_LISTED;

    let mut seen = BTreeSet::new();
    let phrases = runs
        .iter()
        .map(|(edit, fields)| phrase(edit, values(edit), *fields, is_crowded));
    phrases
        .filter(|phrase| seen.insert(phrase.clone()))
        .chain(permissions(&rules))
        .collect()
}

fn phrase(edit: &RedactedField, values: Option<String>, fields: usize, is_crowded: bool) -> Phrase {
    let place = match &edit.item {
        _ if is_crowded && values.is_none() && !edit.is_in_schema() => at_any_position(&edit.path),
        Some(item) => format!("{} ({item})", edit.summary_path()),
        None => edit.summary_path(),
    };
    let is_image = matches!(edit.path.steps().last(), Some(PathStep::Key(key)) if key == "image");
    let changed_lines = changed_lines(&edit.old, &edit.new).filter(|_| !edit.is_in_schema());
    let place = match &edit.controller {
        Some(controller) => format!("{place} (set by {controller})"),
        None => place,
    };
    Phrase {
        is_version_label: fields::is_version_label(edit.path.steps()),
        lacks_values: values.is_none() && edit.controller.is_none() || edit.is_in_schema(),
        general: values
            .as_ref()
            .filter(|_| is_image && !edit.is_in_schema())
            .map(|values| format!("image: {values}")),
        text: match values {
            _ if edit.is_in_schema() => format!("{place} in {}", text::count(fields, "field")),
            _ if changed_lines.is_some() => format!("{place}:"),
            Some(values) => format!("{place}: {values}"),
            None if edit.old.is_null() => format!("{place} added"),
            None if edit.new.is_null() => format!("{place} removed"),
            None => place,
        },
        changed_lines: changed_lines.unwrap_or_default(),
    }
}

/// Prints a path with `*` for each index, as in `webhooks[*].name`.
fn at_any_position(path: &ValuePath) -> String {
    let first = |step: &PathStep| match step {
        PathStep::Index(_) => PathStep::Index(0),
        key => key.clone(),
    };
    ValuePath::from_steps(path.steps().iter().map(first).collect())
        .to_string()
        .replace("[0]", "[*]")
}

/// Describes the permissions that the edited rules add and remove, regardless of how the rules were
/// regrouped.
fn permissions(edits: &[&RedactedField]) -> Vec<Phrase> {
    let old = BTreeSet::from_iter(edits.iter().flat_map(|edit| grants(&edit.old)));
    let new = BTreeSet::from_iter(edits.iter().flat_map(|edit| grants(&edit.new)));
    let mut texts = Vec::new();
    for (word, grants) in [
        ("added", new.difference(&old)),
        ("removed", old.difference(&new)),
    ] {
        let mut verbs: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        grants.for_each(|(target, verb)| verbs.entry(target).or_default().push(verb));
        let mut targets: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        verbs
            .into_iter()
            .for_each(|(target, verbs)| targets.entry(verbs).or_default().push(target));
        texts.extend(targets.iter().map(|(verbs, targets)| {
            format!(
                "rules: {word} {} on {}",
                verbs.join(", "),
                targets.join(", ")
            )
        }));
    }
    if texts.is_empty() && !edits.is_empty() {
        texts.push("rules: rearranged, with the same permissions".to_owned());
    }
    texts
        .into_iter()
        .map(|text| Phrase {
            text,
            ..Phrase::default()
        })
        .collect()
}

/// Lists each pair of a target, such as `deployments.apps named web`, and a verb that the rule
/// allows.
fn grants(rule: &Value) -> Vec<(String, &str)> {
    let words = |field| object::items(rule, field).iter().filter_map(Value::as_str);
    let mut targets = Vec::from_iter(words("/nonResourceURLs").map(String::from));
    for group in words("/apiGroups") {
        for resource in words("/resources") {
            let kind = if group.is_empty() {
                resource.to_owned()
            } else {
                format!("{resource}.{group}")
            };
            targets.extend(words("/resourceNames").map(|name| format!("{kind} named {name}")));
            targets.extend(words("/resourceNames").next().is_none().then_some(kind));
        }
    }
    let pairs = targets
        .iter()
        .flat_map(|target| words("/verbs").map(move |verb| (target.clone(), verb)));
    pairs.collect()
}

/// Gives `1 -> 2`, `added 2` or `removed 1`. Returns `None` if neither value has anything to show
/// but a name.
fn old_and_new(old: &Value, new: &Value) -> Option<String> {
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
    Some(match (old, new) {
        (Value::Null, _) => format!("added {}", abridged(new)),
        (_, Value::Null) => format!("removed {}", abridged(old)),
        _ => old_beside_new(old, new),
    })
}

pub fn abridged(value: &Value) -> String {
    text::abridge(&flow(value), LONGEST_VALUE)
}

/// Returns the first few removed and added lines, if both values are strings and one has several
/// lines.
pub fn changed_lines(old: &Value, new: &Value) -> Option<Vec<String>> {
    let (old, new) = old.as_str().zip(new.as_str())?;
    let is_stand_in = |text| [HIDDEN, NOT_SHOWN].contains(&text);
    if is_stand_in(old) || is_stand_in(new) || old.lines().count().max(new.lines().count()) < 2 {
        return None;
    }
    let diff = TextDiff::configure().timeout(PATIENCE).diff_lines(old, new);
    let changed = diff
        .iter_all_changes()
        .filter(|change| change.tag() != ChangeTag::Equal);
    let mut lines = Vec::from_iter(changed.map(|change| {
        format!(
            "    {} {}",
            change.tag(),
            text::abridge(change.value().trim_end(), LONGEST_VALUE)
        )
    }));
    if let Some(more @ 2..) = lines.len().checked_sub(MOST_CHANGED_LINES) {
        lines.truncate(MOST_CHANGED_LINES);
        lines.push(format!("    and {more} more changed lines"));
    }
    Some(lines)
}

/// Gives `old -> new`. Long values are cut to the part where they start to differ.
pub fn old_beside_new(old: &Value, new: &Value) -> String {
    let (old, new) = (flow(old), flow(new));
    let same = old
        .chars()
        .zip(new.chars())
        .take_while(|(a, b)| a == b)
        .count();
    let is_long = old.len().max(new.len()) > LONGEST_VALUE;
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
    format!("{} -> {}", part(&old), part(&new))
}

/// Writes YAML on one line, without the fields that are not shown.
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
