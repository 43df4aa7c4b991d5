//! Live drift: where a release's objects differ from its stored manifest, and the way back.

mod check;
mod ignore;
mod managers;
mod model;
mod repair;
mod restore;
mod stale;
#[cfg(test)]
mod tests;

pub use check::{Known, check, defines, note_writers};
pub use ignore::Ignore;
pub use model::{Drift, Field, Report, Subject, Writer};
pub use repair::{Style, repair};
pub use stale::{has_excluded_default, patched_by_hand, without_stale_fields};
