//! What the Terraform modules send, turned into ordinary requests. `templates/lifecycle.tf.j2` is the other side.
//!
//! | Key | Holds |
//! |---|---|
//! | `tillerman` | An [`Envelope`] as JSON text, so that Terraform can hide it as one value |
//! | `change` | From a provisioner: the plan's token |
//! | `module_owner` | From a provisioner: the [`Owner`]. Its own destroy step can send nothing else |
//! | `module`, `module_version` | Which module sends it, and its version |
//! | `subject`, `enabled`, `plan`, `changes` | They are for people and for `review`, and are not read here |

use super::handoff::{Handoff, Note};
use super::owner::{Owner, StoredOrigin};
use super::teardown::{self, Teardown};
use super::{legacy, marks};
use crate::base::error::{self, Advice, refusal};
use crate::base::{limits, progress, secret};
use crate::kube::Fault;
use crate::plan::token::{self, Binding, Token};
use crate::protocol::{Action, Answer, Origin, Verb, defaults, request};
use anyhow::{Context, Result, anyhow};
use flate2::{Compression, read::GzEncoder};
use serde::Deserialize;
use serde_json::{Value, json};
use std::io;

/// A provisioner gets the request through the environment, of which Linux allows about 2 MiB.
const PACKED_REQUEST_BYTES: usize = limits::MIB;

/// Every call from a module before 0.4.0 has one of these.
const OLD_KEYS: [&str; 3] = ["module_request", "module_stored", "module_handoff"];

/// Starts the token of a plan that could not reach the cluster, as when the same apply writes the kubeconfig.
const WITHOUT_CLUSTER: &str = "unreached-";

#[derive(Deserialize)]
struct Envelope {
    request: Value,
    #[serde(default)]
    resource: String,
    #[serde(default)]
    identity: String,
    enabled: Option<bool>,
    origin: Option<StoredOrigin>,
    /// A stack's first namespace.
    home: Option<String>,
    /// JSON pointers to each part of the request that is, or holds, a sensitive value.
    marked: Vec<String>,
    sees_marks: bool,
}

/// Whether a person reads the answer to `input` in Terraform's log, where no program does.
pub fn is_from_provisioner(verb: Verb, input: &Value) -> bool {
    let keys = ["tillerman", "module_owner", legacy::KEY];
    matches!(verb, Verb::Apply | Verb::Destroy) && keys.iter().any(|key| input.get(key).is_some())
}

/// Gives `run` the request that `input` stands for. Input that is not a module's passes as it is.
pub fn exchange(
    verb: Verb,
    mut input: Value,
    run: impl Fn(Value) -> Result<Answer>,
) -> Result<Answer> {
    request::check_module_version(&input)?;
    if let Some(keys) = input
        .as_object_mut()
        .filter(|keys| keys.contains_key(legacy::KEY))
    {
        return legacy::exchange(verb, std::mem::take(keys), run);
    }
    refuse_older_module(&input)?;
    let text = input["tillerman"].as_str();
    if let (Verb::Plan, Some(text)) = (verb, text) {
        return plan(text, run).or_else(|failure| failed_plan(&failure));
    }
    let owner = Some(&input["module_owner"]).filter(|owner| !owner.is_null());
    let owner = owner.map(Owner::read).transpose()?;
    match (text.map(Envelope::read).transpose()?, owner) {
        // Whoever turns a release's block into a stack's does not mean to uninstall the release.
        (None, Some(owner))
            if input["module"]
                .as_str()
                .is_some_and(|module| module != owner.resource()) =>
        {
            let why = format!(
                "{} stays, as its block now has another module's source",
                owner.subject()
            );
            Ok(Answer::new(Action::None, why))
        }
        (envelope, Some(owner)) if verb == Verb::Destroy => {
            destroy(&owner, envelope.map(|envelope| envelope.note()), run)
        }
        (Some(envelope), owner) => {
            let mut request = envelope.request;
            request["change"] = input["change"].take();
            request["owner"] = json!(owner.map(|owner| owner.id));
            run(request)
        }
        (None, _) => run(input),
    }
}

fn refuse_older_module(input: &Value) -> Result<()> {
    let series = |version: &str| {
        semver::Version::parse(version)
            .ok()
            .map(|it| (it.major, it.minor))
    };
    let own = env!("CARGO_PKG_VERSION");
    let has = |key: &str| input.get(key).is_some();
    let version = input["module_version"].as_str();
    let is_older = version.is_some_and(|version| series(version) < series(own));
    if OLD_KEYS.into_iter().any(has) || is_older && (has("tillerman") || has("module_owner")) {
        return Err(refusal(
            format!("this module is older than the binary, which is tillerman {own}"),
            "run `tillerman modules DIR` with the folder that holds the modules, or update their `source`, \
             and then `terraform init`",
        ));
    }
    Ok(())
}

