//! Chart archives. They are read in memory, and nothing of one is ever unpacked to disk.

use super::budget::Budget;
use super::contents::{Contents, Files, without_mark};
use anyhow::{Context, Result, bail, ensure};
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use std::io::{Read, Write};
use tar::EntryType;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const DAMAGED: &str = "the archive is damaged";

pub fn read(bytes: &[u8], budget: &mut Budget) -> Result<Files> {
    ensure!(
        bytes.starts_with(&GZIP_MAGIC),
        "it is not a chart archive, which is a gzipped tar file"
    );
    // The tar reader takes in long names and other headers by itself, at any size.
    let allowed = budget.left();
    let mut archive = tar::Archive::new(MultiGzDecoder::new(bytes).take(allowed));
    let files = read_entries(&mut archive, budget);
    let unpacked = allowed - archive.into_inner().limit();
    budget.spend(unpacked.saturating_sub(allowed - budget.left()))?;
    files
}

fn read_entries(archive: &mut tar::Archive<impl Read>, budget: &mut Budget) -> Result<Files> {
    let mut files = Files::new();
    for entry in archive.entries().context(DAMAGED)? {
        let mut entry = entry.context(DAMAGED)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).replace('\\', "/");
        ensure!(name.len() <= 4096, "a name in the archive is too long");
        budget.spend_on_entry(&name, entry.size())?;
        match entry.header().entry_type() {
            EntryType::Directory | EntryType::XGlobalHeader => continue,
            EntryType::Regular if name.ends_with('/') => continue,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {}
            // Helm would quietly take it for an empty file.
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

/// Drops the top folder, whatever it is called.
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

/// An archive without compression, which Helm loads with one read and no `.helmignore`.
pub fn write(contents: &Contents, out: impl Write) -> Result<()> {
    let mut builder = tar::Builder::new(GzEncoder::new(out, Compression::none()));
    append(&mut builder, "chart", contents)?;
    builder.into_inner()?.finish()?.flush()?;
    Ok(())
}

fn append(builder: &mut tar::Builder<impl Write>, folder: &str, chart: &Contents) -> Result<()> {
    for (path, data) in &chart.files {
        // Helm 2 would render a template's byte-order mark into the name of its first key.
        let is_template = path.starts_with("templates/");
        let data = if is_template {
            without_mark(data)
        } else {
            data
        };
        let mut header = tar::Header::new_gnu();
        header.set_size(data.len() as u64);
        header.set_mode(0o644);
        builder.append_data(&mut header, format!("{folder}/{path}"), data)?;
    }
    for (number, subchart) in (1..).zip(&chart.subcharts) {
        // Two subcharts may have the same name.
        let folder = format!("{folder}/charts/{number}-{}", subchart.metadata.name);
        append(builder, &folder, subchart)?;
    }
    Ok(())
}
