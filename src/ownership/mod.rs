//! Who has a release: the marker beside its records, the lease in that marker, the stacks' lists of
//! members, and what follows from these for whoever asks.

mod declarers;
pub mod lease;
pub mod marker;
pub mod patches;
pub mod stack_lists;
pub mod versioned;

pub use declarers::{Ownership, Requester, judge};
