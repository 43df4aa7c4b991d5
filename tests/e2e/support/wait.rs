//! Waiting for a condition, and ports to listen on.

use std::net::TcpListener;
use std::time::{Duration, Instant};

/// Generous, since the machine may be loaded. Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// Waits until `holds`, or fails the test with `what`.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    eventually_some(what, || holds().then_some(()));
}

/// Waits until `look` finds something, and returns that.
#[track_caller]
fn eventually_some<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    let mut pause = Duration::from_millis(20);
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(500));
    }
}

/// A loopback port that nothing listens on. It is below the range that the system hands out,
/// and those of the control planes, so it stays free.
pub fn free_port() -> u16 {
    eventually_some("a free port", || {
        let port = 10_000 + u16::try_from(getrandom::u32().unwrap() % 5_000).unwrap();
        TcpListener::bind(("127.0.0.1", port)).ok().map(|_| port)
    })
}
