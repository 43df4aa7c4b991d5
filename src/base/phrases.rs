//! Knowing another program's error by its words.

/// The words that give an error away, any one being enough, and what it then is.
pub type Row<T> = (&'static [&'static str], T);

pub fn any_in(words: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| words.contains(phrase))
}

/// The first row that fits decides.
pub fn look_up<T: Copy>(words: &str, table: &[Row<T>]) -> Option<T> {
    let mut rows = table.iter();
    rows.find_map(|(phrases, meaning)| any_in(words, phrases).then_some(*meaning))
}
