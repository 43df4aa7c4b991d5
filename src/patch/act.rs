//! Writing the object and the record. A conflict means that someone else wrote first, and the caller looks again.

use super::decide::{self, PatchPlan};
use super::observe::Found;
use crate::base::error::{self, Advice, refusal};
use crate::base::progress;
use crate::kube::{Cluster, Fault, without_values};
use crate::manifest::managers::PATCH_MANAGER;
use crate::manifest::{Object, merge};
use crate::ownership::patches::AppliedPatch;
use anyhow::{Context, Result, anyhow};

/// What is put back is no patch's any more, so a release may repair and prune it again.
const PLAIN_MANAGER: &str = "tillerman";

/// Patches the object, and returns the requester's entry for the record.
///
/// What the patch replaces is stored first, so that no kill can lose it. A dry run comes before
/// that, so that a patch which the server refuses leaves nothing behind.
pub fn apply(
    cluster: &Cluster,
    found: &mut Found,
    plan: &PatchPlan,
    own: &AppliedPatch,
) -> Result<AppliedPatch> {
    let (id, body) = (
        found.record.id.clone(),
        merge::merge_patch(&plan.live, &plan.wanted),
    );
    let expected =
        match cluster.try_patch_unchanged(PATCH_MANAGER, &found.resource, &plan.live, &body) {
            Err(refused) if error::cause(&refused).contains("does not support dry run") => {
                plan.wanted.clone()
            }
            tried => explained(tried, &plan.live).with_context(|| format!("cannot patch {id}"))?,
        };
    found
        .record
        .store(cluster, plan.entries(Some(plan.intended(own, &expected)?)))?;
    progress::say(format!("patching {id}"));
    let stored = cluster.patch_unchanged(PATCH_MANAGER, &found.resource, &plan.live, &body);
    let stored = explained(stored, &plan.live).with_context(|| format!("cannot patch {id}"))?;
    Ok(AppliedPatch {
        held: Vec::new(),
        ..plan.noted(own, &stored)?
    })
}

pub fn put_back(cluster: &Cluster, found: &Found, plan: &PatchPlan) -> Result<()> {
    let (id, body) = (
        &found.record.id,
        merge::merge_patch(&plan.live, &plan.wanted),
    );
    progress::say(format!("putting back what the patch replaced in {id}"));
    let written = cluster.patch_unchanged(PLAIN_MANAGER, &found.resource, &plan.live, &body);
    let is_refused = written
        .as_ref()
        .is_err_and(|error| Fault::of(error) == Some(Fault::Rejected));
    let written = explained(written, &plan.live)
        .map(drop)
        .with_context(|| format!("cannot put back what the patch replaced in {id}"));
    match is_refused {
        true => written.hint("to leave the object as it is, set `keep_on_destroy`"),
        false => written,
    }
}

/// The server quotes a value that it refuses, and where that is a structure it has the rest of the object in it.
fn explained(written: Result<Object>, live: &Object) -> Result<Object> {
    written.map_err(|refused| {
        let words = error::cause(&refused);
        let quotes_only_the_patch = live.kind() != "Secret" && !words.contains('{');
        if Fault::of(&refused) != Some(Fault::Rejected) || quotes_only_the_patch {
            return refused;
        }
        let after =
            |sign| Some(words.rsplit_once(sign)?.1).filter(|rest| !rest.contains(['{', '}']));
        match (
            after("strict decoding error: "),
            after("json: cannot unmarshal "),
            after("}: ").or_else(|| after("}\": ")),
        ) {
            (Some(unknown), ..) => refusal(
                format!("the API server would drop an {unknown}"),
                decide::CHECK_THE_FIELD,
            ),
            (_, Some(misfit), _) => refusal(
                format!("the API server cannot put a {misfit}"),
                "give the field its type; labels, annotations and data are texts",
            ),
            (.., reason) => {
                // Older servers go on to quote the text around the fault.
                let reason = reason.and_then(|reason| reason.split(", error found in").next());
                let reason = reason.filter(|reason| !reason.contains('"'));
                anyhow!("{} {}", without_values(refused), reason.unwrap_or_default())
            }
        }
    })
}
