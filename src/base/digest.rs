//! SHA-256 digests and random identifiers, as hexadecimal text.

use anyhow::{Result, anyhow};
use sha2::{Digest as _, Sha256};

/// A digest of several parts. Each carries its length, so that moving a boundary changes it.
#[derive(Default)]
pub struct Digest(Sha256);

impl Digest {
    pub fn add(&mut self, part: impl AsRef<[u8]>) -> &mut Self {
        let part = part.as_ref();
        self.0.update((part.len() as u64).to_be_bytes());
        self.0.update(part);
        self
    }

    pub fn finish(&self) -> String {
        hex(&self.0.clone().finalize())
    }

    /// Its first 16 digits: enough to tell a change, and short enough to show.
    pub fn finish_short(&self) -> String {
        self.finish().chars().take(16).collect()
    }
}

/// What `sha256sum` prints.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex(&Sha256::digest(bytes))
}

pub fn random_id() -> Result<String> {
    let mut bytes = [0; 8];
    getrandom::fill(&mut bytes).map_err(|error| anyhow!("no source of randomness: {error}"))?;
    Ok(hex(&bytes))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
