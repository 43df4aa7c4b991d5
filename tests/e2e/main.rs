//! End-to-end tests: the real binary and the real tools, against a real API server.
//! `support` says how to write one.

// A panic is how a test fails, in its helper functions too.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod charts;
mod connection;
mod contract;
mod converge;
mod doctor;
mod drift;
mod harness;
mod helm2;
mod import;
mod migrate;
mod patch;
mod protocol;
mod recovery;
mod release;
mod road;
mod secrets;
mod sharing;
mod stack;
mod support;
mod terraform;
mod tiller;
mod values;
