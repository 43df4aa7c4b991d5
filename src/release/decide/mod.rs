//! From facts to a plan. It is pure, makes every choice, and is shared by plan, apply and destroy.

mod apply;
pub mod approval;
mod case;
pub mod crds;
mod deploy;
pub mod drift;
mod hooks;
pub mod notes;
mod pruning;
mod reason;
mod records;
mod refusals;
pub mod remedy;
pub mod removal;
#[cfg(test)]
mod tests;
mod tidy;

pub use apply::{deprecation, plan};
pub use case::{Case, Neighbour, Neighbours, Progress};
pub use deploy::check_namespace;
