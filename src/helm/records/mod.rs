//! Helm's release records, in Helm 2's format and in that of Helm 3 and 4.

mod changes;
mod codec;
mod convert;
mod envelope;
mod format;
mod helm2;
mod helm3;
mod hook;

mod record;
mod status;
pub mod store;

mod wire;

pub use crate::kube::Driver;
pub use changes::Edit;
pub use codec::{decode, edit, to_helm3};
pub use format::Format;
pub use hook::{DeletePolicy, Hook, HookEvent, HookPhase, HookRun};
pub use record::{Record, StoredChart};
pub use status::Status;
