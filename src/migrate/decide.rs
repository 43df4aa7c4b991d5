//! What to do about one release. Pure, and shared by plan and apply. An error blocks the release.

use super::inventory::{Helm2Release, Stage};
use super::ledger::MigrationReceipt;
use super::lineage::{self, Lineage};
use super::objects::{self, Adoption};
use super::observe::{NamespaceState, ReleaseObservation};
use super::{MigrateRequest, hazards};
use crate::base::error::failure;
use crate::base::{limits, text};
use crate::helm::records::{self, Driver, Record, Status};
use crate::manifest::Object;
use crate::ownership::marker::{Marker, StoredMarker};
use crate::protocol::check_name;
use anyhow::Result;
use std::collections::BTreeMap;

/// The steps for one release, in the order in which they are taken.
pub struct ReleaseMigration {
    /// It is stored after the newest record has been labelled.
    pub receipt: MigrationReceipt,
    pub transfer: Option<Transfer>,
    /// Whether to label Helm 2's records as migrated, and to write the receipt.
    pub mark_records: bool,
    /// Set if Helm 2's records are to be deleted. It holds the old markers, which are deleted with them.
    pub cleanup: Option<Vec<StoredMarker>>,
    pub warnings: Vec<String>,
}

#[derive(Default)]
pub struct Transfer {
    pub create_namespace: bool,
    /// Newest first, so that Helm never takes an old revision for the last.
    pub copies: Vec<RevisionCopy>,
    pub adoptions: Vec<Adoption>,
    /// Objects that this user may not read, and so cannot mark.
    pub unreadable: Vec<String>,
    pub marker: Option<Object>,
}

pub struct RevisionCopy {
    pub record: Record,
    /// With a `resourceVersion` if it replaces an earlier copy.
    pub secret: Object,
}

pub enum Triage {
    /// The labels of the records show that there is nothing to do.
    Settled {
        warning: Option<String>,
    },
    NeedsReading,
}

/// Decides what can be decided without reading a record.
pub fn triage(source: &Helm2Release, request: &MigrateRequest) -> Result<Triage> {
    let (name, tiller) = (&source.name, request.tiller_namespace());
    let other_tillers = text::some_of(&source.other_tillers, 5);
    let settled = |warning| Ok(Triage::Settled { warning });
    match source.stage() {
        Stage::Cleaned => settled(None),
        Stage::Migrated if source.is_fully_marked() && !request.cleanup => settled(None),
        Stage::Migrated => Ok(Triage::NeedsReading),
        Stage::Diverged => settled(Some(format!(
            "Helm 2 changed it after its migration, and Helm 3 and 4 know nothing of that; its Helm 2 records are kept. Once that change is carried over: {}",
            deletion(source, tiller)
        ))),
        Stage::Missing => Err(failure(
            format!("there is no record of it in {tiller}, in ConfigMaps or in Secrets"),
            match other_tillers.as_str() {
                "" => "check its name, and `tiller_namespace`".to_owned(),
                _ => format!("it has records in {other_tillers}; set `tiller_namespace`"),
            },
        )),
        Stage::Unmigrated if source.is_split() => Err(failure(
            "it has one history in ConfigMaps and another in Secrets",
            format!(
                "delete the one that Tiller no longer uses: kubectl -n {tiller} delete configmaps (or secrets) -l OWNER=TILLER,NAME={name}"
            ),
        )),
        Stage::Unmigrated if request.tiller_namespace.is_none() && !other_tillers.is_empty() => {
            Err(failure(
                format!(
                    "the name is ambiguous: it has records in {tiller}, and also in {other_tillers}"
                ),
                "set `tiller_namespace` to the Tiller that is meant",
            ))
        }
        Stage::Unmigrated => {
            check_name("for Helm 3,", name, limits::RELEASE_NAME)?;
            Ok(Triage::NeedsReading)
        }
    }
}

