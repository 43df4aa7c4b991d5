//! The size limits on input. An error about one of them names the limit.

pub const MIB: usize = 1024 * 1024;

pub const REQUEST_BYTES: usize = 16 * MIB;
/// Helm allows this many characters in a release's name.
pub const RELEASE_NAME: usize = 53;
pub const NESTING: usize = 100;
/// Nodes are counted after aliases are expanded.
pub const YAML_NODES: usize = 1_000_000;
/// This limits a release record or a chart after it is decompressed.
pub const UNPACKED_BYTES: usize = 256 * MIB;

/// Reads to the end, and fails if there are more than `limit` bytes. `what` names the input in
/// errors.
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
