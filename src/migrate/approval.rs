//! What a migration does to live objects, and holding an apply to what its plan has named. Pure.

use super::decide::ReleaseMigration;
use super::inventory::Helm2Release;
use crate::kube::{Approval, stale};
use crate::manifest::{Object, merge};
use crate::plan::token::{self, Basis, Work};
use crate::plan::{Deletion, Effect, EffectKind, Update};
use anyhow::Result;
use serde_json::json;

/// The marks that the release's objects get, and the Helm 2 records that are deleted.
pub fn effects(
    tiller_namespace: &str,
    source: &Helm2Release,
    work: &ReleaseMigration,
) -> Vec<Effect> {
    let named = |kind: &str, namespace: &str, name: &str| {
        Object::from(
            json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}}),
        )
    };
    let mut effects = Vec::new();
    if let Some(transfer) = &work.transfer {
        let namespace = named("Namespace", "", &work.receipt.namespace);
        effects.extend(
            transfer
                .create_namespace
                .then(|| Effect::new(EffectKind::Create, &namespace, None, "")),
        );
        for adoption in &transfer.adoptions {
            let mut marked = adoption.live.clone();
            marked.merge_metadata(adoption.metadata.clone());
            let kind =
                EffectKind::Update(Update::Declared, merge::two_way(&adoption.live, &marked));
            effects.push(Effect::new(kind, &marked, Some(&adoption.live), ""));
        }
    }
    for record in source.records.iter().filter(|_| work.cleanup.is_some()) {
        let object = named(
            &record.driver.resource().kind,
            tiller_namespace,
            &record.name,
        );
        effects.push(Effect::new(
            EffectKind::Delete(Deletion::default()),
            &object,
            None,
            "",
        ));
    }
    effects
}

/// The newest record is bound, and the effects on the older ones and on the objects follow from it.
pub fn basis(work: &ReleaseMigration) -> Basis {
    Basis {
        work: if work.cleanup.is_some() {
            Work::Uninstall
        } else {
            Work::Repair
        },
        revision: work.receipt.revision,
        record: token::short_digest("", [&work.receipt.record]),
        ..Basis::default()
    }
}

pub fn check(approval: &Approval, name: &str, work: &ReleaseMigration) -> Result<()> {
    let now = basis(work);
    match approval.basis(name) {
        _ if work.transfer.is_none() && work.cleanup.is_none() => Ok(()),
        None => Err(stale("it did not name this release")),
        Some(planned) if (planned.revision, &planned.record) != (now.revision, &now.record) => {
            Err(stale(format!(
                "it saw revision {}, and Tiller has changed the release since",
                planned.revision
            )))
        }
        Some(planned) if now.work == Work::Uninstall && planned.work != Work::Uninstall => Err(
            stale("it did not name the deletion of this release's records"),
        ),
        Some(_) => Ok(()),
    }
}
