//! Kubernetes objects as data. Nothing here reads or writes anything.

pub mod adjust;
pub mod crd_metadata;
pub mod cursor;
mod document;
pub mod heritage;
pub mod hook;
mod id;
pub mod kinds;
pub mod managers;
pub mod merge;
pub mod object;
pub mod ownership;
pub mod patch;
pub mod removed_apis;
pub mod scalars;

pub use crate::values::split_stream as split;
pub use document::{Document, label, locate, parse, replace_objects, sections};
pub use id::ObjectId;
pub use object::Object;
