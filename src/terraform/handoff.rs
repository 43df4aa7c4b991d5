//! What the Terraform modules send, turned into ordinary requests.
//!
//! | Key | Holds |
//! |---|---|
//! | `module_request` | The request as JSON text, so that Terraform can hide it as one value |
//! | `module_handoff` | With a plan: the credentials of today, for a destroy that may follow |
//! | `module_errors` | With a plan: the module raises a failure itself, from the result's `error` |
//! | `module_stored` | What the module keeps in Terraform's state: for a destroy, or for the plan of one |
//! | `plan`, `changes` | There only for Terraform to show |

mod notes;
mod stored;

use super::legacy;
use crate::base::error::{self, Advice, refusal};
use crate::base::{limits, progress, secret};
use crate::kube::Fault;
use crate::plan::token;
use crate::protocol::{Action, Answer, Verb, request};
use anyhow::{Context, Result};
use flate2::{Compression, read::GzEncoder};
use notes::Notes;
use serde_json::Value;
use std::io;
use stored::{Credentials, Stored};

/// A provisioner gets the request through the environment, of which Linux allows about 2 MiB.
const PACKED_REQUEST_BYTES: usize = limits::MIB;

/// Gives `run` the request that `input` stands for. Input that is not a module's passes as it is.
pub fn exchange(
    verb: Verb,
    mut input: Value,
    run: impl Fn(Value) -> Result<Answer>,
) -> Result<Answer> {
    request::check_module_version(&input)?;
    let errors = input
        .as_object_mut()
        .and_then(|keys| keys.remove("module_errors"));
    match open(verb, input, run) {
        Err(failure) if verb == Verb::Plan && errors.is_some() => as_result(&failure),
        outcome => outcome,
    }
}

fn as_result(failure: &anyhow::Error) -> Result<Answer> {
    let mut answer = Answer::new(Action::Unknown, "the plan failed");
    answer.change = token::fresh_id()?;
    // Terraform shows stderr only if the program fails.
    let words = progress::recent() + &error::render(failure);
    Ok(answer.with("error", secret::hide(&words)))
}

fn open(verb: Verb, mut input: Value, run: impl Fn(Value) -> Result<Answer>) -> Result<Answer> {
    let Some(envelope) = input.as_object_mut() else {
        return run(input);
    };
    if envelope.contains_key(legacy::KEY) {
        return legacy::exchange(verb, std::mem::take(envelope), run);
    }
    // hashicorp/external 2.3.1 sends a null as "", where other versions leave the key out.
    envelope.retain(|key, value| !key.starts_with("module_") || value != "");
    if verb == Verb::Destroy
        && let Some(stored) = envelope.remove("module_stored")
    {
        return destroy(&Stored::read(stored)?, run);
    }
    if verb == Verb::Plan
        && let Some(Value::String(text)) = envelope.remove("module_handoff")
    {
        hand_over(&text)?;
        if let Some(Value::String(text)) = envelope.remove("module_stored") {
            return run(Stored::read(request::parse_json(&text)?)?.plan_request());
        }
        // A disabled module of 0.2 asks for nothing but the handoff.
        if !envelope.contains_key("module_request") {
            return Ok(Answer::new(Action::None, "not enabled"));
        }
    }
    let Some(Value::String(text)) = envelope.remove("module_request") else {
        return run(input);
    };
    if verb == Verb::Plan {
        check_size(&text)?;
    }
    envelope.retain(|key, _| key != "plan" && key != "changes");
    let mut request = request::parse_json(&text)?;
    if let Some(fields) = request.as_object_mut() {
        fields.append(envelope);
    }
    run(request)
}

fn hand_over(text: &str) -> Result<()> {
    let credentials: Credentials = serde_json::from_str(text)
        .ok()
        .context("`module_handoff` is not valid")
        .bad_request()?;
    if let Some(notes) = Notes::of(&credentials.connection)
        && let Err(error) = notes.leave(&credentials)
    {
        // A read-only folder must not stop a plan: the stored credentials may well be good.
        progress::say(format!(
            "warning: cannot leave credentials for a destroy: {error}"
        ));
    }
    Ok(())
}

fn check_size(text: &str) -> Result<()> {
    if text.len() <= PACKED_REQUEST_BYTES {
        return Ok(());
    }
    let packed = io::copy(
        &mut GzEncoder::new(text.as_bytes(), Compression::default()),
        &mut io::sink(),
    )?;
    if packed > PACKED_REQUEST_BYTES as u64 {
        return Err(refusal(
            "the request is larger than a module's limit of 1 MiB, compressed",
            "move large files from the values into the chart, or split the stack",
        ));
    }
    Ok(())
}

