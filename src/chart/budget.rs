//! Limits the unpacked size of one chart, subcharts included.

use crate::base::limits::{MIB, NESTING, UNPACKED_BYTES};
use anyhow::{Result, ensure};

/// Each entry counts at least as much as its tar header, so that a huge number of empty files
/// reaches the limit too.
const ENTRY_BYTES: u64 = 512;

pub struct Budget {
    left: u64,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            left: UNPACKED_BYTES as u64,
        }
    }
}

impl Budget {
    pub fn left(&self) -> u64 {
        self.left
    }

    /// Counts a file or folder against the limit. Call it before reading the entry.
    pub fn spend_on_entry(&mut self, path: &str, size: u64) -> Result<()> {
        check_depth(path.matches('/').count())?;
        self.spend(size.saturating_add(ENTRY_BYTES + path.len() as u64))
    }

    pub fn spend(&mut self, bytes: u64) -> Result<()> {
        ensure!(
            bytes < self.left,
            "unpacked, it is larger than the limit of {} MiB",
            UNPACKED_BYTES / MIB
        );
        self.left -= bytes;
        Ok(())
    }
}

pub fn check_depth(depth: usize) -> Result<()> {
    ensure!(
        depth <= NESTING,
        "it is nested deeper than the limit of {NESTING}"
    );
    Ok(())
}
