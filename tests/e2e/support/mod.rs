//! What the end-to-end tests stand on. A test begins with a [`Sandbox`]:
//!
//! ```ignore
//! use crate::support::*;
//!
//! let t = Sandbox::new();
//! let request = t.request(Helm::V3, json!({"name": "web", "chart": t.cm_chart()}));
//! assert_eq!(t.run("release", "apply", &request).ok()["action"], "install");
//! t.assert_no_writes(|| t.run("release", "apply", &request).ok());
//! ```
//!
//! | Variable | Effect |
//! |---|---|
//! | `TILLERMAN_TEST_CLUSTER` | the folder of a running, current `scripts/control-plane` to use |
//! | `TILLERMAN_TEST_HELM2` | a folder with Helm 2's `helm` and `tiller` |
//! | `TILLERMAN_TEST_KEEP` | keeps the files of a test that fails |
//!
//! A test that needs Helm 2 has `helm2_live` in its path, and is marked
//! `#[ignore = "needs Helm 2: set TILLERMAN_TEST_HELM2"]`.

mod accounts;
mod audit;
mod by_hand;
mod call;
mod certificates;
mod charts;
mod contract;
mod control_plane;
mod objects;
mod outcome;
mod proxy;
mod registry;
mod repository;
mod sandbox;
mod seeded;
mod server;
mod shortcut;
mod terraform;
mod tether;
mod tiller;
mod tools;
mod wait;

pub use serde_json::{Value, json};

pub use accounts::{Account, rule};
pub use call::{Call, Running};
pub use certificates::{Certificates, KeyPair};
pub use control_plane::ControlPlane;
pub use objects::{Declared, annotated, claim, map, merged, object, pod_spec};
pub use outcome::{Outcome, Reply, assert_hidden};
pub use proxy::Fault;
pub use registry::Registry;
pub use sandbox::{Sandbox, files_under};
pub use seeded::{seeded, setting};
pub use server::{HttpRequest, Server};
pub use terraform::{Flavour, Terraform};
pub use tiller::{Node, Tiller, TillerOptions};
pub use tools::{Helm, Kubernetes, binary, project_path, tool};
pub use wait::{eventually, free_port};
