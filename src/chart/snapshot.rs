//! The copy of a chart that Helm is given.

use super::archive::ChartFiles;
use super::contents::{Contents, without_bom};
use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use std::io::Write;

/// Writes an uncompressed archive, which Helm loads in one read and without applying `.helmignore`
/// again.
pub fn write(contents: &Contents, added: &ChartFiles, out: impl Write) -> Result<()> {
    let mut builder = tar::Builder::new(GzEncoder::new(out, Compression::none()));
    append(&mut builder, "chart", contents, added)?;
    builder.into_inner()?.finish()?.flush()?;
    Ok(())
}

fn append(
    builder: &mut tar::Builder<impl Write>,
    folder: &str,
    chart: &Contents,
    added: &ChartFiles,
) -> Result<()> {
    for (path, data) in chart.files.iter().chain(added) {
        // Helm 2 would render a template's byte-order mark into the name of its first key.
        let is_template = path.starts_with("templates/");
        let data = if is_template { without_bom(data) } else { data };
        let mut header = tar::Header::new_gnu();
        header.set_size(data.len() as u64);
        header.set_mode(0o644);
        builder.append_data(&mut header, format!("{folder}/{path}"), data)?;
    }
    for (number, subchart) in (1..).zip(&chart.subcharts) {
        // The folders are numbered, because two subcharts may have the same name.
        let folder = format!("{folder}/charts/{number}-{}", subchart.metadata.name);
        append(builder, &folder, subchart, &ChartFiles::new())?;
    }
    Ok(())
}
