//! The `change` token. The modules use it as their trigger, and it tells an apply what its plan saw
//! and allowed.
//!
//! Format 1 is `ID` or `ID@NAME=VERSION,NAME=VERSION`, with the chart versions that the plan chose
//! where the request left a choice. Format 3 adds `#3:CLUSTER`, then
//! `;SUBJECT:WORK:REVISION:RECORD:INPUTS:EFFECTS` for each subject that has work, and ends in
//! `#CHECKSUM`. A subject is a release or another thing that one command manages. Format 2 had
//! `#2:`, an address for the cluster, positions in a manifest for the effects, and no checksum.
//!
//! A token is printed, so it holds no digest of a value. The digest of an effect is salted with its
//! object's UID, since a chart may make a name from a secret.

use super::effect::{ChangeAction, Effect, EffectKind, Update};
use crate::base::digest::{self, Digest};
use crate::base::error::refusal;
use crate::manifest::ObjectId;
use crate::manifest::merge::FieldChange;
use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

const FORMAT: u32 = 3;
const DIGITS: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IfStale {
    #[default]
    Fail,
    Apply,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Token {
    /// The id distinguishes this token from all others.
    pub id: String,
    /// The chart version of each release that left the choice to the plan.
    pub versions: Vec<(String, String)>,
    /// This is `None` for a text that the caller made up, which does not restrict the apply.
    pub binding: Option<Binding>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Binding {
    /// This is a `ClusterId` as text. It is empty in format 2.
    pub cluster: String,
    /// There is an entry for each subject that the plan had work for. A release's key is
    /// `NAMESPACE/NAME`.
    pub subjects: BTreeMap<String, Basis>,
}

/// What the plan saw of one subject, and what it allowed there.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Basis {
    pub work: Work,
    /// The latest revision, or 0.
    pub revision: u32,
    /// This digest changes if that revision is replaced by another of the same number, or changes
    /// its status.
    pub record: String,
    /// A digest of the chart to deploy, and of the post-renderer.
    pub inputs: String,
    /// The keys of the effects that it allows.
    pub effects: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Work {
    /// The work makes no new revision.
    #[default]
    Repair,
    Deploy,
    DeployWithHooks,
    Uninstall,
    /// The plan could not tell what the apply will do.
    Unknown,
}

const WORK_WORDS: [(Work, &str); 5] = [
    (Work::Repair, "r"),
    (Work::Deploy, "d"),
    (Work::DeployWithHooks, "h"),
    (Work::Uninstall, "u"),
    (Work::Unknown, "?"),
];

impl Work {
    pub fn deploys(self) -> bool {
        matches!(self, Self::Deploy | Self::DeployWithHooks)
    }
}

/// Makes the id for a plan with work to do. It is random, so that the same drift triggers an apply
/// each time that it occurs.
pub fn fresh_id() -> Result<String> {
    digest::random_id()
}

/// Makes the id for something that is in sync and has no stored token. It is the same in every
/// plan.
pub fn derived_id<T: AsRef<[u8]>>(facts: impl IntoIterator<Item = T>) -> String {
    digest_of(facts).finish_short()
}

/// Returns a digest that is short, since it only has to notice a change. `salt` keeps it from being
/// compared across tokens.
pub fn short_digest<T: AsRef<[u8]>>(salt: &str, facts: impl IntoIterator<Item = T>) -> String {
    let mut digest = digest_of([salt]);
    for fact in facts {
        digest.add(fact);
    }
    digest.finish().chars().take(DIGITS).collect()
}

fn digest_of<T: AsRef<[u8]>>(facts: impl IntoIterator<Item = T>) -> Digest {
    let mut digest = Digest::default();
    for fact in facts {
        digest.add(fact);
    }
    digest
}

/// Returns the key that allows an effect, or one `field` of it. `salt` must not be printed, since
/// it is all that hides the name of an object that does not exist yet.
pub fn key(salt: &str, effect: &Effect, field: Option<&FieldChange>) -> String {
    let uid = effect.live.as_ref().and_then(|live| live.uid());
    let action = match effect.kind {
        EffectKind::Update(Update::Adoption(_) | Update::Obstacle(_), _) => "Adopt".to_owned(),
        _ => format!("{:?}", effect.kind.action()),
    };
    let path = field
        .map(|field| field.path.to_string())
        .unwrap_or_default();
    short_digest(
        uid.unwrap_or(salt),
        [&action, &effect.id.kind, &effect.id.name, &path],
    )
}

/// Returns the keys that a token must have to allow the effect: one for each drifted field, or else
/// one for the object.
pub fn keys(salt: &str, effect: &Effect) -> Vec<String> {
    match &effect.kind {
        EffectKind::Update(Update::Drift, fields) => fields
            .iter()
            .map(|field| key(salt, effect, Some(field)))
            .collect(),
        EffectKind::Keep(_) | EffectKind::Hook(_) => Vec::new(),
        _ => vec![key(salt, effect, None)],
    }
}

/// Returns the key for an object that the plan could not read. The user who applies may be able to
/// read it, and would compute another key from its UID.
pub fn key_of_unread(salt: &str, id: &ObjectId, action: ChangeAction) -> String {
    short_digest(
        salt,
        [&format!("{action:?}"), &id.kind, &id.name, &String::new()],
    )
}

impl Token {
    /// Makes a token that allows no effect, and ties an apply to this cluster and these chart
    /// versions.
    pub fn new(id: String, cluster: &impl ToString, versions: &[(&str, &str)]) -> Self {
        let owned = |(name, version): &(&str, &str)| ((*name).to_owned(), (*version).to_owned());
        Self {
            id,
            versions: versions.iter().map(owned).collect(),
            binding: Some(Binding {
                cluster: cluster.to_string(),
                subjects: BTreeMap::new(),
            }),
        }
    }

    pub fn allow(&mut self, subject: String, basis: Basis) {
        self.binding
            .get_or_insert_default()
            .subjects
            .insert(subject, basis);
    }

    /// Refuses a token of tillerman's that is damaged or too new, since accepting it would let the
    /// apply do anything.
    pub fn parse(text: &str) -> Result<Self> {
        let (head, rest) = text.split_once('#').unwrap_or((text, ""));
        let (id, versions) = head.split_once('@').unwrap_or((head, ""));
        let pair = |pair: &str| {
            pair.split_once('=')
                .map(|(name, version)| (name.to_owned(), version.to_owned()))
        };
        let mut token = Self {
            id: id.to_owned(),
            versions: versions.split(',').filter_map(pair).collect(),
            binding: None,
        };
        // Our ids have sixteen hexadecimal digits. Fifteen are enough here, so that a token that
        // lost one is refused as damaged.
        let starts_like_ours = text.bytes().take_while(u8::is_ascii_hexdigit).count() >= 15;
        let format = rest
            .split_once(':')
            .and_then(|(format, _)| format.parse::<u32>().ok());
        let has_checksum = text.rsplit_once('#').is_some_and(|(_, end)| {
            end.len() == DIGITS && end.bytes().all(|byte| byte.is_ascii_hexdigit())
        });
        let is_ours =
            starts_like_ours && text.contains(['#', ';']) || format.is_some() && has_checksum;
        token.binding = match (format, rest.split_once(':')) {
            (Some(2), Some((_, body))) if !has_checksum => Binding::parse(body, 2),
            (Some(FORMAT), Some((_, body))) => body
                .rsplit_once('#')
                .and_then(|(body, _)| Binding::parse(body, FORMAT)),
            (Some(newer), _) if newer > FORMAT && is_ours => {
                return Err(refusal(
                    format!(
                        "`change` is a token of format {newer}, and this tillerman reads only up to {FORMAT}"
                    ),
                    "a newer tillerman made the plan; apply with that one",
                ));
            }
            _ => None,
        };
        let is_whole = token.binding.is_some() && (format == Some(2) || token.to_string() == text);
        if is_ours && !is_whole {
            return Err(refusal(
                "`change` is a damaged token",
                "pass on the plan's `change` as it is, or make a new plan",
            ));
        }
        token.binding = token.binding.filter(|_| is_whole);
        Ok(token)
    }

    pub fn version_of(&self, release: &str) -> Option<&str> {
        let mut versions = self.versions.iter();
        versions.find_map(|(name, version)| (name == release).then_some(version.as_str()))
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = self.id.clone();
        for (at, (name, version)) in self.versions.iter().enumerate() {
            text += &format!("{}{name}={version}", if at == 0 { '@' } else { ',' });
        }
        let Some(binding) = &self.binding else {
            return f.write_str(&text);
        };
        text += &format!("#{FORMAT}:{}", binding.cluster);
        for (subject, basis) in &binding.subjects {
            let Basis {
                work,
                revision,
                record,
                inputs,
                effects,
            } = basis;
            let work = WORK_WORDS
                .iter()
                .find(|(known, _)| known == work)
                .map_or("", |(_, word)| word);
            let effects = String::from_iter(effects.iter().map(String::as_str));
            text += &format!(";{subject}:{work}:{revision}:{record}:{inputs}:{effects}");
        }
        write!(f, "{text}#{}", short_digest("", [&text]))
    }
}

impl Binding {
    fn parse(body: &str, format: u32) -> Option<Self> {
        let mut parts = body.split(';');
        let cluster = parts.next()?;
        let cluster = match format {
            FORMAT => cluster,
            _ => matches!(cluster.len(), 0 | DIGITS).then_some("")?,
        };
        Some(Self {
            cluster: cluster.to_owned(),
            subjects: parts
                .map(|part| Basis::parse(part, format))
                .collect::<Option<_>>()?,
        })
    }
}

impl Basis {
    fn parse(text: &str, format: u32) -> Option<(String, Self)> {
        let fields = Vec::from_iter(text.split(':'));
        let (subject, work, revision, record, inputs, effects) = match (format, fields.as_slice()) {
            (FORMAT, &[subject, work, revision, record, inputs, effects]) => {
                (subject, work, revision, record, inputs, effects)
            }
            (2, &[subject, work, revision, record, inputs, _, _]) => {
                (subject, work, revision, record, inputs, "")
            }
            _ => return None,
        };
        let keys = effects.as_bytes().chunks(DIGITS);
        let basis = Self {
            work: WORK_WORDS.into_iter().find(|(_, word)| *word == work)?.0,
            revision: revision.parse().ok()?,
            record: record.to_owned(),
            inputs: inputs.to_owned(),
            effects: keys
                .map(|key| String::from_utf8_lossy(key).into_owned())
                .collect(),
        };
        Some((subject.to_owned(), basis))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn token() -> Token {
        let mut token = Token::new(
            "0123456789abcdef".into(),
            &"11111111.22222222",
            &[("web", "1.0.0+b1"), ("db", "2.0.0")],
        );
        let basis = Basis {
            work: Work::Deploy,
            revision: 3,
            record: "33333333".into(),
            inputs: "44444444".into(),
            effects: ["55555555".into(), "66666666".into()].into(),
        };
        token.allow("shop/web".into(), basis);
        token
    }

    #[test]
    fn each_format_opens() {
        let third = include_str!("../../tests/data/formats/token-3.txt").trim();
        assert_eq!(token().to_string(), third);
        assert_eq!(Token::parse(third).unwrap(), token());

        let second = Token::parse(
            "0123456789abcdef@web=1.0.0#2:0123abcd;shop/web:d:3:11111111:22222222:2.7,3.0-2:",
        )
        .unwrap();
        assert_eq!(second.version_of("web"), Some("1.0.0"));
        assert_eq!(second.binding.unwrap().subjects["shop/web"].revision, 3);

        let first = Token::parse("0123456789abcdef@web=1.0.0+b1,db=2.0.0").unwrap();
        assert_eq!(
            (
                first.version_of("db"),
                first.version_of("d"),
                &first.binding
            ),
            (Some("2.0.0"), None, &None)
        );
    }

    #[test]
    fn a_token_that_has_lost_a_character_or_its_end_is_refused() {
        let text = token().to_string();
        for at in 0..text.len() {
            let cut = format!("{}{}", &text[..at], &text[at + 1..]);
            assert!(Token::parse(&cut).is_err(), "{cut}");
            if at > text.find('#').unwrap() {
                assert!(Token::parse(&text[..at]).is_err(), "{}", &text[..at]);
            }
        }
    }

    #[test]
    fn a_newer_format_is_refused_and_a_callers_own_text_binds_nothing() {
        let newer = token().to_string().replace("#3:", "#4:");
        assert!(
            Token::parse(&newer)
                .unwrap_err()
                .to_string()
                .contains("format 4")
        );
        for own in [
            "",
            "ab@web=1.0.0",
            "build#2:7",
            "ab#3:",
            "2026-12-31T10:00:00Z",
        ] {
            assert_eq!(Token::parse(own).unwrap().binding, None, "{own}");
        }
    }
}
