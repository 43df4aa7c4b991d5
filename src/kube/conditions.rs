//! `wait_for`: what must have become true of an object before an apply is done.

use super::api::Cluster;
use super::fault::unless_forbidden;
use super::reference::Reference;
use super::transport::AT_ONCE;
use crate::base::deadline::{Deadline, Poll};
use crate::base::digest::Digest;
use crate::base::error::{Advice, failure, refusal};
use crate::base::{parallel, secret, text};
use crate::manifest::kinds::fields;
use crate::manifest::{Object, ObjectId, object, scalars};
use crate::plan::{self, holds_secret};
use crate::values::{PathStep, ValuePath};
use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use std::time::Duration;

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct ConditionFields {
    /// Such as `Deployment`, or with its group, `Certificate.cert-manager.io`.
    kind: String,
    /// The object's name.
    name: String,
    /// Its namespace. Default: that of the request.
    namespace: Option<String>,
    /// A condition of its status that must be true, such as `Ready`, or that must be otherwise, as in `Degraded=False`.
    #[schemars(length(min = 1))]
    condition: Option<String>,
    /// Instead of `condition`, a field, such as `status.phase`.
    path: Option<String>,
    /// What the field at `path` must be. Left out: anything but empty.
    value: Option<String>,
}

#[derive(Clone)]
pub struct Condition {
    object: Reference,
    test: Test,
}

#[derive(Clone)]
enum Test {
    Status {
        kind: String,
        status: String,
    },
    Field {
        path: ValuePath,
        value: Option<String>,
    },
}

pub fn parse(all: Option<&[ConditionFields]>, home: &str) -> Result<Vec<Condition>> {
    let numbered = all.into_iter().flatten().enumerate();
    numbered
        .map(|(at, given)| Condition::new(given, home).with_context(|| format!("`wait_for[{at}]`")))
        .collect()
}

/// Returns the conditions whose ids are not in `held`.
pub fn never_held<'c>(all: &'c [Condition], held: &[String]) -> Vec<&'c Condition> {
    all.iter()
        .filter(|each| !held.contains(&each.id()))
        .collect()
}

/// Describes what an apply would have to wait for, without waiting.
pub fn awaited(cluster: &Cluster, conditions: &[&Condition]) -> Result<Option<String>> {
    let mut awaited = Vec::new();
    for look in parallel::map(conditions, AT_ONCE, |each| {
        unless_forbidden(each.look(cluster))
    }) {
        match look? {
            Some(Poll::Ready(())) => {}
            Some(Poll::Waiting(what)) => awaited.push(what),
            None => awaited.push("an object of `wait_for` that this user may not read".to_owned()),
        }
    }
    Ok((!awaited.is_empty()).then(|| text::some_of(awaited, 3)))
}

/// Waits until each condition has held once. It adds their ids to `held`, even if it then fails.
pub fn wait(
    cluster: &Cluster,
    all: &[Condition],
    timeout: Duration,
    held: &mut Vec<String>,
) -> Result<()> {
    held.retain(|id| all.iter().any(|each| each.id() == *id));
    let mut open = never_held(all, held);
    let outcome = Deadline::after(timeout).poll(|| {
        let (looks, mut awaited) = (
            parallel::map(&open, AT_ONCE, |each| each.look(cluster)),
            Vec::new(),
        );
        for (condition, look) in std::mem::take(&mut open).into_iter().zip(looks) {
            match look.context("cannot read an object of `wait_for`")? {
                Poll::Ready(()) => held.push(condition.id()),
                Poll::Waiting(what) => {
                    awaited.push(what);
                    open.push(condition);
                }
            }
        }
        Ok(match awaited.is_empty() {
            true => Poll::Ready(()),
            false => Poll::Waiting(text::some_of(awaited, 3)),
        })
    })?;
    match outcome {
        Poll::Ready(()) => Ok(()),
        Poll::Waiting(what) => Err(failure(
            format!(
                "it is applied, but waited {}s for {what}",
                timeout.as_secs()
            ),
            "see why with `kubectl describe`, or raise `timeout`; the next apply waits again",
        )),
    }
}

