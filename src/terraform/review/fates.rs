//! What one module's part of a plan means for its releases. Pure.

use super::finding::{Declared, Fate, Finding};
use super::instances::{Instance, PlannedOwner, text_at};
use crate::base::text;
use crate::protocol::state::without_keys;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// `destroy_steps` has the `from` of each `removed` block with a destroy step.
pub fn of(instance: &Instance, destroy_steps: &BTreeSet<String>) -> Vec<Finding> {
    let (subject, sync) = (instance.subject(), &instance.sync);
    let removal: Value =
        serde_json::from_str(text_at(instance.result(), "removal")).unwrap_or_default();
    let mut found = Vec::new();
    // The destroy goes to the cluster of the last apply, whichever one the plan has looked at.
    let looked_elsewhere = |owner: &PlannedOwner| owner.was_on_another_cluster_than(&removal);
    let is_removal_known = was_asked(&removal) && !instance.owners.iter().any(looked_elsewhere);
    // A disabled module's `sync` runs the destroy if its owner stays. A new owner has installed nothing.
    let is_old = |owner: &PlannedOwner| !owner.change.does("create");
    let mut is_being_disabled =
        instance.is_disabled() && sync.does("create") && instance.owner().is_some_and(is_old);
    for owner in &instance.owners {
        match leaving(instance, owner, destroy_steps) {
            // The destroy step has the stored keep_on_destroy, which tillerman's plan does not see.
            Some(Leaving::Destroyed)
                if instance.is_disabled()
                    && owner.subject() == subject
                    && is_removal_known
                    && !owner.keeps_own() =>
            {
                is_being_disabled = true;
            }
            Some(how) => found.extend(left_by(instance, owner, how)),
            None => {}
        }
    }
    if is_being_disabled && is_removal_known {
        found.extend(answered(instance, &removal).into_iter().map(|mut finding| {
            if finding.fate == Fate::Unchanged {
                finding.fate = Fate::Keep;
            }
            finding
        }));
    } else if is_being_disabled {
        let reason =
            "it is disabled, which removes it with all its objects unless it has keep_on_destroy";
        found.push(Finding::new(
            Fate::Uninstall,
            subject,
            &instance.address,
            reason,
        ));
    } else if !instance.is_disabled() {
        found.extend(declared(instance));
    }
    found
}

fn declared(instance: &Instance) -> Vec<Finding> {
    let (sync, result) = (&instance.sync, instance.result());
    let has_members_plans = result["releases"].is_string();
    if sync.does("create") && !was_asked(result) && !has_members_plans {
        unasked(instance)
    } else if sync.does("create") || sync.does("no-op") && result["action"] == "none" {
        answered(instance, result)
    } else {
        Vec::new()
    }
}

fn was_asked(result: &Value) -> bool {
    Fate::of(text_at(result, "action")) != Fate::Unknown
}

/// How an owner leaves the state.
#[derive(Clone, Copy, PartialEq)]
enum Leaving {
    Destroyed,
    Replaced,
    Forgotten,
    Tainted,
    BlockDeleted,
    SourceChanged,
}

fn leaving(
    instance: &Instance,
    owner: &PlannedOwner,
    destroy_steps: &BTreeSet<String>,
) -> Option<Leaving> {
    let kind = |subject: &str| subject.split(' ').next().map(str::to_owned);
    let has_other_source =
        !instance.subject().is_empty() && kind(instance.subject()) != kind(&owner.subject());
    let actions = Vec::from_iter(owner.change.actions.iter().map(String::as_str));
    let has_uninstalled = owner.was_disabled() && !instance.sync.does("create");
    Some(match actions.as_slice() {
        ["create"] => return None,
        _ if instance.is_configured && has_other_source && !has_uninstalled => {
            Leaving::SourceChanged
        }
        // Under `create_before_destroy` or a taint, the old owner goes without its destroy step.
        ["delete", "create"] if !owner.is_tainted => Leaving::Replaced,
        ["delete"] | ["forget"] if has_uninstalled && instance.was_applied => return None,
        ["forget"] => Leaving::Forgotten,
        ["delete"] if owner.is_tainted => Leaving::Tainted,
        ["delete"]
            if instance.is_configured || destroy_steps.contains(&without_keys(&owner.address)) =>
        {
            Leaving::Destroyed
        }
        ["delete"] => Leaving::BlockDeleted,
        _ => return None,
    })
}

