//! The cluster: how to reach it, and what its objects say.

mod api;
mod backend;
pub mod changes;
pub mod connection;
mod discovery;
pub mod drift;
mod fault;
pub mod live;
pub mod manifest;
pub mod object;
mod openapi;
pub mod ownership;
pub mod readiness;
pub mod removed_apis;
mod resource;
pub mod session;
pub mod tiller;
mod transport;

pub use api::{Cluster, Page, Patch, Query, unless_conflict, unless_forbidden, unless_missing};
pub use backend::Backend;
pub use fault::{ApiError, Fault, without_values};
pub use resource::Resource;
