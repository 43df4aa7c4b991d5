//! `tillerman modules`: writes the modules that are built into the binary.

use crate::base::error::{failure, refusal};
use crate::base::{digest, text};
use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/modules");

const RECEIPT: &str = ".tillerman-modules.json";
const FORMAT: u32 = 1;

type Files = BTreeMap<PathBuf, Vec<u8>>;

/// What an earlier run wrote, and a later one may therefore replace.
#[derive(Default, Deserialize, Serialize)]
struct Receipt {
    format: u32,
    /// From a path to the file's digest.
    files: BTreeMap<PathBuf, String>,
}

/// Returns how many files were written or removed.
pub fn write(folder: &Path) -> Result<usize> {
    let mut files = Files::new();
    collect(&BUILT_IN, &mut files)?;
    write_files(folder, &files)
}

/// Leaves out what `terraform init` may have put in the checkout.
fn collect(folder: &Dir, files: &mut Files) -> Result<()> {
    let is_hidden = |path: &Path| {
        path.file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    for file in folder.files().filter(|file| !is_hidden(file.path())) {
        let (path, content) = as_written(file.path(), file.contents())?;
        files.insert(path, content);
    }
    let mut inner = folder.dirs().filter(|inner| !is_hidden(inner.path()));
    inner.try_for_each(|inner| collect(inner, files))
}

/// `terraform fmt -recursive` would turn `"${x}"` in the legacy modules into `x`, which Terraform 0.11
/// cannot read. It leaves JSON alone, so the files that have such attributes are written as JSON.
fn as_written(path: &Path, content: &[u8]) -> Result<(PathBuf, Vec<u8>)> {
    if !path.starts_with("legacy") || !(path.ends_with("main.tf") || path.ends_with("outputs.tf")) {
        return Ok((path.to_owned(), content.to_owned()));
    }
    let mut json: Value = hcl::from_slice(content)?;
    // Terraform 0.11 takes provisioners only as a list in which each names its type.
    for resource in ["owner", "sync"] {
        let pointer = format!("/resource/null_resource/{resource}/provisioner");
        if let Some(provisioners) = json.pointer_mut(&pointer) {
            let bodies = match provisioners["local-exec"].take() {
                Value::Array(several) => several,
                one => vec![one],
            };
            *provisioners = bodies.iter().map(|it| json!({"local-exec": it})).collect();
        }
    }
    Ok((path.with_extension("tf.json"), format!("{json:#}\n").into()))
}

fn write_files(folder: &Path, files: &Files) -> Result<usize> {
    let earlier = Receipt::read(folder)?;
    let foreign = foreign_paths(folder, files, &earlier)?;
    if !foreign.is_empty() {
        let paths = foreign
            .iter()
            .map(|path| folder.join(path).display().to_string());
        return Err(failure(
            format!(
                "nothing was written, since tillerman did not write these, or they were edited since: {}",
                text::some_of(paths, 10)
            ),
            "move them away, or give the modules a folder of their own",
        ));
    }
    let mut touched = 0;
    for (path, content) in files {
        touched += usize::from(replace(&folder.join(path), content)?);
    }
    // Terraform would read a file that this version no longer has.
    for path in earlier
        .files
        .keys()
        .filter(|path| !files.contains_key(path.as_path()))
    {
        let path = folder.join(path);
        if path.is_file() {
            fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
            touched += 1;
        }
        // This fails, as it should, while the folder holds other files.
        let _ = path.parent().map(fs::remove_dir);
    }
    let digests = files
        .iter()
        .map(|(path, content)| (path.to_path_buf(), fingerprint(content)));
    let receipt = Receipt {
        format: FORMAT,
        files: digests.collect(),
    };
    replace(
        &folder.join(RECEIPT),
        format!("{:#}\n", json!(receipt)).as_bytes(),
    )?;
    Ok(touched)
}

/// What is in the way: links, files that are not as tillerman wrote them, and someone's own module.
fn foreign_paths(folder: &Path, files: &Files, earlier: &Receipt) -> Result<BTreeSet<PathBuf>> {
    let mut foreign = BTreeSet::new();
    for path in files.keys().chain(earlier.files.keys()) {
        let mut parents = path
            .ancestors()
            .skip(1)
            .filter(|parent| !parent.as_os_str().is_empty());
        let is_no_folder = |parent: &&Path| {
            folder
                .join(parent)
                .symlink_metadata()
                .is_ok_and(|found| !found.is_dir())
        };
        if let Some(parent) = parents.find(is_no_folder) {
            foreign.insert(parent.to_owned());
            continue;
        }
        let full = folder.join(path);
        let is_own = match full.symlink_metadata() {
            Err(_) => true,
            Ok(found) if !found.is_file() => false,
            Ok(_) => {
                let found = fingerprint(
                    &fs::read(&full).with_context(|| format!("cannot read {}", full.display()))?,
                );
                earlier.files.get(path) == Some(&found)
                    || files
                        .get(path)
                        .is_some_and(|content| fingerprint(content) == found)
            }
        };
        foreign.extend((!is_own).then(|| path.to_owned()));
    }
    let modules = BTreeSet::from_iter(files.keys().filter_map(|path| path.parent()));
    let is_new = |module: &&Path| {
        !earlier
            .files
            .keys()
            .any(|path| path.parent() == Some(module))
    };
    for module in modules.into_iter().filter(is_new) {
        let entries = fs::read_dir(folder.join(module))
            .into_iter()
            .flatten()
            .flatten();
        let paths = entries.map(|entry| module.join(entry.file_name()));
        foreign.extend(paths.filter(|path| {
            path.extension() == Some("tf".as_ref()) && !files.contains_key(path.as_path())
        }));
    }
    Ok(foreign)
}

/// Git may have changed the line ends.
fn fingerprint(content: &[u8]) -> String {
    digest::sha256(Vec::from_iter(
        content.iter().copied().filter(|byte| *byte != b'\r'),
    ))
}

/// All at once, so that an interrupted run leaves only files that the next one knows.
fn replace(path: &Path, content: &[u8]) -> Result<bool> {
    if fs::read(path).is_ok_and(|found| found == content) {
        return Ok(false);
    }
    let write = || -> std::io::Result<()> {
        let parent = path.parent().unwrap_or(path);
        fs::create_dir_all(parent)?;
        let mut file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(parent)?;
        file.write_all(content)?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))?;
    Ok(true)
}

