//! Formats a result as text for people.

use crate::base::{secret, text};
use crate::protocol::{Answer, Verb};
use anstyle::{AnsiColor, Style};
use serde_json::Value;
use std::collections::BTreeMap;

/// Returns the whole summary with colours, which the output stream drops unless it is a terminal.
pub fn of(verb: Verb, answer: &Answer) -> String {
    let result = answer.to_json();
    let mut lines = heading(verb, answer);
    if verb == Verb::Status {
        lines.extend(facts(&result));
    }
    lines.extend(text_at(&result, "diff").lines().map(colour));
    finish(lines, &result)
}

/// Returns the summary without the diff, which Terraform has already shown in its plan.
pub fn in_brief(verb: Verb, answer: &Answer) -> String {
    finish(heading(verb, answer), &answer.to_json())
}

/// Returns what the command `diff` prints.
pub fn with_hunks(answer: &Answer) -> String {
    let mut lines = heading(Verb::Plan, answer);
    lines.extend(answer.counts.iter().map(ToString::to_string));
    lines.extend(answer.hunks.iter().map(|line| colour(&secret::hide(line))));
    finish(lines, &answer.to_json())
}

fn text_at<'a>(result: &'a Value, key: &str) -> &'a str {
    result[key].as_str().unwrap_or_default()
}

fn heading(verb: Verb, answer: &Answer) -> Vec<String> {
    let start = match (verb, answer.changed()) {
        (Verb::Status, _) => "Status".to_owned(),
        (_, false) => "Nothing to do".to_owned(),
        (Verb::Plan, true) => format!("Plan: {}", answer.action.as_str()),
        (_, true) => format!("Done: {}", answer.action.as_str()),
    };
    let name = match (answer.facts.get("namespace"), answer.facts.get("name")) {
        // A patch's reason already names its object.
        _ if answer.facts.contains_key("kind") => String::new(),
        (Some(namespace), Some(name)) if answer.changed() => format!(" {namespace}/{name}"),
        (Some(namespace), Some(name)) => format!(" for {namespace}/{name}"),
        _ => String::new(),
    };
    let bold = Style::new().bold();
    let reason = text::one_line(&secret::hide(&answer.reason));
    let mut lines = vec![format!("{bold}{start}{name}{bold:#}: {reason}")];
    if !answer.cluster.is_empty() {
        lines.push(text::one_line(&format!(
            "cluster: {}",
            secret::hide(&answer.cluster)
        )));
    }
    lines
}

fn facts(result: &Value) -> Vec<String> {
    const KEYS: [&str; 9] = [
        "status",
        "revision",
        "chart",
        "chart_version",
        "app_version",
        "ready",
        "version",
        "image",
        "service_account",
    ];
    let pairs = |result| {
        let pairs = KEYS
            .iter()
            .map(move |key| (key.replace('_', " "), text_at(result, key)));
        pairs.filter(|(_, value)| !value.is_empty())
    };
    let members: BTreeMap<String, Value> =
        serde_json::from_str(text_at(result, "releases")).unwrap_or_default();
    let member = |(name, result)| {
        let facts = Vec::from_iter(pairs(result).map(|(key, value)| format!("{key} {value}")));
        format!("{name}: {}", facts.join(", "))
    };
    let own = pairs(result).map(|(key, value)| format!("{key}: {value}"));
    own.chain(members.iter().map(member))
        .map(|line| text::one_line(&line))
        .collect()
}

fn finish(mut lines: Vec<String>, result: &Value) -> String {
    let warnings = text_at(result, "warnings").lines();
    lines.extend(warnings.map(|warning| colour(&format!("warning: {warning}"))));
    lines.join("\n") + "\n"
}

fn colour(line: &str) -> String {
    let style = match line.split(' ').next() {
        Some("-") => AnsiColor::Red.on_default(),
        Some("+") => AnsiColor::Green.on_default(),
        Some("~" | "warning:") => AnsiColor::Yellow.on_default(),
        Some("!") => AnsiColor::Red.on_default().bold(),
        Some("@@" | ">") => AnsiColor::Cyan.on_default(),
        Some("#") => Style::new().bold(),
        _ => Style::new(),
    };
    format!("{style}{}{style:#}", text::one_line(line))
}
