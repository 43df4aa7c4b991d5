//! The result of a command: one flat JSON object of strings.

use crate::base::secret;
use crate::plan::{Change, Counts, Diff};
use serde_json::Value;
use std::collections::BTreeMap;

/// Longer lists are cut, so that a plan stays readable and Terraform shows all of it.
const MOST_LINES: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Plan,
    Apply,
    Status,
    Destroy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    None,
    Install,
    Upgrade,
    Repair,
    Recover,
    Uninstall,
    Migrate,
    Unknown,
}

impl Action {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Install => "install",
            Self::Upgrade => "upgrade",
            Self::Repair => "repair",
            Self::Recover => "recover",
            Self::Uninstall => "uninstall",
            Self::Migrate => "migrate",
            Self::Unknown => "unknown",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub action: Action,
    pub reason: String,
    /// The counts are printed as the first line of `diff`.
    pub counts: Option<Counts>,
    pub diff: Vec<String>,
    /// This many lines at the start of `diff` are never cut.
    pub uncut: usize,
    pub changes: Vec<Change>,
    /// These are the lines of the full diff, which `release diff` prints.
    pub hunks: Vec<String>,
    /// The context's name and the server's address.
    pub cluster: String,
    pub warnings: Vec<String>,
    pub change: String,
    /// These are the result keys of the command's own resource. They hold names and not values, so
    /// nothing in them is hidden.
    pub facts: BTreeMap<&'static str, String>,
}

impl Answer {
    pub fn new(action: Action, reason: impl Into<String>) -> Self {
        Self {
            action,
            reason: reason.into(),
            diff: Vec::new(),
            counts: None,
            uncut: 0,
            changes: Vec::new(),
            hunks: Vec::new(),
            cluster: String::new(),
            warnings: Vec::new(),
            change: String::new(),
            facts: BTreeMap::new(),
        }
    }

    pub fn changed(&self) -> bool {
        self.action != Action::None
    }

    pub fn with(mut self, key: &'static str, value: impl ToString) -> Self {
        self.facts.insert(key, value.to_string());
        self
    }

    /// Sets `key` unless it is already set, so that an answer has every key even if the cluster was
    /// not reached.
    pub fn or(mut self, key: &'static str, value: impl ToString) -> Self {
        self.facts.entry(key).or_insert_with(|| value.to_string());
        self
    }

    pub fn warn(mut self, warning: impl Into<String>) -> Self {
        self.warnings.push(warning.into());
        self
    }

    /// Adds the objects that a plan touches. The lines that `diff` already has are placed before
    /// the updates.
    pub fn describe(&mut self, release: &str, diff: &Diff) {
        let lines = diff.lines();
        self.counts = Some(lines.counts);
        let head = [lines.deletions, lines.kept, lines.immutable].concat();
        let inputs = std::mem::take(&mut self.diff);
        self.uncut = head.len();
        self.diff = [head, lines.hooks, lines.creations, inputs, lines.updates].concat();
        self.warnings.extend(lines.warnings);
        self.changes = diff.changes(release);
    }

    /// Returns the result that is printed, with secrets hidden in its free text.
    pub fn to_json(&self) -> Value {
        let mut diff = Vec::from_iter(self.counts.as_ref().map(Counts::to_string));
        diff.extend((!self.diff.is_empty()).then(|| lines(&self.diff, self.uncut + MOST_LINES)));
        let mut keys = BTreeMap::from([
            ("changed", self.changed().to_string()),
            ("action", self.action.as_str().to_owned()),
            ("reason", secret::hide(&self.reason).replace('\n', " ")),
            ("diff", diff.join("\n")),
            ("changes", serde_json::json!(self.changes).to_string()),
            ("cluster", secret::hide(&self.cluster)),
            ("warnings", lines(&self.warnings, MOST_LINES)),
            ("change", self.change.clone()),
        ]);
        keys.extend(self.facts.clone());
        keys.into_iter().collect()
    }
}

fn lines(all: &[String], most: usize) -> String {
    let shown = all.iter().take(most);
    let mut shown: Vec<String> = shown.map(|line| secret::hide(line)).collect();
    if all.len() > most {
        shown.push(format!("... and {} more", all.len() - most));
    }
    shown.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_diff_is_cut_with_a_count_and_secrets_are_hidden() {
        secret::register("answer-canary");
        let mut answer = Answer::new(Action::Upgrade, "answer-canary differs");
        answer.diff = (0..130).map(|n| n.to_string()).collect();
        let printed = answer.to_json();
        assert_eq!(printed["reason"], "(sensitive) differs");
        assert_eq!(printed["changed"], "true");
        assert!(
            printed["diff"]
                .as_str()
                .unwrap()
                .ends_with("99\n... and 30 more")
        );
    }
}
