//! A repository's index. Helm takes seconds to parse a large one, and would do so for each chart,
//! so each pull gets only the entries of its own chart. The index is never parsed into a tree,
//! which would take ten times its size.

use super::version;
use crate::base::error::{failure, refusal};
use crate::base::text;
use crate::values::{self, PathStep};
use anyhow::Result;
use serde::Deserialize;
use serde_json::json;
use std::borrow::Cow;
use std::collections::BTreeMap;

pub enum Index {
    Read(BTreeMap<String, Vec<IndexEntry>>),
    /// Only Helm could parse this index, so each pull gets all of it.
    Whole(Vec<u8>),
}

#[derive(Deserialize)]
struct IndexFile {
    entries: Option<BTreeMap<String, Option<Vec<Option<IndexEntry>>>>>,
}

#[derive(Default, Deserialize)]
pub struct IndexEntry {
    version: Option<String>,
    urls: Option<Vec<String>>,
    digest: Option<String>,
}

/// The part of an index that is about one chart.
pub struct Listing<'a> {
    /// This is an index file for Helm.
    pub text: Cow<'a, [u8]>,
    pub versions: Vec<&'a str>,
}

impl Index {
    /// Returns `None` if the bytes are not an index, or are one that only Helm can parse.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let Ok(IndexFile { entries }) = serde_json::from_slice(bytes) else {
            return Self::scan(&crate::base::text::decode_lossy(bytes));
        };
        let present = |entries: Option<Vec<_>>| entries.into_iter().flatten().flatten().collect();
        let charts = entries?
            .into_iter()
            .map(|(name, entries)| (name, present(entries)));
        Some(Self::Read(charts.collect()))
    }

    fn scan(yaml: &str) -> Option<Self> {
        let mut charts = BTreeMap::<String, BTreeMap<usize, IndexEntry>>::new();
        let mut has_api_version = false;
        values::each_scalar(yaml, |path, text| match path {
            [PathStep::Key(key)] if key == "apiVersion" => has_api_version = true,
            [
                PathStep::Key(key),
                PathStep::Key(name),
                PathStep::Index(at),
                PathStep::Key(field),
                rest @ ..,
            ] if key == "entries" && ["version", "digest", "urls"].contains(&field.as_str()) => {
                let entry = charts
                    .entry(name.clone())
                    .or_default()
                    .entry(*at)
                    .or_default();
                match (field.as_str(), rest) {
                    ("version", []) => entry.version = Some(text.into()),
                    ("digest", []) => entry.digest = Some(text.into()),
                    ("urls", [_]) => entry.urls.get_or_insert_default().push(text.into()),
                    _ => {}
                }
            }
            _ => {}
        })?;
        let charts = charts
            .into_iter()
            .map(|(name, entries)| (name, entries.into_values().collect()));
        has_api_version.then(|| Self::Read(charts.collect()))
    }

    /// Makes an index of one archive, so that Helm can pull a plain URL with a login.
    pub fn of_archive(name: &str, version: &str, url: &str) -> Self {
        let entry = IndexEntry {
            version: Some(version.into()),
            urls: Some(vec![url.into()]),
            digest: None,
        };
        Self::Read(BTreeMap::from([(name.to_owned(), vec![entry])]))
    }

    /// Returns the entries of one chart. If `exact` has build metadata, other builds of that
    /// version are left out, because Helm ignores build metadata and might choose one.
    pub fn listing(&self, name: &str, exact: Option<&str>) -> Result<Listing<'_>> {
        let charts = match self {
            Self::Read(charts) => charts,
            Self::Whole(bytes) => {
                return Ok(Listing {
                    text: bytes.into(),
                    versions: Vec::new(),
                });
            }
        };
        let entries = charts.get(name).ok_or_else(|| {
            let remedy = match text::nearest(name, charts.keys().map(String::as_str)) {
                Some(nearest) => format!("the nearest name in it is {nearest}"),
                None => "it lists no charts at all; check its address".into(),
            };
            failure(format!("the repository has no chart named {name}"), remedy)
        })?;
        let versions = Vec::from_iter(entries.iter().filter_map(|entry| entry.version.as_deref()));
        let build = exact.filter(|exact| exact.contains('+'));
        let fits = |found: &str| build.is_none_or(|build| version::satisfies(found, build));
        if let Some(build) = build.filter(|_| !versions.iter().any(|found| fits(found))) {
            return Err(refusal(
                format!("the repository has no version {build} of {name}"),
                format!("the repository has {}", text::some_of(versions, 8)),
            ));
        }
        let fitting = entries
            .iter()
            .filter(|entry| entry.version.as_deref().is_none_or(fits));
        let listed = fitting.map(|entry| {
            json!({
                "name": name,
                "version": entry.version,
                "urls": entry.urls,
                // The digest is here only so that the text, which is part of a cache key, changes
                // with the archive. It is not in `digest`, where Helm 4 would refuse an unusual
                // one.
                "description": entry.digest,
            })
        });
        let index = json!({"apiVersion": "v1", "entries": {name: listed.collect::<Vec<_>>()}});
        Ok(Listing {
            text: values::to_yaml(&index).into_bytes().into(),
            versions,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(index: &str, exact: Option<&str>) -> Result<String> {
        let index = Index::parse(index.as_bytes()).unwrap();
        Ok(String::from_utf8(index.listing("a", exact)?.text.into())?)
    }

    #[test]
    fn a_listing_changes_only_with_its_own_chart() {
        let yaml = "apiVersion: v1\nentries:\n  a:\n  - {version: 1.0.0, urls: [a.tgz], digest: x1, dependencies: [{version: 2}]}\n  -\n  b:\n";
        let json =
            r#"{"entries": {"a": [{"version": "1.0.0", "urls": ["a.tgz"], "digest": "x1"}]}}"#;
        let listed = |index: &str| listed(index, None).unwrap();
        assert_eq!(listed(yaml), listed(json));
        assert_eq!(
            listed(&format!("\u{feff}{}", yaml.replace('\n', "\r\n"))),
            listed(json)
        );
        assert_ne!(listed(yaml), listed(&yaml.replace("x1", "x2")));
    }

    #[test]
    fn a_build_is_only_itself() {
        let yaml = "apiVersion: v1\nentries: {a: [{version: 1.0.0+aaa}, {version: 1.0.0+bbb}]}";
        assert!(listed(yaml, Some("1.0.0")).unwrap().contains("aaa"));
        assert!(!listed(yaml, Some("v1.0.0+bbb")).unwrap().contains("aaa"));
        assert!(listed(yaml, Some("1.0.0+zzz")).is_err());
    }

    #[test]
    fn what_is_no_plain_index_is_left_to_helm() {
        for text in [
            "a-1.0.0: {url: a.tgz}",
            "<html>",
            "",
            "{}",
            "apiVersion: &v v1\nentries: *v",
        ] {
            assert!(Index::parse(text.as_bytes()).is_none(), "{text}");
        }
    }
}
