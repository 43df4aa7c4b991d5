//! The parser of Helm's `--set` syntax, such as `a.b=1,c[0]={x,y}`. No error quotes the text, which
//! may be a secret.

use std::iter::Peekable;
use std::str::Chars;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::base::limits::NESTING;

const HELM_MAX_INDEX: usize = 65536;
const HELM_MAX_DOTS: usize = 30;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PathStep {
    Key(String),
    Index(usize),
}

pub struct Parser<'a>(Peekable<Chars<'a>>);

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Self {
        Self(text.chars().peekable())
    }

    pub fn is_at_end(&mut self) -> bool {
        self.0.peek().is_none()
    }

    /// Reads a path, and returns it with the `=` or `,` that ended it. As in Helm, a key may be empty.
    pub fn path(&mut self) -> Result<(Vec<PathStep>, Option<char>)> {
        let (mut steps, mut dots) = (Vec::new(), 0);
        let mut separator = Some('.');
        loop {
            ensure!(
                dots <= HELM_MAX_DOTS,
                "the path is deeper than Helm's limit of {HELM_MAX_DOTS} dots"
            );
            ensure!(
                steps.len() <= NESTING,
                "the path is deeper than the limit of {NESTING} levels"
            );
            separator = match separator {
                Some('.') => {
                    let (key, next) = self.until("=[,.");
                    steps.push(PathStep::Key(key));
                    // Helm does not count a dot that follows an index.
                    dots += usize::from(next == Some('.'));
                    next
                }
                Some('[') => {
                    steps.push(PathStep::Index(self.index()?));
                    let (between, next) = self.until("[.=");
                    ensure!(between.is_empty(), "only `.`, `[` or `=` may follow `]`");
                    next
                }
                end => return Ok((steps, end)),
            };
        }
    }

    /// Reads the value after a `=`, and the comma that ends it. `scalar` gives each single value its type.
    pub fn value(&mut self, scalar: &dyn Fn(&str) -> Value) -> Result<Value> {
        if self.0.next_if_eq(&'{').is_none() {
            let (text, _) = self.until(",");
            return Ok(scalar(&text));
        }
        let mut items = Vec::new();
        loop {
            let (text, stop) = self.until(",}");
            items.push(scalar(&text));
            match stop {
                None => bail!("a value that starts with `{{` is a list, and this one has no `}}`"),
                Some('}') => break,
                Some(_) => {}
            }
        }
        self.0.next_if_eq(&',');
        Ok(items.into())
    }

    /// Reads the number after a `[`, and its `]`.
    fn index(&mut self) -> Result<usize> {
        let (digits, closer) = self.until("]");
        let index = closer.and_then(|_| usize::try_from(digits.parse::<i64>().ok()?).ok());
        index.filter(|index| *index <= HELM_MAX_INDEX).with_context(|| {
            format!("`[` starts an index from 0 to {HELM_MAX_INDEX}; in a key it needs a backslash before it")
        })
    }

    /// Returns the unescaped text before the first of `stops`, and that character.
    fn until(&mut self, stops: &str) -> (String, Option<char>) {
        let mut text = String::new();
        loop {
            match self.0.next() {
                Some('\\') => text.extend(self.0.next()),
                Some(other) if !stops.contains(other) => text.push(other),
                stop => return (text, stop),
            }
        }
    }
}
