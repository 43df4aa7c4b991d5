//! Writes YAML that Helm and Kubernetes read back unchanged. A general YAML writer would leave
//! `yes` and `1_000` without quotes, which they read as a boolean and a number.

use serde_json::Value;

use super::Map;
use super::scalar::TypedScalar;
use super::syntax::is_unprintable;

/// Past this many bytes a key is written after a `?`, which lifts YAML's limit on its length.
const LONG_KEY: usize = 1000;

/// Writes one line of YAML that every Helm reads back as `values`, as far as
/// [`YamlRules::deliver`](super::YamlRules::deliver) allows. The line is JSON unless a key is very
/// long.
pub fn to_helm_text(values: &Map) -> String {
    let mut text = String::new();
    flow_map(&mut text, values);
    text.push('\n');
    text
}

/// Writes indented YAML, for a document of a manifest or for people.
pub fn to_yaml(value: &Value) -> String {
    let mut text = String::new();
    block(&mut text, value, 0);
    text
}

fn flow(out: &mut String, value: &Value) {
    match value {
        Value::Object(map) => flow_map(out, map),
        Value::Array(items) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { "," });
                flow(out, item);
            }
            out.push(']');
        }
        Value::String(text) => quote(out, text),
        other => out.push_str(&other.to_string()),
    }
}

fn flow_map(out: &mut String, map: &Map) {
    out.push('{');
    for (index, (key, value)) in map.iter().enumerate() {
        out.push_str(if index == 0 { "" } else { "," });
        let start = out.len();
        quote(out, key);
        if out.len() - start > LONG_KEY {
            out.insert_str(start, "? ");
        }
        out.push_str(": ");
        flow(out, value);
    }
    out.push('}');
}

/// Appends `value` to the current line of `out`, indents its further lines by `indent`, and ends
/// its last line.
fn block(out: &mut String, value: &Value, indent: usize) {
    let margin = " ".repeat(indent);
    match value {
        Value::Object(map) if is_block(value) => {
            for (index, (key, value)) in map.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { &margin });
                word(out, key);
                if is_block(value) {
                    out.extend([":\n  ", &margin]);
                } else {
                    out.push_str(": ");
                }
                block(out, value, indent + 2);
            }
        }
        Value::Array(items) if is_block(value) => {
            for (index, item) in items.iter().enumerate() {
                out.extend([if index == 0 { "" } else { &margin }, "- "]);
                block(out, item, indent + 2);
            }
        }
        Value::String(text) => {
            word(out, text);
            out.push('\n');
        }
        other => {
            flow(out, other);
            out.push('\n');
        }
    }
}

fn is_block(value: &Value) -> bool {
    // Escaping turns one byte into six at most.
    let is_short = |key: &String| key.len() * 6 < LONG_KEY;
    match value {
        Value::Object(map) => !map.is_empty() && map.keys().all(is_short),
        Value::Array(items) => !items.is_empty(),
        _ => false,
    }
}

/// Writes a string without quotes if that cannot change its meaning, and otherwise with them.
fn word(out: &mut String, text: &str) {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && !text.contains(|c: char| !c.is_ascii_alphanumeric() && !"-_./".contains(c))
        && matches!(TypedScalar::of_plain(text), TypedScalar::Text(_));
    if is_plain {
        out.push_str(text);
    } else {
        quote(out, text);
    }
}

fn quote(out: &mut String, text: &str) {
    out.push('"');
    for character in text.chars() {
        // YAML 1.1 takes the first three characters for line breaks and skips the fourth, so they
        // are escaped.
        let is_special = matches!(character, '\u{85}' | '\u{2028}' | '\u{2029}' | '\u{feff}');
        match character {
            '"' | '\\' => out.extend(['\\', character]),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            _ if is_special || is_unprintable(character) => {
                out.push_str(&format!("\\u{:04x}", u32::from(character)));
            }
            _ => out.push(character),
        }
    }
    out.push('"');
}
