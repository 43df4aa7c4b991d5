//! Each release's result, and the result of the whole.

use super::MigrateRequest;
use super::decide::ReleaseMigration;
use super::inventory::{Helm2Release, MigrationInventory, Stage};
use super::ledger::MigrationReceipt;
use crate::base::error;
use crate::base::text;
use crate::plan::{Diff, Effect, Redaction};
use crate::protocol::{Action, Answer, Verb};
use anyhow::Result;
use serde_json::{Map, Value};

/// The result for each release. An error means that the release is blocked.
pub type Outcomes<'a> = [(&'a Helm2Release, Result<Answer>)];

/// The `state` in a release's result.
#[derive(Clone, Copy)]
enum MigrationState {
    Unmigrated,
    Migrated,
    Diverged,
    Cleaned,
    Blocked,
}

impl MigrationState {
    fn word(self) -> &'static str {
        match self {
            Self::Unmigrated => "unmigrated",
            Self::Migrated => "migrated",
            Self::Diverged => "diverged",
            Self::Cleaned => "cleaned",
            Self::Blocked => "blocked",
        }
    }
}

pub fn settled(source: &Helm2Release, warning: Option<String>) -> Answer {
    let (state, reason) = match source.stage() {
        Stage::Cleaned => (
            MigrationState::Cleaned,
            "migrated, and its Helm 2 records are gone",
        ),
        Stage::Diverged => (
            MigrationState::Diverged,
            "Helm 2 changed it after its migration",
        ),
        _ => (MigrationState::Migrated, "migrated"),
    };
    let mut answer = describe(Action::None, reason, source, source.receipt.as_ref(), state);
    answer.warnings.extend(warning);
    answer
}

pub fn worked(
    verb: Verb,
    source: &Helm2Release,
    work: ReleaseMigration,
    effects: &[Effect],
) -> Answer {
    let home = &work.receipt.namespace;
    let mut steps = Vec::new();
    let mut diff = Vec::new();
    if let Some(transfer) = &work.transfer {
        if !transfer.copies.is_empty() {
            let copies = text::count(transfer.copies.len(), "revision");
            steps.push(format!("copy {copies} to {home}"));
        }
        if !transfer.adoptions.is_empty() {
            let objects = text::count(transfer.adoptions.len(), "object");
            steps.push(format!("mark {objects} as Helm's"));
        }
        for copy in transfer.copies.iter().rev() {
            let record = &copy.record;
            diff.push(format!("+ revision {}: {}", record.revision, record.status));
        }
        let labels = transfer.adoptions.iter().map(|each| &each.label);
        diff.extend(labels.map(|label| format!("~ {label}: Helm's ownership marks")));
    }
    let records = text::count(source.records.len(), "Helm 2 record");
    if work.cleanup.is_some() {
        steps.push(format!("delete {records}"));
        diff.extend(
            source
                .records
                .iter()
                .map(|metadata| format!("- {}", metadata.name)),
        );
    } else if work.mark_records {
        steps.push(format!("mark {records}"));
    }

    let state = match verb {
        Verb::Apply if work.cleanup.is_some() => MigrationState::Cleaned,
        Verb::Plan if work.transfer.is_some() => MigrationState::Unmigrated,
        _ => MigrationState::Migrated,
    };
    let (action, reason) = match steps.join(", ") {
        none if none.is_empty() => (Action::None, "migrated".to_owned()),
        steps => (Action::Migrate, steps),
    };
    let changes = Diff {
        effects,
        namespace: home,
        redaction: Redaction::default(),
    }
    .changes(&source.name);
    Answer {
        diff,
        changes,
        warnings: work.warnings,
        ..describe(action, &reason, source, Some(&work.receipt), state)
    }
}

fn blocked(source: &Helm2Release, cause: &anyhow::Error) -> Answer {
    let reason = format!("blocked: {}", error::cause(cause));
    let warning = [vec![reason.as_str()], error::hints(cause)].concat();
    describe(
        Action::Unknown,
        &reason,
        source,
        None,
        MigrationState::Blocked,
    )
    .warn(warning.join("; "))
}

