//! Durations and names as requests spell them.

use crate::base::error::refusal;
use anyhow::Result;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};
use std::borrow::Cow;
use std::time::Duration;

/// A year. Longer waits are mistakes, and would overflow other programs' clocks.
const MOST_SECONDS: u64 = 365 * 24 * 3600;

/// `300`, `"300"`, `"5m"` or `"1h30m"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seconds(pub u64);

impl Seconds {
    pub fn duration(self) -> Duration {
        Duration::from_secs(self.0)
    }

    fn parse(text: &str) -> Option<u64> {
        text.split_inclusive(['h', 'm', 's'])
            .try_fold(0_u64, |sum, part| {
                let unit = match part.chars().last()? {
                    'h' => 3600,
                    'm' => 60,
                    _ => 1,
                };
                let number: u64 = part.trim_end_matches(['h', 'm', 's']).parse().ok()?;
                sum.checked_add(number.checked_mul(unit)?)
            })
    }
}

impl<'de> Deserialize<'de> for Seconds {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let seconds = match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => Self::parse(&text),
            other => other.as_u64(),
        };
        seconds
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
            "pattern": "^([0-9]+|([0-9]+[hms])+)$",
            "examples": [300, "5m"],
        })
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
    let start: String = name.chars().take(80).collect();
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
