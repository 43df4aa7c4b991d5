//! A repository's index. Helm takes seconds to parse a large one, and would do so for each
//! chart. So each pull is handed only the entries of its own chart.

use crate::base::error::failure;
use crate::base::text;
use crate::values;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::borrow::Cow;
use std::collections::BTreeMap;

pub enum Index {
    Read(BTreeMap<String, Vec<Entry>>),
    /// Helm took it and we could not, so Helm gets all of it.
    Whole(Vec<u8>),
}

#[derive(Deserialize)]
struct File {
    entries: Option<BTreeMap<String, Option<Vec<Option<Entry>>>>>,
}

#[derive(Deserialize, Serialize)]
pub struct Entry {
    version: Option<String>,
    urls: Option<Vec<String>>,
    digest: Option<String>,
}

/// The part of an index that is about one chart.
pub struct Listing<'a> {
    /// An index for Helm.
    pub text: Cow<'a, [u8]>,
    pub versions: Vec<&'a str>,
}

impl Index {
    pub fn parse(bytes: Vec<u8>) -> Self {
        let file =
            serde_json::from_slice::<File>(&bytes).or_else(|_| serde_yaml::from_slice(&bytes));
        let Ok(File {
            entries: Some(charts),
        }) = file
        else {
            return Self::Whole(bytes);
        };
        let present = |entries: Option<Vec<_>>| entries.into_iter().flatten().flatten().collect();
        let charts = charts
            .into_iter()
            .map(|(name, entries)| (name, present(entries)));
        Self::Read(charts.collect())
    }

    /// An index of one archive, which lets a plain URL be pulled with a login.
    pub fn of_archive(name: &str, url: String) -> Self {
        let entry = Entry {
            version: Some("0.0.0".into()),
            urls: Some(vec![url]),
            digest: None,
        };
        Self::Read(BTreeMap::from([(name.to_owned(), vec![entry])]))
    }

    pub fn listing(&self, name: &str) -> Result<Listing<'_>> {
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
        let listed = entries.iter().map(|entry| {
            json!({
                "name": name,
                "version": entry.version,
                "urls": entry.urls,
                // Here it only makes the text change with the archive. Helm 4 refuses an odd `digest`.
                "description": entry.digest,
            })
        });
        let index = json!({"apiVersion": "v1", "entries": {name: listed.collect::<Vec<_>>()}});
        Ok(Listing {
            text: values::to_yaml(&index).into_bytes().into(),
            versions: entries
                .iter()
                .filter_map(|entry| entry.version.as_deref())
                .collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(index: &str, name: &str) -> String {
        let index = Index::parse(index.into());
        String::from_utf8(index.listing(name).unwrap().text.into()).unwrap()
    }

    #[test]
    fn a_listing_changes_only_with_its_own_chart() {
        let yaml = "entries:\n  a:\n  - {version: 1.0.0, urls: [a.tgz], digest: x1}\n  -\n  b:\n";
        let json =
            r#"{"entries": {"a": [{"version": "1.0.0", "urls": ["a.tgz"], "digest": "x1"}]}}"#;
        assert_eq!(listed(yaml, "a"), listed(json, "a"));
        assert_ne!(listed(yaml, "a"), listed(&yaml.replace("x1", "x2"), "a"));
    }

    #[test]
    fn an_index_that_only_helm_can_read_is_passed_on_whole() {
        assert_eq!(
            listed("a-1.0.0: {url: a.tgz}", "a"),
            "a-1.0.0: {url: a.tgz}"
        );
    }
}
