//! Fields of live objects, as the result `exports`.

use super::references::Export;
use super::spec::Spec;
use super::{context::Run, inventory::ObjectSet, observe};
use crate::base::deadline::{Deadline, Poll};
use crate::base::error::{self, failure};
use crate::base::{parallel, secret, text};
use crate::helm::records::Format;
use crate::helm::records::store::ListedRecord;
use crate::kube::{AT_ONCE, Fault, Resource};
use crate::manifest::{self, Document, Object, merge, ownership};
use crate::protocol::{Action, Answer};
use crate::values::ValuePath;
use crate::values::{self, Map};
use anyhow::{Context, Result, bail};
use serde_json::Value;

const KEY: &str = "exports";

/// Adds the exports to a plan that has nothing else to do. If one is missing, the plan says that
/// the apply will wait for it.
pub fn plan(run: &Run, spec: &Spec, all: &[&Spec], answer: Answer) -> Result<Answer> {
    if answer.changed() {
        return Ok(answer);
    }
    if spec.target.paused {
        return status(run, spec, all, answer);
    }
    let (mut answer, missing) = add(run, spec, all, answer, false)?;
    if let Some(missing) = missing {
        (answer.action, answer.reason) = (Action::Unknown, format!("apply waits for {missing}"));
    }
    Ok(answer)
}

/// Adds the exports that exist now.
pub fn status(run: &Run, spec: &Spec, all: &[&Spec], answer: Answer) -> Result<Answer> {
    Ok(add(run, spec, all, answer, false)?.0)
}

pub fn wait_for(run: &Run, spec: &Spec, all: &[&Spec], answer: Answer) -> Result<Answer> {
    let target = &spec.target;
    if target.paused {
        return status(run, spec, all, answer);
    }
    let outcome = Deadline::after(target.timeout).poll(|| {
        Ok(match add(run, spec, all, answer.clone(), true)? {
            (answer, None) => Poll::Ready(answer),
            (_, Some(missing)) => Poll::Waiting(missing),
        })
    })?;
    match outcome {
        Poll::Ready(answer) => Ok(answer),
        Poll::Waiting(what) => Err(failure(
            format!(
                "{target}: the release is applied, but waited {}s for {what}",
                target.timeout.as_secs()
            ),
            "check that entry of `exports` against `kubectl get -o yaml`, or raise `timeout`",
        )),
    }
}

/// Adds the exports that exist, and also returns a description of the missing ones.
fn add(
    run: &Run,
    spec: &Spec,
    all: &[&Spec],
    mut answer: Answer,
    must_read: bool,
) -> Result<(Answer, Option<String>)> {
    if spec.exports.is_empty() {
        return Ok((answer, None));
    }
    let looks = parallel::map(&spec.exports, AT_ONCE, |export| {
        read(run, all, export).with_context(|| format!("cannot export {:?}", export.output))
    });
    let (mut found, mut missing) = (Map::new(), Vec::new());
    for (export, look) in spec.exports.iter().zip(looks) {
        match look {
            Ok(Poll::Ready(text)) => drop(found.insert(export.output.clone(), text.into())),
            Ok(Poll::Waiting(what)) => missing.push(what),
            Err(error) if !must_read && Fault::of(&error) == Some(Fault::Forbidden) => {
                answer.warnings.push(error::cause(&error))
            }
            Err(error) => return Err(error.context(spec.target.to_string())),
        }
    }
    let missing = (!missing.is_empty()).then(|| text::some_of(missing, 3));
    Ok((answer.with(KEY, Value::Object(found)), missing))
}

fn read(run: &Run, all: &[&Spec], export: &Export) -> Result<Poll<String>> {
    let (resource, object) = match export.object.look(run.cluster)? {
        Poll::Ready(found) => found,
        Poll::Waiting(what) => return Ok(Poll::Waiting(what)),
    };
    let label = export.object.label(&resource);
    let is_record = Format::BOTH
        .into_iter()
        .any(|format| ListedRecord::of(format, object.clone()).is_some());
    if resource == Resource::SECRET || is_record {
        bail!("{label} holds secrets");
    }
    let field = object
        .as_object()
        .and_then(|all| values::get(all, &export.path));
    let text = match field {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => text.clone(),
        Some(Value::Array(items)) if items.is_empty() => String::new(),
        Some(Value::Object(map)) if map.is_empty() => String::new(),
        Some(other) => other.to_string(),
    };
    if text.is_empty() {
        return Ok(Poll::Waiting(format!("{} of {label}", export.path)));
    }
    if depends_on_secret(run, all, &object, &export.path, &text)? {
        return Err(failure(
            format!(
                "{} of {label} may depend on a sensitive value, and an export is printed and kept in Terraform's state",
                export.path
            ),
            "export a field that does not, and build the rest in Terraform",
        ));
    }
    Ok(Poll::Ready(text))
}

/// Whether an exported field may depend on a secret. A field of a release's manifest does if a
/// render with decoys gives another value. For any other field, its text is searched for secrets.
fn depends_on_secret(
    run: &Run,
    all: &[&Spec],
    live: &Object,
    path: &ValuePath,
    text: &str,
) -> Result<bool> {
    let field = |documents: &[Document], release_namespace: &str| {
        let listed = documents.iter().find(|each| {
            ObjectSet::of(std::slice::from_ref(each), release_namespace)
                .has_object(live, release_namespace)
        })?;
        merge::at(&listed.object, path.steps()).cloned()
    };
    let may_have_it = |spec: &&&Spec| {
        ownership::is_of(live, &spec.target.name, &spec.target.namespace) != Some(false)
    };
    for spec in all.iter().filter(may_have_it) {
        let (release_namespace, history) = (&spec.target.namespace, run.history(&spec.target)?);
        let Some(record) = history.record() else {
            continue;
        };
        let texts = [&record.manifest]
            .into_iter()
            .chain(record.hooks.iter().map(|hook| &hook.manifest));
        let stored = texts
            .map(|text| manifest::parse(text))
            .collect::<Result<Vec<_>>>()?
            .concat();
        let Some(declared) = field(&stored, release_namespace) else {
            continue;
        };
        let secrets = &spec.sensitive;
        if secrets.is_empty() {
            return Ok(false);
        }
        let decoys =
            observe::stored_with_decoys(run, &spec.target, Some(spec), record, None, secrets);
        return Ok(
            decoys.and_then(|(documents, _)| field(&documents, release_namespace))
                != Some(declared),
        );
    }
    // The object's name and namespace are left out of the search, since a secret such as a user
    // name may be the same word.
    let rest = text
        .replace(live.name(), " ")
        .replace(live.namespace_or(" "), " ");
    Ok(secret::is_registered(&rest) || secret::hide(&rest) != rest)
}
