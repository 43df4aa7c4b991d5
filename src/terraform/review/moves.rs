//! A release that one module drops while another declares it. Each module's own plan knows only its half. Pure.

use super::fates::namespace_in;
use super::finding::{Declared, Fate, Finding};
use super::instances::{Instance, PlannedOwner, text_at};
use super::patches::is_patch;
use std::collections::{BTreeMap, BTreeSet};

const GAP: &str = "It is installed when the apply ends. But depending on the order in which Terraform runs the steps, \
    it may be uninstalled and installed again, which deletes its objects and their data";
const TWO_APPLIES: &str = "To avoid that, add the new declaration in one apply, and drop the old one in the next. \
    For a renamed `for_each` key, a `moved` block does it too.";

const LAST_TO_GO: &str = "each of its declarers in this configuration drops it. The last one to do so removes it with \
    all its objects, unless that one has keep_on_destroy or another configuration declares it too";

/// One module's findings.
pub struct Part<'a> {
    pub instance: &'a Instance,
    pub findings: Vec<Finding>,
}

/// A module that declares something once the apply has ended.
struct DeclaringModule<'a> {
    instance: &'a Instance,
    owner: &'a PlannedOwner,
    /// The cluster has it as a declarer already, so no other module's destroy uninstalls the release.
    is_established: bool,
}

/// The modules that declare each subject.
type Declarers<'a> = BTreeMap<String, Vec<DeclaringModule<'a>>>;

/// Returns all findings, with one for each release that changes hands.
pub fn reconcile(parts: Vec<Part>) -> Vec<Finding> {
    let mut declarers = Declarers::new();
    for (subject, declarer) in parts.iter().flat_map(declared_by) {
        declarers.entry(subject).or_default().push(declarer);
    }
    let droppers = droppers(&parts, &declarers);
    let (mut leaving, mut others) = (Vec::new(), Vec::new());
    for Part { instance, findings } in parts {
        for mut finding in findings {
            let is_dropped_by_several = droppers
                .get(&finding.subject)
                .is_some_and(|count| *count > 1);
            if is_dropped_by_several && yields_to_nobody_who_stays(instance, &finding, &declarers) {
                finding = Finding::new(
                    Fate::Uninstall,
                    &finding.subject,
                    &finding.module,
                    LAST_TO_GO,
                );
            }
            match finding.fate {
                Fate::Uninstall | Fate::Abandon => leaving.push((instance, finding)),
                _ => others.push(finding),
            }
        }
    }
    let mut found = Vec::new();
    for (instance, mut finding) in leaving {
        if let Some((old, new)) = successor(instance, &finding, &declarers) {
            let is_its_plan = |other: &Finding| {
                other.subject == finding.subject && other.module == new.instance.address
            };
            let plan = others
                .iter()
                .position(is_its_plan)
                .map(|at| others.remove(at));
            others.extend(hand_over(&mut finding, old, new, plan));
        }
        found.push(finding);
    }
    found.extend(others);
    found
}

/// How many modules drop each release.
fn droppers(parts: &[Part], declarers: &Declarers) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for finding in parts.iter().flat_map(|part| &part.findings) {
        let mut staying = declarers.get(&finding.subject).into_iter().flatten();
        let stays = staying.any(|declarer| declarer.instance.address == finding.module);
        if finding.fate != Fate::Abandon && !stays {
            *counts.entry(finding.subject.clone()).or_default() += 1;
        }
    }
    counts
}

/// Whether the module's plan leaves the release to another declarer, of which this configuration keeps none.
fn yields_to_nobody_who_stays(
    instance: &Instance,
    finding: &Finding,
    declarers: &Declarers,
) -> bool {
    finding.fate == Fate::Keep
        && finding.declared == Declared::Shared
        && !successor(instance, finding, declarers).is_some_and(|(_, new)| new.is_established)
}

