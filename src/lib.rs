//! Idempotent Tiller and Helm releases for Terraform. `docs/architecture.md` is the map.

#![deny(unsafe_code)]

pub mod base;
pub mod chart;
pub mod cli;
pub mod doctor;

pub mod helm;
pub mod import;
pub mod kube;
pub mod manifest;
pub mod migrate;
pub mod ownership;
pub mod patch;
pub mod plan;
pub mod process;
pub mod protocol;
pub mod release;
pub mod stack;
pub mod terraform;
pub mod tiller;
pub mod values;