impl Receipt {
    fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(RECEIPT);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            Err(error) if error.kind() == ErrorKind::NotADirectory => {
                return Err(refusal(
                    format!("{} is not a folder", folder.display()),
                    "name a folder, or one to create",
                ));
            }
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let stays_inside = |path: &PathBuf| {
            path.components()
                .all(|part| matches!(part, Component::Normal(_)))
        };
        let receipt = text::decode(&bytes)
            .ok()
            .and_then(|text| serde_json::from_str::<Self>(&text).ok());
        let receipt = receipt
            .filter(|receipt| receipt.format == FORMAT && receipt.files.keys().all(stays_inside));
        receipt.ok_or_else(|| {
            failure(
                format!(
                    "{} is damaged, or was written by a newer tillerman",
                    path.display()
                ),
                "install a newer tillerman, or write the modules to another folder",
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(folder: &Path, files: &[(&str, &str)]) -> Result<usize> {
        let files = files
            .iter()
            .map(|(path, text)| (PathBuf::from(path), text.as_bytes().to_vec()));
        write_files(folder, &files.collect())
    }

    #[test]
    fn every_module_is_written_once() {
        let folder = tempfile::tempdir().unwrap();
        assert!(write(folder.path()).unwrap() > 20);
        assert_eq!(write(folder.path()).unwrap(), 0);
        let written = fs::read(folder.path().join("release/run.sh")).unwrap();
        assert_eq!(written, include_bytes!("../../modules/release/run.sh"));
    }

    #[test]
    fn every_link_in_a_readme_leads_to_a_file_that_was_written() {
        let folder = tempfile::tempdir().unwrap();
        write(folder.path()).unwrap();
        let mut links = 0;
        for module in BUILT_IN
            .dirs()
            .map(|module| folder.path().join(module.path()))
        {
            let readme = fs::read_to_string(module.join("README.md")).unwrap();
            for rest in readme.split("](").skip(1) {
                let target = rest.split([')', '#']).next().unwrap();
                assert!(module.join(target).exists(), "{module:?}: {target}");
                links += 1;
            }
        }
        assert!(links > 0);
    }

    #[test]
    fn an_upgrade_replaces_and_removes_only_its_own() {
        let folder = tempfile::tempdir().unwrap();
        let at = |path| folder.path().join(path);
        version(folder.path(), &[("a/main.tf", "1\n"), ("a/old.tf", "1\n")]).unwrap();
        fs::write(at("a/main.tf"), "1\r\n").unwrap();
        fs::write(at("a/mine.tf"), "mine").unwrap();
        assert_eq!(version(folder.path(), &[("a/main.tf", "2\n")]).unwrap(), 2);
        assert!(at("a/mine.tf").exists() && !at("a/old.tf").exists());
    }

    #[test]
    fn an_edit_a_link_or_another_module_stops_it_before_any_write() {
        let obstacles: [fn(&Path); 4] = [
            |folder| fs::write(folder.join("a/main.tf"), "edited").unwrap(),
            |folder| std::os::unix::fs::symlink("a", folder.join("b")).unwrap(),
            |folder| replace(&folder.join("b/theirs.tf"), b"").map(drop).unwrap(),
            |folder| {
                fs::write(
                    folder.join(RECEIPT),
                    r#"{"format": 1, "files": {"../x": ""}}"#,
                )
                .unwrap()
            },
        ];
        for obstacle in obstacles {
            let folder = tempfile::tempdir().unwrap();
            version(folder.path(), &[("a/main.tf", "1")]).unwrap();
            obstacle(folder.path());
            let next = [("0/main.tf", "2"), ("a/main.tf", "2"), ("b/main.tf", "2")];
            assert!(version(folder.path(), &next).is_err());
            assert!(!folder.path().join("0").exists());
        }
    }
}
