//! From an object and the record of its patches to what is to be written. Pure.

use crate::base::error::{failure, refusal};
use crate::base::text;
use crate::manifest::patch::Patch;
use crate::manifest::patch::edits::{self, FieldEdit};
use crate::manifest::{Object, merge, ownership, scalars};
use crate::ownership::Requester;
use crate::ownership::patches::AppliedPatch;
use crate::plan::{Effect, EffectKind, Update, holds_secret};
use crate::protocol::Action;
use anyhow::Result;
use serde_json::Value;

pub const CHECK_THE_FIELD: &str = "check the spelling and the place of the field with `kubectl explain`, and that this version of the cluster has it";

/// What no patch can change.
const FIXED: [&str; 8] = [
    "/apiVersion",
    "/kind",
    "/metadata/managedFields",
    "/metadata/name",
    "/metadata/namespace",
    "/metadata/resourceVersion",
    "/metadata/uid",
    "/status",
];

#[derive(Clone)]
pub struct PatchPlan {
    pub action: Action,
    pub warnings: Vec<String>,
    pub live: Object,
    pub wanted: Object,
    /// Empty if the object need not be written.
    pub edits: Vec<FieldEdit>,
    /// The requester's entry in the record as it is to be, but for what the write will add. `None` after a destroy.
    pub own: Option<AppliedPatch>,
    pub others: Vec<AppliedPatch>,
}

/// Where the requester's patch is among those of the object.
pub fn position_of(
    patches: &[AppliedPatch],
    requester: &Requester,
    patch: Option<&Patch>,
) -> Option<usize> {
    let find = |is_it: &dyn Fn(&AppliedPatch) -> bool| patches.iter().position(is_it);
    let is_anonymous = |each: &AppliedPatch| each.owner.is_none() && each.origin.is_none();
    let is_same = |each: &AppliedPatch| Some(&each.patch) == patch;
    if requester.is_anonymous() {
        return find(&is_same).or_else(|| find(&is_anonymous));
    }
    // A lost state or a renamed module comes back with the same patch.
    let is_predecessor = |each: &AppliedPatch| {
        is_anonymous(each)
            || requester.origin.is_some()
                && each.origin.is_some()
                && requester.succeeds(each.origin.as_ref())
    };
    find(&|each| each.owner.is_some() && each.owner == requester.owner)
        .or_else(|| find(&|each| each.origin.is_some() && each.origin == requester.origin))
        .or_else(|| find(&|each| is_same(each) && is_predecessor(each)))
}

pub fn apply(
    patch: &Patch,
    requester: &Requester,
    live: &Object,
    patches: &[AppliedPatch],
) -> Result<PatchPlan> {
    let mut others = patches.to_vec();
    let before = position_of(patches, requester, Some(patch)).map(|at| others.remove(at));
    let mut written = Vec::from_iter(before.iter().flat_map(|own| own.edits_of(live)).cloned());
    let (_, dropped) = outcome(patch, &written, live)?;
    hand_over(&mut written, &dropped, live, &mut others);
    let (wanted, _) = outcome(patch, &written, live)?;
    check_fixed_fields(live, &wanted)?;

    let is_same_patch = before.as_ref().is_some_and(|own| own.patch == *patch);
    let former = before.as_ref();
    let unchanged = former.filter(|own| is_same_patch && live.uid() == Some(&own.uid));
    let own = AppliedPatch {
        owner: requester.owner.clone().or_else(|| former?.owner.clone()),
        origin: requester.origin.clone().or_else(|| former?.origin.clone()),
        change: former.and_then(|own| own.change.clone()),
        patch: patch.clone(),
        uid: live.uid().unwrap_or_default().to_owned(),
        edits: written,
        overridden: unchanged
            .map(|own| own.overridden.clone())
            .unwrap_or_default(),
        secrets: former.map(|own| own.secrets.clone()).unwrap_or_default(),
        held: unchanged.map(|own| own.held.clone()).unwrap_or_default(),
    };
    let edits = pending(&own, live, &wanted);
    for other in &others {
        refuse_conflict(other, &edits, live, &wanted)?;
    }

    let mut warnings = Vec::from_iter(others.iter().filter_map(|other| sharing(&own, other, live)));
    warnings.extend(undone_by_upgrade(&own, &edits, live));
    warnings.extend(overridden(&own, live));
    let predecessor = former.filter(|former| former.origin != own.origin);
    warnings.extend(
        predecessor
            .map(|former| format!("this takes over {}, which is the same", former.describe())),
    );
    let replaces_another = !dropped.is_empty()
        && !edits::needed(&edits::undo(live, &dropped), &wanted)
            .iter()
            .any(|edit| dropped.iter().any(|old| old.overlaps(edit)))
        && own
            .edits
            .iter()
            .all(|edit| edit.makes_parent() || dropped.contains(edit));
    if requester.is_anonymous() && !is_same_patch && replaces_another {
        warnings.push("this undoes the object's earlier patch, which has no `owner` either; to keep both, give each an `owner`".to_owned());
    }
    let action = match before {
        _ if edits.is_empty() => Action::None,
        None => Action::Install,
        Some(_) if is_same_patch => Action::Repair,
        Some(_) => Action::Upgrade,
    };
    Ok(PatchPlan {
        action,
        warnings,
        live: live.clone(),
        wanted,
        edits,
        own: Some(own),
        others,
    })
}

