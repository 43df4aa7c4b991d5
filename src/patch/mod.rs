//! A patch of an object that someone else owns. It never creates or deletes the object.

mod act;
mod decide;
mod observe;
mod report;
mod request;
#[cfg(test)]
mod tests;

pub use request::PatchRequest;

use crate::base::deadline::{Deadline, Poll};
use crate::base::error::failure;
use crate::base::parallel;
use crate::kube::{self, Approval, Cluster, conditions, session, unless_conflict};
use crate::manifest::patch::{Patch, edits};
use crate::ownership::patches::{AppliedPatch, PatchRecord};
use crate::plan::token::{self, Token};
use crate::protocol::{Action, Answer, Verb};
use anyhow::{Context, Result};
use observe::{Found, Seen, observe};
use request::PatchSpec;

pub fn run(verb: Verb, request: PatchRequest) -> Result<Answer> {
    let (spec, common) = (&PatchSpec::new(verb, &request)?, &request.common);
    let token = common.change.as_deref().filter(|_| verb == Verb::Apply);
    let token = token.map(Token::parse).transpose()?;
    let answer = session::run(verb, common, |cluster| match (verb, &spec.patch) {
        (Verb::Plan, Some(patch)) if !common.plan_destroy => plan(cluster, spec, patch),
        (Verb::Apply, Some(patch)) => {
            let approval = Approval::of(cluster, token.as_ref(), request.if_stale)?;
            approval.as_ref().map(Approval::check_cluster).transpose()?;
            apply(cluster, spec, patch, approval.as_ref())
        }
        (Verb::Destroy, _) => until_done(spec, || Ok(Poll::Ready(destroy(cluster, spec, true)?))),
        (Verb::Plan, _) => destroy(cluster, spec, false),
        _ => status(cluster, spec),
    })?;
    Ok(report::with_every_key(answer, spec))
}

fn own_entry<'r>(spec: &PatchSpec, record: &'r PatchRecord) -> Option<&'r AppliedPatch> {
    record.patches.get(decide::position_of(
        &record.patches,
        &spec.requester,
        spec.patch.as_ref(),
    )?)
}

fn plan(cluster: &Cluster, spec: &PatchSpec, patch: &Patch) -> Result<Answer> {
    let (identity, seen) = parallel::both(|| cluster.identity(), || observe(cluster, &spec.object));
    let (seen, identity) = (seen?, identity?);
    let awaiting = |what: String| -> Result<Answer> {
        let mut answer = Answer::new(Action::Unknown, format!("apply waits for {what}"));
        answer.change = report::token_of_unknown(&identity)?;
        Ok(answer.with("status", "absent"))
    };
    let Found { live, record, .. } = match seen {
        Seen::Found(found) => *found,
        Seen::Missing(record) => {
            return Ok(report::about(awaiting(record.id.to_string())?, &record.id));
        }
        Seen::Unserved(what) => return awaiting(what),
    };
    let plan = decide::apply(patch, &spec.requester, &live, &record.patches)
        .with_context(|| record.id.to_string())?;
    let mut answer =
        report::answer(spec, &record.id, &plan).with("status", status_word(plan.edits.is_empty()));
    if !answer.changed() {
        let held = plan.own.as_ref().map_or(&[][..], |own| &own.held);
        if let Some(what) =
            conditions::awaited(cluster, &conditions::never_held(&spec.conditions, held))?
        {
            (answer.action, answer.reason) = (Action::Unknown, format!("apply waits for {what}"));
        }
    }

    let stored = own_entry(spec, &record);
    // The same Terraform apply may first destroy the module that this one takes the patch over from.
    let is_anothers = |stored: &&AppliedPatch| {
        spec.requester.origin.is_some() && stored.origin != spec.requester.origin
    };
    let afresh = stored.filter(is_anothers).and_then(|stored| {
        let unpatched = edits::undo(&live, stored.edits_of(&live));
        decide::apply(patch, &spec.requester, &unpatched, &[]).ok()
    });
    let token_for = |id| report::token_for(&identity, id, afresh.iter().chain([&plan]));
    answer.change = match stored {
        _ if answer.changed() => token_for(token::fresh_id()?),
        Some(own) if stored == plan.own.as_ref() => kube::settled_token(
            &identity,
            own.change.as_deref(),
            report::derived_id(&plan, stored),
            &[],
        ),
        // Only the record is to be written, and another token makes Terraform run the apply.
        _ => token_for(report::derived_id(&plan, stored)),
    };
    Ok(answer)
}

