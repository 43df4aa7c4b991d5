//! What every other module builds on: errors, secrets, progress, time and limits.

pub(crate) mod deadline;
pub mod digest;
pub mod error;
pub(crate) mod folders;
mod fragments;
pub mod limits;
pub(crate) mod parallel;
pub(crate) mod phrases;
pub(crate) mod progress;
pub mod secret;
pub mod text;