/// `own` is the patch to take back, and `others` are the rest.
pub fn destroy(own: &AppliedPatch, mut others: Vec<AppliedPatch>, live: &Object) -> PatchPlan {
    let mut written = own.edits_of(live).to_vec();
    hand_over(&mut written, own.edits_of(live), live, &mut others);
    let wanted = edits::undo(live, &written);
    let edits = edits::needed(live, &wanted);
    PatchPlan {
        action: Action::Uninstall,
        warnings: Vec::new(),
        live: live.clone(),
        wanted,
        edits,
        own: None,
        others,
    }
}

/// The object as it is to be, and those of the `written` edits that the patch no longer makes.
fn outcome(
    patch: &Patch,
    written: &[FieldEdit],
    live: &Object,
) -> Result<(Object, Vec<FieldEdit>)> {
    let afresh = patch.apply_again(&edits::undo(live, written))?;
    let dropped = Vec::from_iter(
        written
            .iter()
            .filter(|edit| !edit.makes_parent() && !edit.is_in(&afresh))
            .cloned(),
    );
    // What stays is not taken back first, or an item that was added to a list would move to its end.
    let taken_back = written
        .iter()
        .filter(|edit| dropped.contains(edit) || edit.makes_parent() && !edit.is_in(&afresh));
    let mut wanted = patch
        .without_tests()
        .apply_again(&edits::undo(live, taken_back))?;
    merge::drop_node_ports(&mut wanted);
    Ok((wanted, dropped))
}

fn pending(patch: &AppliedPatch, live: &Object, wanted: &Object) -> Vec<FieldEdit> {
    let mut edits = edits::needed(live, wanted);
    edits.retain(|edit| {
        !patch.overridden.iter().any(|known| {
            known.overlaps(edit) && (&known.before, &known.after) == (&edit.before, &edit.after)
        })
    });
    edits
}

/// What `patch` would change in `object`. One that does not fit the object changes nothing.
fn wishes(patch: &AppliedPatch, object: &Object) -> Vec<FieldEdit> {
    let patched = patch.patch.without_tests().apply_again(object);
    patched
        .map(|patched| pending(patch, object, &patched))
        .unwrap_or_default()
}

/// Those of `edits` that `patch` would make again if they were undone.
fn also_wanted(patch: &AppliedPatch, edits: &[FieldEdit], live: &Object) -> Vec<FieldEdit> {
    let (now, without) = (
        wishes(patch, live),
        wishes(patch, &edits::undo(live, edits)),
    );
    let is_wanted = |edit: &&FieldEdit| {
        without
            .iter()
            .any(|wish| wish.overlaps(edit) && !now.contains(wish))
    };
    edits.iter().filter(is_wanted).cloned().collect()
}

/// A field that another patch sets to the same value stays, and is that one's to put back.
fn hand_over(
    written: &mut Vec<FieldEdit>,
    leaving: &[FieldEdit],
    live: &Object,
    others: &mut [AppliedPatch],
) {
    for other in others {
        let mut inherited = also_wanted(other, leaving, live);
        inherited.retain(|edit| written.contains(edit));
        if !inherited.is_empty() {
            written.retain(|edit| !inherited.contains(edit));
            other.edits = [&inherited, other.edits_of(live)].concat();
            other.uid = live.uid().unwrap_or_default().to_owned();
        }
    }
}

fn paths<'e>(edits: impl IntoIterator<Item = &'e FieldEdit>, old: &Object, new: &Object) -> String {
    text::some_of(
        edits.into_iter().map(|edit| edit.as_change(old, new).path),
        5,
    )
}

fn check_fixed_fields(live: &Object, wanted: &Object) -> Result<()> {
    match FIXED
        .iter()
        .find(|field| live.pointer(field) != wanted.pointer(field))
    {
        Some(field) => Err(refusal(
            format!(
                "the patch changes {}, which is not a patch's to change",
                field.trim_start_matches('/').replace('/', ".")
            ),
            "take that out of the patch",
        )),
        None => Ok(()),
    }
}

/// Two patches would take turns if the other would undo one of these edits.
fn refuse_conflict(
    other: &AppliedPatch,
    edits: &[FieldEdit],
    live: &Object,
    wanted: &Object,
) -> Result<()> {
    let theirs = wishes(other, wanted);
    let contested = Vec::from_iter(
        edits
            .iter()
            .filter(|edit| theirs.iter().any(|their| their.overlaps(edit))),
    );
    if contested.is_empty() {
        return Ok(());
    }
    let owner = if other.owner.is_some() {
        "that `owner`"
    } else {
        "no `owner`"
    };
    Err(failure(
        format!(
            "{} sets {} otherwise, and the two would take turns",
            other.describe(),
            paths(contested, live, wanted)
        ),
        format!(
            "keep the field in one of the two. If nothing declares the other any more, run `tillerman patch destroy` with this `kind`, `name` and `namespace`, and {owner}"
        ),
    ))
}

