//! What reading one chart may cost, subcharts included.

use crate::base::limits::{MIB, NESTING, UNPACKED_BYTES};
use anyhow::{Result, ensure};

/// An entry costs at least its tar header, so that countless empty ones reach the limit too.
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

    /// Pays for a file or folder before it is read.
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
