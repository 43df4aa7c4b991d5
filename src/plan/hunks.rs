//! Prints the full diff, with the removed and the added YAML of each object.

use super::effect::EffectKind;
use super::lines;
use super::phrases::PATIENCE;
use super::phrases::flow;
use super::redaction::{RedactedEffect, RedactedField};
use crate::base::text;
use crate::values::{PathStep, ValuePath};
use serde_json::Value;
use similar::TextDiff;

/// This many unchanged lines are shown around a change in a long text.
const CONTEXT: usize = 2;

pub fn print(entries: &[RedactedEffect]) -> Vec<String> {
    let mut out = Vec::new();
    for entry in entries {
        out.extend([String::new(), lines::heading(entry)]);
        out.extend(lines::immutable(entry).map(|line| format!("! {line}")));
        if !entry.object.is_null() {
            let sign = match entry.kind {
                EffectKind::Delete(_) => '-',
                EffectKind::Hook { .. } => '>',
                _ => '+',
            };
            out.extend(signed(sign, yaml(&entry.object)));
        }
        let mut last_place = None;
        for edit in &entry.fields {
            let place = place(edit);
            if last_place.as_ref() != Some(&place) {
                out.push(format!("@@ {place} @@"));
            }
            last_place = Some(place);
            out.extend(hunk(edit));
        }
    }
    out.iter().map(|line| text::one_line(line)).collect()
}

/// Returns the path of the map or list that holds the field.
fn place(edit: &RedactedField) -> String {
    match (edit.path.steps().split_last(), &edit.item) {
        (Some((PathStep::Key(_), parent @ [_, ..])), Some(item)) => {
            format!("{} ({item})", ValuePath::from_steps(parent.to_vec()))
        }
        (Some((_, parent @ [_, ..])), _) => ValuePath::from_steps(parent.to_vec()).to_string(),
        _ => "top level".to_owned(),
    }
}

fn hunk(edit: &RedactedField) -> Vec<String> {
    let side = |value: &Value| match (value, edit.path.steps().last()) {
        (Value::Null, _) => Vec::new(),
        (_, Some(PathStep::Key(key))) => field(key, value),
        _ => item(value),
    };
    let (old, new) = (side(&edit.old), side(&edit.new));
    // The two sides can be equal only if both are placeholders, such as `(sensitive)`, for values
    // that differ.
    if old == new {
        return signed('-', old).chain(signed('+', new)).collect();
    }
    let [old, new] = [&old, &new].map(|side| Vec::from_iter(side.iter().map(String::as_str)));
    let diff = TextDiff::configure()
        .timeout(PATIENCE)
        .diff_slices(&old, &new);
    let mut out = Vec::new();
    let context = if edit.new.is_string() {
        CONTEXT
    } else {
        old.len()
    };
    for group in diff.grouped_ops(context) {
        if group
            .first()
            .is_some_and(|first| first.old_range().start > 0)
        {
            out.extend(
                new.first()
                    .filter(|_| out.is_empty())
                    .map(|key| format!("    {key}")),
            );
            out.push("      ...".to_owned());
        }
        let changes = group
            .iter()
            .flat_map(|operation| diff.iter_changes(operation));
        out.extend(changes.map(|change| format!("{}   {}", change.tag(), change.value())));
    }
    out
}

fn signed(sign: char, lines: Vec<String>) -> impl Iterator<Item = String> {
    lines
        .into_iter()
        .map(move |line| format!("{sign}   {line}"))
}

/// Writes YAML by hand, because a library would quote the placeholders and would leave `no` and
/// `0755` without quotes.
fn yaml(value: &Value) -> Vec<String> {
    match value {
        Value::Object(map) if !map.is_empty() => map
            .iter()
            .flat_map(|(key, value)| field(key, value))
            .collect(),
        Value::Array(items) if !items.is_empty() => items.iter().flat_map(item).collect(),
        Value::String(text) if text.contains('\n') => {
            let head = if text.ends_with('\n') { "|" } else { "|-" };
            let lines = text.split_terminator('\n');
            [head].into_iter().chain(lines).map(String::from).collect()
        }
        scalar => vec![flow(scalar)],
    }
}

fn field(key: &str, value: &Value) -> Vec<String> {
    let mut lines = yaml(value);
    let is_block = value.as_object().is_some_and(|map| !map.is_empty())
        || value.as_array().is_some_and(|items| !items.is_empty());
    if is_block {
        lines.insert(0, String::new());
    }
    hang(&format!("{key}:"), lines)
}

fn item(value: &Value) -> Vec<String> {
    hang("-", yaml(value))
}

/// Puts `head` before the first line, and indents the others.
fn hang(head: &str, lines: Vec<String>) -> Vec<String> {
    let line = |(at, line): (usize, String)| match at {
        0 => format!("{head} {line}").trim_end().to_owned(),
        _ => format!("  {line}"),
    };
    lines.into_iter().enumerate().map(line).collect()
}
