//! Why a release gets a new revision, in words.

use super::Planner;
use crate::base::text;
use crate::chart::Chart;
use crate::helm::records::Record;
use crate::helm::records::Status;
use crate::protocol::Action;
use crate::release::history::History;
use crate::release::inventory::Revision;
use crate::release::spec::Spec;
use crate::release::state::OutOfSync;
use crate::values::{self, Difference};

pub fn removed_apis(deployed: &Revision) -> Option<String> {
    let objects = text::count(deployed.removed.len(), "object");
    (!deployed.removed.is_empty()).then(|| format!("the release has {objects} of a removed API"))
}

/// Warns of a deprecated chart when that version is installed, and not in every later plan.
pub fn deprecation(history: &History, chart: &Chart) -> Option<String> {
    let installed = history
        .deployed()
        .map(|stored| &stored.record.chart.version);
    (chart.is_deprecated() && installed != Some(&chart.version))
        .then(|| format!("the chart {} is deprecated", chart.name))
}

impl Planner<'_> {
    pub(super) fn pending_since(&self) -> String {
        let history = self.history;
        format!(
            "revision {} has been {} for {}s",
            history.revision(),
            history.status().unwrap_or_default(),
            history.age(self.now)
        )
    }

    pub(super) fn reason_for_deploy(&self, state: &OutOfSync) -> (Action, String) {
        let (history, pending) = (self.history, self.pending_since());
        let installer = format!("Helm {} installs it", state.chart.helm().version);
        let recovery = match history.status() {
            None => {
                return (
                    Action::Install,
                    format!("there is no such release yet; {installer}"),
                );
            }
            Some(Status::Uninstalled) => {
                return (
                    Action::Install,
                    format!("the release was uninstalled; {installer}"),
                );
            }
            Some(Status::Uninstalling) => "an uninstall stopped halfway".into(),
            Some(status) if status.is_pending() => match history.abandoned_by(self.now) {
                Some(who) => format!("{pending}, and {who} that began it is gone"),
                None => format!("{pending}, and is stale"),
            },
            Some(status) => match state.inventory.deployed.as_ref().and_then(removed_apis) {
                Some(reason) => reason,
                None if status == Status::Deployed => {
                    return (Action::Upgrade, self.reason_for_upgrade(state));
                }
                None => format!("revision {} is {status}", history.revision()),
            },
        };
        (Action::Recover, recovery)
    }

    fn reason_for_upgrade(
        &self,
        OutOfSync {
            chart: new, inputs, ..
        }: &OutOfSync,
    ) -> String {
        let mut parts = Vec::new();
        match self.history.record().map(|record| &record.chart) {
            Some(old) if old.name != new.name => {
                parts.push(format!("the chart goes from {} to {}", old.name, new.name))
            }
            Some(old) if old.version != new.version => parts.push(format!(
                "the chart goes from version {} to {}",
                old.version, new.version
            )),
            _ if !inputs.chart.is_empty() => parts.push("the chart's content differs".into()),
            _ => {}
        }
        if !inputs.values.is_empty() {
            let paths = inputs.values.iter().map(|difference| &difference.path);
            parts.push(format!("values differ at {}", text::some_of(paths, 3)));
        }
        parts.extend(inputs.others.iter().cloned());
        parts.join("; ")
    }

    /// Describes the upgrade or rollback that someone has made since tillerman's last revision, if
    /// this plan undoes it.
    pub(super) fn outside_change(&self, state: &OutOfSync) -> Option<String> {
        let (marker, record) = (
            self.history.marker.as_ref()?,
            &self.history.deployed()?.record,
        );
        if record.revision <= marker.last_own_revision()? || !state.inputs.any() {
            return None;
        }
        // The configuration may have been updated to match that change, so it is reported only if
        // this plan touches the same inputs.
        let inputs = &state.inputs;
        let undoes = |own: &Record| {
            let changed = values::differences(&own.values, &record.values);
            let overlap = |one: &Difference, other: &Difference| {
                one.path.starts_with(&other.path) || other.path.starts_with(&one.path)
            };
            own.chart != record.chart && !inputs.chart.is_empty()
                || !inputs.others.is_empty()
                || changed
                    .iter()
                    .any(|one| inputs.values.iter().any(|other| overlap(one, other)))
        };
        if state
            .last_own
            .as_ref()
            .is_some_and(|own| !undoes(&own.record))
        {
            return None;
        }
        let what = match record
            .description
            .strip_prefix("Rollback to ")
            .and_then(|to| to.parse::<u32>().ok())
        {
            Some(to) => format!("the rollback to revision {to}"),
            None => format!("the upgrade to revision {}", record.revision),
        };
        let when = record
            .last_deployed
            .map(|time| time.strftime(" at %Y-%m-%d %H:%M UTC").to_string());
        Some(format!(
            "{what}, made outside Terraform{}",
            when.unwrap_or_default()
        ))
    }

    /// Warns if a take-over upgrades the chart. Without a version, hashicorp/helm stays at the
    /// installed one, and tillerman takes the newest.
    pub(super) fn unpinned_take_over(&self, spec: &Spec, state: &OutOfSync) -> Option<String> {
        let installed = &self.history.deployed()?.record.chart.version;
        let is_take_over = self.history.marker.is_none()
            && spec.source.floats()
            && *installed != state.chart.version;
        is_take_over.then(|| {
            format!(
                "the chart's version is not pinned, so taking this release over upgrades it to {}; \
                 to keep it as it is, set chart_version = {installed:?}",
                state.chart.version
            )
        })
    }
}