/// Tries each set of credentials for the release's cluster, until one is accepted.
fn destroy(stored: &Stored, run: impl Fn(Value) -> Result<Answer>) -> Result<Answer> {
    let notes = Notes::of(&stored.connection);
    let candidates = stored.candidates(notes.as_ref().map(Notes::read).unwrap_or_default());
    let mut first_rejection = None;
    for candidate in &candidates {
        if first_rejection.is_some() {
            progress::say(
                "those credentials were not accepted; trying others for the same cluster",
            );
        }
        match run(stored.request(candidate)) {
            Err(error) if is_rejection(&error, stored.is_own(candidate)) => {
                first_rejection.get_or_insert(error);
            }
            Err(error) => {
                return Err(error.hint("a destroy has the module's settings of the last apply; to change one, apply it first"));
            }
            Ok(answer) => {
                if let Some(notes) = notes {
                    notes.discard(stored.holder());
                }
                return Ok(answer);
            }
        }
    }
    Err(first_rejection
        .unwrap_or_else(|| anyhow::anyhow!("the credentials in Terraform's state are for another connection than the last apply used"))
        .hint(
            "a destroy gets fresh credentials from a plan made in the same folder within the hour, without -refresh=false. \
             If the module's key or block is gone, put it back with enabled = false",
        ))
}

/// A module whose own credentials lack a right does not borrow it from another module.
fn is_rejection(error: &anyhow::Error, own: bool) -> bool {
    match Fault::of(error) {
        Some(Fault::Unauthorized | Fault::CredentialPlugin | Fault::BadCertificate) => true,
        Some(Fault::Forbidden) => !own,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::digest;
    use serde_json::json;

    fn unwrapped(verb: Verb, input: Value) -> Result<Value> {
        let answer = exchange(verb, input, |request| {
            Ok(Answer::new(Action::None, request.to_string()))
        })?;
        Ok(serde_json::from_str(&answer.reason)?)
    }

    #[test]
    fn the_envelope_is_opened_and_other_input_passes() {
        let input = json!({"module_request": r#"{"name": "web"}"#, "plan": "words", "owner": "me"});
        assert_eq!(
            unwrapped(Verb::Apply, input).unwrap(),
            json!({"name": "web", "owner": "me"})
        );
        let plain = json!({"name": "web", "plan": "a misspelt field"});
        assert_eq!(unwrapped(Verb::Plan, plain.clone()).unwrap(), plain);
    }

    #[test]
    fn an_empty_request_beside_a_handoff_is_a_module_that_is_not_enabled() {
        let handoff = serde_json::to_string(&Credentials::default()).unwrap();
        let input = json!({"module_request": "", "module_handoff": handoff});
        let answer = exchange(Verb::Plan, input, |_| panic!("there is nothing to plan"));
        assert_eq!(answer.unwrap().reason, "not enabled");
    }

    #[test]
    fn only_a_module_that_asks_gets_a_failed_plan_as_a_result() {
        secret::register("handoff-canary");
        let failing = |_| Err(refusal("handoff-canary is bad", "fix it"));
        let asking = json!({"module_request": "{}", "module_errors": "in_result"});
        let result = exchange(Verb::Plan, asking.clone(), failing)
            .unwrap()
            .to_json();
        let words = result["error"].as_str().unwrap();
        assert!(words.ends_with("(sensitive) is bad\nhint: fix it"));
        assert_eq!(result["changed"], "true");
        assert!(exchange(Verb::Apply, asking, failing).is_err());
        assert!(exchange(Verb::Plan, json!({"module_request": "{}"}), failing).is_err());
    }

    #[test]
    fn a_request_that_apply_could_not_be_given_is_refused_by_the_plan() {
        let envelope =
            |values: String| json!({"module_request": json!({"values": values}).to_string()});
        assert!(unwrapped(Verb::Plan, envelope("a".repeat(2 * limits::MIB))).is_ok());
        let noise = (0..36_000_u32)
            .map(|n| digest::sha256(n.to_be_bytes()))
            .collect();
        let refused = unwrapped(Verb::Plan, envelope(noise)).unwrap_err();
        assert!(error::cause(&refused).contains("limit of 1 MiB"));
    }
}
