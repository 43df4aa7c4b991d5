//! Idempotent Tiller and Helm releases for Terraform. `docs/architecture.md` is the map.

pub mod base;
pub mod cluster;
pub mod storage;
pub mod values;
