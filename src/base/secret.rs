//! Secrets are kept out of messages by design; the register here is the net below that.
//! Other programs' errors quote their input, so all that is printed passes through [`hide`].

use super::parallel::lock;
use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::Mutex;

pub const HIDDEN: &str = "(sensitive)";

/// Shorter texts occur in any message by chance, and hiding them there would give them away.
const SHORTEST_HIDDEN: usize = 4;
/// A long secret is looked for in pieces: that bounds the search, and finds it when cut short.
const PIECE: usize = 64;

/// Text that is never printed. Making one registers it with [`hide`].
#[derive(Clone, PartialEq, Eq, Hash, JsonSchema)]
#[schemars(inline, description = "", extend("writeOnly" = true))]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        let text = text.into();
        register(&text);
        Self(text)
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::new)
    }
}

struct Register {
    secrets: BTreeSet<String>,
    /// Built when something is first printed, and dropped when a secret is added.
    searcher: Option<AhoCorasick>,
}

static REGISTER: Mutex<Register> = Mutex::new(Register {
    secrets: BTreeSet::new(),
    searcher: None,
});

pub fn register(text: &str) {
    let mut register = lock(&REGISTER);
    if !text.is_empty() && register.secrets.insert(text.to_owned()) {
        register.searcher = None;
    }
}

/// Registers every string and number in `value`. Keys are paths, which are shown.
pub fn register_leaves(value: &Value) {
    match value {
        Value::String(text) => register(text),
        Value::Number(number) => register(&number.to_string()),
        Value::Array(items) => items.iter().for_each(register_leaves),
        Value::Object(map) => map.values().for_each(register_leaves),
        Value::Bool(_) | Value::Null => {}
    }
}

/// Whether exactly this text was registered, however short it is.
pub fn is_registered(text: &str) -> bool {
    lock(&REGISTER).secrets.contains(text)
}

/// Replaces registered secrets, whether plain, quoted, or inside base64.
pub fn hide(text: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    lock(&REGISTER).hide(text)
}

impl Register {
    fn hide(&mut self, text: &str) -> String {
        if self.searcher.is_none() {
            let spellings = self.secrets.iter().flat_map(|secret| spellings(secret));
            let patterns: BTreeSet<Vec<u8>> = spellings
                .flat_map(|spelling| pieces(spelling.as_bytes()))
                .collect();
            self.searcher = AhoCorasick::builder()
                .kind(Some(AhoCorasickKind::NoncontiguousNFA))
                .build(&patterns)
                .ok();
        }
        let Some(searcher) = &self.searcher else {
            return HIDDEN.to_owned();
        };
        let mut covered = vec![false; text.len()];
        for found in searcher.find_overlapping_iter(text) {
            covered
                .get_mut(found.range())
                .unwrap_or_default()
                .fill(true);
        }
        let mut shown = String::with_capacity(text.len());
        let mut hiding = false;
        for (at, character) in text.char_indices() {
            let secret = covered.get(at) == Some(&true);
            match (secret, hiding) {
                (false, _) => shown.push(character),
                (true, false) => shown.push_str(HIDDEN),
                (true, true) => {}
            }
            hiding = secret;
        }
        shown
    }
}

fn spellings(secret: &str) -> Vec<String> {
    if secret.len() < SHORTEST_HIDDEN || matches!(secret, "true" | "false" | "null") {
        return Vec::new();
    }
    let quoted = Value::from(secret).to_string();
    let quoted = quoted.get(1..quoted.len() - 1).unwrap_or_default();
    let go_quoted = quoted
        .replace('<', "\\u003c")
        .replace('>', "\\u003e")
        .replace('&', "\\u0026");
    let mut all = vec![secret.to_owned(), quoted.to_owned(), go_quoted];
    // Templates indent a text of several lines, so each line is looked for alone.
    let lines = secret.lines().map(str::trim).filter(|line| line.len() >= 8);
    all.extend(lines.map(str::to_owned));
    all.push(STANDARD_NO_PAD.encode(secret));
    // Inside a longer base64 text it starts at any of three offsets, and its ends mix with neighbours.
    for skip in 0..3 {
        let bytes = secret.as_bytes().get(skip..).unwrap_or_default();
        let whole_groups = bytes.get(..bytes.len() / 3 * 3).unwrap_or_default();
        if whole_groups.len() >= 6 {
            all.push(STANDARD_NO_PAD.encode(whole_groups));
        }
    }
    all
}

fn pieces(bytes: &[u8]) -> Vec<Vec<u8>> {
    let last = bytes.get(bytes.len().saturating_sub(PIECE)..);
    let all = bytes.chunks_exact(PIECE).chain(last);
    all.map(<[u8]>::to_vec).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hiding(secret: &str, text: &str) -> String {
        let secrets = BTreeSet::from([secret.to_owned()]);
        Register {
            secrets,
            searcher: None,
        }
        .hide(text)
    }

    #[test]
    fn plain_quoted_and_indented_secrets_are_hidden() {
        assert_eq!(hiding("hunter2", "is hunter2!"), "is (sensitive)!");
        assert_eq!(
            hiding("a\"b<c", r#"{"k":"a\"b\u003cc"}"#),
            r#"{"k":"(sensitive)"}"#
        );
        assert_eq!(
            hiding("first line\nsecond line", "  second line"),
            "  (sensitive)"
        );
        assert_eq!(hiding(&"é".repeat(100), &"é".repeat(100)), HIDDEN);
    }

    #[test]
    fn base64_is_hidden_at_every_offset() {
        for prefix in ["", "u", "us", "usr"] {
            let encoded = STANDARD_NO_PAD.encode(format!("{prefix}canary-in-a-mine;"));
            assert!(hiding("canary-in-a-mine", &encoded).contains(HIDDEN));
        }
    }

    #[test]
    fn debug_output_holds_no_secret() {
        assert_eq!(format!("{:?}", Secret::new("debug-canary")), HIDDEN);
    }
}
