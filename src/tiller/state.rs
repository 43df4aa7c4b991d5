//! What tillerman remembers about a Tiller. It is a ConfigMap of its own, since it must be there
//! before the Deployment is, and outlive a Deployment that someone deletes.

use super::installed;
use super::objects::ObjectRef;
use super::spec::Rbac;
use super::users::RbacSubject;
use crate::manifest::Object;
use crate::manifest::object;
use crate::ownership::marker::Declarer;
use crate::ownership::versioned;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeSet;

pub const NAME: &str = "tillerman.tiller";
pub const SELECTOR: &str = "owner=tillerman,kind=tiller";
const FORMAT: u64 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TillerState {
    /// The owner that applied last.
    pub owner: Option<String>,
    /// Read them with [`Self::all_declarers`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub declarers: Vec<Declarer>,
    pub change: Option<String>,
    /// Only for a Tiller that was taken over.
    pub inherited: Option<Inherited>,
    /// The objects that an apply has wanted, and that may still exist.
    pub objects: BTreeSet<ObjectRef>,
    /// The fields that an apply has set in the Deployment, and that may still be there.
    pub deployment: Object,
    /// The digest of what the last apply wanted, if that apply finished. It tells an upgrade from a repair.
    pub digest: Option<String>,
    /// Whether any apply has finished.
    #[serde(default)]
    pub finished_once: bool,
    /// The last apply's `users`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub users: BTreeSet<RbacSubject>,
    /// Every service account that Tiller has been moved away from. Read them with [`Self::accounts`].
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub former_accounts: BTreeSet<String>,
}

/// What a Tiller had when it was taken over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inherited {
    /// The Deployment's `spec`.
    pub spec: Value,
    pub rbac: Rbac,
    pub service: bool,
    /// The UID of the account that its pods ran as. They need no restart while that account exists.
    pub account_uid: Option<String>,
}

impl TillerState {
    pub fn read(config_map: &Object) -> Result<Self> {
        let place = format!("the ConfigMap {}/{NAME}", config_map.namespace_or(""));
        let text = object::text(config_map, "/data/state");
        versioned::decode(text.as_bytes(), FORMAT, &place)
    }

    /// Until 0.3.0, only `owner` was stored.
    pub fn all_declarers(&self) -> Vec<Declarer> {
        match &self.owner {
            Some(owner) if self.declarers.is_empty() => vec![Declarer {
                owner: Some(owner.clone()),
                ..Declarer::default()
            }],
            _ => self.declarers.clone(),
        }
    }

    /// Every service account that Tiller is known to have run as, the present one included.
    pub fn accounts(&self) -> BTreeSet<String> {
        let inherited = self.inherited.iter().map(|inherited| &inherited.spec);
        let specs = inherited.chain(self.deployment.get("spec"));
        let accounts =
            specs.map(|spec| installed::account_of(&spec["template"]["spec"]).to_owned());
        accounts.chain(self.former_accounts.clone()).collect()
    }

    pub fn config_map(&self, namespace: &str) -> Value {
        // Format 1 has all its keys sorted, while `versioned::encode` puts `format` first.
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

    fn read(text: &str) -> Result<TillerState> {
        TillerState::read(
            &json!({"metadata": {"namespace": "team"}, "data": {"state": text}}).into(),
        )
    }

    #[test]
    fn the_first_format_opens_and_is_written_back_byte_for_byte() {
        let fixture = include_str!("../../tests/data/formats/tiller-1.json");
        let stored: Object = serde_json::from_str(fixture).unwrap();
        let state = TillerState::read(&stored).unwrap();
        assert_eq!(state.objects, [ObjectRef::account("team", "tiller")].into());
        assert_eq!(state.inherited.as_ref().unwrap().rbac, Rbac::None);
        assert_eq!(state.config_map("team"), *stored);
    }

    #[test]
    fn the_first_format_opens_with_its_users() {
        let fixture = include_str!("../../tests/data/formats/tiller-1-users.json");
        let stored: Object = serde_json::from_str(fixture).unwrap();
        let state = TillerState::read(&stored).unwrap();
        let users = Vec::from_iter(state.users.iter().map(ToString::to_string));
        assert_eq!(users, ["User ann", "ServiceAccount team/ci"]);
        assert_eq!(state.config_map("team"), *stored);
    }

    #[test]
    fn the_first_format_opens_with_its_declarers_and_former_accounts() {
        let fixture = include_str!("../../tests/data/formats/tiller-1-declarers.json");
        let stored: Object = serde_json::from_str(fixture).unwrap();
        let state = TillerState::read(&stored).unwrap();
        let owners = Vec::from_iter(state.all_declarers().into_iter().filter_map(|it| it.owner));
        assert_eq!(owners, ["first", "second"]);
        assert_eq!(Vec::from_iter(state.accounts()), ["helm", "tiller"]);
    }

    #[test]
    fn a_newer_or_a_damaged_one_is_refused() {
        assert!(render(&read(r#"{"format": 2}"#).unwrap_err()).contains("has format 2"));
        assert!(render(&read("{").unwrap_err()).contains("damaged"));
    }
}
