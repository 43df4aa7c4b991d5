//! The API server: how to reach it, read from it and write to it.

mod api;
mod backend;
pub mod connection;
mod discovery;
mod fault;
pub mod kubectl;
pub mod live;
pub mod readiness;
mod resource;
pub mod session;
mod transport;

pub use api::{Cluster, Page, Patch, Query, unless_conflict, unless_forbidden, unless_missing};
pub use backend::Backend;
pub use discovery::Capabilities;
pub use fault::{ApiError, Fault, without_values};
pub use resource::Resource;