impl Envelope {
    /// Completes the request with what the module sends beside it.
    fn read(text: &str) -> Result<Self> {
        // The parser's own message may quote a secret.
        let envelope = serde_json::from_value::<Self>(request::parse_json(text)?).ok();
        let envelope = envelope.filter(|envelope| envelope.request.is_object());
        let mut envelope = envelope.context("`tillerman` is not valid").bad_request()?;
        envelope.request["origin"] = json!(envelope.origin.clone().map(Origin::from));
        envelope.request["sensitive_fields"] = json!(envelope.sensitive_fields());
        if let Some(home) = &envelope.home {
            keep_list_in(home, &mut envelope.request);
        }
        Ok(envelope)
    }

    fn sensitive_fields(&self) -> Vec<String> {
        match self.sees_marks {
            true => marks::innermost(&self.marked),
            false => marks::all_values(&self.request),
        }
    }

    fn note(&self) -> Note {
        Note {
            subject: format!("{} {}", self.resource, self.identity),
            origin: self.origin.clone().map(Origin::from),
            fields: teardown::fields_of(&self.request),
        }
    }
}

/// A stack's list of members stays in its first namespace. A new `namespace` only becomes the members' default.
fn keep_list_in(home: &str, stack: &mut Value) {
    let namespace = json!(stack["namespace"].as_str().unwrap_or(defaults::NAMESPACE));
    if namespace == home {
        return;
    }
    stack["namespace"] = json!(home);
    let defaults = &mut stack["defaults"];
    if defaults.is_null() || defaults.is_object() && defaults["namespace"].is_null() {
        defaults["namespace"] = namespace;
    }
}

/// Besides the plan, the answer has its words for Terraform to print, and `teardown` for the owner to store.
fn plan(text: &str, run: impl Fn(Value) -> Result<Answer>) -> Result<Answer> {
    let envelope = Envelope::read(text)?;
    let note = envelope.note();
    let mut teardown = Teardown::new(&note.fields, &envelope.sensitive_fields());
    teardown.disabled = envelope.enabled == Some(false);
    let members = teardown::members_of(&envelope.request, teardown.disabled);
    if envelope.resource == "stack" && (teardown.disabled || !members.is_empty()) {
        teardown.settings.insert("releases".into(), members.into());
    }
    hand_over(&note, &teardown);

    let answer = if teardown.disabled {
        let mut request = Value::from(teardown.request(&note.fields));
        request["origin"] = json!(note.origin);
        request["plan_destroy"] = json!(true);
        plan_of_removal(&envelope.identity, run(request))
    } else {
        check_size(text)?;
        let mut answer = run(envelope.request)?;
        teardown.cluster_id = cluster_to_store(&envelope.resource, &mut answer)?;
        let words = words(&envelope.identity, &answer.to_json()).join("\n");
        answer.with("plan", words)
    };
    Ok(answer.with("teardown", json!(teardown)))
}

/// The cluster for the owner to store. It must not change while there is nothing to do, although the
/// address or the user's rights may. So it is the token's cluster, since the token stays the same too.
fn cluster_to_store(resource: &str, answer: &mut Answer) -> Result<Option<String>> {
    let Some(present) = answer.facts.remove("cluster_id") else {
        answer.change.insert_str(0, WITHOUT_CLUSTER);
        return Ok(None);
    };
    let mut token = Token::parse(&answer.change)?;
    if token.id.starts_with(WITHOUT_CLUSTER) {
        return Ok(None);
    }
    let has_cluster = |binding: &Binding| !binding.cluster.is_empty();
    if let Some(binding) = token.binding.take().filter(has_cluster) {
        return Ok(Some(binding.cluster));
    }
    // Tokens before 0.4.0 named no cluster. The first apply with today's module stores one that does.
    if ["release", "stack"].contains(&resource) && !answer.changed() {
        token.binding = Token::new(String::new(), &present, &[]).binding;
        answer.change = token.to_string();
    }
    Ok(Some(present))
}

/// The module raises the error itself, so that a plan that fails does not stop `terraform destroy`.
fn failed_plan(failure: &anyhow::Error) -> Result<Answer> {
    let mut answer = Answer::new(Action::Unknown, "the plan failed");
    answer.change = token::fresh_id()?;
    // Terraform shows stderr only if the program fails.
    let words = progress::recent() + &error::render(failure);
    Ok(answer.with("error", secret::hide(&words)))
}

