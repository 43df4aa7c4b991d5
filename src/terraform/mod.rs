//! All that is particular to being called by Terraform.

pub mod handoff;
