//! What tillerman manages. Deleting a module block removes nothing, so this is where to find it.

use super::access::Scope;
use super::report::{Finding, Report, Topic};
use crate::helm::records::Backend;
use crate::helm::records::marker::{self, Held};
use crate::kube::{Query, Resource};
use crate::manifest::object;
use crate::tiller::state::{self, State};
use anyhow::{Context, Result};

pub fn list(scope: &Scope, report: &mut Report) -> Result<()> {
    let mut found: Vec<Result<String>> = Vec::new();
    scope.each(
        &Resource::CONFIG_MAP,
        &Query::labelled(state::SELECTOR),
        |note| {
            let place = format!("Tiller in {}", object::namespace(&note));
            found.push(State::read(&note).map(|state| owned(place, state.owner)));
        },
    )?;
    scope.each(
        &Resource::CONFIG_MAP,
        &Query::labelled(marker::STACK_SELECTOR).metadata_only(),
        |stack| {
            let name = object::label(&stack, "name").unwrap_or_default();
            found.push(Ok(format!("stack {}/{name}", object::namespace(&stack))));
        },
    )?;
    for backend in Backend::BOTH {
        scope.each(
            &backend.resource(),
            &Query::labelled(marker::SELECTOR),
            |object| {
                let home = format!("in {}", object::namespace(&object));
                found.push(Held::decode(backend, object).context(home).map(
                    |Held { marker, .. }| {
                        owned(
                            format!("release {}/{}", marker.namespace, marker.name),
                            marker.owner,
                        )
                    },
                ));
            },
        )?;
    }
    report.managed = found.len();
    let caveat = scope.caveat(&Backend::BOTH.map(Backend::resource));
    let mut summary = format!("found {}{caveat}", found.len());
    if !found.is_empty() {
        summary += "; each stays if its module block is deleted, so set `enabled = false` first, or run its `destroy`";
    }
    report.add(Topic::Managed, Finding::info(summary));
    for each in found {
        let finding = each.map_or_else(|error| Finding::of_error(&error), Finding::info);
        report.add(Topic::Managed, finding);
    }
    Ok(())
}

fn owned(what: String, owner: Option<String>) -> String {
    match owner {
        Some(owner) => format!("{what} (owner {owner})"),
        None => what,
    }
}
