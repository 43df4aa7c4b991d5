//! What tillerman manages. Deleting a module block removes nothing, so this is where to find it.

use super::access::Scope;
use super::releases::Helm2Markers;
use super::report::{DoctorFinding, DoctorReport, Topic};
use crate::helm::records::Driver;
use crate::kube::{Query, Resource};
use crate::ownership::marker::{self, DeclarerState, Marker, StoredMarker};
use crate::ownership::patches::{self, PatchRecord};
use crate::ownership::stack_lists::StoredStack;
use crate::protocol::state as terraform;
use crate::tiller::state::{self, TillerState};
use anyhow::{Context, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

/// The modules that the workspaces' states hold: from an owner's id to the module's address.
pub struct Owners(BTreeMap<String, String>);

struct Managed {
    what: String,
    /// The owner that applied last.
    owner: Option<String>,
    /// The owners that still declare it, as far as the cluster knows.
    declarers: BTreeSet<String>,
}

impl Owners {
    pub fn read(files: &[PathBuf]) -> Result<Option<Self>> {
        let resources = terraform::every_resource(files)?;
        let owners = resources.iter().filter_map(|resource| {
            let block = resource.block_of_owner()?;
            Some((resource.text("id")?.to_owned(), block.to_owned()))
        });
        Ok((!files.is_empty()).then(|| Self(owners.collect())))
    }
}

pub fn list(
    scope: &Scope,
    owners: Option<&Owners>,
    helm2_markers: &Helm2Markers,
    report: &mut DoctorReport,
) -> Result<()> {
    let found = find(scope, helm2_markers)?;
    report.managed = found.len();
    let caveat = scope.caveat(&Driver::BOTH.map(Driver::resource));
    let mut summary = format!("found {}{caveat}", found.len());
    if !found.is_empty() && owners.is_none() {
        summary += "; each stays if its module block is deleted, and --state tells which were";
    }
    report.add(Topic::Managed, DoctorFinding::info(summary));
    for each in found {
        let finding = match (each, owners) {
            (Err(error), _) => DoctorFinding::of_error(&error),
            (Ok(Managed { what, owner, .. }), None) => DoctorFinding::info(match owner {
                Some(owner) => format!("{what} (owner {owner})"),
                None => what,
            }),
            (Ok(managed), Some(owners)) => judge(&managed, owners, report),
        };
        report.add(Topic::Managed, finding);
    }
    Ok(())
}

fn judge(managed: &Managed, owners: &Owners, report: &mut DoctorReport) -> DoctorFinding {
    let Managed {
        what, declarers, ..
    } = managed;
    match declarers.iter().find_map(|id| owners.0.get(id)) {
        Some(module) => DoctorFinding::info(format!("{what} is managed by {module}")),
        None if declarers.is_empty() => {
            DoctorFinding::info(format!("{what} was not applied by a module"))
        }
        None => {
            report.abandoned += 1;
            DoctorFinding::warning(
                format!("{what} is abandoned: none of the given states declares it"),
                "first check that you gave the state of every workspace. Then declare it again to keep it, or run its `destroy` to remove it",
            )
        }
    }
}

fn find(scope: &Scope, helm2_markers: &Helm2Markers) -> Result<Vec<Result<Managed>>> {
    let mut found = Vec::new();
    scope.each(
        &Resource::CONFIG_MAP,
        &Query::labelled(state::SELECTOR),
        |note| {
            found.push(TillerState::read(&note).map(|state| {
                Managed {
                    what: format!("Tiller in {}", note.namespace_or("")),
                    declarers: state
                        .all_declarers()
                        .into_iter()
                        .filter_map(|it| it.owner)
                        .collect(),
                    owner: state.owner,
                }
            }));
        },
    )?;
    let mut stacks = Vec::new();
    scope.each(
        &Resource::CONFIG_MAP,
        &Query::labelled(marker::STACK_SELECTOR),
        |list| {
            let name = list.label("name").unwrap_or_default();
            let stack = StoredStack::decode(list.namespace_or(""), name, Some(list.clone()));
            found.push(stack.map(|stack| {
                let managed = Managed {
                    what: format!("stack {}/{name}", stack.namespace),
                    owner: None,
                    declarers: stack
                        .lists
                        .iter()
                        .filter_map(|list| list.owner.clone())
                        .collect(),
                };
                stacks.push(stack);
                managed
            }));
        },
    )?;
    scope.each(
        &Resource::SECRET,
        &Query::labelled(patches::SELECTOR),
        |secret| match PatchRecord::decode(secret) {
            Ok(PatchRecord { id, patches, .. }) => found.extend(patches.into_iter().map(|patch| {
                Ok(Managed {
                    what: format!("patch of {id}"),
                    declarers: patch.owner.iter().cloned().collect(),
                    owner: patch.owner,
                })
            })),
            Err(error) => found.push(Err(error)),
        },
    )?;
    for driver in Driver::BOTH {
        scope.each(
            &driver.resource(),
            &Query::labelled(marker::SELECTOR),
            |object| {
                let namespace = object.namespace_or("").to_owned();
                let release = object.label("name").unwrap_or_default().to_owned();
                let home = format!("in {namespace}");
                if helm2_markers.contains(&(driver, namespace, release)) {
                    return;
                }
                let held = StoredMarker::decode(driver, object).context(home);
                found.push(held.map(|StoredMarker { marker, .. }| Managed {
                    what: format!("release {}/{}", marker.namespace, marker.name),
                    declarers: declarers(&marker, &stacks),
                    owner: marker.owner,
                }));
            },
        )?;
    }
    Ok(found)
}

/// The owners that declare a release. A marker of format 1 names only the last owner, and for a stack only the stack's
/// name.
fn declarers(marker: &Marker, stacks: &[StoredStack]) -> BTreeSet<String> {
    let noted = marker.declarers.iter();
    let noted = noted.filter(|declarer| declarer.state != DeclarerState::Withdrawn);
    let last = marker.owner.iter();
    let last =
        last.filter(|owner| marker.declarers.is_empty() && !owner.starts_with(marker::STACK_OWNER));
    let lists = stacks.iter().flat_map(|stack| &stack.lists).filter(|list| {
        let mut members = list.members.iter();
        members.any(|member| member.is(&marker.namespace, &marker.name))
    });
    let owners = noted.map(|declarer| &declarer.owner);
    let owners = owners.chain(lists.map(|list| &list.owner)).flatten();
    owners.chain(last).cloned().collect()
}
