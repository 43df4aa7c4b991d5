//! Finds parts of secrets in another program's message, without hiding that program's own words.

use std::collections::HashSet;
use std::ops::Range;

/// This many bytes of any secret count as a fragment, because Go's YAML errors quote the first
/// seven bytes of a value.
const RUN: usize = 7;
/// A password with punctuation can be split there, so its fragments count from this length on.
const PART: usize = 4;
/// A longer secret is probably a file, and four bytes of a file occur in any message by chance.
const LONGEST_PASSWORD: usize = 256;
/// Longer lines are skipped to save memory. The `secret` module still finds their larger pieces.
const LONGEST_LINE: usize = 1024;
/// Two fragments this close together are hidden as one, since an escape such as `\u0026` may
/// separate them.
const LONGEST_GAP: usize = 16;

#[derive(Default)]
pub struct Fragments {
    windows: HashSet<u64>,
    /// These are the words of passphrases, after the first. One of them alone in a sentence is left
    /// readable.
    prose: HashSet<String>,
}

impl Fragments {
    pub fn add(&mut self, secret: &str) {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte);
        let falls_apart = secret.len() <= LONGEST_PASSWORD && !secret.bytes().all(is_plain);
        let size = if falls_apart { PART } else { RUN };
        for line in secret.lines().filter(|line| line.len() <= LONGEST_LINE) {
            self.windows.extend(line.as_bytes().windows(size).map(key));
            let words = line.split(' ').skip(1).filter(|word| is_word(word));
            self.prose.extend(words.map(str::to_owned));
        }
    }

    /// Says for each byte of `text` whether it belongs to a fragment of a secret.
    pub fn find_in(&self, text: &str) -> Vec<bool> {
        let bytes = text.as_bytes();
        let mut found = vec![false; bytes.len()];
        let mut last_end = None;
        for run in self.runs(bytes) {
            let run = trim(bytes, run);
            if run.len() < PART || self.is_prose(text, &run) {
                continue;
            }
            let is_escape = |end: &usize| {
                let gap = bytes.get(*end..run.start).unwrap_or_default();
                gap.len() <= LONGEST_GAP && !gap.contains(&b' ')
            };
            let start = last_end.replace(run.end).filter(is_escape);
            let hidden = found.get_mut(start.unwrap_or(run.start)..run.end);
            hidden.unwrap_or_default().fill(true);
        }
        found
    }

    fn runs(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut runs: Vec<Range<usize>> = Vec::new();
        for at in 0..text.len() {
            let is_known = |end: &usize| {
                let window = text.get(at..*end);
                window.is_some_and(|window| self.windows.contains(&key(window)))
            };
            match (
                [at + RUN, at + PART].into_iter().find(is_known),
                runs.last_mut(),
            ) {
                (Some(end), Some(last)) if at <= last.end => last.end = last.end.max(end),
                (Some(end), _) => runs.push(at..end),
                (None, _) => {}
            }
        }
        runs
    }

    fn is_prose(&self, text: &str, run: &Range<usize>) -> bool {
        let (before, after) = (text.get(..run.start), text.get(run.end..));
        let follows_word = before
            .and_then(|before| before.strip_suffix(' '))
            .is_some_and(|before| before.ends_with(char::is_alphabetic));
        follows_word
            && after.is_some_and(|after| after.is_empty() || after.starts_with([' ', ':']))
            && text
                .get(run.clone())
                .is_some_and(|word| self.prose.contains(word))
    }
}

/// Drops the spaces at the ends of a match. A short match inside an ordinary word is dropped whole,
/// as a coincidence.
fn trim(text: &[u8], mut run: Range<usize>) -> Range<usize> {
    let is_letter = |at: usize| text.get(at).is_some_and(u8::is_ascii_lowercase);
    // The last letter of an escape such as `\n` or `\u003c` does not belong to the word after it.
    let is_escaped = |at: usize| {
        text.iter()
            .take(at)
            .rev()
            .take(5)
            .any(|byte| *byte == b'\\')
    };
    let splits_word =
        |at: usize| at > 0 && is_letter(at - 1) && is_letter(at) && !is_escaped(at - 1);
    let is_wordlike = |at: usize| is_letter(at) || text.get(at) == Some(&b' ');
    if run.len() < RUN
        && run.clone().all(is_wordlike)
        && (splits_word(run.start) || splits_word(run.end))
    {
        return 0..0;
    }
    while !run.is_empty() && text.get(run.start) == Some(&b' ') {
        run.start += 1;
    }
    while !run.is_empty() && text.get(run.end - 1) == Some(&b' ') {
        run.end -= 1;
    }
    run
}

fn is_word(text: &str) -> bool {
    let letters = text.trim_end_matches(|c: char| c.is_ascii_digit());
    !letters.is_empty() && letters.bytes().all(|byte| byte.is_ascii_lowercase())
}

/// The key ignores case, because a chart may change the case of a value.
fn key(window: &[u8]) -> u64 {
    let bytes = window.iter().map(u8::to_ascii_lowercase);
    bytes.fold(1, |key, byte| key << 8 | u64::from(byte))
}