fn describe(
    action: Action,
    reason: &str,
    source: &Helm2Release,
    receipt: Option<&MigrationReceipt>,
    state: MigrationState,
) -> Answer {
    let newest = source.records.last().map(|metadata| metadata.revision);
    let revision = newest.or(receipt.map(|receipt| receipt.revision));
    Answer::new(action, reason)
        .with("name", &source.name)
        .with("namespace", receipt.map_or("", |r| &r.namespace))
        .with("revision", revision.unwrap_or(0))
        .with("state", state.word())
}

pub fn whole(
    request: &MigrateRequest,
    inventory: &MigrationInventory,
    outcomes: &Outcomes,
) -> Answer {
    let mut whole = Answer::new(Action::None, "");
    let mut releases = Map::new();
    let (mut busy, mut stopped) = (Vec::new(), Vec::new());
    // Blocked releases come first, so that they still show when a long list is cut.
    let mut ordered: Vec<_> = outcomes.iter().collect();
    ordered.sort_by_key(|(_, outcome)| outcome.is_ok());
    for (source, outcome) in ordered {
        let name = source.name.as_str();
        let answer = match outcome {
            Ok(answer) => answer.clone(),
            Err(cause) => blocked(source, cause),
        };
        if answer.changed() {
            let (sign, list) = match outcome {
                Ok(_) => ('~', &mut busy),
                Err(_) => ('!', &mut stopped),
            };
            list.push(name);
            whole.action = Action::Migrate;
            whole.diff.push(format!("{sign} {name}: {}", answer.reason));
        }
        whole.changes.extend(answer.changes.iter().cloned());
        let warnings = answer.warnings.iter();
        whole
            .warnings
            .extend(warnings.map(|line| format!("{name}: {line}")));
        releases.insert(name.to_owned(), answer.to_json());
    }
    whole.warnings.extend(about_the_namespace(inventory));
    whole.reason = summary(request, outcomes.len(), &busy, &stopped);
    whole
        .with("releases", Value::Object(releases))
        .with("blocked", stopped.join(","))
}

fn summary(request: &MigrateRequest, all: usize, busy: &[&str], stopped: &[&str]) -> String {
    let part = |names: &[&str], what: &str| {
        let (count, some) = (text::count(names.len(), "release"), text::some_of(names, 5));
        (!names.is_empty()).then(|| format!("{count} {what}: {some}"))
    };
    let work = if request.cleanup {
        "to take off Tiller"
    } else {
        "to migrate"
    };
    let parts = [part(stopped, "blocked"), part(busy, work)];
    match parts.into_iter().flatten().collect::<Vec<_>>().join("; ") {
        parts if !parts.is_empty() => parts,
        _ if all > 0 => format!("{} migrated already", text::count(all, "release")),
        _ if request.releases.is_some() => "`releases` is empty".to_owned(),
        _ => format!(
            "{} has no Helm 2 records, in ConfigMaps or in Secrets",
            request.tiller_namespace()
        ),
    }
}

fn about_the_namespace(inventory: &MigrationInventory) -> Vec<String> {
    let mut warnings = Vec::new();
    if inventory.sources.is_empty() && !inventory.other_tillers.is_empty() {
        warnings.push(format!(
            "nothing was found, but there are Helm 2 records in {}; set `tiller_namespace`",
            text::some_of(&inventory.other_tillers, 5)
        ));
    }
    if !inventory.unnamed_records.is_empty() {
        warnings.push(format!(
            "left alone, since no label names their release: {}",
            text::some_of(&inventory.unnamed_records, 5)
        ));
    }
    warnings
}

/// Fails unless every release went through.
pub fn require_all(outcomes: &Outcomes) -> Result<()> {
    let failed: Vec<_> = outcomes
        .iter()
        .filter_map(|(source, outcome)| Some((&source.name, outcome.as_ref().err()?)))
        .collect();
    if failed.is_empty() {
        return Ok(());
    }
    let all = text::count(outcomes.len(), "release");
    let mut words = format!("{} of {all} did not go through:", failed.len());
    let mut remedies = Vec::new();
    for (name, cause) in failed {
        words.push_str(&format!("\n  {name}: {}", error::cause(cause)));
        remedies.extend(error::hints(cause));
    }
    Err(error::with_hints(words, remedies))
}
