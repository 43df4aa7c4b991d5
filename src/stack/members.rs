//! Finds the requester's own list among a stack's stored lists. Nothing here does any I/O.

use crate::ownership::Requester;
use crate::ownership::stack_lists::{MemberList, StoredMember};
use crate::release::spec::Target;
use std::collections::BTreeSet;
use std::time::Duration;

/// The lists of one stack name, as one requester sees them.
pub struct Lists {
    pub own: Option<MemberList>,
    others: Vec<MemberList>,
}

impl Lists {
    /// Finds the requester's own list. An apply matches by its owner, or else inherits the list of
    /// its origin. A plan seldom knows its owner, so it matches by its origin, or else takes a list
    /// that was stored without one. A request with neither takes the list of the last to apply.
    pub fn new(lists: &[MemberList], requester: &Requester) -> Self {
        let mut others = lists.to_vec();
        let last = |is_it: &dyn Fn(&MemberList) -> bool| lists.iter().rposition(is_it);
        let own = match (&requester.owner, &requester.origin) {
            (Some(_), origin) => last(&|list| list.owner == requester.owner)
                .or_else(|| last(&|list| origin.is_some() && list.origin == *origin)),
            (None, Some(_)) => last(&|list| list.origin == requester.origin)
                .or_else(|| last(&|list| list.origin.is_none() && list.owner.is_some())),
            (None, None) => last(&|_| true),
        };
        Self {
            own: own.map(|at| others.remove(at)),
            others,
        }
    }

    pub fn has(&self, target: &Target) -> bool {
        self.own
            .iter()
            .flat_map(|own| &own.members)
            .any(|member| member.is(&target.namespace, &target.name))
    }

    /// The members that this owner declared and `wanted` no longer has.
    pub fn dropped(&self, wanted: &[StoredMember]) -> Vec<StoredMember> {
        without(self.own.iter().flat_map(|own| &own.members), wanted)
    }

    /// Returns the requester in whose name the stack manages its members.
    pub fn requester_of_members(&self, stack: String, requester: &Requester) -> Requester {
        Requester {
            owner: requester
                .owner
                .clone()
                .or_else(|| self.own.as_ref()?.owner.clone()),
            origin: requester.origin.clone(),
            stack: Some(stack),
            change: None,
        }
    }

    /// Returns all lists, with `members` as this owner's. If the requester replaces another owner,
    /// that owner's list loses the members that both have.
    pub fn with(
        &self,
        requester: &Requester,
        members: Vec<StoredMember>,
        change: Option<&str>,
    ) -> Vec<MemberList> {
        let mut lists = self.others.clone();
        for other in lists
            .iter_mut()
            .filter(|other| self.own.is_none() && requester.succeeds(other.origin.as_ref()))
        {
            other.members = without(other.members.iter(), &members);
        }
        lists.retain(|other| !other.members.is_empty() || self.others.contains(other));
        let own = self.own.clone().unwrap_or_default();
        lists.push(MemberList {
            owner: requester.owner.clone().or(own.owner),
            origin: requester.origin.clone().or(own.origin),
            change: change.map(str::to_owned).or(own.change),
            members,
        });
        lists
    }

    pub fn warning(&self, wanted: &[StoredMember]) -> Option<String> {
        let theirs = without(self.others.iter().flat_map(|other| &other.members), wanted);
        let names = crate::base::text::some_of(theirs.iter().map(|member| &member.name), 10);
        (!theirs.is_empty()).then(|| format!("another owner has a stack of this name in this cluster, whose members are left alone: {names}"))
    }
}

fn without<'a>(
    members: impl Iterator<Item = &'a StoredMember>,
    unwanted: &[StoredMember],
) -> Vec<StoredMember> {
    let unwanted = BTreeSet::from_iter(
        unwanted
            .iter()
            .map(|member| (&member.namespace, &member.name)),
    );
    members
        .filter(|member| !unwanted.contains(&(&member.namespace, &member.name)))
        .cloned()
        .collect()
}

pub fn member_of(target: &Target, needs: &[String], turned_off: &[String]) -> StoredMember {
    StoredMember {
        name: target.name.clone(),
        namespace: target.namespace.clone(),
        needs: needs.to_vec(),
        driver: target.driver,
        tiller_namespace: target.tiller.namespace.clone(),
        tiller_host: target.tiller.host.clone(),
        timeout: target.timeout.as_secs(),
        wait: target.wait,
        no_hooks: target.no_hooks,
        keep_history: target.keep_history,
        keep_on_destroy: target.keep_on_destroy,
        paused: target.paused,
        turned_off: turned_off.to_vec(),
    }
}

/// Combines a stored member with `target`, which has the stack's current defaults. If either says
/// to keep the release or its history, that wins.
pub fn restore(member: &StoredMember, mut target: Target) -> Target {
    target.namespace.clone_from(&member.namespace);
    target.driver = member.driver;
    if target.tiller.namespace != member.tiller_namespace || target.tiller.host.is_none() {
        target.tiller.host.clone_from(&member.tiller_host);
    }
    target.tiller.namespace.clone_from(&member.tiller_namespace);
    target.timeout = target
        .timeout
        .max(Duration::from_secs(member.timeout.min(u32::MAX.into())));
    target.wait = member.wait;
    target.no_hooks |= member.no_hooks;
    target.keep_history |= member.keep_history;
    target.keep_on_destroy |= member.keep_on_destroy;
    target.paused |= member.paused;
    target
}
