//! Why a release gets a new revision.

use crate::base::text;
use crate::helm::records::Status;
use crate::protocol::Action;
use crate::release::facts::Facts;

pub fn busy(Facts { seen, now, .. }: &Facts) -> String {
    format!(
        "revision {} has been {} for {}s",
        seen.revision(),
        seen.status().unwrap_or_default(),
        seen.age(*now)
    )
}

pub fn removed_apis(facts: &Facts) -> Option<String> {
    let deployed = facts
        .deployed
        .as_ref()
        .filter(|deployed| !deployed.removed.is_empty())?;
    Some(format!(
        "the stored manifest has {} of a removed API",
        text::count(deployed.removed.len(), "object")
    ))
}

pub fn for_deploy(facts: &Facts) -> (Action, String) {
    let seen = &facts.seen;
    let recovery = match seen.status() {
        None => return (Action::Install, "there is no such release yet".into()),
        Some(Status::Uninstalled) => {
            return (Action::Install, "the release was uninstalled".into());
        }
        Some(Status::Uninstalling) => "an uninstall stopped halfway".into(),
        Some(status) if status.is_pending() && seen.is_abandoned(facts.now) => {
            format!("{}, and the run that began it is gone", busy(facts))
        }
        Some(status) if status.is_pending() && seen.has_lost_its_tiller => {
            format!("{}, and the Tiller that began it is gone", busy(facts))
        }
        Some(status) if status.is_pending() => format!("{}, and is stale", busy(facts)),
        Some(status) => match removed_apis(facts) {
            Some(reason) => reason,
            None if status == Status::Deployed => return (Action::Upgrade, upgrade_reason(facts)),
            None => format!("revision {} is {status}", seen.revision()),
        },
    };
    (Action::Recover, recovery)
}

fn upgrade_reason(facts: &Facts) -> String {
    let Facts {
        seen,
        inputs,
        chart,
        ..
    } = facts;
    let mut parts = Vec::new();
    match seen
        .record()
        .map(|record| &record.chart)
        .zip(chart.as_ref())
    {
        Some((old, new)) if old.name != new.name => {
            parts.push(format!("the chart goes from {} to {}", old.name, new.name))
        }
        Some((old, new)) if old.version != new.version => parts.push(format!(
            "the chart goes from version {} to {}",
            old.version, new.version
        )),
        _ if !inputs.chart.is_empty() => parts.push("the chart's content differs".into()),
        _ => {}
    }
    if !inputs.values.is_empty() {
        parts.push(format!(
            "values differ at {}",
            text::some_of(inputs.values.iter().map(|difference| &difference.path), 3)
        ));
    }
    if inputs.post_renderer {
        parts.push("the post-renderer differs".into());
    }
    if inputs.long_integers && inputs.values.is_empty() {
        parts.push("the long integers in `set` differ".into());
    }
    if inputs.renders_otherwise {
        parts.push("someone else made this revision, and its subcharts, post-renderer or integer types differ".into());
    }
    if inputs.adjusted {
        parts.push("the stored manifest is from an interrupted run".into());
    }
    parts.join("; ")
}
