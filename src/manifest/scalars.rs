//! Compares scalars that the API server may spell differently from a manifest, such as quantities
//! and durations.

use jiff::SignedDuration;
use serde_json::Value;

/// Fields that hold a quantity, or a map of them.
const QUANTITIES: [&str; 17] = [
    "averageValue",
    "capacity",
    "default",
    "defaultRequest",
    "divisor",
    "hard",
    "limits",
    "max",
    "maxAllowed",
    "maxLimitRequestRatio",
    "min",
    "minAllowed",
    "overhead",
    "podFixed",
    "requests",
    "sizeLimit",
    "target",
];

/// The value as text, unless it is null, a list or a map.
pub fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    }
}

/// Whether a program that parsed `wanted` could have written it back as `live`.
pub fn same_meaning(wanted: &Value, live: &Value, parent: &str, field: &str) -> bool {
    if let (Value::Number(wanted), Value::Number(live)) = (wanted, live) {
        return wanted == live
            || (wanted.is_f64() || live.is_f64()) && wanted.as_f64() == live.as_f64();
    }
    let is_number = wanted.is_number();
    let (Some(wanted), Some(live)) = (text(wanted), text(live)) else {
        return false;
    };
    // Digits without a unit count as a quantity only in a field that holds one. Elsewhere "1.10" is
    // not "1.1".
    let has_unit = |text: &str| text.ends_with(char::is_alphabetic);
    let may_be_quantity = is_number
        || has_unit(&wanted)
        || has_unit(&live)
        || QUANTITIES.contains(&field)
        || QUANTITIES.contains(&parent);
    wanted == live
        || may_be_quantity && same_quantity(&wanted, &live)
        || same_duration(&wanted, &live)
}

/// Compares base64 texts without their line ends, which Go's decoder skips.
pub fn same_base64(wanted: &str, live: &str) -> bool {
    let significant = |byte: &u8| !matches!(byte, b'\r' | b'\n');
    let live = live.bytes().filter(significant);
    wanted.bytes().filter(significant).eq(live)
}

fn same_duration(wanted: &str, live: &str) -> bool {
    let parse = |text: &str| text.parse::<SignedDuration>().ok();
    live.ends_with('s') && parse(live).is_some_and(|live| parse(wanted) == Some(live))
}

fn same_quantity(wanted: &str, live: &str) -> bool {
    const MILLI: u128 = 1_000_000;
    let (Some(wanted), Some(live)) = (billionths(wanted), billionths(live)) else {
        return false;
    };
    // The server rounds requests and limits up to a thousandth.
    wanted == live || wanted.checked_next_multiple_of(MILLI) == Some(live)
}

pub fn is_larger(quantity: &Value, than: &Value) -> bool {
    let amount = |value| billionths(&text(value)?);
    amount(quantity)
        .zip(amount(than))
        .is_some_and(|(one, other)| one > other)
}

/// Parses a Kubernetes quantity that is not negative into billionths, rounded up.
fn billionths(quantity: &str) -> Option<u128> {
    let quantity = quantity.trim().trim_start_matches('+');
    let is_numeral = |c: char| c.is_ascii_digit() || c == '.';
    let unit = quantity.trim_start_matches(is_numeral);
    let number = quantity.strip_suffix(unit)?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let position = |units: &[&str]| units.iter().position(|known| *known == unit);
    let (factor, exponent) = if let Some(at) = position(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        (1024u128 << (10 * at), 0)
    } else if let Some(at) = position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        (1, 3 * i64::try_from(at).ok()? - 9)
    } else {
        (
            1,
            unit.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into(),
        )
    };
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let scaled = digits.checked_mul(factor)?;
    let exponent = exponent + 9 - i64::try_from(fraction.len()).ok()?;
    let power = 10u128.checked_pow(exponent.unsigned_abs().try_into().ok()?)?;
    if exponent < 0 {
        Some(scaled.div_ceil(power))
    } else {
        scaled.checked_mul(power)
    }
}

/// Whether Go's `omitempty` would leave the value out.
pub fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty(),
    }
}
