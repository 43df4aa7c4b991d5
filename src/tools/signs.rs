//! Knowing another program's error by its words.

/// The words that give an error away, any one being enough, and what it then is.
pub type Row<T> = (&'static [&'static str], T);

pub fn any_in(words: &str, signs: &[&str]) -> bool {
    signs.iter().any(|sign| words.contains(sign))
}

/// The first row that fits decides.
pub fn look_up<T: Copy>(words: &str, table: &[Row<T>]) -> Option<T> {
    let mut rows = table.iter();
    rows.find_map(|(signs, meaning)| any_in(words, signs).then_some(*meaning))
}
