//! The way off Tiller: Helm 2's release records become those of Helm 3 and 4.

#[allow(dead_code)]
mod spec;

pub use spec::Request;
