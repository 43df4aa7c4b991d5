//! Idempotent Tiller and Helm releases for Terraform. `docs/architecture.md` is the map.

pub mod base;
pub mod chart;
pub mod cli;
pub mod cluster;
pub mod doctor;
pub mod import;
pub mod migrate;
pub mod protocol;
pub mod release;
pub mod stack;
pub mod storage;
pub mod tiller;
pub mod tools;
pub mod values;
