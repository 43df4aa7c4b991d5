//! What the modules for Terraform 0.11 and 0.12 send, turned into ordinary requests. They can neither
//! leave a field out nor skip a call, so that is done here.
//!
//! | Key | Holds |
//! |---|---|
//! | `module_legacy` | Every variable: base64 of gzip of JSON |
//! | `module_enabled` | `false` if the thing should not exist |

use crate::base::error::{self, Advice, refusal};
use crate::base::{limits, secret};
use crate::protocol::{Action, Answer, Verb, request};
use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use serde_json::{Map, Value, json};

pub const KEY: &str = "module_legacy";

/// The default of a variable for which an empty value must not mean "left out", since that would
/// lead to another cluster or another Tiller.
pub const NOT_SET: &str = "(not set)";
pub const NEVER_EMPTY: [&str; 5] = [
    "kubeconfig",
    "kube_context",
    "kubernetes",
    "namespace",
    "tiller_namespace",
];

/// A provisioner gets it in one environment variable, of which Linux allows 128 KiB.
const PACKED_BYTES: usize = 120 * 1024;

pub fn exchange(
    verb: Verb,
    mut envelope: Map<String, Value>,
    run: impl Fn(Value) -> Result<Answer>,
) -> Result<Answer> {
    let enabled = envelope.remove("module_enabled") != Some("false".into());
    let mut fields = unpack(&envelope.remove(KEY).unwrap_or_default())?;
    fields.append(&mut envelope);
    fields.retain(|name, value| !is_left_out(name, value));
    let answer = match (verb, enabled) {
        (Verb::Plan, true) => run(fields.into())?,
        (Verb::Plan, false) => plan_of_destroy(fields, run),
        (_, true) => return run(fields.into()),
        (_, false) => return Ok(Answer::new(Action::None, "not enabled")),
    };
    let words = words(&answer);
    Ok(answer.with("plan", words))
}

fn unpack(packed: &Value) -> Result<Map<String, Value>> {
    let packed = packed.as_str().unwrap_or_default();
    if packed.len() > PACKED_BYTES {
        return Err(refusal(
            "the request is larger than a legacy module's limit of 90 KiB, compressed",
            "move large files from the values into the chart",
        ));
    }
    let invalid = || format!("`{KEY}` is not valid");
    let bytes = BASE64_STANDARD.decode(packed).ok().with_context(invalid);
    let bytes = bytes.bad_request()?;
    let json = limits::read_at_most(GzDecoder::new(&bytes[..]), limits::REQUEST_BYTES, KEY);
    let text = String::from_utf8(json.bad_request()?).ok();
    let request = request::parse_json(&text.with_context(invalid).bad_request()?)?;
    Ok(serde_json::from_value(request)?)
}

fn is_left_out(name: &str, value: &Value) -> bool {
    let is_empty = [json!(""), json!([]), json!({})].contains(value);
    let is_not_set = *value == NOT_SET || *value == json!({NOT_SET: ""});
    is_not_set || (is_empty && !NEVER_EMPTY.contains(&name))
}

/// It is read for as long as the module is not enabled, so it never fails and its token stays.
fn plan_of_destroy(
    mut fields: Map<String, Value>,
    run: impl Fn(Value) -> Result<Answer>,
) -> Answer {
    fields.insert("plan_destroy".into(), true.into());
    let mut answer = run(fields.into()).unwrap_or_else(|failure| {
        Answer::new(Action::Unknown, secret::hide(&error::cause(&failure)))
    });
    answer.change = "not enabled".to_owned();
    answer
}

/// The whole plan as one text, for Terraform to print.
fn words(answer: &Answer) -> String {
    let result = answer.to_json();
    let text = |key: &str| result[key].as_str().unwrap_or_default();
    let mut lines = vec![format!("{}: {}", text("action"), text("reason"))];
    lines.extend(text("cluster").lines().map(|it| format!("cluster: {it}")));
    lines.extend(text("diff").lines().map(str::to_owned));
    lines.extend(text("warnings").lines().map(|it| format!("warning: {it}")));
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use flate2::{Compression, read::GzEncoder};
    use std::io::Read;

    fn exchanged(verb: Verb, enabled: &str, fields: &Value) -> Result<Answer> {
        let (text, mut packed) = (fields.to_string(), Vec::new());
        GzEncoder::new(text.as_bytes(), Compression::fast()).read_to_end(&mut packed)?;
        let envelope = json!({KEY: BASE64_STANDARD.encode(packed), "module_enabled": enabled});
        exchange(verb, serde_json::from_value(envelope)?, |request| {
            Ok(Answer::new(Action::Install, request.to_string()))
        })
    }

    #[test]
    fn an_empty_variable_is_left_out_unless_it_chooses_the_cluster() {
        let fields = json!({
            "name": "web", "chart_version": "", "values": [], "set": {},
            "kubeconfig": "", "kube_context": NOT_SET, "kubernetes": {NOT_SET: ""},
        });
        let answer = exchanged(Verb::Apply, "true", &fields).unwrap();
        assert_eq!(answer.reason, r#"{"kubeconfig":"","name":"web"}"#);
    }

    #[test]
    fn a_module_that_is_not_enabled_plans_its_destroy_and_applies_nothing() {
        let plan = exchanged(Verb::Plan, "false", &json!({})).unwrap();
        assert_eq!(plan.facts["plan"], r#"install: {"plan_destroy":true}"#);
        assert_eq!(plan.change, "not enabled");
        let apply = exchanged(Verb::Apply, "false", &json!({})).unwrap();
        assert!(!apply.changed());
    }

    #[test]
    fn a_request_that_apply_could_not_be_given_is_refused_by_the_plan() {
        let noise = (0..4000_u32).map(|n| crate::base::digest::sha256(n.to_be_bytes()));
        let fields = json!({"values": String::from_iter(noise)});
        let refused = exchanged(Verb::Plan, "true", &fields).unwrap_err();
        assert!(error::cause(&refused).contains("limit of 90 KiB"));
    }
}
