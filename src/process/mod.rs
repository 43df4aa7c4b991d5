//! Runs other programs. Nothing outside this module starts a process.

mod caller;
mod command;
mod detached;
pub(crate) mod expiry;
mod guard;
pub(crate) mod scratch;

pub(crate) use caller::stop_when_abandoned;
pub use command::Program;
pub(crate) use command::{Child, Command, Output};
pub(crate) use guard::shut_down;
