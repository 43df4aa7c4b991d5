//! Idempotent Tiller and Helm releases for Terraform. `docs/architecture.md` is the map.

pub mod base;
pub mod values;
