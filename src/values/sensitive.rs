//! Finds the secrets in a chart's values, and replaces them with decoys. A decoy is a made-up
//! value: whatever a chart renders differently with it depends on the secret.

use super::{Map, PathStep, ValuePath};
use serde_json::Value;
use std::collections::BTreeSet;

/// JSON pointers to scalars.
pub type Pointers = BTreeSet<String>;

/// Returns the pointers of the scalars that pass `test`. Null and the empty string are never
/// included, since they are no secret.
pub fn pointers(values: &Map, test: &impl Fn(&str, &Value) -> bool) -> Pointers {
    fn visit(
        value: &Value,
        at: String,
        test: &impl Fn(&str, &Value) -> bool,
        found: &mut Pointers,
    ) {
        match value {
            Value::Object(map) => map
                .iter()
                .for_each(|(key, inner)| visit(inner, below(&at, key), test, found)),
            Value::Array(items) => {
                for (index, inner) in items.iter().enumerate() {
                    visit(inner, format!("{at}/{index}"), test, found);
                }
            }
            Value::Null => {}
            leaf => found.extend((leaf != "" && test(&at, leaf)).then_some(at)),
        }
    }
    let mut found = Pointers::new();
    values
        .iter()
        .for_each(|(key, value)| visit(value, below("", key), test, &mut found));
    found
}

pub fn pointer(path: &ValuePath) -> String {
    path.steps()
        .iter()
        .fold(String::new(), |at, step| match step {
            PathStep::Key(key) => below(&at, key),
            PathStep::Index(index) => format!("{at}/{index}"),
        })
}

/// Whether one of the pointers leads to `path`, or to something inside it.
pub fn touches(pointers: &Pointers, path: &ValuePath) -> bool {
    let at = pointer(path);
    let inside = format!("{at}/");
    pointers.contains(&at)
        || pointers
            .range(inside.clone()..)
            .next()
            .is_some_and(|next| next.starts_with(&inside))
}

fn below(pointer: &str, key: &str) -> String {
    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
}

#[derive(Clone, Copy)]
pub enum Decoy {
    /// The decoy has nothing in common with the secret, not even its length.
    Unlike,
    /// The decoy keeps the secret's punctuation and length, for a chart that parses or validates
    /// the secret.
    SameShape,
}

impl Decoy {
    /// Replaces the secrets at `pointers` with decoys, and leaves booleans as they are. Returns
    /// `None` if some secret has no decoy of this kind.
    pub fn replace(self, values: &Map, pointers: &Pointers) -> Option<Map> {
        let mut values = Value::Object(values.clone());
        for pointer in pointers {
            match values.pointer_mut(pointer) {
                Some(Value::String(text)) => *text = self.of(text)?,
                Some(number @ Value::Number(_)) => *number = other_number(number)?,
                _ => {}
            }
        }
        serde_json::from_value(values).ok()
    }

    fn of(self, secret: &str) -> Option<String> {
        let decoy: String = match self {
            Self::SameShape => secret.chars().map(next_of_its_class).collect(),
            Self::Unlike => {
                // The decoy is one character longer, and differs in every position whether the two
                // are aligned at the start or at the end.
                let lower = || {
                    secret
                        .chars()
                        .map(|character| character.to_ascii_lowercase())
                };
                let pairs = lower().chain([' ']).zip([' '].into_iter().chain(lower()));
                let unlike = |(here, before)| {
                    "qxz"
                        .chars()
                        .find(|letter| *letter != here && *letter != before)
                };
                pairs.filter_map(unlike).collect()
            }
        };
        (decoy != secret).then_some(decoy)
    }
}

fn next_of_its_class(character: char) -> char {
    match character {
        'f' => 'a',
        'F' => 'A',
        'z' => 'g',
        'Z' => 'G',
        '9' => '1',
        _ if character.is_ascii_alphanumeric() => char::from(character as u8 + 1),
        _ if character.is_ascii() => character,
        'é' => 'è',
        _ => 'é',
    }
}

fn other_number(number: &Value) -> Option<Value> {
    let digits = number.as_f64()?.to_string();
    let other: String = digits.chars().map(next_of_its_class).collect();
    Some(super::normalize(other.parse::<f64>().ok()?.into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn decoys_differ_in_every_character() {
        let values = json!({"a/b": ["Qx9:f", 4709, true, ""], "plain": "x", "signs": "!&"});
        let values = values.as_object().unwrap();
        let mut secret = pointers(values, &|at, _| at != "/plain");
        assert_eq!(
            json!(secret),
            json!(["/a~1b/0", "/a~1b/1", "/a~1b/2", "/signs"])
        );
        assert_eq!(
            json!(Decoy::Unlike.replace(values, &secret)),
            json!({"a/b": ["xzqqqq", 5811, true, ""], "plain": "x", "signs": "qqq"})
        );
        assert_eq!(Decoy::SameShape.replace(values, &secret), None);
        secret.remove("/signs");
        assert_eq!(
            Decoy::SameShape.replace(values, &secret).unwrap()["a/b"][0],
            "Ry1:a"
        );
    }
}
