//! The three types of `kubectl patch`, worked out without a server.

pub mod edits;
mod operations;
mod strategic;
#[cfg(test)]
mod tests;

use super::{Object, kinds};
use crate::base::error::{Advice, refusal};
use crate::values::{self, Map};
use anyhow::{Context, Result, ensure};
use json_patch::PatchOperation;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PatchType {
    Strategic,
    Merge,
    Json,
}

/// A patch as a request spells it.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(description = "")]
pub enum PatchBody {
    Text(String),
    Object(Map),
    List(Vec<Value>),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", content = "patch", rename_all = "lowercase")]
pub enum Patch {
    Strategic(Map),
    Merge(Map),
    Json(Vec<PatchOperation>),
}

impl Patch {
    /// Without a type, an object is a strategic merge patch and a list is a JSON patch.
    pub fn new(body: &PatchBody, given: Option<PatchType>) -> Result<Self> {
        let body = match body {
            PatchBody::Text(text) => parse(text).context("cannot read `patch`").bad_request()?,
            PatchBody::Object(map) => map.clone().into(),
            PatchBody::List(items) => items.clone().into(),
        };
        match (body, given) {
            (Value::Object(map), None | Some(PatchType::Strategic)) => Ok(Self::Strategic(map)),
            (Value::Object(map), Some(PatchType::Merge)) => Ok(Self::Merge(map)),
            (Value::Array(items), None | Some(PatchType::Json)) => {
                operations::parse(items).map(Self::Json)
            }
            (Value::Array(_), _) => Err(refusal(
                "`patch` is a list, which only a JSON patch is",
                "set `type` to \"json\"",
            )),
            (Value::Object(_), _) => Err(refusal(
                "`type` is \"json\", and `patch` is not a list",
                "write a list of operations, each with `op` and `path`, or leave `type` out",
            )),
            _ => Err(refusal(
                "`patch` is neither an object nor a list",
                "give what follows `kubectl patch -p`, without the shell's quotes; for a file, use file()",
            )),
        }
    }

    /// Applies the patch as kubectl would, to an object that has not had it yet.
    pub fn apply(&self, object: &Object) -> Result<Object> {
        let mut patched = object.clone();
        match self {
            Self::Strategic(patch) if kinds::is_built_in(kinds::group_of(object.api_version())) => {
                return strategic::apply(object, patch);
            }
            Self::Strategic(patch) => {
                let patch = Value::from(patch.clone());
                strategic::refuse_directives(&patch)?;
                json_patch::merge(&mut patched, &patch);
            }
            Self::Merge(patch) => json_patch::merge(&mut patched, &patch.clone().into()),
            Self::Json(all) => operations::apply(&mut patched, all)?,
        }
        Ok(patched)
    }

    /// Like `apply`, but leaves an object unchanged if it has had the patch already.
    pub fn apply_again(&self, object: &Object) -> Result<Object> {
        let patched = match self {
            Self::Json(all) => operations::apply_again(object, all)?,
            _ => self.apply(object)?,
        };
        Ok(super::merge::as_stored(&patched))
    }

    /// Drops a JSON patch's `test` operations, which describe the object as it was before the
    /// patch.
    pub fn without_tests(&self) -> Self {
        let mut patch = self.clone();
        if let Self::Json(all) = &mut patch {
            all.retain(|each| !matches!(each, PatchOperation::Test(_)));
        }
        patch
    }

    /// Refuses a patch that would change any object again on a second run.
    pub fn check_repeatable(&self) -> Result<()> {
        match self {
            Self::Json(all) => operations::check_repeatable(all),
            _ => Ok(()),
        }
    }
}

fn parse(text: &str) -> Result<Value> {
    let mut documents = values::parse_documents(text)?;
    ensure!(documents.len() < 2, "it has several YAML documents");
    documents.pop().context("it is empty")
}