pub fn decide(
    source: &Helm2Release,
    request: &MigrateRequest,
    observed: ReleaseObservation,
) -> Result<ReleaseMigration> {
    let lineage = lineage::trace(&observed.history, &observed.in_helm3);
    let newest = source.records.last();
    let mut work = ReleaseMigration {
        receipt: MigrationReceipt {
            namespace: observed.history.namespace().to_owned(),
            revision: observed.history.newest.revision,
            record: newest
                .map(|metadata| metadata.uid.clone())
                .unwrap_or_default(),
        },
        transfer: None,
        mark_records: !source.is_fully_marked(),
        cleanup: request.cleanup.then(|| obsolete_markers(&observed)),
        warnings: Vec::new(),
    };
    if source.stage() == Stage::Unmigrated {
        check_at_rest(request, &observed)?;
        check_target(&observed, &lineage)?;
        work.warnings.extend(left_behind(request, &observed));
        let mut transfer = Transfer {
            marker: carried_marker(&observed, &lineage)?,
            ..Transfer::default()
        };
        if lineage != Lineage::Continued {
            work.warnings.extend(fill(&mut transfer, observed)?);
        }
        work.transfer = Some(transfer);
    } else if request.cleanup {
        if let Some(why_unverified) = why_unverified(&observed, &lineage) {
            let namespace = request.tiller_namespace();
            let mut commands = deletion(source, namespace);
            for held in work.cleanup.take().into_iter().flatten() {
                let (kind, name) = (held.driver.word(), held.object.name());
                commands += &format!(" && kubectl -n {namespace} delete {kind} {name}");
            }
            work.warnings.push(format!(
                "its Helm 2 records are kept, since {why_unverified}. If that is as it should be: {commands}"
            ));
        } else {
            work.warnings.extend(left_behind(request, &observed));
        }
    }
    Ok(work)
}

fn check_at_rest(request: &MigrateRequest, observed: &ReleaseObservation) -> Result<()> {
    if observed.leased {
        return Err(failure(
            "another run of tillerman is changing it",
            "run again when that one has ended",
        ));
    }
    let newest = &observed.history.newest;
    let began = match newest.status {
        Status::Uninstalling => newest.deleted,
        status if status.is_pending() => newest.last_deployed,
        _ => None,
    };
    // A time far in the future comes from a wrong clock, and would block the release for good.
    let age = began.map(|began| observed.now.as_second().abs_diff(began.as_second()));
    match age {
        Some(age) if age < request.stale_after().0 => Err(failure(
            format!(
                "revision {} has been {} for {age}s, so Tiller may still be at work",
                newest.revision, newest.status
            ),
            "run again when Tiller has finished; if it never will, lower `stale_after`",
        )),
        _ => Ok(()),
    }
}

fn check_target(observed: &ReleaseObservation, lineage: &Lineage) -> Result<()> {
    let namespace = observed.history.namespace();
    if observed.namespace == NamespaceState::Terminating {
        return Err(failure(
            format!("its namespace {namespace} is being deleted"),
            "run again when it is gone, or leave the release out of `releases`",
        ));
    }
    if observed.in_config_maps || *lineage == Lineage::Unrelated {
        return Err(failure(
            format!("Helm 3 or 4 has an unrelated release of this name in {namespace}"),
            "uninstall one of the two, or leave this one out of `releases`",
        ));
    }
    Ok(())
}

