//! What tillerman remembers about a Tiller. It is a ConfigMap of its own, since it must be there
//! before the Deployment is, and outlive a Deployment that someone deletes.

use super::objects::Id;
use super::spec::Rbac;
use crate::base::error::failure;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeSet;

pub const NAME: &str = "tillerman.tiller";
pub const SELECTOR: &str = "owner=tillerman,kind=tiller";
const FORMAT: u64 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub owner: Option<String>,
    pub change: Option<String>,
    /// Only for a Tiller that was taken over.
    pub inherited: Option<Inherited>,
    /// The objects that an apply has wanted, and that may still exist.
    pub objects: BTreeSet<Id>,
    /// The fields that an apply has set in the Deployment, and that may still be there.
    pub deployment: Value,
    /// Of what the last apply wanted, if it finished. It tells an upgrade from a repair.
    pub digest: Option<String>,
    /// Whether any apply has finished.
    #[serde(default)]
    pub finished_once: bool,
}

/// What a Tiller had when it was taken over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inherited {
    /// The Deployment's `spec`.
    pub spec: Value,
    pub rbac: Rbac,
    pub service: bool,
    /// The account whose token its pods held. While that lasts they need no restart.
    pub account_uid: Option<String>,
}

impl State {
    pub fn read(config_map: &Value) -> Result<Self> {
        let namespace = config_map["metadata"]["namespace"].as_str();
        let place = format!("the ConfigMap {}/{NAME}", namespace.unwrap_or_default());
        let text = config_map["data"]["state"].as_str().unwrap_or_default();
        let stored: Value = serde_json::from_str(text).unwrap_or_default();
        let state = match stored["format"].as_u64() {
            Some(FORMAT) => serde_json::from_value(stored).ok(),
            Some(newer) if newer > FORMAT => {
                return Err(failure(
                    format!("{place} has format {newer}, and this tillerman knows only {FORMAT}"),
                    "upgrade tillerman",
                ));
            }
            _ => None,
        };
        state.ok_or_else(|| {
            failure(
                format!("{place}, tillerman's note on this Tiller, is damaged"),
                "delete it; the next apply takes Tiller over as it is",
            )
        })
    }

    pub fn config_map(&self, namespace: &str) -> Value {
        let mut stored = json!(self);
        stored["format"] = FORMAT.into();
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {
                "name": NAME,
                "namespace": namespace,
                "labels": {"owner": "tillerman", "kind": "tiller"},
            },
            "data": {"state": stored.to_string()},
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::error::render;

    fn read(text: &str) -> Result<State> {
        State::read(&json!({"metadata": {"namespace": "team"}, "data": {"state": text}}))
    }

    #[test]
    fn the_first_format_opens() {
        let state = read(
            r#"{"format": 1, "owner": "o", "change": "c", "digest": "d", "finished_once": true,
                "deployment": {"spec": {}},
                "objects": [{"kind": "ServiceAccount", "namespace": "team", "name": "tiller"}],
                "inherited": {"spec": {}, "rbac": "none", "service": true, "account_uid": "u"}}"#,
        )
        .unwrap();
        assert_eq!(state.objects, [Id::account("team", "tiller")].into());
        assert_eq!(state.inherited.as_ref().unwrap().rbac, Rbac::None);
        assert_eq!(State::read(&state.config_map("team")).unwrap(), state);
    }

    #[test]
    fn a_newer_or_a_damaged_one_is_refused() {
        assert!(render(&read(r#"{"format": 2}"#).unwrap_err()).contains("upgrade tillerman"));
        assert!(render(&read("{").unwrap_err()).contains("damaged"));
    }
}
