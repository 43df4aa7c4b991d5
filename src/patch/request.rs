//! A patch as a request spells it, and once it is checked.

use crate::base::error::refusal;
use crate::kube::Reference;
use crate::kube::conditions::{self, Condition, ConditionFields};
use crate::manifest::patch::{Patch, PatchBody, PatchType};
use crate::ownership::Requester;
use crate::plan::token::IfStale;
use crate::protocol::{Common, Verb, defaults};
use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use std::time::Duration;

/// A patch of an object that someone else owns. Every field may also be given as a string, as Terraform sends it.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields, title = "tillerman patch")]
pub struct PatchRequest {
    /// The object's kind, such as `StorageClass`, or with its group, such as `Gateway.gateway.networking.k8s.io`.
    kind: String,
    /// The object's name.
    name: String,
    /// The object's namespace, if its kind has one. Default: `default`.
    namespace: Option<String>,
    /// What follows `kubectl patch -p`: an object, a list of operations, or the YAML or JSON text of either.
    patch: Option<PatchBody>,
    /// As kubectl's `--type`. On a custom resource, `strategic` means `merge`. Default: `strategic`, or `json` for a list.
    r#type: Option<PatchType>,
    /// What must become true after the object is patched.
    wait_for: Option<Vec<ConditionFields>>,
    /// On destroy, leave the object as it is.
    keep_on_destroy: Option<bool>,
    /// What apply does when the plan behind `change` no longer holds. Default: `fail`.
    pub if_stale: Option<IfStale>,
    #[serde(flatten)]
    pub common: Common,
}

pub struct PatchSpec {
    pub object: Reference,
    /// Only a status and a destroy do without it.
    pub patch: Option<Patch>,
    pub conditions: Vec<Condition>,
    pub keep_on_destroy: bool,
    pub requester: Requester,
    pub timeout: Duration,
    pub show_values: bool,
}

impl PatchSpec {
    pub fn new(verb: Verb, request: &PatchRequest) -> Result<Self> {
        let common = &request.common;
        let namespace = request.namespace.as_deref().unwrap_or(defaults::NAMESPACE);
        let object = Reference::new(&request.kind, &request.name, namespace)?;
        let patch = request
            .patch
            .as_ref()
            .map(|body| Patch::new(body, request.r#type))
            .transpose()?;
        if verb == Verb::Apply || verb == Verb::Plan && !common.plan_destroy {
            let missing = || {
                refusal(
                    "`patch` is missing",
                    "give what follows `kubectl patch -p`, as an object, a list or a text",
                )
            };
            patch.as_ref().ok_or_else(missing)?.check_repeatable()?;
        }
        Ok(Self {
            object,
            patch,
            conditions: conditions::parse(request.wait_for.as_deref(), namespace)?,
            keep_on_destroy: request.keep_on_destroy == Some(true),
            requester: Requester::of(common),
            timeout: common.timeout(),
            show_values: common.show_values,
        })
    }
}
