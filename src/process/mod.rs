//! Other programs. Nothing outside this module starts a process.

mod caller;
mod command;
pub mod expiry;
mod guard;
pub mod scratch;

pub use caller::stop_when_abandoned;
pub use command::{Child, Command, Output, Program};
pub use guard::shut_down;
