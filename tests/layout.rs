//! The source keeps to the layout in `docs/architecture.md`.

#![allow(clippy::panic, clippy::unwrap_used)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

struct Source {
    path: String,
    /// This is the folder of `src` that the file is in.
    module: String,
    /// The code has no comment lines or white space, so that a search works across line breaks.
    code: String,
    /// These are the full paths that the code uses, from `crate` on. Tests are left out.
    uses: Vec<Vec<String>>,
    /// These are the names that the file re-exports, each with its origin.
    exports: BTreeMap<String, Vec<String>>,
}

fn sources() -> Vec<Source> {
    let src = Path::new(ROOT).join("src");
    let pattern = format!("{}/*/**/*.rs", glob::Pattern::escape(src.to_str().unwrap()));
    let read = |file: &Path| {
        let path = file.strip_prefix(&src).unwrap().to_str().unwrap();
        let text = fs::read_to_string(file).unwrap();
        let lines = text.lines().filter(|line| !line.trim().starts_with("//"));
        let (uses, exports) = paths_in(&text, &module_path(path));
        Source {
            uses,
            exports,
            path: format!("src/{path}"),
            module: path.split('/').next().unwrap().to_owned(),
            code: lines.flat_map(str::split_whitespace).collect(),
        }
    };
    let files = glob::glob(&pattern).unwrap();
    files.map(|file| read(&file.unwrap())).collect()
}

/// `helm/records/mod.rs` is `helm::records`.
fn module_path(file: &str) -> Vec<String> {
    let file = file.trim_start_matches("src/").trim_end_matches(".rs");
    let parts = file.trim_end_matches("/mod").split('/');
    parts.map(str::to_owned).collect()
}

type Exports = BTreeMap<String, Vec<String>>;

fn paths_in(text: &str, own: &[String]) -> (Vec<Vec<String>>, Exports) {
    let code = text.split("mod tests {").next().unwrap();
    let lines = code.lines().filter(|line| !line.trim().starts_with("//"));
    let code = Vec::from_iter(lines).join("\n");
    let is_path = |c: char| c.is_alphanumeric() || "_:".contains(c);
    let (mut uses, mut exports) = (Vec::new(), Exports::new());
    for statement in code.split(';') {
        // `a::{b, c::{d}}` is `a::b` and `a::c::d`.
        let mut prefixes = vec![String::new()];
        for piece in statement.split_inclusive(|c| !is_path(c)) {
            let word = piece.trim_end_matches(|c| !is_path(c));
            let path = format!("{}{word}", prefixes.last().unwrap());
            if piece.ends_with("::{") {
                prefixes.push(path);
                continue;
            }
            if piece.ends_with('}') && prefixes.len() > 1 {
                prefixes.pop();
            }
            if word.is_empty() || !path.contains("::") {
                continue;
            }
            let mut full = own.to_vec();
            for step in path.split("::") {
                match step {
                    "crate" => full.clear(),
                    "super" => drop(full.pop()),
                    "self" => {}
                    name => full.push(name.to_owned()),
                }
            }
            let statement = statement.trim_start();
            if statement.starts_with("pub") && statement.split(' ').nth(1) == Some("use") {
                exports.insert(full.last().unwrap().clone(), full);
            } else {
                uses.push(full);
            }
        }
    }
    (uses, exports)
}

/// Maps each file or folder to the siblings that it uses. A folder's `mod.rs` counts as one of its
/// files, and a re-exported name counts as a use of its origin.
fn neighbours(sources: &[Source]) -> BTreeMap<String, BTreeSet<String>> {
    let files = BTreeMap::from_iter(sources.iter().map(|one| (module_path(&one.path), one)));
    let file_of = |mut path: Vec<String>| loop {
        let length = (1..=path.len()).rfind(|length| files.contains_key(&path[..*length]))?;
        let origin = path
            .get(length)
            .and_then(|name| files[&path[..length]].exports.get(name));
        match origin {
            Some(origin) if origin[..origin.len() - 1] != path[..length] => path = origin.clone(),
            _ => return Some(path[..length].to_vec()),
        }
    };
    let mut edges = BTreeMap::<String, BTreeSet<String>>::new();
    for (from, source) in files
        .iter()
        .filter(|(from, _)| from.last().unwrap() != "tests")
    {
        for to in source.uses.iter().cloned().filter_map(file_of) {
            let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
            let name = |path: &[String]| match path.get(..=shared) {
                Some(inside) => inside.join("/"),
                None => format!("{}/mod", path.join("/")),
            };
            if *from != to {
                edges.entry(name(from)).or_default().insert(name(&to));
            }
        }
    }
    edges
}

/// Returns the edges that are part of a cycle.
fn cycles(edges: &BTreeMap<String, BTreeSet<String>>) -> Vec<String> {
    let reaches = |start: &String, goal: &String| {
        let (mut seen, mut open) = (BTreeSet::new(), vec![start]);
        while let Some(next) = open.pop() {
            open.extend(
                edges
                    .get(next)
                    .into_iter()
                    .flatten()
                    .filter(|one| seen.insert(*one)),
            );
        }
        seen.contains(goal)
    };
    let all = edges
        .iter()
        .flat_map(|(from, all)| all.iter().map(move |to| (from, to)));
    let closing = all.filter(|(from, to)| reaches(to, from));
    closing
        .map(|(from, to)| format!("{from} -> {to}"))
        .collect()
}

#[test]
fn the_files_of_a_folder_form_no_cycle() {
    let mut edges = neighbours(&sources());
    assert_eq!(cycles(&edges), [""; 0]);

    // `kube/live` imports `Cluster` through `kube/mod`, so this cycle shows that re-exports are
    // followed.
    edges
        .entry("kube/api".into())
        .or_default()
        .insert("kube/live".into());
    assert!(cycles(&edges).contains(&"kube/live -> kube/api".to_owned()));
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

    for Source {
        path, module, code, ..
    } in &sources
    {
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

/// Returns the files of `src/release` that are not tests, and whose path in that folder passes
/// `is_wanted`.
fn of_release(is_wanted: impl Fn(&str) -> bool) -> Vec<Source> {
    let mut sources = sources();
    sources.retain(|source| {
        source
            .path
            .strip_prefix("src/release/")
            .is_some_and(|path| !path.starts_with("simulation/") && is_wanted(path))
    });
    assert!(!sources.is_empty());
    sources
}

#[test]
fn a_release_asks_which_helm_it_has_only_in_the_folder_of_that_helm() {
    for Source { path, code, .. } in
        of_release(|path| !path.starts_with("helm2/") && !path.starts_with("helm3/"))
    {
        for question in [
            "uses_tiller",
            "Generation::",
            ".generation=",
            "Format::Helm2",
            "crate::tiller",
        ] {
            assert!(!code.contains(question), "{path} has {question}");
        }
    }
}

#[test]
fn deciding_and_reporting_do_no_io() {
    const WAYS: [&str; 10] = [
        "Cluster,",
        "Cluster)",
        ".cluster",
        "&Run",
        "Deployer",
        "std::fs",
        "std::env",
        "crate::process",
        "progress::",
        "::now(",
    ];
    for Source { path, code, .. } in of_release(|path| {
        path.starts_with("decide/") || ["report.rs", "secrecy.rs"].contains(&path)
    }) {
        for way in WAYS {
            assert!(!code.contains(way), "{path} has {way}");
        }
    }
}
