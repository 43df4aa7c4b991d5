//! What the modules for Terraform 0.11 and 0.12 send, turned into ordinary requests. They can neither
//! leave a field out nor skip a call, so that is done here.
//!
//! | Key | Holds |
//! |---|---|
//! | `module_legacy` | Every variable: base64 of gzip of JSON |
//! | `module_enabled` | `false` if the release or the Tiller should not exist |
//! | `module_terraform` | With a plan: `0.11` or `0.12` |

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

/// A provisioner gets the request in one environment variable, of which Linux allows 128 KiB.
const PACKED_BYTES: usize = 120 * 1024;

pub fn exchange(
    verb: Verb,
    mut envelope: Map<String, Value>,
    run: impl Fn(Value) -> Result<Answer>,
) -> Result<Answer> {
    let enabled = envelope.remove("module_enabled") != Some("false".into());
    let terraform = envelope.remove("module_terraform");
    let mut fields = unpack(&envelope.remove(KEY).unwrap_or_default())?;
    fields.append(&mut envelope);
    fields.retain(|name, value| !is_left_out(name, value));
    if enabled && terraform == Some("0.11".into()) {
        refuse_set_blocks(&fields)?;
    }
    let answer = match (verb, enabled) {
        (Verb::Plan, true) => run(fields.into())?,
        (Verb::Plan, false) => plan_of_destroy(fields, run),
        (_, true) => return run(fields.into()),
        (_, false) => return Ok(Answer::new(Action::None, "not enabled")),
    };
    Ok(with_printed_plan(answer))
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

/// Terraform 0.11 merges hashicorp/helm's `set { name = …, value = … }` blocks into one map, which
/// keeps only the last pair and looks like two values called `name` and `value`.
fn refuse_set_blocks(fields: &Map<String, Value>) -> Result<()> {
    for field in ["set", "set_string", "set_sensitive"] {
        let has_key = |key| fields.get(field).is_some_and(|map| map.get(key).is_some());
        if has_key("name") && has_key("value") {
            return Err(refusal(
                format!(
                    "`{field}` is written as blocks with `name` and `value`, of which Terraform 0.11 gives a module only the last"
                ),
                format!(
                    "write one map for all of them, such as {field} = {{ \"image.tag\" = \"1.2\" }}. If the chart has values called name and value, give those in `values`"
                ),
            ));
        }
    }
    Ok(())
}

/// Terraform asks for this in every plan while the module is not enabled, so it must never fail.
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

/// Terraform 0.11 prints a text on one line, so the modules show the plan as a map from each line's
/// number to that line. Terraform sorts the keys as text, which is why they are padded.
fn with_printed_plan(answer: Answer) -> Answer {
    let result = answer.to_json();
    let text = |key: &str| result[key].as_str().unwrap_or_default();
    let mut lines = vec![format!("{}: {}", text("action"), text("reason"))];
    lines.extend(text("cluster").lines().map(|it| format!("cluster: {it}")));
    lines.extend(text("diff").lines().map(str::to_owned));
    lines.extend(text("warnings").lines().map(|it| format!("warning: {it}")));
    let width = lines.len().to_string().len();
    let numbers = Vec::from_iter((1..=lines.len()).map(|number| format!("{number:0width$}")));
    answer
        .with("plan", lines.join("\n"))
        .with("line_numbers", numbers.join(" "))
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
