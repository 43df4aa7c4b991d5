//! What a module keeps in Terraform's state for its destroy. See modules/internal/teardown.tf.

use crate::base::error::{Advice, refusal};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

const FORMAT: u64 = 1;

/// Parts of a request, by path: `timeout`, `defaults/helm`.
type Fields = Map<String, Value>;

#[derive(Deserialize)]
pub struct Stored {
    resource: String,
    /// A plan cannot know it.
    owner: Option<String>,
    origin: Option<Value>,
    /// As of the last apply.
    settings: Fields,
    /// The digest of the last apply's connection. Empty if it had no credentials.
    pub connection: String,
    /// As of the first apply.
    #[serde(rename = "withheld")]
    credentials: Credentials,
}

/// The credentials, and any setting that Terraform marks sensitive.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Credentials {
    /// The digest of the connection that these are for.
    pub connection: String,
    /// The module that they came from, such as `release default/web`.
    pub holder: String,
    pub fields: Fields,
    pub sensitive_fields: Vec<String>,
}

impl Stored {
    pub fn read(stored: Value) -> Result<Self> {
        if stored.get("format").and_then(Value::as_u64) > Some(FORMAT) {
            return Err(refusal(
                "this Terraform state was written by a newer tillerman module",
                "install a newer tillerman",
            ));
        }
        serde_json::from_value(stored)
            .ok()
            .context("`module_stored` is not valid")
            .bad_request()
    }

    pub fn holder(&self) -> &str {
        &self.credentials.holder
    }

    pub fn is_own(&self, candidate: &Credentials) -> bool {
        candidate.holder == self.holder()
    }

    /// What may complete the request, best first: the module's own from a recent plan, its own from
    /// the state, then other modules' in the order given. All are for the last apply's connection.
    pub fn candidates(&self, handed: Vec<Credentials>) -> Vec<Credentials> {
        if self.connection.is_empty() {
            return vec![Credentials {
                holder: self.holder().to_owned(),
                ..Credentials::default()
            }];
        }
        let (own, others): (Vec<_>, Vec<_>) =
            handed.into_iter().partition(|each| self.is_own(each));
        let mut candidates: Vec<Credentials> = Vec::new();
        for each in own
            .into_iter()
            .chain([self.credentials.clone()])
            .chain(others)
        {
            if each.connection == self.connection
                && candidates.iter().all(|known| known.fields != each.fields)
            {
                candidates.push(each);
            }
        }
        candidates
    }

    /// Asks what the destroy would do.
    pub fn plan_request(&self) -> Value {
        let mut request = self.request(&self.credentials);
        request["plan_destroy"] = true.into();
        request
    }

    pub fn request(&self, credentials: &Credentials) -> Value {
        let mut request = Fields::new();
        let mut defaults = Fields::new();
        for (path, value) in self.settings.iter().chain(&credentials.fields) {
            match path.strip_prefix("defaults/") {
                Some(field) => defaults.insert(field.to_owned(), value.clone()),
                None => request.insert(path.clone(), value.clone()),
            };
        }
        if self.resource == "stack" {
            // Its members are listed in the cluster.
            request.entry("releases").or_insert(json!({}));
            request.insert("defaults".into(), defaults.into());
        }
        request.extend(
            self.owner
                .clone()
                .map(|owner| ("owner".into(), owner.into())),
        );
        request.extend(self.origin.clone().map(|origin| ("origin".into(), origin)));
        request.insert(
            "sensitive_fields".into(),
            credentials.sensitive_fields.clone().into(),
        );
        request.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn credentials(connection: &str, holder: &str, token: &str) -> Value {
        json!({"connection": connection, "holder": holder, "fields": {"kubernetes": {"token": token}}, "sensitive_fields": []})
    }

    fn stored(format: u64, connection: &str) -> Result<Stored> {
        Stored::read(json!({
            "format": format,
            "resource": "stack",
            "owner": "me",
            "settings": {"name": "all", "defaults/helm": "helm-4"},
            "connection": connection,
            "withheld": credentials("first", "own", "stored"),
        }))
    }

    fn tokens(connection: &str, handed: &[Value]) -> Vec<Value> {
        let stored = stored(1, connection).unwrap();
        let candidates = stored.candidates(serde_json::from_value(handed.into()).unwrap());
        candidates
            .iter()
            .map(|each| stored.request(each)["kubernetes"]["token"].clone())
            .collect()
    }

    #[test]
    fn own_credentials_come_first_and_none_is_tried_twice() {
        let handed = [
            credentials("first", "a", "other"),
            credentials("first", "b", "stored"),
            credentials("first", "own", "fresh"),
        ];
        assert_eq!(tokens("first", &handed), ["fresh", "stored", "other"]);
    }

    #[test]
    fn credentials_of_another_cluster_are_never_offered() {
        assert_eq!(
            tokens("first", &[credentials("second", "own", "fresh")]),
            ["stored"]
        );
        assert_eq!(
            tokens("second", &[credentials("second", "own", "fresh")]),
            ["fresh"]
        );
        assert!(tokens("second", &[]).is_empty());
        assert_eq!(tokens("", &[]), [Value::Null]);
    }

    #[test]
    fn a_stack_gets_its_defaults_back() {
        let request = stored(1, "").unwrap().request(&Credentials::default());
        let expected = json!({"name": "all", "defaults": {"helm": "helm-4"}, "releases": {}, "owner": "me", "sensitive_fields": []});
        assert_eq!(request, expected);
    }

    #[test]
    fn a_newer_format_is_refused() {
        let error = stored(2, "").err().unwrap();
        assert!(error.to_string().contains("newer tillerman module"));
    }
}
