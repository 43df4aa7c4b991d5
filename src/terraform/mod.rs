//! The Terraform modules: their files, what they send, what they store for a destroy, and the review of their plans.

pub(crate) mod envelope;
mod handoff;
pub mod legacy;
mod marks;
pub(crate) mod modules;
mod owner;
pub(crate) mod review;
pub mod teardown;
