//! An apply gets a release out of every state, on Helm 3 and 4, and loses nothing on the way.

use crate::support::*;

/// Runs each `fn(Helm)` as a test on Helm 3 and as one on Helm 4.
macro_rules! on_helm_3_and_4 {
    ($($test:ident),+ $(,)?) => {
        mod helm3 {
            $(#[test] fn $test() { super::$test(crate::support::Helm::V3) })+
        }
        mod helm4 {
            $(#[test] fn $test() { super::$test(crate::support::Helm::V4) })+
        }
    };
}

mod app;
mod failures;
mod interrupted;
mod model;
mod removal;
mod stuck;

use app::App;
