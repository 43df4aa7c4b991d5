//! The source keeps to the layout in `docs/architecture.md`.

#![allow(clippy::panic, clippy::unwrap_used)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

struct Source {
    path: String,
    /// The folder in `src` that it is in.
    module: String,
    /// Without comment lines and white space, so that line breaks hide nothing.
    code: String,
}

fn sources() -> Vec<Source> {
    let src = Path::new(ROOT).join("src");
    let pattern = format!("{}/*/**/*.rs", glob::Pattern::escape(src.to_str().unwrap()));
    let read = |file: &Path| {
        let path = file.strip_prefix(&src).unwrap().to_str().unwrap();
        let text = fs::read_to_string(file).unwrap();
        let lines = text.lines().filter(|line| !line.trim().starts_with("//"));
        Source {
            path: format!("src/{path}"),
            module: path.split('/').next().unwrap().to_owned(),
            code: lines.flat_map(str::split_whitespace).collect(),
        }
    };
    let files = glob::glob(&pattern).unwrap();
    files.map(|file| read(&file.unwrap())).collect()
}

/// The row of each module in the table under "Layout".
fn rows() -> BTreeMap<String, usize> {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/architecture.md")).unwrap();
    let (_, layout) = page.split_once("## Layout").unwrap();
    let section = layout.lines().take_while(|line| !line.starts_with('#'));
    let mut rows = BTreeMap::new();
    for (row, line) in section.filter(|line| line.starts_with("| `")).enumerate() {
        for name in line.split('|').nth(1).unwrap().split(',') {
            rows.insert(name.trim_matches([' ', '`']).to_owned(), row);
        }
    }
    rows
}

#[test]
fn a_module_uses_only_those_above_it() {
    let (rows, sources) = (rows(), sources());
    let modules = BTreeSet::from_iter(sources.iter().map(|source| &source.module));
    assert_eq!(modules, rows.keys().collect());

    for Source { path, module, code } in &sources {
        for rest in code.split("crate::").skip(1) {
            let used = rest.split(|c: char| !c.is_alphanumeric()).next().unwrap();
            let Some(row) = rows.get(used) else {
                panic!("{path}: name one module after each `crate::`");
            };
            assert!(used == module || *row < rows[module], "{path} uses {used}");
        }
    }
}

#[test]
fn only_process_starts_a_process() {
    const WAYS: [&str; 7] = [
        "std::process::Command",
        "std::process::{",
        "Command::new(",
        "duct::",
        "libc::fork",
        "libc::exec",
        "libc::posix_spawn",
    ];
    let mut starters = sources();
    starters.retain(|source| WAYS.iter().any(|way| source.code.contains(way)));
    assert!(
        !starters.is_empty(),
        "the ways to start one are out of date"
    );
    for Source { path, module, .. } in starters {
        assert_eq!(module, "process", "{path} starts a process");
    }
}
