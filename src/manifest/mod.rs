//! Kubernetes objects as data. Nothing here does any I/O.

pub(crate) mod adjust;
pub(crate) mod crd_metadata;
pub(crate) mod cursor;
mod document;
pub(crate) mod heritage;
pub(crate) mod hook;
mod id;
pub(crate) mod kinds;
pub(crate) mod managers;
pub mod merge;
pub(crate) mod object;
pub(crate) mod ownership;
pub mod patch;
pub mod removed_apis;
pub(crate) mod scalars;

pub(crate) use crate::values::split_stream as split;
pub use document::{Document, parse};
pub(crate) use document::{label, locate, replace_objects, sections};
pub use id::ObjectId;
pub use object::Object;
