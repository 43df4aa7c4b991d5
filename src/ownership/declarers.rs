//! Works out who declares a release, and so who may remove it. Nothing here does any I/O.

use crate::ownership::marker::{self, Declarer, DeclarerState, Marker, STACK_OWNER};
use crate::ownership::stack_lists::StoredStack;
use crate::protocol::{Common, Origin};

/// The marker remembers this many former declarers, so that it can recognise one that comes back
/// without growing forever.
const MOST_INACTIVE: usize = 16;

/// The module, stack or script that sent the request. A plan knows its origin, but seldom its
/// owner.
#[derive(Clone, Debug, Default)]
pub struct Requester {
    pub owner: Option<String>,
    pub origin: Option<Origin>,
    /// If a stack asks on behalf of a member, this is the stack's `NAMESPACE/NAME`.
    pub stack: Option<String>,
    /// The token that an apply stores.
    pub change: Option<String>,
}

/// What a requester may do with a release, and what it must be told.
#[derive(Debug, Default)]
pub struct Ownership {
    /// The marker has an entry for this requester, though perhaps an outdated one.
    pub is_known: bool,
    /// The marker already lists this requester as it is, so an apply has nothing to store.
    pub is_declared: bool,
    /// This is the token that the requester's last apply stored.
    pub token: Option<String>,
    /// Someone else declares the release too.
    pub is_shared: bool,
    /// If this requester may not uninstall the release, this says why.
    pub stays: Option<String>,
    /// Only unconfirmed declarers, which may no longer exist, keep the release from being
    /// uninstalled.
    pub awaits_confirmation: bool,
    /// A plan and an apply both give these warnings.
    pub warnings: Vec<String>,
    pub after_apply: Vec<Declarer>,
    pub after_removal: Vec<Declarer>,
}

impl Requester {
    pub fn of(common: &Common) -> Self {
        Self {
            owner: common.owner.clone(),
            origin: common.origin.clone(),
            stack: None,
            change: common.change.clone(),
        }
    }

    /// Whether the request names no owner, origin or stack. Such a request comes from a person or a
    /// script, and may remove any release.
    pub fn is_anonymous(&self) -> bool {
        self.owner.is_none() && self.origin.is_none() && self.stack.is_none()
    }

    /// Returns what the marker's `owner` will say after this requester's apply.
    pub fn owner_word(&self) -> Option<String> {
        let stack = self
            .stack
            .as_ref()
            .map(|stack| format!("{STACK_OWNER}{stack}"));
        stack.or_else(|| self.owner.clone())
    }

    /// Whether this requester replaces a declarer with the origin `other`. It does if the origins
    /// are equal, as after an owner was replaced, or if it is in the same place at a later time, as
    /// after a lost state. If either origin is missing, the last to apply wins.
    pub fn succeeds(&self, other: Option<&Origin>) -> bool {
        let origins = self.origin.as_ref().zip(other);
        origins.is_none_or(|(ours, theirs)| {
            ours == theirs || ours.place == theirs.place && ours.since > theirs.since
        })
    }

    /// Whether `other` is the same module block, even if that had another owner then.
    fn is_same_block(&self, other: &Declarer) -> bool {
        self.origin.is_some() && self.origin == other.origin && self.stack == other.stack
    }

    fn is_same_configuration(&self, other: &Declarer) -> bool {
        let origins = self.origin.as_ref().zip(other.origin.as_ref());
        origins.is_some_and(|(ours, theirs)| ours == theirs || ours.place == theirs.place)
    }

    /// Whether this requester's module block is the only declarer in `marker`. If the marker is
    /// another release's, the block has a new name or namespace and is about to drop that release.
    pub fn is_sole_module_of(&self, marker: &Marker) -> bool {
        let mut active = marker.declarers.iter().filter(|each| is_active(each));
        let is_first = active.next().is_some_and(|each| self.is_same_block(each));
        self.stack.is_none() && is_first && active.next().is_none()
    }

    fn position_in(&self, declarers: &[Declarer]) -> Option<usize> {
        let find = |is_it: &dyn Fn(&Declarer) -> bool| {
            let matching = declarers
                .iter()
                .enumerate()
                .filter(|(_, each)| each.stack == self.stack && is_it(each));
            matching
                .min_by_key(|(_, each)| (!is_active(each), !each.is_unconfirmed))
                .map(|(at, _)| at)
        };
        match (&self.owner, &self.origin) {
            // A stack's entry from format 1 has no owner, so it matches any owner of that stack.
            (Some(_), _) => find(&|each| each.owner == self.owner)
                .or_else(|| find(&|each| each.owner.is_none() && each.origin.is_none())),
            (None, Some(_)) => find(&|each| each.origin == self.origin)
                .or_else(|| find(&|each| each.origin.is_none())),
            (None, None) => find(&|each| each.stack.is_some() && each.owner.is_none()),
        }
    }
}

