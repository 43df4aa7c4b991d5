//! Plain lines on stderr. Everything said here has its secrets hidden first.

use super::secret;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

static DEBUG: AtomicBool = AtomicBool::new(false);

pub fn enable_debug() {
    DEBUG.store(true, Ordering::Relaxed);
}

pub fn say(line: impl AsRef<str>) {
    let mut line = secret::hide(line.as_ref());
    line.push('\n');
    // With stderr closed there is nobody to tell, and the work must still finish.
    let _ = std::io::stderr().write_all(line.as_bytes());
}

pub fn debug(line: impl FnOnce() -> String) {
    if DEBUG.load(Ordering::Relaxed) {
        say(format!("debug: {}", line()));
    }
}
