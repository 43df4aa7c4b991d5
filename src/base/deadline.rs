//! Deadlines and interrupts. Every wait ends at its deadline, or when the user interrupts it.

use super::progress;
use anyhow::{Result, bail};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Makes INT, TERM and HUP end all waits with an error, so that the run can clean up. A second
/// signal ends the process.
pub fn catch_interrupts() -> Result<()> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register_conditional_shutdown(signal, 1, Arc::clone(&INTERRUPTED))?;
        signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED))?;
    }
    Ok(())
}

pub fn interrupt() {
    INTERRUPTED.store(true, Ordering::Relaxed);
}

pub fn interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

pub fn check_interrupt() -> Result<()> {
    if interrupted() {
        bail!("interrupted");
    }
    Ok(())
}

#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    start: Instant,
    length: Duration,
}

impl Deadline {
    pub fn after(length: Duration) -> Self {
        Self {
            start: Instant::now(),
            length,
        }
    }

    /// Returns a deadline with the same start that is no shorter than `length`.
    pub fn at_least(self, length: Duration) -> Self {
        Self {
            length: self.length.max(length),
            ..self
        }
    }

    pub fn length(self) -> Duration {
        self.length
    }

    pub fn elapsed(self) -> Duration {
        self.start.elapsed()
    }

    pub fn remaining(self) -> Duration {
        self.length.saturating_sub(self.elapsed())
    }

    pub fn passed(self) -> bool {
        self.remaining().is_zero()
    }

    /// Sleeps for `pause`, or until the deadline if that is sooner.
    pub fn sleep(self, pause: Duration) -> Result<()> {
        let nap = Self::after(pause.min(self.remaining()));
        while !nap.passed() {
            check_interrupt()?;
            std::thread::sleep(nap.remaining().min(Duration::from_millis(50)));
        }
        check_interrupt()
    }

    /// Calls `look` until it is ready, and reports meanwhile what it waits for. At the deadline it
    /// returns the last `Waiting`, so that the caller can word the error.
    pub fn poll<T>(self, mut look: impl FnMut() -> Result<Poll<T>>) -> Result<Poll<T>> {
        let mut pause = Duration::from_millis(50);
        let mut reporter = WaitReporter::new(self);
        loop {
            match look()? {
                Poll::Waiting(what) if !self.passed() => reporter.waiting_for(&what),
                last => return Ok(last),
            }
            self.sleep(pause)?;
            pause = (pause * 2).min(Duration::from_secs(1));
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Poll<T> {
    Ready(T),
    /// The text completes the sentence "waiting for …".
    Waiting(String),
}

/// Prints what a wait is for whenever that changes, and otherwise every ten seconds.
pub struct WaitReporter {
    deadline: Deadline,
    last: Option<(String, Instant)>,
}

impl WaitReporter {
    pub fn new(deadline: Deadline) -> Self {
        Self {
            deadline,
            last: None,
        }
    }

    pub fn waiting_for(&mut self, what: &str) {
        let fresh = |(said, at): &(String, Instant)| said == what && at.elapsed().as_secs() < 10;
        if !self.last.as_ref().is_some_and(fresh) {
            progress::say(format!(
                "waiting for {what} ({}s of {}s)",
                self.deadline.elapsed().as_secs(),
                self.deadline.length().as_secs()
            ));
            self.last = Some((what.to_owned(), Instant::now()));
        }
    }
}
