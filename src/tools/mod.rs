//! Other programs. Nothing outside this module starts a process.

mod guard;
pub mod helm;
pub mod kubectl;
pub mod process;
pub mod scratch;
pub mod signs;

pub use guard::shut_down;
