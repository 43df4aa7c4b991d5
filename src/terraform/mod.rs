//! The Terraform modules: their files, what they send, what they store for a destroy, and the review of their plans.

pub mod envelope;
mod handoff;
pub mod legacy;
mod marks;
pub mod modules;
mod owner;
pub mod review;
pub mod teardown;
