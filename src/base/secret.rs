//! A registry of the run's secrets. tillerman's own messages leave secrets out, but other programs'
//! errors quote their input, so everything that is printed also passes through [`hide`].

use super::error::refusal;
use super::fragments::Fragments;
use super::parallel::lock;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;
use std::hash::{DefaultHasher, Hasher};
use std::sync::{LazyLock, Mutex};

pub const HIDDEN: &str = "(sensitive)";

/// Shorter secrets are not hidden. They occur in messages by chance, and hiding them there would
/// reveal them.
const SHORTEST_HIDDEN: usize = 4;
/// A long secret is searched for in pieces of this size, which keeps the search fast and also finds
/// a truncated secret.
const PIECE: usize = 32;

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

/// Reads the secret in the environment variable that `field` names. Child processes will not
/// inherit that variable.
pub fn from_environment(field: &str, variable: &str) -> anyhow::Result<Secret> {
    match variable_text(variable) {
        Some(value) => {
            register_variable(variable);
            Ok(Secret::new(value))
        }
        None => Err(refusal(
            format!(
                "{field} names the environment variable {variable:?}, which is not set or not text"
            ),
            "export it where Terraform or tillerman runs, for plan and for apply",
        )),
    }
}

static VARIABLES: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Keeps a variable out of the environment of every child, and its value out of all output.
pub fn register_variable(name: &str) {
    // Child processes cannot run without these two variables.
    if !matches!(name, "PATH" | "HOME") && lock(&VARIABLES).insert(name.to_owned()) {
        register(&variable_text(name).unwrap_or_default());
    }
}

fn variable_text(name: &str) -> Option<String> {
    let usable = !name.is_empty() && !name.contains(['=', '\0']);
    usable.then(|| std::env::var(name).ok()).flatten()
}

pub fn is_secret_variable(variable: &str) -> bool {
    variable.starts_with("TILLERMAN_REQUEST") || lock(&VARIABLES).contains(variable)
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

/// The registry holds hashes and not texts, so that a large secret takes little memory.
#[derive(Default)]
struct Registry {
    secrets: HashSet<u64>,
    pieces_by_length: BTreeMap<usize, HashSet<u64>>,
    fragments: Fragments,
}

static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(Mutex::default);

pub fn register(text: &str) {
    lock(&REGISTRY).add(text);
}

/// Registers a YAML document. Its keys are not secret, so its fragments are not hidden, and neither
/// is a line that holds only a key.
pub fn register_whole(text: &str) {
    lock(&REGISTRY).add_document(text);
}

/// Registers every string and number in `value`. Keys are not registered, because plans show them
/// as paths.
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
    lock(&REGISTRY).secrets.contains(&hash(text.as_bytes()))
}

/// Replaces registered secrets, whether plain, quoted, or inside base64.
pub fn hide(text: &str) -> String {
    lock(&REGISTRY).hide(text, false)
}

/// Like [`hide`], but also hides fragments of secrets. Use it for messages of Helm or the API
/// server, which cut a value at a ` #` or a `{{` and quote it in their own ways.
pub fn hide_fragments(text: &str) -> String {
    lock(&REGISTRY).hide(text, true)
}

/// Whether `text` is a secret, or contains a secret or a fragment of one.
pub fn shows_in(text: &str) -> bool {
    is_registered(text) || hide_fragments(text) != text
}

impl Registry {
    fn add(&mut self, secret: &str) {
        self.fragments.add(secret);
        self.add_whole(secret, |_| true);
    }

    fn add_document(&mut self, text: &str) {
        self.add_whole(text, |line| !line.ends_with(':'));
    }

    fn add_whole(&mut self, secret: &str, is_secret_line: fn(&str) -> bool) {
        if secret.is_empty() || !self.secrets.insert(hash(secret.as_bytes())) {
            return;
        }
        for spelling in spellings(secret, is_secret_line) {
            let bytes = spelling.as_bytes();
            let last = bytes.get(bytes.len().saturating_sub(PIECE)..);
            for piece in bytes.chunks_exact(PIECE).chain(last) {
                let known = self.pieces_by_length.entry(piece.len()).or_default();
                known.insert(hash(piece));
            }
        }
    }