/// A disabled module has no outputs, warnings or errors. So the destroy's plan is set apart, in `removal`.
fn plan_of_removal(identity: &str, planned: Result<Answer>) -> Answer {
    let removal = planned.unwrap_or_else(|failure| {
        Answer::new(Action::Unknown, "the plan failed").warn(error::render(&failure))
    });
    let result = removal.to_json();
    let mut lines = words(identity, &result);
    lines.extend(
        result["warnings"]
            .as_str()
            .unwrap_or_default()
            .lines()
            .map(String::from),
    );
    let mut answer = Answer::new(Action::None, "not enabled");
    answer.changes = removal.changes;
    answer
        .with("plan", lines.join("\n"))
        .with("removal", result)
}

fn words(identity: &str, result: &Value) -> Vec<String> {
    let text = |key: &str| result[key].as_str().unwrap_or_default();
    let mut lines = vec![format!("{} {identity}: {}", text("action"), text("reason"))];
    lines.extend(text("cluster").lines().map(|it| format!("cluster: {it}")));
    lines.extend(text("diff").lines().map(String::from));
    lines
}

fn hand_over(note: &Note, teardown: &Teardown) {
    let Some(handoff) = Handoff::here() else {
        return;
    };
    handoff.remove_expired();
    // A migration has no origin, and is never destroyed.
    if teardown.withheld.is_empty() || note.origin.is_none() {
        return;
    }
    // The plan goes on, since the stored credentials may well be good.
    if let Err(error) = handoff.leave(note) {
        progress::say(format!(
            "warning: cannot leave credentials for a destroy: {error}"
        ));
    }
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

/// Tries the module's credentials, the freshest first, until the cluster accepts one set.
/// Only a module whose owner stays can send its `present` ones along.
fn destroy(
    owner: &Owner,
    present: Option<Note>,
    run: impl Fn(Value) -> Result<Answer>,
) -> Result<Answer> {
    // If the owner stays, disabling has just cleared its stored cluster, so the first one stands in.
    // It does not for the owner's own destroy, which comes later and rightly finds nothing.
    let first_cluster = owner.first_cluster_id().filter(|_| present.is_some());
    let handoff = Handoff::here();
    let notes = present
        .into_iter()
        .chain(handoff.iter().flat_map(Handoff::read));
    let mut first_rejection = None;
    for mut request in owner.requests(notes.collect()) {
        request["first_cluster_id"] = json!(first_cluster);
        if first_rejection.is_some() {
            progress::say("those credentials were not accepted; trying the module's earlier ones");
        }
        match run(request) {
            Err(error) if is_rejection(&error) => _ = first_rejection.get_or_insert(error),
            Err(error) => return Err(with_note_on_settings(error)),
            Ok(answer) => {
                handoff.inspect(|handoff| handoff.discard(owner.subject()));
                return Ok(answer);
            }
        }
    }
    let cause = first_rejection.unwrap_or_else(|| {
        anyhow!(
            "the credentials and sensitive settings in Terraform's state \
             are for another connection than the last apply used"
        )
    });
    Err(cause.hint(
        "a destroy gets fresh credentials from a plan that this user made in this folder within the hour, \
         without -refresh=false. If the module's key or block is gone, put it back with enabled = false",
    ))
}

/// A failure's own hint may name a setting, which a destroy step cannot simply be given.
fn with_note_on_settings(error: anyhow::Error) -> anyhow::Error {
    const NOTE: &str = "a destroy has the module's settings of the last apply. To change one, apply it first; \
        keep_on_destroy and no_hooks may also be turned on along with enabled = false";
    if error::is_bad_request(&error) {
        return error.hint(NOTE);
    }
    let mut hints = error::hints(&error);
    hints.push(NOTE);
    error::with_hints(error::cause(&error), hints)
}

fn is_rejection(error: &anyhow::Error) -> bool {
    matches!(
        Fault::of(error),
        Some(Fault::Unauthorized | Fault::CredentialPlugin | Fault::BadCertificate)
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::digest;

    fn from_module(mut envelope: Value) -> Value {
        envelope["marked"] = json!([]);
        envelope["sees_marks"] = json!(true);
        json!({"tillerman": envelope.to_string(), "module_version": env!("CARGO_PKG_VERSION")})
    }

    /// The result of a command whose `reason` is the request that it was given.
    fn echoed(verb: Verb, input: Value) -> Result<Value> {
        let echo = |request: Value| Ok(Answer::new(Action::Install, request.to_string()));
        Ok(exchange(verb, input, echo)?.to_json())
    }

    fn parsed(text: &Value) -> Value {
        serde_json::from_str(text.as_str().unwrap()).unwrap()
    }

    #[test]
    fn the_envelope_is_opened_and_other_input_passes() {
        let mut input = from_module(json!({"request": {"name": "web"}}));
        let stored = json!({"resource": "release", "teardown": {}});
        input["module_owner"] = json!({"id": "me", "input": stored, "triggers_replace": "{}"});
        let request = parsed(&echoed(Verb::Apply, input).unwrap()["reason"]);
        assert_eq!([&request["name"], &request["owner"]], ["web", "me"]);

        let plain = json!({"name": "web", "plan": "a misspelt field", "module_version": "0.1.0"});
        assert_eq!(
            parsed(&echoed(Verb::Plan, plain.clone()).unwrap()["reason"]),
            plain
        );
    }

    #[test]
    fn an_older_module_is_refused_before_anything_runs() {
        let mut older = from_module(json!({"request": {}}));
        older["module_version"] = json!("0.3.9");
        for (verb, input) in [
            (
                Verb::Plan,
                json!({"module_request": "{}", "module_errors": "in_result"}),
            ),
            (Verb::Destroy, json!({"module_stored": {}})),
            (Verb::Apply, older),
        ] {
            let refused = exchange(verb, input, |_| panic!("nothing may run")).unwrap_err();
            assert!(error::is_bad_request(&refused));
            assert!(error::render(&refused).contains("tillerman modules"));
        }
    }

    #[test]
    fn a_stack_in_a_new_namespace_keeps_its_list_at_home() {
        let stack = json!({"home": "first", "request": {"namespace": "second"}});
        let request = parsed(&echoed(Verb::Apply, from_module(stack)).unwrap()["reason"]);
        assert_eq!(request["namespace"], "first");
        assert_eq!(request["defaults"]["namespace"], "second");
    }

    #[test]
    fn a_disabled_module_plans_its_destroy_and_has_nothing_to_apply() {
        let request = json!({"name": "web", "no_hooks": true, "chart": "gone"});
        let input = from_module(json!({"enabled": false, "request": request}));
        let result = echoed(Verb::Plan, input).unwrap();
        assert_eq!(result["changed"], "false");
        let asked = parsed(&parsed(&result["removal"])["reason"]);
        assert!(
            asked["plan_destroy"] == true && asked["no_hooks"] == true && asked["chart"].is_null()
        );
    }

    #[test]
    fn the_stored_cluster_does_not_change_while_the_token_stays() {
        let planned = |token: &str, cluster: Option<&str>| {
            let mut answer = Answer::new(Action::None, "");
            answer.change = token.to_owned();
            answer
                .facts
                .extend(cluster.map(|id| ("cluster_id", id.to_owned())));
            let stored = cluster_to_store("release", &mut answer).unwrap();
            (answer.change, stored)
        };
        for first_seen in [Some("uid.address"), None] {
            let first = planned("0123456789abcdef", first_seen);
            assert_eq!(first.1.as_deref(), first_seen);
            assert_eq!(planned(&first.0, Some("uid.tunnel")), first);
        }
    }

    #[test]
    fn a_modules_failed_plan_is_a_result() {
        secret::register("envelope-canary");
        let failing = |_| Err(refusal("envelope-canary is bad", "fix it"));
        let input = from_module(json!({"request": {}}));
        let result = exchange(Verb::Plan, input.clone(), failing)
            .unwrap()
            .to_json();
        let words = result["error"].as_str().unwrap();
        assert!(words.ends_with("(sensitive) is bad\nhint: fix it"));
        assert!(exchange(Verb::Apply, input, failing).is_err());
        assert!(exchange(Verb::Plan, json!({}), failing).is_err());
    }

    #[test]
    fn a_request_that_apply_could_not_be_given_is_refused_by_the_plan() {
        let error = |values: String| {
            let input = from_module(json!({"request": {"values": values}}));
            let answer = exchange(Verb::Plan, input, |_| Ok(Answer::new(Action::None, "")));
            answer.unwrap().facts.remove("error")
        };
        assert_eq!(error("a".repeat(2 * limits::MIB)), None);
        let noise = (0..36_000_u32).map(|n| digest::sha256(n.to_be_bytes()));
        assert!(error(noise.collect()).unwrap().contains("limit of 1 MiB"));
    }
}