pub fn judge(
    namespace: &str,
    name: &str,
    marker: Option<&Marker>,
    stacks: &[StoredStack],
    requester: &Requester,
) -> Ownership {
    let mut others = marker.map(Marker::all_declarers).unwrap_or_default();
    let mut unknown_stacks = listing_stacks(namespace, name, stacks, &others);
    // Lists of the requester's own stack are ignored. In format 1 a stack had only one list, so any
    // other is either known to the marker or outdated.
    unknown_stacks.retain(|listed| listed.stack != requester.stack);
    if requester.is_anonymous() {
        return Ownership {
            is_declared: true,
            token: marker.and_then(|marker| marker.change.clone()),
            is_shared: others.iter().any(is_active),
            after_apply: others,
            ..Ownership::default()
        };
    }
    let own = requester.position_in(&others).map(|at| others.remove(at));
    let removal = judge_removal(own.clone(), others.clone(), &unknown_stacks, requester);
    let was = own.as_ref().map(|own| own.state);
    let is_active_now = was == Some(DeclarerState::Active);

    let mut warnings = Vec::new();
    if was == Some(DeclarerState::Displaced) && requester.origin.is_some() {
        warnings.push("another owner took it over, and this one declares it again".to_owned());
    }
    let marker_name = marker::object_name(name);
    let is_newcomer = own.is_none() || requester.origin.is_none();
    for other in others.iter_mut().filter(|other| is_active(other)) {
        let name = describe(other);
        if is_newcomer
            && other.stack == requester.stack
            && requester.succeeds(other.origin.as_ref())
        {
            (other.state, other.is_unconfirmed) = (DeclarerState::Displaced, false);
            if requester.origin.is_some() {
                warnings.push(format!(
                    "it is taken over from {name}; \
                     if that still declares it, remove one of the two with `keep_on_destroy`"
                ));
            }
        } else {
            let remedy = match other.is_unconfirmed {
                true => format!(
                    ". If that one's block is gone, delete the marker {marker_name} and apply again"
                ),
                false => String::new(),
            };
            other.is_unconfirmed |= !is_active_now && requester.is_same_configuration(other);
            warnings.push(format!(
                "it is also declared by {name}; where the two differ, each apply undoes the other's, \
                 and it stays installed until both have dropped it{remedy}"
            ));
        }
    }
    let is_shared = others.iter().any(is_active);
    let mut inactive = others.iter().filter(|other| !is_active(other)).count();
    others.retain(|other| {
        let is_forgotten = other.origin.is_none() && other.state == DeclarerState::Displaced;
        inactive -= usize::from(!is_active(other));
        is_active(other) || !is_forgotten && inactive < MOST_INACTIVE
    });
    let before = own.unwrap_or_default();
    let is_declared = is_active_now
        && !before.is_unconfirmed
        && (requester.origin.is_none() || requester.origin == before.origin);
    let declared = Declarer {
        owner: requester.owner.clone().or(before.owner),
        origin: requester.origin.clone().or(before.origin),
        stack: requester.stack.clone(),
        change: requester.change.clone().or(before.change.clone()),
        ..Declarer::default()
    };
    others.push(declared);
    // The list is sorted, so that two declarers that apply in turn do not keep rewriting the
    // marker.
    others.sort_by_key(|each| is_active(each).then(|| (each.stack.clone(), each.owner.clone())));
    Ownership {
        is_declared,
        token: before.change,
        is_shared,
        warnings,
        after_apply: others,
        ..removal
    }
}

/// Works out the fields of `Ownership` that say what happens if the requester drops the release.
fn judge_removal(
    own: Option<Declarer>,
    mut others: Vec<Declarer>,
    unknown_stacks: &[Declarer],
    requester: &Requester,
) -> Ownership {
    // After a state was restored, the marker may list this block under another owner.
    let own = own.or_else(|| {
        let is_it = |other: &Declarer| is_active(other) && requester.is_same_block(other);
        let at = others.iter().position(is_it)?;
        Some(others.remove(at))
    });
    let is_active_now = own.as_ref().is_some_and(is_active);
    let active = others.iter().filter(|other| is_active(other));
    let holder = active
        .chain(unknown_stacks)
        .min_by_key(|other| other.is_unconfirmed);
    let stays = match (holder, is_active_now) {
        (None, true) => None,
        (Some(other), true) => Some(format!(
            "another owner still declares it: {}",
            describe(other)
        )),
        (_, false) if others.iter().any(is_active) => {
            Some("another owner has applied it since".into())
        }
        (_, false) => {
            Some("it has no owner, so it is not the one that was applied from here".into())
        }
    };
    let awaits_confirmation = match own.as_ref().map(|own| own.state).zip(holder) {
        Some((DeclarerState::Active, other)) => other.is_unconfirmed,
        // The other is this block in a later state that is gone, or a twin from the same first plan.
        Some((DeclarerState::Displaced, other)) => requester.is_same_block(other),
        _ => false,
    };
    let is_known = own
        .as_ref()
        .is_some_and(|own| own.state != DeclarerState::Withdrawn);
    // A stack's entry is kept as withdrawn. Otherwise the stack's list, which is updated only at
    // the end of its run, would still count as declaring the release.
    others.extend(own.filter(|own| own.stack.is_some()).map(|own| Declarer {
        state: DeclarerState::Withdrawn,
        is_unconfirmed: false,
        ..own
    }));
    Ownership {
        is_known,
        stays,
        awaits_confirmation,
        after_removal: others,
        ..Ownership::default()
    }
}