/// Adds the copies and the adoptions, and returns the warnings.
fn fill(transfer: &mut Transfer, observed: ReleaseObservation) -> Result<Vec<String>> {
    let history = observed.history;
    let mut warnings = hazards::of_history(&history);
    let plan = objects::plan_adoptions(&history.newest, &observed.objects);
    warnings.extend(plan.warnings);
    transfer.adoptions = plan.adoptions;
    transfer.unreadable = plan.unreadable;
    if !transfer.unreadable.is_empty() {
        warnings.push(format!(
            "this user may not read {}; apply needs the right to read and patch it",
            text::some_of(&transfer.unreadable, 5)
        ));
    }
    if observed.namespace == NamespaceState::Missing {
        transfer.create_namespace = true;
        warnings.push(format!(
            "its namespace {} is missing, and is created to hold the records",
            history.namespace()
        ));
    }
    for record in history.copies {
        let mut in_helm3 = observed.in_helm3.iter();
        let earlier = in_helm3.find(|each| each.revision == record.revision);
        if earlier.is_none_or(|earlier| !earlier.is_exact) {
            let mut secret = records::to_helm3(&record, &BTreeMap::new())?;
            if let Some(earlier) = earlier {
                secret["metadata"]["resourceVersion"] = earlier.resource_version.as_str().into();
            }
            transfer.copies.push(RevisionCopy { record, secret });
        }
    }
    Ok(warnings)
}

/// The marker for the Helm 3 release: the old one without what describes Helm 2's record. `None` if there is nothing to
/// write.
fn carried_marker(observed: &ReleaseObservation, lineage: &Lineage) -> Result<Option<Object>> {
    // ConfigMaps are listed first. If there is a Secret too, the release is in Tiller's namespace and that is its new
    // marker.
    let Some(StoredMarker { marker: old, .. }) = observed.old_markers.first() else {
        return Ok(None);
    };
    let carried = Marker {
        name: old.name.clone(),
        namespace: old.namespace.clone(),
        owner: old.owner.clone(),
        change: old.change.clone(),
        declarers: old.declarers.clone(),
        deletion_protection: old.deletion_protection,
        chart: old.chart.clone(),
        first_deployed: old.first_deployed,
        ..Marker::default()
    };
    match &observed.new_marker {
        Some(new) if new.marker == carried || *lineage == Lineage::Continued => Ok(None),
        before => carried.encode(Driver::Secret, before.as_ref()).map(Some),
    }
}

fn obsolete_markers(observed: &ReleaseObservation) -> Vec<StoredMarker> {
    let uid = |held: &StoredMarker| held.object["metadata"]["uid"].clone();
    let in_use = observed.new_marker.as_ref().map(uid);
    let old = observed.old_markers.iter();
    old.filter(|held| Some(uid(held)) != in_use)
        .cloned()
        .collect()
}

/// Why the copy of a migrated release cannot be verified.
fn why_unverified(observed: &ReleaseObservation, lineage: &Lineage) -> Option<String> {
    let namespace = observed.history.namespace();
    match lineage {
        Lineage::Continued => None,
        Lineage::Copy { lacking } if lacking.is_empty() => None,
        _ if observed.in_helm3.is_empty() => Some(format!("its copy in {namespace} is gone")),
        Lineage::Copy { lacking } => Some(format!(
            "its copy in {namespace} lacks revision {}",
            text::some_of(lacking, 10)
        )),
        Lineage::Unrelated => Some(format!(
            "the release of this name in {namespace} is not its copy"
        )),
    }
}

fn left_behind(request: &MigrateRequest, observed: &ReleaseObservation) -> Option<String> {
    let history = &observed.history;
    let older = history.digests.len().saturating_sub(history.copies.len());
    let fate = match (&request.backup, request.cleanup) {
        (Some(_), _) => "the backup has all of them",
        (None, true) => "with no `backup`, cleanup deletes them for good",
        (None, false) if history.elsewhere > 0 => "set `backup` to keep them",
        (None, false) => "raise `max_history`, or set `backup`, to keep them",
    };
    let mut count = text::count(older, "old revision");
    if history.elsewhere > 0 {
        count += &format!(", {} of them in another namespace", history.elsewhere);
    }
    (older > 0).then(|| format!("the copy leaves out {count}; {fate}"))
}

fn deletion(source: &Helm2Release, tiller_namespace: &str) -> String {
    format!(
        "kubectl -n {tiller_namespace} delete configmaps,secrets -l OWNER=TILLER,NAME={}",
        source.name
    )
}
