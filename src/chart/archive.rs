//! Chart archives. They are read in memory, and nothing of one is ever unpacked to disk.

use super::budget::Budget;
use anyhow::{Context, Result, bail, ensure};
use flate2::read::MultiGzDecoder;
use std::collections::BTreeMap;
use std::io::Read;
use tar::EntryType;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const DAMAGED: &str = "the archive is damaged";

/// A chart's files, by their paths in the chart.
pub type ChartFiles = BTreeMap<String, Vec<u8>>;

pub fn read(bytes: &[u8], budget: &mut Budget) -> Result<ChartFiles> {
    ensure!(
        bytes.starts_with(&GZIP_MAGIC),
        "it is not a chart archive, which is a gzipped tar file"
    );
    // The whole stream is limited, because the tar reader loads long names and other headers by
    // itself, whatever their size.
    let allowed = budget.left();
    let mut archive = tar::Archive::new(MultiGzDecoder::new(bytes).take(allowed));
    let files = read_entries(&mut archive, budget);
    let unpacked = allowed - archive.into_inner().limit();
    budget.spend(unpacked.saturating_sub(allowed - budget.left()))?;
    files
}

fn read_entries(archive: &mut tar::Archive<impl Read>, budget: &mut Budget) -> Result<ChartFiles> {
    let mut files = ChartFiles::new();
    for entry in archive.entries().context(DAMAGED)? {
        let mut entry = entry.context(DAMAGED)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).replace('\\', "/");
        ensure!(name.len() <= 4096, "a name in the archive is too long");
        budget.spend_on_entry(&name, entry.size())?;
        match entry.header().entry_type() {
            EntryType::Directory | EntryType::XGlobalHeader => continue,
            EntryType::Regular if name.ends_with('/') => continue,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {}
            // Helm would silently treat a link as an empty file.
            EntryType::Symlink | EntryType::Link => bail!("{name:?} in the archive is a link"),
            _ => bail!("{name:?} in the archive is not a regular file"),
        }
        let path = path_in_chart(&name)?;
        let mut data = Vec::with_capacity(usize::try_from(entry.size())?);
        entry.read_to_end(&mut data).context(DAMAGED)?;
        ensure!(data.len() as u64 == entry.size(), DAMAGED);
        files.insert(path, data);
    }
    Ok(files)
}

/// Returns a file's path without the archive's top folder, whatever that is called.
fn path_in_chart(name: &str) -> Result<String> {
    let parts = name.split('/').skip(1);
    let parts: Vec<&str> = parts.filter(|part| !matches!(*part, "" | ".")).collect();
    let escapes = name.starts_with('/') || name.split('/').any(|part| part == "..");
    ensure!(
        !escapes && !parts.is_empty(),
        "{name:?} in the archive is outside the chart's folder"
    );
    Ok(parts.join("/"))
}
