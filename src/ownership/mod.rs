//! Who owns a release: the marker beside its records, the lease in that marker, the stacks' lists
//! of members, and what these allow a requester to do.

mod declarers;
pub(crate) mod lease;
pub mod marker;
pub(crate) mod patches;
pub(crate) mod stack_lists;
pub(crate) mod versioned;

pub(crate) use declarers::{Ownership, Requester, judge};
