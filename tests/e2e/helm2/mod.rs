//! Releases on Helm 2: against the real one where it is at hand, and against its recordings.

mod helm2_live;
mod replayed_calls;
mod replayed_states;
pub mod stand_in;
