//! What goes in and what comes out: requests, their schemas, and flat answers.

mod answer;

mod coerce;
mod common;
pub mod defaults;
pub mod request;
mod scalars;
mod secrets;
pub mod state;
mod validate;

pub use answer::{Action, Answer, Verb};
pub use common::{Common, ExecPlugin, IfUnreachable, Kubernetes, Origin};
pub use scalars::{Seconds, check_name, check_namespace, either};
