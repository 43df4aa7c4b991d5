//! Other programs. Nothing outside this module starts a process.

mod command;
mod guard;
pub mod scratch;

pub use command::{Child, Command, Output, Program};
pub use guard::shut_down;
