//! The Terraform modules: their files, their envelope, the credentials that they hand to a destroy,
//! and the review of their plans.

pub mod handoff;
pub mod legacy;
pub mod modules;
pub mod review;
