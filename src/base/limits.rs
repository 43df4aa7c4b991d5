//! The sizes past which input is refused. Each refusal names its limit.

pub const MIB: usize = 1024 * 1024;

pub const REQUEST_BYTES: usize = 16 * MIB;
/// Helm's own limit, in characters.
pub const RELEASE_NAME: usize = 53;
pub const NESTING: usize = 100;
/// Counted after aliases are expanded.
pub const YAML_NODES: usize = 1_000_000;
/// A release record or a chart, once decompressed.
pub const UNPACKED_BYTES: usize = 256 * MIB;

/// Reads to the end, refusing more than `limit` bytes of `what`.
pub fn read_at_most(
    reader: impl std::io::Read,
    limit: usize,
    what: &str,
) -> anyhow::Result<Vec<u8>> {
    use anyhow::Context;
    use std::io::Read;

    let mut bytes = Vec::new();
    reader
        .take(limit as u64 + 1)
        .read_to_end(&mut bytes)
        .with_context(|| format!("cannot read {what}"))?;
    anyhow::ensure!(
        bytes.len() <= limit,
        "{what} is larger than the limit of {} MiB",
        limit / MIB
    );
    Ok(bytes)
}
