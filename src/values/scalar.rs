//! What a scalar means to Go's YAML 1.1 library, which Helm and Kubernetes share.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::compare::canonical_number;
use super::syntax::{Form, Scalar};

#[derive(PartialEq)]
pub enum TypedScalar {
    Null,
    Bool(bool),
    /// The number fits in an `i64` or a `u64`.
    Integer(i128),
    Float(f64),
    Text(String),
}

impl TypedScalar {
    pub fn of(scalar: &Scalar) -> Result<Self, &'static str> {
        let text = scalar.text.as_str();
        let tag = match &scalar.form {
            Form::Plain => return Ok(Self::of_plain(text)),
            Form::Text => "str",
            Form::Tagged(tag) => tag,
        };
        match tag {
            "binary" => BASE64_STANDARD
                .decode(text.replace(['\r', '\n'], ""))
                .map(|bytes| Self::Text(String::from_utf8_lossy(&bytes).into_owned()))
                .map_err(|_| "a !!binary value is not base64"),
            "null" | "bool" | "int" | "float" => match (tag, Self::of_plain(text)) {
                ("float", Self::Integer(number)) => Ok(Self::Float(number as f64)),
                ("null", meaning @ Self::Null)
                | ("bool", meaning @ Self::Bool(_))
                | ("int", meaning @ Self::Integer(_))
                | ("float", meaning @ Self::Float(_)) => Ok(meaning),
                _ => Err("a value does not fit its tag"),
            },
            _ => Ok(Self::Text(text.into())),
        }
    }

    pub fn of_plain(text: &str) -> Self {
        match text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
                Self::Bool(true)
            }
            "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off"
            | "OFF" => Self::Bool(false),
            ".nan" | ".NaN" | ".NAN" => Self::Float(f64::NAN),
            ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Self::Float(f64::INFINITY),
            "-.inf" | "-.Inf" | "-.INF" => Self::Float(f64::NEG_INFINITY),
            _ => number(text).unwrap_or_else(|| Self::Text(text.into())),
        }
    }

    pub fn into_value(self) -> Result<Value, &'static str> {
        Ok(match self {
            Self::Null => Value::Null,
            Self::Bool(truth) => truth.into(),
            Self::Integer(number) => serde_json::Number::from_i128(number).into(),
            Self::Float(number) if number.is_finite() => canonical_number(number),
            Self::Float(_) => return Err("JSON has no infinity or NaN; put the value in quotes"),
            Self::Text(text) => text.into(),
        })
    }

    /// Go types a key like any value, and then prints it to get a string.
    pub fn into_key(self) -> Result<String, &'static str> {
        match self {
            Self::Null => Err("a key is null or empty; put it in quotes"),
            Self::Bool(truth) => Ok(truth.to_string()),
            Self::Integer(number) => i64::try_from(number)
                .map(|number| number.to_string())
                .map_err(|_| "a key is too large a number; put it in quotes"),
            Self::Float(number) => Ok(float_key(number as f32)),
            Self::Text(text) => Ok(text),
        }
    }
}

fn number(text: &str) -> Option<TypedScalar> {
    match text.bytes().next()? {
        b'0'..=b'9' | b'+' | b'-' => {
            let bare = text.replace('_', "");
            let whole = integer(&bare).map(TypedScalar::Integer);
            whole.or_else(|| float(&bare))
        }
        // After a leading point, an underscore may only stand between two digits.
        b'.' => text
            .as_bytes()
            .windows(2)
            .all(|pair| !pair.contains(&b'_') || pair.iter().any(u8::is_ascii_digit))
            .then(|| float(&text.replace('_', "")))?
            .filter(|_| !text.ends_with('_')),
        _ => None,
    }
}

fn integer(text: &str) -> Option<i128> {
    // Go allows a sign after the prefix `0b`, and after no other.
    if let Some(Ok(number)) = text.strip_prefix("0b").map(|n| i64::from_str_radix(n, 2)) {
        return Some(number.into());
    }
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok()?);
    let number = if text.starts_with('-') {
        -magnitude
    } else {
        magnitude
    };
    (unsigned == text || i64::try_from(number).is_ok()).then_some(number)
}

fn float(text: &str) -> Option<TypedScalar> {
    // Rust parses floats as YAML does, except that it also accepts words for infinity and NaN.
    let number: f64 = text.parse().ok()?;
    number.is_finite().then_some(TypedScalar::Float(number))
}

/// Formats a float as Go's shortest `%g` does.
pub fn float_key(number: f32) -> String {
    let scientific = format!("{number:e}");
    let parts = scientific.split_once('e');
    match parts.and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((_, -4..6)) => number.to_string(),
        Some((digits, power)) => format!("{digits}e{power:+03}"),
        None if number.is_nan() => ".nan".into(),
        None if number < 0.0 => "-.inf".into(),
        None => ".inf".into(),
    }
}