fn sharing(own: &AppliedPatch, other: &AppliedPatch, live: &Object) -> Option<String> {
    let mut shared = [
        also_wanted(own, other.edits_of(live), live),
        also_wanted(other, &own.edits, live),
    ]
    .concat();
    shared.retain(|edit| !edit.makes_parent());
    let unpatched = edits::undo(live, &shared);
    (!shared.is_empty()).then(|| {
        format!(
            "{} also sets {}, which stays until both have dropped it",
            other.describe(),
            paths(&shared, &unpatched, live)
        )
    })
}

/// An upgrade leaves what a patch has only added, so a patch like that is told once.
fn undone_by_upgrade(own: &AppliedPatch, pending: &[FieldEdit], live: &Object) -> Option<String> {
    let replaces_values = own.edits.iter().any(|edit| !edit.before.is_null());
    let release = ownership::owner(live).filter(|_| replaces_values || !pending.is_empty())?;
    Some(format!(
        "the object belongs to the release {release}, whose next upgrade will undo this patch wherever its chart sets the same field; if tillerman manages that release, put the patch in its `patches`"
    ))
}

/// The warning about values that the server has replaced with its own. Defaults that it has only added need none.
pub fn overridden(own: &AppliedPatch, live: &Object) -> Option<String> {
    let replaced = Vec::from_iter(
        own.overridden
            .iter()
            .filter(|edit| !edit.before.is_null() && !edit.after.is_null()),
    );
    (!replaced.is_empty()).then(|| {
        format!(
            "the API server, or a webhook, has put another value in {}, which is left to it",
            paths(replaced, live, live)
        )
    })
}

impl PatchPlan {
    pub fn effect(&self) -> Option<Effect> {
        let fields = Vec::from_iter(
            self.edits
                .iter()
                .map(|edit| edit.as_change(&self.live, &self.wanted)),
        );
        let why = if self.action == Action::Repair {
            Update::Drift
        } else {
            Update::Declared
        };
        (!fields.is_empty()).then(|| {
            Effect::new(
                EffectKind::Update(why, fields),
                &self.wanted,
                Some(&self.live),
                "",
            )
        })
    }

    /// The record's entries with this one as the requester's, in an order that does not depend on who wrote last.
    pub fn entries(&self, own: Option<AppliedPatch>) -> Vec<AppliedPatch> {
        let mut all = Vec::from_iter(self.others.iter().cloned().chain(own));
        all.sort_by(|one, other| one.owner.cmp(&other.owner));
        all
    }

    /// The requester's entry once the server has answered the write with `stored`.
    pub fn noted(&self, own: &AppliedPatch, stored: &Object) -> Result<AppliedPatch> {
        let edits = edits::between(&edits::undo(&self.live, &own.edits), stored);
        let (again, _) = outcome(&own.patch, &edits, stored)?;
        let mut secrets = Vec::new();
        collect_texts(
            &serde_json::to_value(&own.patch)?["patch"],
            &holds_secret,
            &mut secrets,
        );
        for edit in edits.iter().filter(|edit| holds_secret(&edit.after)) {
            collect_texts(&edit.after, &holds_secret, &mut secrets);
            collect_texts(&edit.before, &|_| true, &mut secrets);
        }
        Ok(AppliedPatch {
            edits,
            overridden: edits::needed(stored, &again),
            secrets,
            ..own.clone()
        })
    }

    /// The same, but fit to be stored before the write: it can be undone whether or not that then happens.
    pub fn intended(&self, own: &AppliedPatch, expected: &Object) -> Result<AppliedPatch> {
        let noted = self.noted(own, expected)?;
        let unknown = Vec::from_iter(
            noted
                .overridden
                .iter()
                .filter(|edit| edit.before.is_null() && !scalars::is_empty(&edit.after)),
        );
        if !unknown.is_empty() {
            return Err(refusal(
                format!(
                    "the API server would drop {}, so nothing was changed",
                    paths(unknown, expected, &self.wanted)
                ),
                CHECK_THE_FIELD,
            ));
        }
        Ok(AppliedPatch {
            edits: [own.edits.clone(), edits::between(&self.live, expected)].concat(),
            secrets: [own.secrets.as_slice(), &noted.secrets].concat(),
            held: Vec::new(),
            ..noted
        })
    }
}

fn collect_texts(value: &Value, is_wanted: &impl Fn(&Value) -> bool, found: &mut Vec<String>) {
    match value {
        Value::Object(map) => map
            .values()
            .for_each(|inner| collect_texts(inner, is_wanted, found)),
        Value::Array(items) => items
            .iter()
            .for_each(|inner| collect_texts(inner, is_wanted, found)),
        Value::Null | Value::Bool(_) => {}
        leaf => found
            .extend(scalars::text(leaf).filter(|text| is_wanted(leaf) && !found.contains(text))),
    }
}
