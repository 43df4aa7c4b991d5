//! The modules and scripts that declare one Tiller, and what each is told about the others. Pure.
//!
//! A new declarer takes the place of one whose state may have been lost. If that one comes back, or
//! is of another workspace, both exist, and Tiller stays until both have dropped it.

use crate::ownership::marker::{Declarer, DeclarerState};
use crate::protocol::Common;

/// How many displaced declarers are remembered, in case they come back.
const MOST_DISPLACED: usize = 16;

/// What an apply of this request does to the list of declarers.
pub struct Declaration {
    pub declarers: Vec<Declarer>,
    pub warnings: Vec<String>,
}

pub fn declare(stored: &[Declarer], common: &Common) -> Declaration {
    let mut declarers = stored.to_vec();
    if common.owner.is_none() && common.origin.is_none() {
        // This may be the plan of any of them, so it is told about all.
        let active = Vec::from_iter(stored.iter().filter(|it| is_active(it)).map(describe));
        let warning = (active.len() > 1).then(|| {
            format!(
                "Tiller is declared by {}; {SHARED}",
                active.join(", and also by ")
            )
        });
        return Declaration {
            declarers,
            warnings: Vec::from_iter(warning),
        };
    }

    let own = position(stored, common);
    let mut warnings = Vec::new();
    for (at, other) in declarers.iter_mut().enumerate() {
        if Some(at) == own || !is_active(other) {
            continue;
        }
        let name = describe(other);
        warnings.push(if own.is_some() || !may_replace(common, other) {
            format!("Tiller is also declared by {name}; {SHARED}")
        } else {
            other.state = DeclarerState::Displaced;
            format!("Tiller is taken over from {name}; if that still declares it, each apply will undo the other's settings")
        });
    }
    let before = own
        .and_then(|at| stored.get(at))
        .cloned()
        .unwrap_or_default();
    let declarer = Declarer {
        owner: common.owner.clone().or(before.owner),
        origin: common.origin.clone().or(before.origin),
        ..Declarer::default()
    };
    match own.and_then(|at| declarers.get_mut(at)) {
        Some(entry) => *entry = declarer,
        None => declarers.push(declarer),
    }
    let mut displaced = declarers.iter().filter(|it| !is_active(it)).count();
    declarers.retain(|it| {
        displaced -= usize::from(!is_active(it));
        is_active(it) || displaced < MOST_DISPLACED
    });
    Declaration {
        declarers,
        warnings,
    }
}

const SHARED: &str = "where they differ, each apply undoes the other's settings and may restart Tiller. Set `enabled = false` on one of the modules, which leaves Tiller to the other";

/// Why a destroy leaves Tiller in place.
pub struct TillerStays {
    pub reason: String,
    /// The declarers without the one that asked.
    pub declarers: Vec<Declarer>,
}

/// `None` if this request may remove Tiller. One that names nobody always may.
pub fn withdraw(stored: &[Declarer], common: &Common) -> Option<TillerStays> {
    if common.owner.is_none() && common.origin.is_none() {
        return None;
    }
    let mut declarers = stored.to_vec();
    // After a state was restored, the list may know the block by another owner.
    let is_same_block = |it: &Declarer| common.origin.is_some() && it.origin == common.origin;
    let own = position(stored, common)
        .or_else(|| {
            stored
                .iter()
                .position(|it| is_active(it) && is_same_block(it))
        })
        .filter(|at| stored.get(*at).is_some_and(is_active));
    let own = own.map(|at| declarers.remove(at));
    let reason = match (own, declarers.iter().find(|it| is_active(it))) {
        (Some(_), None) => return None,
        (None, None) => "it has no owner".to_owned(),
        (_, Some(other)) => format!("it has another owner: {}", describe(other)),
    };
    Some(TillerStays { reason, declarers })
}

/// Whether the request is of a declarer that another has displaced. It must apply again to count.
pub fn is_displaced(stored: &[Declarer], common: &Common) -> bool {
    let own = position(stored, common).and_then(|at| stored.get(at));
    own.is_some_and(|own| !is_active(own))
}

