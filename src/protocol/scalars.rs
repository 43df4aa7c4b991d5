//! Durations and names as requests spell them.

use crate::base::error::refusal;
use crate::base::text;
use anyhow::Result;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;
use std::borrow::Cow;
use std::num::IntErrorKind;
use std::time::Duration;

/// A wait may take at most a year. A longer one is a mistake, and could overflow another program's
/// clock.
const MOST_SECONDS: u64 = 365 * 24 * 3600;
const DURATION_PATTERN: &str = "^([0-9]+|([0-9]+[hms])+)$";
/// An error quotes at most this many characters of a name.
pub const LONGEST_QUOTED_NAME: usize = 80;

/// `300`, `"300"`, `"5m"` or `"1h30m"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seconds(pub u64);

impl Seconds {
    pub fn duration(self) -> Duration {
        Duration::from_secs(self.0)
    }

    /// Refuses a duration over the limit, and names its field. The schema cannot do that for a
    /// string such as `"9000h"`.
    pub(super) fn check_limit(value: &Value, schema: &Value, field: &str) -> Result<()> {
        if schema["pattern"] == DURATION_PATTERN && total(value) > Some(MOST_SECONDS) {
            return Err(refusal(
                format!("`{field}` is longer than the limit of a year"),
                "give seconds, or a duration such as 5m",
            ));
        }
        Ok(())
    }
}

/// Converts a duration to seconds, and saturates at `u64::MAX`.
fn total(value: &Value) -> Option<u64> {
    let Some(text) = value.as_str() else {
        return value.as_u64();
    };
    text.split_inclusive(['h', 'm', 's'])
        .try_fold(0_u64, |sum, part| {
            let unit = match part.chars().last()? {
                'h' => 3600,
                'm' => 60,
                _ => 1,
            };
            let number = match part.trim_end_matches(['h', 'm', 's']).parse::<u64>() {
                Err(error) if *error.kind() == IntErrorKind::PosOverflow => u64::MAX,
                parsed => parsed.ok()?,
            };
            Some(sum.saturating_add(number.saturating_mul(unit)))
        })
}

impl<'de> Deserialize<'de> for Seconds {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        total(&Value::deserialize(deserializer)?)
            .filter(|seconds| *seconds <= MOST_SECONDS)
            .map(Self)
            .ok_or_else(|| {
                de::Error::custom("a duration must be whole seconds, and at most a year")
            })
    }
}

impl JsonSchema for Seconds {
    fn schema_name() -> Cow<'static, str> {
        "Seconds".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": ["integer", "string"],
            "minimum": 0,
            "maximum": MOST_SECONDS,
            "pattern": DURATION_PATTERN,
            "examples": [300, "5m"],
        })
    }
}

/// Returns the value of a field that has two names, and refuses different values under the two.
pub fn either<T: PartialEq>(
    [(name, first), (alias, second)]: [(&str, Option<T>); 2],
) -> Result<Option<T>> {
    match (first, second) {
        (Some(first), Some(second)) if first != second => Err(refusal(
            format!("`{name}` and `{alias}` are two names for one field, and they differ"),
            format!("keep only `{name}`"),
        )),
        (first, second) => Ok(first.or(second)),
    }
}

/// Checks the name of an object or a release: DNS labels joined by dots.
pub fn check_name(field: &str, name: &str, longest: usize) -> Result<()> {
    check(
        field,
        name,
        name.len() <= longest && name.split('.').all(is_label),
        longest,
        "'-' and '.'",
    )
}

pub fn check_namespace(field: &str, name: &str) -> Result<()> {
    check(field, name, name.len() <= 63 && is_label(name), 63, "'-'")
}

fn check(field: &str, name: &str, valid: bool, longest: usize, marks: &str) -> Result<()> {
    if valid {
        return Ok(());
    }
    let start = text::abridge(name, LONGEST_QUOTED_NAME);
    Err(refusal(
        format!("{field} {start:?} is not a valid name"),
        format!(
            "use 1 to {longest} lower-case letters, digits, {marks}, starting and ending with a letter or digit"
        ),
    ))
}

fn is_label(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    !text.is_empty() && text.chars().all(allowed) && !text.starts_with('-') && !text.ends_with('-')
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn durations_are_seconds_or_have_units() {
        let read = |value| serde_json::from_value::<Seconds>(value).ok().map(|s| s.0);
        assert_eq!(read(json!(300)), Some(300));
        assert_eq!(read(json!("300")), Some(300));
        assert_eq!(read(json!("1h30m5s")), Some(5405));
        assert_eq!(read(json!("99999999999999999999h")), None);
        assert_eq!(read(json!("9000h")), None);
    }

    #[test]
    fn a_name_cannot_be_a_flag_a_path_or_a_selector() {
        for bad in [
            "--help",
            "",
            "a/b",
            "a,b=c",
            "A",
            "a..b",
            "a-",
            &"a".repeat(54),
        ] {
            assert!(check_name("name", bad, 53).is_err(), "{bad}");
        }
        assert!(check_name("name", "web.v2-a", 53).is_ok());
        assert!(check_namespace("namespace", "a.b").is_err());
    }
}
