//! SHA-256 digests and random identifiers, as hexadecimal text.

use anyhow::{Result, anyhow};
use sha2::{Digest as _, Sha256};

/// A digest of several parts. The length of each part is hashed too, so that `ab, c` and `a, bc`
/// differ.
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

    /// Returns the first 16 digits, which are enough to notice a change and short enough to print.
    pub fn finish_short(&self) -> String {
        self.finish().chars().take(16).collect()
    }
}

/// Returns the digest that `sha256sum` would print.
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
