//! The journal of what one apply or destroy has done so far. The next steps are decided from it and
//! from a new observation.

use super::history::History;
use super::plan::{Deploy, Retry, Step, WritePurpose};
use super::state::Manifest;
use crate::helm::failure::Cause;
use crate::plan::Effect;
use jiff::Timestamp;

#[derive(Default)]
pub struct Journal {
    /// This is the release as it was before the first step, and the time of that observation.
    pub start: Option<(History, Timestamp)>,
    entries: Vec<JournalEntry>,
}

enum JournalEntry {
    Done(Step),
    Failed(FailedStep),
    /// The gate stopped Helm, because this manifest needs other steps first.
    Stopped(Manifest),
}

pub struct FailedStep {
    pub step: Step,
    pub cause: Option<Cause>,
    pub message: String,
}

impl Journal {
    pub fn done(&mut self, step: Step) {
        self.entries.push(JournalEntry::Done(step));
    }

    pub fn failed(&mut self, failed: FailedStep) {
        self.entries.push(JournalEntry::Failed(failed));
    }

    pub fn stopped(&mut self, manifest: Manifest) {
        self.entries.push(JournalEntry::Stopped(manifest));
    }

    pub fn has_begun(&self) -> bool {
        self.start.is_some()
    }

    pub fn steps_done(&self) -> impl DoubleEndedIterator<Item = &Step> {
        done(&self.entries)
    }

    pub fn has_done(&self, is_it: impl Fn(&Step) -> bool) -> bool {
        self.steps_done().any(is_it)
    }

    pub fn deploy(&self) -> Option<&Deploy> {
        self.steps_done().find_map(Step::deploy)
    }

    pub fn retries(&self) -> impl Iterator<Item = Retry> {
        self.steps_done().filter_map(|step| match step {
            Step::Retry(how) => Some(*how),
            _ => None,
        })
    }

    pub fn has_retried(&self, how: Retry) -> bool {
        self.retries().any(|retry| retry == how)
    }

    pub fn repairs(&self) -> impl Iterator<Item = &Effect> {
        let repairs = self
            .steps_done()
            .filter(|step| step.writes(WritePurpose::Repair));
        repairs.flat_map(Step::effects)
    }

    /// Whether such a step has been taken, with or without success.
    pub fn has_tried(&self, is_it: impl Fn(&Step) -> bool) -> bool {
        self.has_done(&is_it) || failures(&self.entries).any(|failed| is_it(&failed.step))
    }

    /// The manifest that the gate has just stopped Helm for.
    pub fn stopped_manifest(&self) -> Option<&Manifest> {
        match self.entries.last() {
            Some(JournalEntry::Stopped(manifest)) => Some(manifest),
            _ => None,
        }
    }

    /// Returns the failures since the last retry, oldest first.
    pub fn open_failures(&self) -> impl Iterator<Item = &FailedStep> {
        failures(self.since_last_retry())
    }

    /// Returns the steps that have succeeded since the first open failure.
    pub fn done_since_failure(&self) -> impl Iterator<Item = &Step> {
        let mut parts = self
            .since_last_retry()
            .splitn(2, |entry| matches!(entry, JournalEntry::Failed(_)));
        done(parts.nth(1).unwrap_or_default())
    }

    fn since_last_retry(&self) -> &[JournalEntry] {
        let mut parts = self
            .entries
            .rsplit(|entry| matches!(entry, JournalEntry::Done(Step::Retry(_))));
        parts.next().unwrap_or_default()
    }
}

fn done(entries: &[JournalEntry]) -> impl DoubleEndedIterator<Item = &Step> {
    entries.iter().filter_map(|entry| match entry {
        JournalEntry::Done(step) => Some(step),
        _ => None,
    })
}

fn failures(entries: &[JournalEntry]) -> impl Iterator<Item = &FailedStep> {
    entries.iter().filter_map(|entry| match entry {
        JournalEntry::Failed(failed) => Some(failed),
        _ => None,
    })
}