impl Condition {
    fn new(given: &ConditionFields, home: &str) -> Result<Self> {
        let test = match (&given.condition, &given.path, &given.value) {
            (Some(condition), None, None) => {
                // The prefix is accepted, because people copy conditions from `kubectl wait --for`.
                let condition = condition.strip_prefix("condition=").unwrap_or(condition);
                let (kind, status) = condition.split_once('=').unwrap_or((condition, "True"));
                Test::Status {
                    kind: kind.to_owned(),
                    status: status.to_owned(),
                }
            }
            (None, Some(path), value) => Test::Field {
                path: field_path(path)?,
                value: value.clone(),
            },
            _ => {
                return Err(refusal(
                    "it needs either `condition`, or `path` and perhaps `value`",
                    "write condition = \"Ready\", or path = \"status.phase\" with value = \"Bound\"; path = \"metadata.name\" waits until the object exists",
                ));
            }
        };
        let namespace = given.namespace.as_deref().unwrap_or(home);
        Ok(Self {
            object: Reference::new(&given.kind, &given.name, namespace)?,
            test,
        })
    }

    /// Returns the condition's id. Ids are stored in the cluster, so a secret value is left out,
    /// since it could be guessed from the digest.
    fn id(&self) -> String {
        let Reference {
            kind,
            name,
            namespace,
        } = &self.object;
        let mut digest = Digest::default();
        digest
            .add(kind.kind.to_lowercase())
            .add(kind.group.as_deref().unwrap_or_default())
            .add(namespace)
            .add(name);
        match &self.test {
            Test::Status { kind, status } => digest.add("condition").add(kind).add(status),
            Test::Field { path, value } => {
                let is_public =
                    |value: &&String| !kind.matches("", "Secret") && !secret::shows_in(value);
                digest
                    .add(path.to_string())
                    .add(value.as_ref().filter(is_public).map_or("", String::as_str))
            }
        };
        digest.finish_short()
    }

    fn look(&self, cluster: &Cluster) -> Result<Poll<()>> {
        Ok(match self.object.look(cluster)? {
            Poll::Waiting(what) => Poll::Waiting(format!("{what} (it is not there)")),
            Poll::Ready((resource, live)) => match self.test.shortfall(&live) {
                Some(words) => Poll::Waiting(format!("{} {words}", self.object.label(&resource))),
                None => Poll::Ready(()),
            },
        })
    }
}

impl Test {
    /// Says what is awaited and what was seen instead, or returns `None` if the test holds.
    fn shortfall(&self, live: &Object) -> Option<String> {
        let is_outdated = |status: &Value| {
            status["observedGeneration"]
                .as_u64()
                .is_some_and(|seen| Some(seen) < live.generation())
        };
        let outdated = || "its controller has not seen the change yet".to_owned();
        match self {
            Self::Status { kind, status } => {
                let all = object::items(live, "/status/conditions");
                let seen = match all
                    .iter()
                    .find(|each| object::text(each, "/type").eq_ignore_ascii_case(kind))
                {
                    None if all.is_empty() => "it has no conditions".to_owned(),
                    None => format!(
                        "its conditions are {}",
                        text::some_of(all.iter().map(|each| object::text(each, "/type")), 8)
                    ),
                    Some(found) if is_outdated(found) || is_outdated(&live["status"]) => outdated(),
                    Some(found) if object::text(found, "/status").eq_ignore_ascii_case(status) => {
                        return None;
                    }
                    Some(found) => {
                        let mut words = Vec::from(
                            ["/status", "/reason", "/message"]
                                .map(|field| object::text(found, field)),
                        );
                        words.retain(|each| !each.is_empty());
                        format!(
                            "it is {}",
                            text::abridge(&secret::hide_fragments(&words.join(": ")), 200)
                        )
                    }
                };
                Some(text::one_line(&format!("to have {kind}={status} ({seen})")))
            }
            Self::Field { path, value } => {
                let found = object::at(live, path.steps()).unwrap_or(&Value::Null);
                let spelt = found
                    .as_str()
                    .map_or_else(|| found.to_string(), str::to_owned);
                let is_empty =
                    scalars::is_empty(found) && !found.is_number() && !found.is_boolean();
                let is_status =
                    matches!(path.steps(), [PathStep::Key(first), ..] if first == "status");
                let id = ObjectId::for_display(live, "");
                let may_show =
                    (is_status || fields::is_harmless(&id, path.steps())) && !holds_secret(found);
                let seen = match value {
                    _ if is_status && is_outdated(&live["status"]) => outdated(),
                    Some(wanted) if *wanted == spelt && !found.is_null() => return None,
                    _ if is_empty => "it is not set".to_owned(),
                    None => return None,
                    Some(_) if may_show => format!("it is {}", plan::abridged(found)),
                    Some(_) => "it has another value".to_owned(),
                };
                let wanted = value
                    .as_ref()
                    .filter(|_| !fields::is_secret_data(&id, path.steps()));
                Some(text::one_line(&format!(
                    "to have {path}{} ({seen})",
                    wanted
                        .map(|wanted| format!("={wanted}"))
                        .unwrap_or_default()
                )))
            }
        }
    }
}

