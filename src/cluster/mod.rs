//! The cluster: the connection to it, and the objects in it.

pub mod manifest;
pub mod removed_apis;