/// For an owner that goes where tillerman was not asked what that deletes. A stack has a finding for each member.
fn left_by(instance: &Instance, owner: &PlannedOwner, how: Leaving) -> Vec<Finding> {
    let fate_of = |subject: &str| match how {
        Leaving::Forgotten => (
            Fate::Abandon,
            "it stays in the cluster, and Terraform forgets it",
        ),
        Leaving::Tainted => (
            Fate::Abandon,
            "its owner is tainted, so Terraform skips the uninstall. To remove it, run `terraform untaint` on the owner first",
        ),
        Leaving::BlockDeleted => (
            Fate::Abandon,
            "its module block was deleted, so it stays in the cluster with nothing to manage it",
        ),
        Leaving::SourceChanged => (
            Fate::Abandon,
            "its block now has another module's source, so it stays in the cluster with nothing to manage it",
        ),
        _ if owner.keeps_own() || owner.keeps_member(name_in(subject)) => (
            Fate::Keep,
            "it stays in the cluster, as keep_on_destroy asks",
        ),
        Leaving::Replaced => (
            Fate::Uninstall,
            "its owner is replaced, so it is removed with all its objects and then installed again",
        ),
        _ if instance.sync.does("create") => (
            Fate::Uninstall,
            "the module has a new name or namespace, so this one is removed with all its objects",
        ),
        _ => (Fate::Uninstall, "it is removed with all its objects"),
    };
    let mut subjects = instance
        .triggers()
        .members_before(namespace_in(&owner.identity));
    if subjects.is_empty() {
        subjects.push(owner.subject());
    }
    let finding = |subject: &String| {
        let (fate, reason) = fate_of(subject);
        Finding {
            removable_as: (how == Leaving::BlockDeleted).then(|| without_keys(&owner.address)),
            ..Finding::new(fate, subject, &instance.address, reason)
        }
    };
    let mut found = Vec::from_iter(subjects.iter().map(finding));
    let is_destroyed = matches!(how, Leaving::Destroyed | Leaving::Replaced);
    if is_destroyed && !instance.was_applied && owner.subject().starts_with("stack ") {
        let reason =
            "its last apply did not finish, so members that it was to drop may be removed only now";
        found.retain(|finding| finding.subject != owner.subject());
        found.push(Finding::new(
            Fate::Uninstall,
            &owner.subject(),
            &instance.address,
            reason,
        ));
    }
    found
}

/// Of an identity such as `shop/all`, or a subject such as `stack shop/all`.
pub fn namespace_in(identity: &str) -> &str {
    let before_name = identity.split('/').next().unwrap_or_default();
    before_name.rsplit(' ').next().unwrap_or_default()
}

fn name_in(subject: &str) -> &str {
    subject.rsplit('/').next().unwrap_or_default()
}

