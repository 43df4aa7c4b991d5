//! Bytes to text, and small helpers for messages.

use anyhow::{Result, bail};
use std::borrow::Cow;

/// Decodes UTF-8, or UTF-16 with a byte-order mark, and drops the mark.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        bail!("it is not valid {}; save it as UTF-8", encoding.name());
    }
    if text.contains('\0') {
        bail!("it holds NUL bytes, as UTF-16 without a byte-order mark does; save it as UTF-8");
    }
    Ok(text.into_owned())
}

/// Like `decode`, for input that is never refused: bytes that are not text become U+FFFD. Terraform's
/// `file()` keeps a byte-order mark, so a text from a request may need this too.
pub fn decode_lossy(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Gives "1 release" or "2 releases".
pub fn count(number: usize, noun: &str) -> String {
    let ending = if number == 1 { "" } else { "s" };
    format!("{number} {noun}{ending}")
}

/// Lists at most `most` items, as in "a, b, c and 4 more".
pub fn some_of<T: ToString>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(most).map(|i| i.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

/// Cuts `text` to `most` characters, and adds `...` if it was longer.
pub fn abridge(text: &str, most: usize) -> String {
    let start: String = text.chars().take(most).collect();
    let mark = if start.len() < text.len() { "..." } else { "" };
    start + mark
}

/// Escapes control characters, so that someone else's text cannot start a line or move the cursor.
pub fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        match character.is_control() {
            true => line.extend(character.escape_default()),
            false => line.push(character),
        }
    }
    line
}

/// Returns the known word that is most like `word`, even if none is close.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    known
        .into_iter()
        .map(|candidate| (likeness(word, candidate), candidate))
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// Whether `word` is probably a typo for `known`, or a part of it.
pub fn resembles(word: &str, known: &str) -> bool {
    likeness(word, known) >= 0.6
}

fn likeness(word: &str, known: &str) -> f64 {
    let word = word.chars().take(64).collect::<String>().to_lowercase();
    let is_part = known.ends_with(&word) || known.starts_with(&word);
    strsim::normalized_damerau_levenshtein(&word, known) + if is_part { 0.3 } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_are_dropped_and_other_encodings_are_named() {
        assert_eq!(decode(b"\xEF\xBB\xBFa").unwrap(), "a");
        assert_eq!(decode(b"\xFF\xFEa\0").unwrap(), "a");
        assert_eq!(decode(b"\xFE\xFF\0a").unwrap(), "a");
        assert!(decode(b"a\0").unwrap_err().to_string().contains("UTF-16"));
        assert!(decode(b"Zo\xEB").unwrap_err().to_string().contains("UTF-8"));
    }

    #[test]
    fn long_lists_end_in_a_count() {
        assert_eq!(some_of(["a", "b"], 2), "a, b");
        assert_eq!(some_of(["a", "b", "c"], 1), "a and 2 more");
    }

    #[test]
    fn the_nearest_name_may_be_a_longer_one() {
        let known = ["name", "namespace", "chart_version", "verify"];
        assert_eq!(nearest("namspace", known), Some("namespace"));
        assert_eq!(nearest("version", known), Some("chart_version"));
    }
}
