//! tillerman's JSON protocol: requests, their schemas, and results.

mod answer;

mod coerce;
mod common;
pub(crate) mod defaults;
pub mod request;
mod scalars;
mod secrets;
pub(crate) mod state;
mod validate;

pub(crate) use answer::{Action, Answer, Verb};
pub(crate) use common::{Common, ExecPlugin, Kubernetes, Origin};
pub(crate) use scalars::{Seconds, check_name, check_namespace, either};