    fn hide(&self, text: &str, with_fragments: bool) -> String {
        let mut covered = match with_fragments {
            true => self.fragments.find_in(text),
            false => vec![false; text.len()],
        };
        for (&length, pieces) in &self.pieces_by_length {
            for (at, window) in text.as_bytes().windows(length).enumerate() {
                if pieces.contains(&hash(window)) {
                    let found = covered.get_mut(at..at + length);
                    found.unwrap_or_default().fill(true);
                }
            }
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

fn spellings(secret: &str, is_secret_line: fn(&str) -> bool) -> Vec<String> {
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
    // A secret from a file ends in a newline, which a template may trim.
    all.extend(Some(secret.trim().to_owned()).filter(|text| text.len() >= SHORTEST_HIDDEN));
    all.extend(["''", "\\'"].map(|escaped| secret.replace('\'', escaped)));
    all.push(quoted.replace("\\\"", "\"").replace('\'', "\\'"));
    all.extend(as_go_float(secret));
    all.push(url::form_urlencoded::byte_serialize(secret.as_bytes()).collect());
    // Templates indent a secret of several lines, so each line is also searched for alone.
    let lines = secret.lines().map(str::trim).filter(|line| line.len() >= 8);
    all.extend(lines.filter(|line| is_secret_line(line)).map(str::to_owned));
    all.push(STANDARD_NO_PAD.encode(secret));
    // Inside a longer base64 text the secret can start at any of three offsets, and only its whole
    // three-byte groups encode the same.
    for skip in 0..3 {
        let bytes = secret.as_bytes().get(skip..).unwrap_or_default();
        let whole_groups = bytes.get(..bytes.len() / 3 * 3).unwrap_or_default();
        if whole_groups.len() >= 6 {
            all.push(STANDARD_NO_PAD.encode(whole_groups));
        }
    }
    all
}

/// Helm reads a number from a file as a float, and Go prints the float 12345678 as 1.2345678e+07.
fn as_go_float(secret: &str) -> Option<String> {
    let number = secret.parse::<f64>().ok().filter(|n| n.abs() >= 1e6)?;
    let text = format!("{number:e}");
    let (digits, exponent) = text.split_once('e')?;
    Some(format!("{digits}e+{exponent:0>2}"))
}

fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hiding(secret: &str, text: &str) -> String {
        let mut register = Registry::default();
        register.add(secret);
        register.hide(text, false)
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
    fn a_documents_keys_stay_visible() {
        let mut register = Registry::default();
        register.add_document("controller:\n  password: hunter2\n");
        assert_eq!(
            register.hide("web-controller: password: hunter2", false),
            "web-controller: (sensitive)"
        );
    }

    #[test]
    fn a_secret_is_hidden_as_helm_respells_it() {
        assert_eq!(hiding("12345678", "is 1.2345678e+07"), "is (sensitive)");
        assert_eq!(hiding("s3cret\n", "is s3cret!"), "is (sensitive)!");
        assert_eq!(hiding("it's mine", "'it''s mine'"), "'(sensitive)'");
    }

    #[test]
    fn fragments_are_hidden_and_the_words_around_them_stay() {
        for (secret, said, shown) in [
            ("hunter #2", r#"value: "hunter": no"#, r#"value: "*": no"#),
            ("hunter #2", "so hunter is weak", "so * is weak"),
            (
                "x{{Zq8k}}y",
                r#"function "Zq8k" not"#,
                r#"function "*" not"#,
            ),
            ("a{{.qwer}}", "field qwer in type", "field * in type"),
            ("a#b$c%d #e", "got a#b$c%d, not", "got *, not"),
            (
                "Tr0ub&4&dor! #",
                r"is Tr0ub\u00264\u0026dor! now",
                "is * now",
            ),
            ("Xk29fjw81mz", "!!str `Xk29fjw...`", "!!str `*...`"),
            ("Xk29fjw81mz", "is XK29FJW81MZ", "is *"),
            ("a<qwert #", r"is a\u003cqwert now", r"is a\u003c* now"),
            ("not base64", "illegal base64 data", "illegal base64 data"),
            ("valid!port 9", "invalid support", "invalid support"),
            ("admin-user", "User cannot use it", "User cannot use it"),
        ] {
            let mut register = Registry::default();
            register.add(secret);
            assert_eq!(register.hide(said, true).replace(HIDDEN, "*"), shown);
        }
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
