//! Findings, as text for people and as one flat object.

use crate::base::text::count;
use crate::base::{error, secret};
use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Topic {
    Tools,
    Connection,
    Tillers,
    Releases,
    Managed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Severity {
    Info,
    Warning,
    Broken,
}

impl Severity {
    fn word(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Broken => "broken",
        }
    }
}

pub struct DoctorFinding {
    severity: Severity,
    text: String,
    remedy: Option<String>,
}

impl DoctorFinding {
    fn new(severity: Severity, text: &str, remedy: Option<&str>) -> Self {
        // Names and messages come from the cluster, so their control characters must not reach a terminal.
        let printable = |text: &str| secret::hide(text).replace(char::is_control, " ");
        Self {
            severity,
            text: printable(text),
            remedy: remedy.map(printable),
        }
    }

    pub fn info(text: impl AsRef<str>) -> Self {
        Self::new(Severity::Info, text.as_ref(), None)
    }

    pub fn warning(text: impl AsRef<str>, remedy: impl AsRef<str>) -> Self {
        Self::new(Severity::Warning, text.as_ref(), Some(remedy.as_ref()))
    }

    pub fn broken(text: impl AsRef<str>, remedy: impl AsRef<str>) -> Self {
        Self::new(Severity::Broken, text.as_ref(), Some(remedy.as_ref()))
    }

    pub fn of_error(error: &anyhow::Error) -> Self {
        let remedy = match error::hints(error).as_slice() {
            [] => "run doctor again with --debug to see each command and request".to_owned(),
            hints => hints.join("; "),
        };
        Self::broken(error::cause(error), remedy)
    }
}

#[derive(Default)]
pub struct DoctorReport {
    findings: BTreeMap<Topic, Vec<DoctorFinding>>,
    pub(super) tillers: usize,
    pub(super) releases: usize,
    pub(super) managed: usize,
    pub(super) abandoned: usize,
}

impl DoctorReport {
    pub(super) fn add(&mut self, topic: Topic, finding: DoctorFinding) {
        self.findings.entry(topic).or_default().push(finding);
    }

    /// Runs one check. Its failure is a finding, and the other checks go on.
    pub(super) fn attempt<T>(
        &mut self,
        topic: Topic,
        check: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Option<T> {
        check(self)
            .map_err(|error| self.add(topic, DoctorFinding::of_error(&error)))
            .ok()
    }

    fn number(&self, severity: Severity) -> usize {
        let all = self.findings.values().flatten();
        all.filter(|finding| finding.severity == severity).count()
    }

    pub fn is_healthy(&self) -> bool {
        self.number(Severity::Broken) == 0
    }

    pub fn to_text(&self) -> String {
        let mut lines = Vec::new();
        for (topic, findings) in &self.findings {
            lines.push(match topic {
                Topic::Managed => "Managed by tillerman".to_owned(),
                other => format!("{other:?}"),
            });
            for finding in findings {
                lines.push(format!("  {:8} {}", finding.severity.word(), finding.text));
                let remedies = finding.remedy.iter();
                lines.extend(remedies.map(|remedy| format!("  {:8} hint: {remedy}", "")));
            }
            lines.push(String::new());
        }
        let warnings = count(self.number(Severity::Warning), "warning");
        lines.push(format!(
            "{} broken, {warnings}\n",
            self.number(Severity::Broken)
        ));
        lines.join("\n")
    }

    pub fn to_json(&self) -> Value {
        let findings = self.findings.iter().flat_map(|(topic, findings)| {
            findings.iter().map(move |finding| {
                json!({
                    "topic": topic,
                    "severity": finding.severity.word(),
                    "text": finding.text,
                    "remedy": finding.remedy.as_deref().unwrap_or_default(),
                })
            })
        });
        json!({
            "ok": self.is_healthy().to_string(),
            "broken": self.number(Severity::Broken).to_string(),
            "warnings": self.number(Severity::Warning).to_string(),
            "tillers": self.tillers.to_string(),
            "releases": self.releases.to_string(),
            "managed": self.managed.to_string(),
            "abandoned": self.abandoned.to_string(),
            "findings": Value::from_iter(findings).to_string(),
            "report": self.to_text(),
        })
    }
}
