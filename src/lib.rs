//! Idempotent Tiller and Helm releases for Terraform. `docs/architecture.md` is the map.
//!
//! The library is not an API. What is public here is public only for `main.rs`, `tests/` and `fuzz/`.

#![deny(unsafe_code)]

pub mod base;
pub mod chart;
pub mod cli;
pub mod doctor;
pub mod helm;
pub(crate) mod import;
pub(crate) mod kube;
pub mod manifest;
pub mod migrate;
pub mod ownership;
pub(crate) mod patch;
pub(crate) mod plan;
pub mod process;
pub mod protocol;
pub mod release;
pub mod stack;
pub mod terraform;
pub mod tiller;
pub mod values;