/// From tillerman's own plan. A stack's gives a finding for each member.
fn answered(instance: &Instance, result: &Value) -> Vec<Finding> {
    let finding = |subject: &str, own: &Value| Finding {
        cluster: text_at(result, "cluster").to_owned(),
        ..of_result(subject, &instance.address, own)
    };
    let mut whole = finding(instance.subject(), result);
    let members: BTreeMap<String, Value> =
        serde_json::from_str(text_at(result, "releases")).unwrap_or_default();
    if !whole.subject.starts_with("stack ") || members.is_empty() {
        return vec![whole];
    }
    let member = |own| {
        finding(
            &format!(
                "release {}/{}",
                text_at(own, "namespace"),
                text_at(own, "name")
            ),
            own,
        )
    };
    let mut found: Vec<Finding> = members.values().map(member).collect();

    // The stack's own finding keeps only the warnings that are about no member.
    let is_a_members = |line: &str| {
        line.split_once(": ")
            .is_some_and(|(name, _)| members.contains_key(name))
    };
    whole.lines.retain(|line| {
        line.strip_prefix("warning: ")
            .is_some_and(|warning| !is_a_members(warning))
    });
    if found.iter().any(|member| member.fate != Fate::Unchanged) {
        (whole.fate, whole.deletes, whole.overwrites) = (Fate::Unchanged, false, false);
    }
    found.extend(
        Some(whole).filter(|whole| whole.fate != Fate::Unchanged || !whole.lines.is_empty()),
    );
    found
}

fn of_result(subject: &str, module: &str, result: &Value) -> Finding {
    let [reason, diff, overwritten] =
        ["reason", "diff", "overwrites"].map(|key| text_at(result, key));
    let mut finding = Finding::new(Fate::of(text_at(result, "action")), subject, module, reason);
    let changes: Vec<Value> = serde_json::from_str(text_at(result, "changes")).unwrap_or_default();
    finding.deletes = changes.iter().any(|change| change["action"] == "delete");
    finding.overwrites = !overwritten.is_empty();
    finding.declared = Declared::of(text_at(result, "declared"));
    if !reason.contains(overwritten) && !diff.contains(overwritten) {
        finding.lines.push(format!("! it undoes {overwritten}"));
    }
    finding.lines.extend(diff.lines().map(String::from));
    // An immutable field is both a line of the diff and a warning.
    let warnings = text_at(result, "warnings").lines();
    let warnings = warnings.filter(|warning| !diff.lines().any(|line| line.ends_with(warning)));
    finding
        .lines
        .extend(warnings.map(|warning| format!("warning: {warning}")));
    finding
}

/// From what Terraform itself knows of the change.
fn unasked(instance: &Instance) -> Vec<Finding> {
    let (subject, triggers) = (instance.subject(), instance.triggers());
    let reason = match text_at(instance.result(), "reason") {
        "" => {
            "an argument is not known until the apply, or the module has depends_on, so tillerman could not be asked. \
             The apply does whatever is needed, and may delete objects"
        }
        reason => reason,
    };
    let mut unknown = Finding::new(Fate::Unknown, subject, &instance.address, reason);
    unknown.lines = triggers.lines();
    let members = triggers.at("members");
    if members.is_unknown() {
        unknown
            .lines
            .push("! the members are not known, so any of them may be uninstalled".to_owned());
        return vec![unknown];
    }

    let home = namespace_in(subject);
    let kept = triggers.members_after(home);
    // A stack with a new name has a new owner, and the old one's findings cover its members.
    let has_same_owner = instance
        .owner()
        .is_some_and(|owner| !owner.change.does("create"));
    let mut dropped = triggers.members_before(home);
    dropped.retain(|member| {
        let name = name_in(member);
        has_same_owner && !kept.contains(member) && !members.at(name).at("namespace").is_unknown()
    });
    let names = triggers.member_names().into_iter();
    let (added, others): (Vec<&str>, Vec<&str>) = names.partition(|name| members.at(name).is_new());
    for name in others
        .into_iter()
        .filter(|name| !members.at(name).is_dropped())
    {
        let lines = members.at(name).lines().into_iter();
        unknown
            .lines
            .extend(lines.map(|line| format!("{name}: {line}")));
    }
    if !added.is_empty() {
        unknown
            .lines
            .push(format!("+ members: {}", text::some_of(&added, 50)));
    }
    let reason = format!(
        "it is dropped from {subject}, which removes it with all its objects unless it has keep_on_destroy"
    );
    let uninstall =
        |member: &String| Finding::new(Fate::Uninstall, member, &instance.address, &reason);
    dropped.iter().map(uninstall).chain([unknown]).collect()
}
