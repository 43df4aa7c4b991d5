//! What every other module stands on: errors, secrets, progress, time and limits.

pub mod deadline;
pub mod digest;
pub mod error;
pub mod folders;
mod fragments;
pub mod limits;
pub mod parallel;
pub mod phrases;
pub mod progress;
pub mod secret;
pub mod text;