fn is_active(declarer: &Declarer) -> bool {
    declarer.state == DeclarerState::Active
}

/// Returns the stacks that list the release but are not in the marker. A marker of format 1 names
/// only the last to apply.
fn listing_stacks(
    namespace: &str,
    name: &str,
    stacks: &[StoredStack],
    known: &[Declarer],
) -> Vec<Declarer> {
    let lists = stacks
        .iter()
        .flat_map(|stack| stack.lists.iter().map(move |list| (stack, list)));
    lists
        .filter(|(_, list)| list.members.iter().any(|member| member.is(namespace, name)))
        .map(|(stack, list)| Declarer {
            owner: list.owner.clone(),
            origin: list.origin.clone(),
            stack: Some(stack.id()),
            ..Declarer::default()
        })
        .filter(|listed| {
            !known.iter().any(|known| {
                known.stack == listed.stack
                    && (known.owner.is_none() || known.owner == listed.owner)
            })
        })
        .collect()
}

fn describe(declarer: &Declarer) -> String {
    let who = match (&declarer.stack, &declarer.owner) {
        (Some(stack), _) => format!("the stack {stack}"),
        (None, Some(owner)) => format!("the owner {owner}"),
        (None, None) => "a module".to_owned(),
    };
    match &declarer.origin {
        Some(origin) => format!("{who} in {}", origin.place),
        None => who,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ownership::stack_lists::MemberList;
    use serde_json::json;

    /// Parses a requester. `a` is an owner alone, `a@here1` also has an origin with a place and one
    /// digit of time, and `s/a@here1` is the stack `s`.
    fn requester(text: &str) -> Requester {
        let (stack, text) = text.split_once('/').map_or((None, text), |(stack, rest)| {
            (Some(format!("n/{stack}")), rest)
        });
        let (owner, origin) = text
            .split_once('@')
            .map_or((text, None), |(owner, origin)| (owner, Some(origin)));
        let origin = origin.map(|text| text.split_at(text.len() - 1));
        Requester {
            owner: Some(owner.to_owned()).filter(|owner| !owner.is_empty()),
            origin: origin.map(|(place, since)| Origin {
                place: place.into(),
                since: since.into(),
                workspace: None,
            }),
            stack,
            change: Some(format!("token of {owner}")),
        }
    }

    fn judged(marker: &Marker, stacks: &[StoredStack], who: &str) -> Ownership {
        judge("default", "web", Some(marker), stacks, &requester(who))
    }

    /// Returns the marker after each requester in `history` has applied, or with `-` has dropped
    /// the release.
    fn after(history: &str) -> Marker {
        let mut marker = Marker::default();
        for word in history.split_whitespace() {
            marker.declarers = match word.strip_prefix('-') {
                Some(who) => judged(&marker, &[], who).after_removal,
                None => judged(&marker, &[], word).after_apply,
            };
        }
        marker
    }

    #[test]
    fn who_may_uninstall_and_who_is_told_what() {
        for (history, who, may_uninstall, told) in [
            ("", "a", false, ""),
            ("a", "", true, ""),
            ("a", "a", true, ""),
            ("a b", "a", false, ""),
            ("a b", "b", true, ""),
            ("a b a", "a", true, ""),
            // The state was lost, or the block was copied later.
            ("a@x1", "b@x2", false, "taken over from the owner a in x"),
            ("a@x1 b@x2", "b@x2", true, ""),
            ("a@x1 b@x2", "a@x1", false, "took it over"),
            (
                "a@x1 b@x2 a@x1",
                "b@x2",
                false,
                "also declared by the owner a",
            ),
            ("a@x1 b@x2 a@x1 -b@x2", "a@x1", true, ""),
            // A saved plan is applied again, an owner is replaced, or a state from before that is
            // restored.
            ("a@x1 b@x1", "b@x1", true, ""),
            ("s/a@x1 s/b@x1", "s/b@x1", true, ""),
            ("b@x1", "a@x1", true, "taken over from the owner b"),
            // Another workspace declares the release, or the checkout has moved.
            (
                "a@x1 b@y2",
                "b@y2",
                false,
                "also declared by the owner a in x",
            ),
            ("a@x1 a@y1", "a@y1", true, ""),
            // A plan knows only its origin.
            ("a@x1", "@x1", true, ""),
            ("a@x1", "@y1", false, "also declared"),
            ("a", "@x1", true, ""),
            // The release moves from a stack to a module, or between stacks, in either order.
            (
                "s/a@x1 b@x2 s/a@x1",
                "s/a@x1",
                false,
                "also declared by the owner b",
            ),
            (
                "s/a@x1 b@x2",
                "b@x2",
                false,
                "also declared by the stack n/s",
            ),
            ("s/a@x1 b@x2 -s/a@x1", "b@x2", true, ""),
            ("s/a@x1 b@x2 -b@x2", "s/a@x1", true, ""),
            ("s/a b", "b", false, "also declared by the stack"),
            (
                "s/a@x1 t/b@x2",
                "t/b@x2",
                false,
                "also declared by the stack n/s",
            ),
            (
                "s/a@x1 s/b@y1",
                "s/b@y1",
                false,
                "also declared by the stack n/s in x",
            ),
            ("s/a@x1 s/b@x2", "s/b@x2", true, ""),
        ] {
            let ownership = judged(&after(history), &[], who);
            let warnings = ownership.warnings.join("\n");
            assert_eq!(
                ownership.stays.is_none(),
                may_uninstall,
                "{who} after {history}"
            );
            assert!(
                warnings.contains(told) && warnings.is_empty() == told.is_empty(),
                "{who} after {history}: {warnings}"
            );
        }
    }

    #[test]
    fn a_declarer_in_the_same_configuration_counts_once_it_has_shown_that_it_exists() {
        for (history, who, other) in [
            // A state was restored, a block was copied, or a stack replaced a block.
            ("a@x1 b@x2 a@x1", "a@x1", "b@x2"),
            ("b@x2 a@x1", "a@x1", "b@x2"),
            ("a@x1 s/b@x2", "s/b@x2", "a@x1"),
        ] {
            let in_doubt = after(history);
            assert!(judged(&in_doubt, &[], who).awaits_confirmation, "{history}");
            assert!(!judged(&in_doubt, &[], other).is_declared, "{history}");

            let confirmed = after(&format!("{history} {other}"));
            for each in [who, other].map(|each| judged(&confirmed, &[], each)) {
                assert!(each.is_declared && each.stays.is_some() && !each.awaits_confirmation);
            }
        }
        assert!(!judged(&after("a@x1 b@y2"), &[], "b@y2").awaits_confirmation);
    }

    #[test]
    fn an_owner_neither_yields_to_a_successor_of_its_own_origin_nor_overrules_it() {
        for (history, who) in [("a@x1 b@x1", "a@x1"), ("s/a@x1 s/b@x1", "s/a@x1")] {
            assert!(judged(&after(history), &[], who).awaits_confirmation);
        }
        assert!(!judged(&after("a@x1 b@x2"), &[], "a@x1").awaits_confirmation);
    }

    #[test]
    fn two_who_share_a_release_keep_their_own_tokens_and_write_nothing_new() {
        let marker = after("a@x1 b@y1");
        assert_eq!(judged(&marker, &[], "@x1").token.unwrap(), "token of a");
        assert_eq!(judged(&marker, &[], "@y1").token.unwrap(), "token of b");
        assert_eq!(after("a@x1 b@y1 a@x1"), marker);
    }

    #[test]
    fn a_stacks_list_holds_a_release_whose_marker_of_format_1_names_a_module() {
        let member = json!({
            "name": "web", "namespace": "default", "needs": [], "driver": "secret", "tiller_namespace": "",
            "timeout": 1, "wait": true, "no_hooks": false, "keep_history": false, "keep_on_destroy": false,
        });
        let mut stack = StoredStack::default();
        (stack.namespace, stack.name) = ("n".into(), "s".into());
        stack.lists.push(MemberList {
            owner: Some("a".into()),
            members: vec![serde_json::from_value(member).unwrap()],
            ..MemberList::default()
        });
        let stacks = [stack];
        let of = |owner: &str| Marker {
            owner: Some(owner.into()),
            ..Marker::default()
        };
        assert!(
            judged(&of("b"), &stacks, "b")
                .stays
                .unwrap()
                .contains("the stack n/s")
        );
        assert_eq!(judged(&of("stack:n/s"), &stacks, "s/a").stays, None);
        assert_eq!(judged(&after("s/a b -s/a"), &stacks, "b").stays, None);
        // The stack's state was lost, and then the marker was deleted.
        assert_eq!(judged(&after("s/b@y1"), &stacks, "s/b@y1").stays, None);
    }
}