fn status_word(is_patched: bool) -> &'static str {
    if is_patched { "patched" } else { "unpatched" }
}

fn status(cluster: &Cluster, spec: &PatchSpec) -> Result<Answer> {
    let Found { live, record, .. } = match observe(cluster, &spec.object)? {
        Seen::Found(found) => *found,
        _ => {
            return Ok(
                Answer::new(Action::None, "there is no such object").with("status", "absent")
            );
        }
    };
    let (id, stored) = (&record.id, own_entry(spec, &record));
    let patch = spec.patch.as_ref().or(stored.map(|own| &own.patch));
    let plan = patch.map(|patch| decide::apply(patch, &spec.requester, &live, &record.patches));
    let plan = plan.transpose().with_context(|| id.to_string())?;
    let is_patched = plan.as_ref().is_some_and(|plan| plan.edits.is_empty());
    let mut answer = Answer::new(Action::None, format!("{id} is {}", status_word(is_patched)));
    answer.change = stored
        .and_then(|own| own.change.clone())
        .unwrap_or_default();
    answer.warnings = plan.map(|plan| plan.warnings).unwrap_or_default();
    Ok(report::about(answer, id).with("status", status_word(is_patched)))
}

/// Runs `attempt` again while it waits for something, or meets another's write.
fn until_done<T>(spec: &PatchSpec, mut attempt: impl FnMut() -> Result<Poll<T>>) -> Result<T> {
    let contested = || {
        Poll::Waiting(format!(
            "others to stop changing {} {}",
            spec.object.kind.kind, spec.object.name
        ))
    };
    match Deadline::after(spec.timeout)
        .poll(|| Ok(unless_conflict(attempt())?.unwrap_or_else(contested)))?
    {
        Poll::Ready(done) => Ok(done),
        Poll::Waiting(what) => Err(failure(
            format!("waited {}s for {what}", spec.timeout.as_secs()),
            "a patch never creates its object. Check `name`, `namespace`, and that `kind` is as the object spells it, or raise `timeout`",
        )),
    }
}

fn apply(
    cluster: &Cluster,
    spec: &PatchSpec,
    patch: &Patch,
    approval: Option<&Approval>,
) -> Result<Answer> {
    // A run that has patched the object may still lose the race for the record, and then finds nothing left to do.
    let mut written = None;
    let (mut answer, mut held) = until_done(spec, || {
        let mut found = match observe(cluster, &spec.object)? {
            Seen::Found(found) => *found,
            Seen::Missing(record) => return Ok(Poll::Waiting(format!("{} to exist", record.id))),
            Seen::Unserved(what) => return Ok(Poll::Waiting(what)),
        };
        let id = found.record.id.clone();
        let plan = decide::apply(patch, &spec.requester, &found.live, &found.record.patches)
            .with_context(|| id.to_string())?;
        approval
            .map(|approval| report::check(approval, &plan, &id))
            .transpose()?;
        let (mut answer, own) = (
            report::answer(spec, &id, &plan),
            plan.own.as_ref().context("the plan has no patch")?,
        );
        let mut own = if !plan.edits.is_empty() {
            let own = act::apply(cluster, &mut found, &plan, own)?;
            answer.warnings.extend(
                decide::overridden(&own, &plan.wanted)
                    .filter(|warning| !plan.warnings.contains(warning)),
            );
            written = Some(answer.clone());
            own
        } else if own_entry(spec, &found.record).is_some_and(|stored| stored.patch == *patch) {
            own.clone()
        } else {
            plan.noted(own, &found.live)?
        };
        own.change = spec.requester.change.clone().or(own.change);
        found
            .record
            .store(cluster, plan.entries(Some(own.clone())))?;
        let mut answer = written.take().unwrap_or(answer);
        answer.change = kube::settled_token(
            &cluster.identity()?,
            own.change.as_deref(),
            report::derived_id(&plan, Some(&own)),
            &[],
        );
        Ok(Poll::Ready((answer, own.held)))
    })?;

    let before = held.clone();
    let waited = conditions::wait(cluster, &spec.conditions, spec.timeout, &mut held);
    if held != before {
        until_done(spec, || note_held(cluster, spec, &held).map(Poll::Ready))?;
    }
    waited.with_context(|| {
        format!(
            "the patch of {} {}",
            spec.object.kind.kind, spec.object.name
        )
    })?;
    answer.change = spec.requester.change.clone().unwrap_or(answer.change);
    Ok(answer.with("status", status_word(true)))
}

