//! Encodes tillerman's stored JSON, whose key `format` holds its version.

use crate::base::error::failure;
use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub fn encode(state: &impl Serialize, format: u64) -> Result<String> {
    #[derive(Serialize)]
    struct Versioned<T> {
        format: u64,
        #[serde(flatten)]
        state: T,
    }
    Ok(serde_json::to_string(&Versioned { format, state })?)
}

/// Refuses a format newer than `format`. `what` names the stored object in errors.
pub fn decode<T: DeserializeOwned>(bytes: &[u8], format: u64, what: &str) -> Result<T> {
    let state: Value = serde_json::from_slice(bytes).unwrap_or_default();
    let found = state.get("format").and_then(Value::as_u64);
    if let Some(newer) = found.filter(|found| *found > format) {
        return Err(failure(
            format!("{what} has format {newer}, and this tillerman reads only up to {format}"),
            "a newer tillerman wrote it; upgrade this one",
        ));
    }
    let decoded = found.and_then(|_| serde_json::from_value(state).ok());
    decoded.ok_or_else(|| {
        failure(
            format!("{what} is damaged"),
            "delete it; no release is removed by that, and the next apply writes it again",
        )
    })
}
