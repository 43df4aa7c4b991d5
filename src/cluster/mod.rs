//! The cluster: how to reach it, and what its objects say.

mod api;
pub mod changes;
pub mod connection;
pub mod drift;
mod fault;
pub mod live;
pub mod manifest;
pub mod object;
pub mod readiness;
pub mod removed_apis;
mod resource;
pub mod session;
mod transport;

pub use api::{Cluster, Page, Patch, Query, unless_conflict, unless_forbidden, unless_missing};
pub use fault::{ApiError, Fault};
pub use resource::Resource;