fn note_held(cluster: &Cluster, spec: &PatchSpec, held: &[String]) -> Result<()> {
    let Seen::Found(mut found) = observe(cluster, &spec.object)? else {
        return Ok(());
    };
    let mut patches = found.record.patches.clone();
    if let Some(own) = decide::position_of(&patches, &spec.requester, spec.patch.as_ref())
        .and_then(|at| patches.get_mut(at))
    {
        own.held = held.to_vec();
    }
    found.record.store(cluster, patches)
}

/// Unless it `writes`, it is the plan of a destroy.
fn destroy(cluster: &Cluster, spec: &PatchSpec, writes: bool) -> Result<Answer> {
    let (record, found) = match observe(cluster, &spec.object)? {
        Seen::Found(found) => (Some(found.record.clone()), Some(found)),
        Seen::Missing(record) => (Some(record), None),
        Seen::Unserved(_) => (observe::orphaned_record(cluster, &spec.object)?, None),
    };
    let is_there = found.is_some();
    let nothing = |why: &str| {
        Answer::new(Action::None, why).with("status", if is_there { "unpatched" } else { "absent" })
    };
    let Some(mut record) = record else {
        return Ok(nothing("there is no such object"));
    };
    // Only an apply takes another's patch over, even from an earlier owner of the same module.
    let mut requester = spec.requester.clone();
    requester.origin.take_if(|_| spec.requester.owner.is_some());
    let patch = spec
        .patch
        .as_ref()
        .filter(|_| spec.requester.is_anonymous());
    let mut others = record.patches.clone();
    let Some(own) = decide::position_of(&others, &requester, patch).map(|at| others.remove(at))
    else {
        let mut answer = nothing("this patch has not been applied, or another has taken it over");
        answer
            .warnings
            .extend(
                others
                    .iter()
                    .filter(|_| spec.requester.is_anonymous())
                    .map(|other| {
                        format!(
                            "{} stays; to destroy it, give that `owner`",
                            other.describe()
                        )
                    }),
            );
        return Ok(report::about(answer, &record.id));
    };
    let answer = match found {
        None => nothing("the object is gone"),
        Some(_) if spec.keep_on_destroy => nothing("left as it is, since `keep_on_destroy` is set")
            .with("status", status_word(true)),
        Some(found) => {
            let plan = decide::destroy(&own, others, &found.live);
            if writes && !plan.edits.is_empty() {
                act::put_back(cluster, &found, &plan)?;
            }
            others = plan.entries(None);
            report::answer(spec, &record.id, &plan).with("status", status_word(!writes))
        }
    };
    if writes {
        record.store(cluster, others)?;
    }
    Ok(report::about(answer, &record.id))
}
