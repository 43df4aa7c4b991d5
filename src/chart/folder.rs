//! Reads the files that Helm would pack from a chart's folder.

use super::archive::ChartFiles;
use super::budget::Budget;
use super::ignore::HelmIgnore;
use crate::base::error::{Advice, failure};
use crate::base::limits::{UNPACKED_BYTES, read_at_most};
use crate::base::text;
use anyhow::{Context, Result, bail, ensure};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const IGNORE_FILE: &str = ".helmignore";

pub fn read(root: &Path, budget: &mut Budget) -> Result<ChartFiles> {
    // This is checked first, so that a wrong path does not make tillerman read a whole disk.
    if !root.join("Chart.yaml").exists() {
        return Err(failure(
            "the folder has no Chart.yaml",
            "name the folder that holds the chart's Chart.yaml",
        ));
    }
    let mut walk = FolderWalk {
        ignore: ignore_rules(root).with_context(|| format!("cannot use {IGNORE_FILE}"))?,
        budget,
        ancestors: Vec::new(),
        files: ChartFiles::new(),
    };
    walk.folder(root, "", &fs::metadata(root)?)?;
    Ok(walk.files)
}

/// Reads a regular file. A pipe or a device is refused, since it might never end.
pub fn read_file(path: &Path) -> Result<Vec<u8>> {
    let name = path.display().to_string();
    let unreadable = || format!("cannot read {name}");
    let kind = fs::metadata(path).with_context(unreadable)?;
    ensure!(kind.is_file(), "{name} is not a regular file");
    let file = fs::File::open(path).with_context(unreadable)?;
    read_at_most(file, UNPACKED_BYTES, &name)
}

fn ignore_rules(root: &Path) -> Result<HelmIgnore> {
    let path = root.join(IGNORE_FILE);
    if !path.exists() {
        return HelmIgnore::parse("");
    }
    let bytes = read_file(&path)?;
    // Invalid text is tolerated, because Helm accepts a comment in another encoding.
    HelmIgnore::parse(&text::decode_lossy(&bytes))
}

struct FolderWalk<'a> {
    ignore: HelmIgnore,
    budget: &'a mut Budget,
    /// The device and inode of each folder that is being read.
    ancestors: Vec<(u64, u64)>,
    files: ChartFiles,
}

impl FolderWalk<'_> {
    fn folder(&mut self, path: &Path, prefix: &str, kind: &fs::Metadata) -> Result<()> {
        let id = (kind.dev(), kind.ino());
        if self.ancestors.contains(&id) {
            return Err(failure(
                format!("{prefix} is a link to a folder that holds it"),
                removal_hint(),
            ));
        }
        self.ancestors.push(id);
        let unreadable = || format!("cannot read {}", path.display());
        for entry in fs::read_dir(path).with_context(unreadable)? {
            let entry = entry.with_context(unreadable)?;
            let name = format!("{prefix}{}", entry.file_name().display());
            self.entry(&entry.path(), name)?;
        }
        self.ancestors.pop();
        Ok(())
    }

    /// Reads a file or folder. Like Helm, it follows links wherever they lead.
    fn entry(&mut self, path: &Path, name: String) -> Result<()> {
        let kind = fs::metadata(path);
        let is_folder = kind.as_ref().is_ok_and(fs::Metadata::is_dir);
        if self.ignore.covers(&name, is_folder) {
            return Ok(());
        }
        let kind = kind
            .with_context(|| format!("cannot read {name}"))
            .hint(removal_hint())?;
        if name.contains('\\') {
            bail!("the name of {name} has a backslash, which Helm cannot pack");
        }
        if is_folder {
            self.budget.spend_on_entry(&name, 0)?;
            return self.folder(path, &format!("{name}/"), &kind);
        }
        self.budget.spend_on_entry(&name, kind.len())?;
        self.files.insert(name, read_file(path)?);
        Ok(())
    }
}

fn removal_hint() -> String {
    format!("remove it, or list it in {IGNORE_FILE}")
}
