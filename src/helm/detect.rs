//! Detects the version of a Helm program.

use super::{Generation, Helm};
use crate::base::digest::Digest;
use crate::base::error::failure;
use crate::base::{folders, limits};
use crate::process::Program;
use anyhow::Result;
use semver::Version;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

const SUPPORTED: &str = "use Helm 2.11 to 2.17, Helm 3.9 or later, or Helm 4";

impl Helm {
    /// Finds the program that the request's `helm` gives, and learns its version.
    pub fn find(given: Option<&str>) -> Result<Self> {
        identify(Program::find("helm", given)?)
    }
}

fn identify(program: Program) -> Result<Helm> {
    let note = note_path(program.path());
    let remembered = note
        .as_ref()
        .and_then(|path| parse(&std::fs::read_to_string(path).ok()?));
    let version = match remembered {
        Some(version) => version,
        None => {
            let version = ask(&program)?;
            note.and_then(|path| remember(&path, &version));
            version
        }
    };
    let generation = match (version.major, version.minor) {
        (2, 11..) => Generation::Two,
        (3, 9..) => Generation::Three,
        (4, _) => Generation::Four,
        _ => {
            return Err(failure(
                format!("Helm {version} is not supported"),
                SUPPORTED,
            ));
        }
    };
    Ok(Helm {
        program,
        version,
        generation,
    })
}

fn ask(program: &Program) -> Result<Version> {
    // Without --client Helm 2 dials Tiller; Helm 4 no longer knows the flag.
    for arguments in [
        &["version", "--short", "--client"][..],
        &["version", "--short"],
    ] {
        let output = super::isolated(program)
            .args(arguments)
            .run(Duration::from_secs(60))?;
        if let Some(version) = parse(&output.stdout).filter(|_| output.success) {
            return Ok(version);
        }
    }
    Err(failure(
        format!(
            "{} does not answer `version --short` as Helm does",
            program.path().display()
        ),
        SUPPORTED,
    ))
}

/// Reads `v3.19.0+g3d8990f`, `Client: v2.17.0+ga690bad`, and the `v3.9+unreleased` of a source build.
pub(super) fn parse(text: &str) -> Option<Version> {
    text.split_whitespace().find_map(|word| {
        let numbers = word.strip_prefix('v')?.split(['+', '-']).next()?;
        Version::parse(numbers)
            .or_else(|_| Version::parse(&format!("{numbers}.0")))
            .ok()
    })
}

/// Returns the cache file for this binary's version. A version manager's shim is not cached, since
/// it stays the same while the Helm behind it changes. A shim is recognised by its name or its
/// small size.
fn note_path(program: &Path) -> Option<PathBuf> {
    let real = program.canonicalize().ok()?;
    let file = real.metadata().ok()?;
    let named_helm = real.file_name()?.to_str()?.starts_with("helm");
    if !named_helm || file.len() < 20 * limits::MIB as u64 {
        return None;
    }
    let mut identity = Digest::default();
    identity
        .add(real.as_os_str().as_encoded_bytes())
        .add(file.len().to_be_bytes())
        .add(file.ino().to_be_bytes());
    for time in [file.mtime(), file.mtime_nsec()] {
        identity.add(time.to_be_bytes());
    }
    Some(
        folders::cache()?
            .join("helm-versions-1")
            .join(identity.finish()),
    )
}

fn remember(path: &Path, version: &Version) -> Option<()> {
    let folder = path.parent()?;
    std::fs::create_dir_all(folder).ok()?;
    let mut file = tempfile::NamedTempFile::new_in(folder).ok()?;
    write!(file, "v{version}").ok()?;
    file.persist(path).ok().map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_version_is_read() {
        for (text, version) in [
            ("v3.19.0+g3d8990f\n", "3.19.0"),
            ("Client: v2.17.0+ga690bad", "2.17.0"),
            ("v3.9+unreleased", "3.9.0"),
            ("v4.0.0-rc.1", "4.0.0"),
        ] {
            assert_eq!(parse(text).unwrap().to_string(), version);
        }
        assert_eq!(parse("version one"), None);
    }
}