/// The module's old owner, and the module that declares the finding's subject after it. One that
/// is established comes first.
fn successor<'a>(
    instance: &'a Instance,
    finding: &Finding,
    declarers: &'a Declarers<'a>,
) -> Option<(&'a PlannedOwner, &'a DeclaringModule<'a>)> {
    let old = instance.old_owner()?;
    let candidates = declarers.get(&finding.subject)?.iter();
    let successors = candidates.filter(|new| succeeds(new, old, finding));
    Some((old, successors.max_by_key(|new| new.is_established)?))
}

fn declared_by<'a>(part: &Part<'a>) -> Vec<(String, DeclaringModule<'a>)> {
    let instance = part.instance;
    // Two patches of one object have the same subject, and neither succeeds the other.
    let may_succeed = !instance.is_disabled() && !is_patch(instance.subject());
    let Some(owner) = instance.owner().filter(|_| may_succeed) else {
        return Vec::new();
    };
    let known = part
        .findings
        .iter()
        .filter(|finding| finding.declared != Declared::NotKnown);
    let known = BTreeSet::from_iter(known.map(|finding| &finding.subject));
    // A plan knows only its origin, and so takes a replaced owner's entry for its own.
    let is_new = owner.change.does("create");
    // If there is nothing to apply, there is no declarer to store either.
    let is_settled = instance.sync.does("no-op");
    let declarer = |subject: String| {
        let is_established = !is_new && (is_settled || known.contains(&subject));
        let declarer = DeclaringModule {
            instance,
            owner,
            is_established,
        };
        (subject, declarer)
    };
    let mut subjects = instance
        .triggers()
        .members_after(namespace_in(&owner.identity));
    subjects.push(instance.subject().to_owned());
    subjects.into_iter().map(declarer).collect()
}

fn succeeds(new: &DeclaringModule, old: &PlannedOwner, finding: &Finding) -> bool {
    // An owner that is replaced uninstalls for certain, and its finding says so.
    let is_itself = std::ptr::eq(old, new.owner) && finding.fate == Fate::Uninstall;
    !is_itself && !old.leaves_another_cluster_than(new.owner)
}

/// Rewrites the old module's finding. Returns the new module's `plan`, unless that has become part of it.
fn hand_over(
    finding: &mut Finding,
    old: &PlannedOwner,
    new: &DeclaringModule,
    mut plan: Option<Finding>,
) -> Option<Finding> {
    // The new module's plan warns of the old declarer, which this apply drops.
    let names = [
        text_at(&old.change.before, "id").to_owned(),
        format!("the {}", old.subject()),
    ];
    let is_about_old = |line: &String| {
        line.starts_with("warning: ") && names.iter().any(|name| line.contains(name))
    };
    if let Some(plan) = &mut plan {
        plan.lines.retain(|line| !is_about_old(line));
    }
    let (from, to) = (finding.module.clone(), &new.instance.address);
    finding.removable_as = None;
    // If tillerman was asked, the cluster has the last word on who declares the release.
    let was_asked = !finding.cluster.is_empty();
    if finding.fate == Fate::Abandon || new.is_established && !was_asked {
        finding.fate = Fate::Keep;
        finding.reason = format!("it is not uninstalled, and {to} manages it from now on");
        return plan;
    }
    finding.fate = Fate::Move;
    finding.module = format!("{from} to {to}");
    finding.reason = format!("it is dropped and declared anew in the same apply. {GAP}");
    finding.lines.insert(0, TWO_APPLIES.to_owned());
    if let Some(plan) = plan {
        finding.overwrites = plan.overwrites;
        if plan.fate == Fate::Unknown {
            return Some(plan);
        }
        if plan.fate != Fate::Unchanged {
            finding.lines.push(format!(
                "If it is not uninstalled, {to} will {} it: {}",
                plan.fate.word(),
                plan.reason
            ));
        }
        finding.lines.extend(plan.lines);
    }
    None
}
