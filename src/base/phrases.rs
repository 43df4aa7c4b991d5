//! Recognises another program's error by phrases in its message.

/// A table row: the phrases that identify an error, any one of which is enough, and what that error
/// means.
pub type Row<T> = (&'static [&'static str], T);

pub fn any_in(words: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| words.contains(phrase))
}

/// Returns the meaning in the first row that matches.
pub fn look_up<T: Copy>(words: &str, table: &[Row<T>]) -> Option<T> {
    let mut rows = table.iter();
    rows.find_map(|(phrases, meaning)| any_in(words, phrases).then_some(*meaning))
}