/// A path such as `a.b[0].c`. People also copy it from kubectl's `jsonpath`, as `{.a.b[0].c}`.
pub fn field_path(text: &str) -> Result<ValuePath> {
    let braced = text
        .strip_prefix('{')
        .and_then(|rest| rest.strip_suffix('}'));
    let bare = braced.unwrap_or(text);
    let path = bare.strip_prefix('.').unwrap_or(bare).parse();
    path.context("`path` is not a path such as a.b[0].c")
        .bad_request()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn condition(mut given: Value) -> Result<Condition> {
        (given["kind"], given["name"]) = (
            given.get("kind").cloned().unwrap_or("Job".into()),
            "a".into(),
        );
        Condition::new(&serde_json::from_value(given).unwrap(), "home")
    }

    fn shortfall(given: Value, live: Value) -> Option<String> {
        condition(given).unwrap().test.shortfall(&live.into())
    }

    #[test]
    fn a_condition_holds_as_kubectl_wait_has_it() {
        let live = |generation: u64| {
            let conditions = json!([
                {"type": "Ready", "status": "True", "observedGeneration": 2},
                {"type": "Issuing", "status": "False", "reason": "Failed", "message": "no issuer"},
            ]);
            json!({"metadata": {"generation": generation}, "status": {"conditions": conditions}})
        };
        for holds in ["Ready", "ready", "condition=Ready", "Issuing=false"] {
            assert_eq!(shortfall(json!({"condition": holds}), live(2)), None);
        }
        for (awaited, generation, words) in [
            (
                "Issuing",
                2,
                "to have Issuing=True (it is False: Failed: no issuer)",
            ),
            (
                "Redy",
                2,
                "to have Redy=True (its conditions are Ready, Issuing)",
            ),
            (
                "Ready",
                3,
                "to have Ready=True (its controller has not seen the change yet)",
            ),
        ] {
            assert_eq!(
                shortfall(json!({"condition": awaited}), live(generation)).unwrap(),
                words
            );
        }
    }

    #[test]
    fn a_field_is_compared_as_text_and_shown_only_where_that_is_safe() {
        let job = json!({"kind": "Job", "status": {"failed": 0, "phase": "Pending"}, "spec": {"free": "text"}});
        let look = |path: &str, value: Option<&str>| {
            shortfall(json!({"path": path, "value": value}), job.clone())
        };
        assert_eq!(look("{.status.failed}", Some("0")), None);
        assert_eq!(look("status.phase", None), None);
        assert_eq!(
            look("status.ip", None).unwrap(),
            "to have status.ip (it is not set)"
        );
        assert_eq!(
            look("status.phase", Some("Bound")).unwrap(),
            "to have status.phase=Bound (it is Pending)"
        );
        assert_eq!(
            look("spec.free", Some("x")).unwrap(),
            "to have spec.free=x (it has another value)"
        );

        let given = |value: &str| json!({"kind": "Secret", "path": "data.a", "value": value});
        let secret = json!({"kind": "Secret", "data": {"a": "b2xk"}});
        assert_eq!(
            shortfall(given("bmV3"), secret).unwrap(),
            "to have data.a (it has another value)"
        );
        assert_eq!(
            condition(given("one")).unwrap().id(),
            condition(given("two")).unwrap().id()
        );
    }

    #[test]
    fn one_of_condition_and_path_is_needed() {
        for bad in [
            json!({}),
            json!({"condition": "Ready", "path": "a"}),
            json!({"condition": "Ready", "value": "a"}),
            json!({"path": "a[x]"}),
        ] {
            assert!(condition(bad).is_err_and(|error| crate::base::error::is_bad_request(&error)));
        }
    }
}