/// A state that was lost comes back in the same workspace, with a later time.
fn may_replace(newcomer: &Common, other: &Declarer) -> bool {
    let origins = newcomer.origin.as_ref().zip(other.origin.as_ref());
    origins.is_none_or(|(ours, theirs)| {
        ours == theirs || ours.place == theirs.place && ours.since >= theirs.since
    })
}

/// An apply knows its owner, but a plan knows only its origin, which 0.3.0 did not store.
fn position(declarers: &[Declarer], common: &Common) -> Option<usize> {
    let find = |is_it: &dyn Fn(&Declarer) -> bool| declarers.iter().position(is_it);
    match (&common.owner, &common.origin) {
        (Some(_), _) => find(&|it| it.owner == common.owner),
        (None, Some(_)) => find(&|it| it.origin == common.origin && is_active(it))
            .or_else(|| find(&|it| it.origin == common.origin))
            .or_else(|| find(&|it| it.origin.is_none() && is_active(it))),
        (None, None) => None,
    }
}

pub fn is_active(declarer: &Declarer) -> bool {
    declarer.state == DeclarerState::Active
}

/// Such as `the owner 1234 in workspace default in /infra`.
pub fn describe(declarer: &Declarer) -> String {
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
    use crate::protocol::Origin;

    /// `a` is an owner, `@x1` an origin with a place and one digit of time, and `a@x1` both.
    fn request(who: &str) -> Common {
        let (owner, origin) = who.split_once('@').unwrap_or((who, ""));

        Common {
            owner: Some(owner.to_owned()).filter(|owner| !owner.is_empty()),
            origin: origin.split_at_checked(1).map(|(place, since)| Origin {
                place: place.into(),
                since: since.into(),
                workspace: None,
            }),
            ..Common::default()
        }
    }

    /// Each word applies, or with `-` destroys.
    fn after(history: &str) -> Vec<Declarer> {
        history
            .split_whitespace()
            .fold(Vec::new(), |stored, word| match word.strip_prefix('-') {
                Some(who) => withdraw(&stored, &request(who)).unwrap().declarers,
                None => declare(&stored, &request(word)).declarers,
            })
    }

    #[test]
    fn who_may_remove_tiller_and_who_is_told_what() {
        for (history, who, may_remove, told) in [
            ("", "a", false, ""),
            ("a", "a", true, ""),
            ("a", "", true, ""),
            // The first plan and apply after an upgrade of the modules.
            ("a", "@x1", true, ""),
            ("a", "a@x1", true, ""),
            // A lost state, and an owner resource that was replaced without its destroy step.
            ("a@x1", "@x2", false, "taken over from the owner a in x"),
            ("a@x1 b@x2", "b@x2", true, ""),
            ("a@x1 b@x1", "@x1", true, ""),
            ("b@x1", "a@x1", true, "taken over from the owner b"),
            // Two modules in one workspace, and in two.
            ("a@x1 b@x2", "@x1", false, "also declared by the owner b"),
            (
                "a@x1 b@x2 a@x1",
                "@x2",
                false,
                "also declared by the owner a",
            ),
            ("a@x1 b@x1 a@x1", "@x1", false, "also declared"),
            ("a@x1 b@y2", "b@y2", false, "also declared by the owner a"),
            // The legacy modules have no origin.
            ("a b a", "", true, "by the owner a, and also by the owner b"),
            ("a b a -a", "b", true, ""),
            ("a b a -b", "a", true, ""),
        ] {
            let (stored, request) = (after(history), request(who));
            let warnings = declare(&stored, &request).warnings.concat();
            let case = format!("{who} after {history}: {warnings}");
            assert_eq!(withdraw(&stored, &request).is_none(), may_remove, "{case}");
            assert!(warnings.contains(told), "{case}");
            assert_eq!(warnings.is_empty(), told.is_empty(), "{case}");
        }
    }

    #[test]
    fn the_list_stays_short() {
        let history = String::from_iter((0..40).map(|owner| format!("{owner} ")));
        assert_eq!(after(&history).len(), MOST_DISPLACED + 1);
        assert_eq!(after("a b a b a"), after("a b a"));
    }
}
