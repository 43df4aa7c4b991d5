//! What a plan rested on, as the change token carries it to the apply.
//!
//! After `#2:` come the server's digest and, for each release with work,
//! `;NAMESPACE/NAME:WORK:REVISION:RECORD:CHART:DELETES:REPAIRS`. The token is printed, so it has no
//! digest of a value or of an object: objects go by their places in the stored manifests.

use crate::base::digest::Digest;
use schemars::JsonSchema;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::fmt;

const MARK: &str = "#2:";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IfStale {
    #[default]
    Fail,
    Apply,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Binding {
    /// Empty if the plan had nothing to do.
    pub server: String,
    /// By `NAMESPACE/NAME`.
    pub releases: BTreeMap<String, Basis>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Basis {
    pub work: Work,
    /// The latest revision, or 0.
    pub revision: u32,
    /// Tells that revision from another of its number, and from itself in another status.
    pub record: String,
    /// Of the chart to deploy and the post-renderer.
    pub chart: String,
    pub deletes: Places,
    pub repairs: Places,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// Work that makes no revision.
    Repair,
    Deploy,
    Uninstall,
    /// The release was busy, and the plan said that it could not tell.
    Unknown,
}

const WORDS: [(Work, &str); 4] = [
    (Work::Repair, "r"),
    (Work::Deploy, "d"),
    (Work::Uninstall, "u"),
    (Work::Unknown, "?"),
];

/// A document of a stored manifest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub revision: u32,
    pub document: usize,
}

/// Runs of neighbours, each written `REVISION.FIRST-LAST`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Places(Vec<(Place, usize)>);

/// Short, since it only has to notice a change. `salt` makes it useless outside its token.
pub fn short_digest<T: AsRef<[u8]>>(salt: &str, facts: impl IntoIterator<Item = T>) -> String {
    let mut digest = Digest::default();
    digest.add(salt);
    for fact in facts {
        digest.add(fact);
    }
    digest.finish().chars().take(8).collect()
}

/// The part of a token that tells it from all others.
pub fn id_of(token: &str) -> &str {
    token.split(['@', '#']).next().unwrap_or_default()
}

impl Binding {
    /// `None` for a token of format 1, or of the caller's own making.
    pub fn of(token: &str) -> Option<Self> {
        let mut parts = token.split_once(MARK)?.1.split(';');
        let server = parts
            .next()
            .filter(|server| matches!(server.len(), 0 | 8))?;
        Some(Self {
            server: server.to_owned(),
            releases: parts.map(Basis::parse).collect::<Option<_>>()?,
        })
    }

    pub fn onto(&self, token: String) -> String {
        let releases = self.releases.iter();
        let releases: String = releases
            .map(|(key, basis)| format!(";{key}:{basis}"))
            .collect();
        format!("{token}{MARK}{}{releases}", self.server)
    }
}

impl Basis {
    fn parse(text: &str) -> Option<(String, Self)> {
        let fields = Vec::from_iter(text.split(':'));
        let [key, work, revision, record, chart, deletes, repairs] = fields.try_into().ok()?;
        let basis = Self {
            work: WORDS.into_iter().find(|(_, word)| *word == work)?.0,
            revision: revision.parse().ok()?,
            record: record.to_owned(),
            chart: chart.to_owned(),
            deletes: Places::parse(deletes)?,
            repairs: Places::parse(repairs)?,
        };
        Some((key.to_owned(), basis))
    }
}

impl fmt::Display for Basis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let work = WORDS.into_iter().find(|(work, _)| *work == self.work);
        let (work, revision) = (work.map_or("", |(_, word)| word), self.revision);
        write!(f, "{work}:{revision}:{}:{}:", self.record, self.chart)?;
        write!(f, "{}:{}", self.deletes, self.repairs)
    }
}

impl Places {
    pub fn contains(&self, place: Place) -> bool {
        self.0.iter().any(|(first, last)| {
            first.revision == place.revision && (first.document..=*last).contains(&place.document)
        })
    }

    fn parse(text: &str) -> Option<Self> {
        let run = |text: &str| {
            let (revision, documents) = text.split_once('.')?;
            let (first, last) = documents.split_once('-').unwrap_or((documents, documents));
            let first = Place {
                revision: revision.parse().ok()?,
                document: first.parse().ok()?,
            };
            Some((first, last.parse().ok()?))
        };
        text.split_terminator(',')
            .map(run)
            .collect::<Option<_>>()
            .map(Self)
    }
}

impl FromIterator<Place> for Places {
    fn from_iter<T: IntoIterator<Item = Place>>(places: T) -> Self {
        let mut runs: Vec<(Place, usize)> = Vec::new();
        for place in std::collections::BTreeSet::from_iter(places) {
            match runs.last_mut() {
                Some((first, last))
                    if first.revision == place.revision && *last + 1 == place.document =>
                {
                    *last += 1
                }
                _ => runs.push((place, place.document)),
            }
        }
        Self(runs)
    }
}

impl fmt::Display for Places {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let run = |(Place { revision, document }, last): &(Place, usize)| match document == last {
            true => format!("{revision}.{document}"),
            false => format!("{revision}.{document}-{last}"),
        };
        f.write_str(&Vec::from_iter(self.0.iter().map(run)).join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_of_format_2_reads_back_and_any_other_binds_nothing() {
        let token = "ab@web=1.0.0#2:0123abcd;shop/web:d:3:11111111:22222222:2.7,3.0-2:";
        let binding = Binding::of(token).unwrap();
        let place = |(revision, document)| Place { revision, document };
        let deletes = &binding.releases["shop/web"].deletes;
        assert_eq!(
            *deletes,
            [(3, 1), (2, 7), (3, 0), (3, 2)]
                .map(place)
                .into_iter()
                .collect()
        );
        assert!(deletes.contains(place((3, 1))) && !deletes.contains(place((2, 1))));
        assert_eq!(binding.onto("ab@web=1.0.0".into()), token);
        assert_eq!(id_of(token), "ab");
        for other in ["", "ab@web=1.0.0", "build#2:7", "ab#2:;web", "ab#3:"] {
            assert_eq!(Binding::of(other), None, "{other}");
        }
    }
}
