//! The `change` token, which the modules use as their trigger.
//!
//! Format 1 is `ID` or `ID@NAME=VERSION,NAME=VERSION`. The versions are those that a plan chose
//! where the request left a choice, so that the apply which gets the token installs the same.
//! Format 2 adds `#2:` and a [`Binding`].

use super::binding::Binding;
use crate::base::digest::{self, Digest};
use anyhow::Result;

/// The token of a plan with work to do. It is random: the same drift twice must trigger twice.
pub fn fresh() -> Result<String> {
    digest::random_id()
}

/// The token of something that is in sync but has none stored: the same on every read.
pub fn derived<T: AsRef<[u8]>>(facts: impl IntoIterator<Item = T>) -> String {
    let mut digest = Digest::default();
    for fact in facts {
        digest.add(fact);
    }
    digest.finish_short()
}

pub fn with_versions<'a>(
    id: String,
    versions: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> String {
    let pairs = versions
        .into_iter()
        .map(|(name, version)| format!("{name}={version}"));
    match pairs.collect::<Vec<_>>().join(",") {
        none if none.is_empty() => id,
        pairs => format!("{id}@{pairs}"),
    }
}

/// The token of something in sync: the stored one, unless an apply that got it would install
/// other versions than those that are there now.
pub fn settled(stored: Option<&str>, derived: String, versions: &[(&str, &str)]) -> String {
    let agrees = |token: &&str| {
        let mut pairs = versions.iter();
        pairs.all(|(name, version)| {
            planned_version(token, name).is_none_or(|planned| planned == *version)
        })
    };
    match stored.filter(agrees) {
        Some(token) => token.to_owned(),
        None => Binding::default().onto(with_versions(derived, versions.iter().copied())),
    }
}

pub fn planned_version<'a>(token: &'a str, name: &str) -> Option<&'a str> {
    let (_, pairs) = token.split('#').next()?.split_once('@')?;
    pairs
        .split(',')
        .filter_map(|pair| pair.split_once('='))
        .find_map(|(planned, version)| (planned == name).then_some(version))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_ride_in_the_token() {
        let token = with_versions("ab".into(), [("web", "1.0.0+b1"), ("db", "2.0.0")]);
        assert_eq!(token, "ab@web=1.0.0+b1,db=2.0.0");
        assert_eq!(planned_version(&token, "web"), Some("1.0.0+b1"));
        assert_eq!(planned_version(&token, "we"), None);
        assert_eq!(with_versions("ab".into(), []), "ab");
    }

    #[test]
    fn a_stored_token_never_leads_to_a_downgrade() {
        let now = [("web", "2.0.0")];
        assert_eq!(settled(Some("t"), "d".into(), &now), "t");
        assert_eq!(
            settled(Some("t@web=2.0.0"), "d".into(), &now),
            "t@web=2.0.0"
        );
        assert_eq!(
            settled(Some("t@web=1.0.0"), "d".into(), &now),
            "d@web=2.0.0#2:"
        );
    }
}
