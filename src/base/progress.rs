//! Progress lines on stderr. Secrets are hidden in every line before it is printed.

use super::parallel::lock;
use super::secret;
use std::collections::VecDeque;
use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

const LINES_KEPT: usize = 50;

static RECENT: Mutex<VecDeque<String>> = Mutex::new(VecDeque::new());
static DEBUG: AtomicBool = AtomicBool::new(false);

pub fn enable_debug() {
    DEBUG.store(true, Ordering::Relaxed);
}

pub fn say(line: impl AsRef<str>) {
    let mut line = secret::hide(line.as_ref());
    line.push('\n');
    // A failed write is ignored, because the work must finish even if stderr is closed.
    if !cfg!(test) {
        let _ = std::io::stderr().write_all(line.as_bytes());
    }
    let mut recent = lock(&RECENT);
    if recent.len() == LINES_KEPT {
        recent.pop_front();
    }
    recent.push_back(line);
}

/// Returns the last progress lines, for a caller whose stderr the user will not see.
pub fn recent() -> String {
    lock(&RECENT).iter().map(String::as_str).collect()
}

pub fn debug(line: impl FnOnce() -> String) {
    if DEBUG.load(Ordering::Relaxed) {
        say(format!("debug: {}", line()));
    }
}
