//! The API server: how to reach it, read from it and write to it.

mod ambient;
mod api;
mod approval;
pub mod conditions;
pub mod connection;
mod discovery;
mod driver;
mod fault;
mod identity;
mod kubeconfig;
pub mod kubectl;
pub mod live;
pub mod readiness;
mod reference;
mod resource;
pub mod session;
mod sharing;
mod transport;

pub use api::{Capabilities, Cluster, Page, PatchMethod, Query};
pub use approval::{Approval, settled_token, stale};
pub use driver::Driver;
pub use fault::{
    ApiError, Fault, unless_conflict, unless_forbidden, unless_missing, without_values,
};
pub use identity::ClusterId;
pub use reference::{KindName, Reference, check_object_name};
pub use resource::Resource;
pub use transport::AT_ONCE;
