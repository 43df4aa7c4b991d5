//! A module's `terraform_data.owner` as its destroy step sends it, and the requests that this stands for.

use super::handoff::Note;
use super::teardown::{self, FieldsByPath, Teardown};
use crate::base::error::{Advice, refusal};
use crate::kube::ClusterId;
use crate::protocol::Origin;
use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

const FORMAT: u64 = 2;

#[derive(Deserialize)]
pub struct Owner {
    pub id: String,
    /// As of the last apply.
    input: Input,
    /// It is JSON text, and keeps its first value.
    #[serde(rename = "triggers_replace", deserialize_with = "from_json_text")]
    first: FirstApply,
}

#[derive(Deserialize)]
struct Input {
    resource: String,
    origin: Option<StoredOrigin>,
    #[serde(flatten)]
    stored: Stored,
}

/// The `input` of a module's `terraform_data.origin`.
#[derive(Clone, Deserialize)]
#[serde(untagged)]
pub enum StoredOrigin {
    Format1(Origin),
    /// Terraform would refuse to store the folder if a saved plan were applied in another one.
    Format2 {
        workspace: String,
        since: String,
    },
}

impl From<StoredOrigin> for Origin {
    fn from(stored: StoredOrigin) -> Self {
        match stored {
            StoredOrigin::Format1(origin) => origin,
            StoredOrigin::Format2 { workspace, since } => {
                // Terraform starts its programs in the root module's folder.
                let folder = std::env::current_dir().unwrap_or_default();
                Self {
                    place: format!("workspace {workspace} in {}", folder.display()),
                    since,
                    workspace: Some(workspace),
                }
            }
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Stored {
    Format2 {
        teardown: Teardown,
    },
    Format1 {
        settings: FieldsByPath,
        connection: String,
    },
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FirstApply {
    holder: String,
    fields: Value,
    teardown: Teardown,
    /// Format 1 had these two in place of `teardown`.
    connection: String,
    sensitive_fields: Vec<String>,
}

impl Owner {
    pub fn read(owner: &Value) -> Result<Self> {
        if owner["input"]["format"].as_u64() > Some(FORMAT) {
            return Err(refusal(
                "this Terraform state was written by a newer tillerman module",
                "install a newer tillerman",
            ));
        }
        // The parser's own message may quote a credential.
        let owner = Self::deserialize(owner).ok();
        owner.context("`module_owner` is not valid").bad_request()
    }

    pub fn resource(&self) -> &str {
        &self.input.resource
    }

    /// Such as `release default/web`.
    pub fn subject(&self) -> &str {
        &self.first.holder
    }

    pub fn first_cluster_id(&self) -> Option<&str> {
        self.first.teardown.cluster_id.as_deref()
    }

    fn origin(&self) -> Option<Origin> {
        self.input.origin.clone().map(Origin::from)
    }

    /// The destroy's request with each set of credentials that it may try, the freshest first.
    /// It is empty if all are for another connection than the last apply's.
    pub fn requests(&self, notes: Vec<Note>) -> Vec<Value> {
        let own_notes = notes.into_iter().filter(|note| self.wrote(note));
        let fresh = Vec::from_iter(own_notes.map(|note| note.fields));
        let first = teardown::fields_of(&self.first.fields);
        let converted;
        let teardown = match &self.input.stored {
            Stored::Format2 { teardown } => teardown,
            Stored::Format1 {
                settings,
                connection,
            } => {
                let withheld = match connection {
                    none if none.is_empty() => Some(&FieldsByPath::new()),
                    same if *same == self.first.connection => Some(&first),
                    _ => fresh.first(),
                };
                let Some(withheld) = withheld else {
                    return Vec::new();
                };
                converted = self.convert_format_1(settings, withheld);
                &converted
            }
        };
        let first = self.at_new_address(first, teardown);
        let mut requests: Vec<Value> = fresh
            .iter()
            .chain([&first])
            .filter(|fields| teardown.connection_of(fields) == teardown.connection)
            .map(|fields| self.request(teardown, fields))
            .collect();
        requests.dedup();
        requests
    }

    /// The origin stays when the module gets a new name or namespace.
    fn wrote(&self, note: &Note) -> bool {
        note.subject == self.subject() || note.origin.is_some() && note.origin == self.origin()
    }

    /// The first apply's credentials are good for the same cluster under another host name.
    fn at_new_address(&self, mut first: FieldsByPath, now: &Teardown) -> FieldsByPath {
        let id = |teardown: &Teardown| ClusterId::parse(teardown.cluster_id.as_deref()?);
        if let Some((then, present)) = id(&self.first.teardown).zip(id(now))
            && then.is_same_cluster(&present)
        {
            first.extend(now.settings.clone());
        }
        first
    }

    /// Format 1 withheld all of `kubernetes`, and did not list what it withheld.
    fn convert_format_1(&self, settings: &FieldsByPath, withheld: &FieldsByPath) -> Teardown {
        let paths = withheld.keys().filter(|path| !settings.contains_key(*path));
        let mut teardown = Teardown {
            settings: settings.clone(),
            withheld: paths.cloned().collect(),
            marked: self.first.sensitive_fields.clone(),
            ..Teardown::default()
        };
        teardown.connection = teardown.connection_of(withheld);
        teardown
    }

    fn request(&self, teardown: &Teardown, credentials: &FieldsByPath) -> Value {
        let mut request = Value::from(teardown.request(credentials));
        request["owner"] = json!(self.id);
        request["origin"] = json!(self.origin());
        request["cluster_id"] = json!(teardown.cluster_id);
        if self.input.resource == "stack" && request["releases"].is_null() {
            // The cluster has the list of its members.
            request["releases"] = json!({});
        }
        // A module that was never enabled has installed nothing, and its cluster may not exist.
        if teardown.disabled && self.first.teardown.disabled {
            request["if_unreachable"] = json!("skip");
        }
        request
    }
}

fn from_json_text<'de, D: serde::Deserializer<'de>>(text: D) -> Result<FirstApply, D::Error> {
    serde_json::from_str(&String::deserialize(text)?).map_err(serde::de::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fields(host: &str, token: &str) -> Value {
        json!({"name": "web", "kubernetes": {"host": host, "token": token}})
    }

    fn teardown(host: &str, cluster: &str) -> Teardown {
        Teardown {
            cluster_id: Some(ClusterId::new(Some(cluster), host).to_string()),
            ..Teardown::new(&teardown::fields_of(&fields(host, "any")), &[])
        }
    }

    fn owner(mut input: Value, mut first: Value) -> Owner {
        input["resource"] = "release".into();
        input["origin"] = json!({"place": "here", "since": "own"});
        first["holder"] = "release a/web".into();
        let first = first.to_string();
        Owner::read(&json!({"id": "me", "input": input, "triggers_replace": first})).unwrap()
    }

    /// First applied at the host `one` of the cluster `first`.
    fn last_applied_at(host: &str, cluster: &str) -> Owner {
        let first =
            json!({"fields": fields("one", "stored"), "teardown": teardown("one", "first")});
        owner(
            json!({"format": 2, "teardown": teardown(host, cluster)}),
            first,
        )
    }

    fn note(subject: &str, since: &str, host: &str) -> Note {
        Note {
            subject: subject.into(),
            origin: Some(Origin {
                place: "here".into(),
                since: since.into(),
                workspace: None,
            }),
            fields: teardown::fields_of(&fields(host, "fresh")),
        }
    }

    fn tried(owner: &Owner, notes: Vec<Note>) -> Vec<String> {
        let word = |request: &Value, key| request["kubernetes"][key].as_str().unwrap().to_owned();
        let requests = owner.requests(notes);
        Vec::from_iter(
            requests
                .iter()
                .map(|it| word(it, "token") + " at " + &word(it, "host")),
        )
    }

    #[test]
    fn only_the_modules_own_note_comes_before_the_stored_credentials() {
        let owner = last_applied_at("one", "first");
        for own in [
            note("release a/web", "lost", "one"),
            note("release a/renamed", "own", "one"),
        ] {
            assert_eq!(tried(&owner, vec![own]), ["fresh at one", "stored at one"]);
        }
        let other = note("release a/db", "other", "one");
        assert_eq!(tried(&owner, vec![other]), ["stored at one"]);
    }

    #[test]
    fn credentials_follow_their_cluster_and_never_go_to_another() {
        let moved = || vec![note("release a/web", "own", "two")];
        assert_eq!(
            tried(&last_applied_at("one", "first"), moved()),
            ["stored at one"]
        );
        assert_eq!(
            tried(&last_applied_at("two", "first"), vec![]),
            ["stored at two"]
        );
        assert_eq!(
            tried(&last_applied_at("two", "second"), moved()),
            ["fresh at two"]
        );
        assert!(tried(&last_applied_at("two", "second"), vec![]).is_empty());
    }

    #[test]
    fn format_1_takes_fresh_credentials_too() {
        let withheld = json!({"kubernetes": {"host": "one", "token": "stored"}});
        let last_applied_on = |connection: &str| {
            let input = json!({"format": 1, "settings": {"name": "web"}, "connection": connection});
            owner(
                input,
                json!({"connection": "first", "fields": withheld, "sensitive_fields": []}),
            )
        };
        let own = |host| vec![note("release a/web", "own", host)];
        assert_eq!(
            tried(&last_applied_on("first"), own("one")),
            ["fresh at one", "stored at one"]
        );
        assert_eq!(
            tried(&last_applied_on("first"), own("two")),
            ["stored at one"]
        );
        assert_eq!(
            tried(&last_applied_on("second"), own("two")),
            ["fresh at two"]
        );
        assert!(tried(&last_applied_on("second"), vec![]).is_empty());
        let by_kubeconfig = last_applied_on("").requests(own("one"));
        assert!(by_kubeconfig.len() == 1 && by_kubeconfig[0]["kubernetes"].is_null());
    }

    #[test]
    fn a_newer_format_is_refused() {
        let error = Owner::read(&json!({"input": {"format": 3}})).err().unwrap();
        assert!(error.to_string().contains("newer tillerman module"));
    }
}
