//! Fresh credentials for a destroy whose request was stored long ago.

use crate::protocol::Verb;
use anyhow::Result;
use serde_json::Value;

pub fn exchange(_verb: Verb, _request: &mut Value) -> Result<()> {
    Ok(())
}
