//! Kubernetes objects as data. Nothing here reads or writes anything.

pub mod adjust;
pub mod compare;
pub mod diff;
mod document;
pub mod heritage;
pub mod hook;
pub mod lists;
pub mod object;
pub mod outline;
pub mod ownership;
pub mod patch;
pub mod removed_apis;
mod scalars;
pub mod trail;

pub use document::{Document, ObjectId, label, locate, parse, sections};
pub use object::Object;
