//! Values from Secrets and ConfigMaps. A plan reads them, and its apply reads them again.

use super::context::Run;
use super::fields::Fields;
use super::references::{SourceKind, ValuesFrom};
use super::spec::Spec;
use crate::base::deadline::{Deadline, Poll};
use crate::base::error::{Advice, failure};
use crate::base::{parallel, secret, text};
use crate::kube::{AT_ONCE, Cluster, Fault, Resource};
use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use std::borrow::Cow;

/// Returns `spec` with the values that its sources hold now, or else with the source that it
/// awaits. A source that may not be read is awaited too, since the apply may run with more rights.
pub fn read<'a>(run: &Run, spec: &'a Spec, fields: &Fields) -> Result<Cow<'a, Spec>> {
    match attempt(run, spec, fields) {
        Ok(Poll::Ready(spec)) => Ok(spec),
        Ok(Poll::Waiting(what)) => Ok(Cow::Owned(spec.awaiting(what))),
        Err(error) if Fault::of(&error) == Some(Fault::Forbidden) => {
            let mut spec = spec.awaiting("the right to read `values_from`".into());
            spec.warnings.push(crate::base::error::cause(&error));
            Ok(Cow::Owned(spec))
        }
        Err(error) => Err(error.context(spec.target.to_string())),
    }
}

/// Waits until all of the sources exist, and returns `spec` with their values.
pub fn wait_for<'a>(run: &Run, spec: &'a Spec, fields: &Fields) -> Result<Cow<'a, Spec>> {
    let target = &spec.target;
    let outcome = Deadline::after(target.timeout).poll(|| attempt(run, spec, fields));
    match outcome.with_context(|| target.to_string())? {
        Poll::Ready(spec) => Ok(spec),
        Poll::Waiting(what) => Err(failure(
            format!("{target}: waited {}s for {what}", target.timeout.as_secs()),
            "create it, or mark it `optional` in `values_from`. If a member of the same stack makes it, put that one in `needs`",
        )),
    }
}

fn attempt<'a>(run: &Run, spec: &'a Spec, fields: &Fields) -> Result<Poll<Cow<'a, Spec>>> {
    if spec.values_from.is_empty() {
        return Ok(Poll::Ready(Cow::Borrowed(spec)));
    }
    let found = parallel::map(&spec.values_from, AT_ONCE, |source| {
        text_of(run.cluster, source)
            .with_context(|| format!("cannot read {}", source.description()))
    });
    let (mut sourced, mut missing) = (Vec::new(), Vec::new());
    for (source, found) in spec.values_from.iter().zip(found) {
        match found? {
            Poll::Ready(text) => sourced.push((source, text)),
            Poll::Waiting(_) if source.optional => {}
            Poll::Waiting(what) => missing.push(what),
        }
    }
    missing.dedup();
    Ok(match missing.is_empty() {
        true => Poll::Ready(Cow::Owned(spec.with_sourced(fields, run.helm, &sourced)?)),
        false => Poll::Waiting(text::some_of(missing, 3)),
    })
}

fn text_of(cluster: &Cluster, source: &ValuesFrom) -> Result<Poll<String>> {
    let (resource, encoded) = match source.kind {
        SourceKind::Secret => (Resource::SECRET, "data"),
        SourceKind::ConfigMap => (Resource::CONFIG_MAP, "binaryData"),
    };
    let Some(object) = cluster.get(&resource, &source.namespace, &source.name)? else {
        return Ok(Poll::Waiting(source.object()));
    };
    let under = |field| object.get(field)?.get(&source.key).and_then(Value::as_str);
    let bytes = match (under(encoded), under("data")) {
        (Some(text), _) => BASE64_STANDARD
            .decode(text)
            .ok()
            .context("it is not base64")?,
        (None, Some(text)) => text.into(),
        (None, None) => return Ok(Poll::Waiting(source.description())),
    };
    // A single value is taken byte for byte, so a byte-order mark in it is kept.
    let text = match source.path {
        Some(_) => String::from_utf8(bytes).ok(),
        None => text::decode(&bytes).ok(),
    };
    let text = text
        .context("it is not text")
        .hint("Helm's values hold only text, so store it in base64")?;
    match (source.kind, &source.path) {
        (SourceKind::Secret, Some(_)) => secret::register(&text),
        (SourceKind::Secret, None) => secret::register_whole(&text),
        (SourceKind::ConfigMap, _) => {}
    }
    Ok(Poll::Ready(text))
}
