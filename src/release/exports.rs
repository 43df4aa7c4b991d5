//! Fields of live objects, as the result `exports`.

use super::references::Export;
use super::spec::Spec;
use crate::base::deadline::{Deadline, Poll};
use crate::base::error::{self, failure};
use crate::base::{parallel, secret, text};
use crate::helm::records::Format;
use crate::helm::records::store::Entry;
use crate::kube::{AT_ONCE, Cluster, Fault, Resource};
use crate::protocol::{Action, Answer};
use crate::values::{self, Map};
use anyhow::{Context, Result, bail};
use serde_json::Value;
use std::collections::BTreeMap;

const KEY: &str = "exports";

/// For a plan with nothing else to do. An export that is not there yet gives the apply something to wait for.
pub fn plan(cluster: &Cluster, spec: &Spec, answer: Answer) -> Result<Answer> {
    if answer.changed() {
        return Ok(answer);
    }
    let (mut answer, missing) = add(cluster, spec, answer, false)?;
    if let Some(missing) = missing {
        (answer.action, answer.reason) = (Action::Unknown, format!("apply waits for {missing}"));
    }
    Ok(answer)
}

/// Those that are there now.
pub fn status(cluster: &Cluster, spec: &Spec, answer: Answer) -> Result<Answer> {
    Ok(add(cluster, spec, answer, false)?.0)
}

pub fn wait_for(cluster: &Cluster, spec: &Spec, answer: Answer) -> Result<Answer> {
    let target = &spec.target;
    let outcome = Deadline::after(target.timeout).poll(|| {
        Ok(match add(cluster, spec, answer.clone(), true)? {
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

/// Also says what is missing.
fn add(
    cluster: &Cluster,
    spec: &Spec,
    mut answer: Answer,
    must_read: bool,
) -> Result<(Answer, Option<String>)> {
    if spec.exports.is_empty() {
        return Ok((answer, None));
    }
    let looks = parallel::map(&spec.exports, AT_ONCE, |export| {
        read(cluster, export).with_context(|| format!("cannot export {:?}", export.output))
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

fn read(cluster: &Cluster, export: &Export) -> Result<Poll<String>> {
    let Some(resource) = resource_of(cluster, export)? else {
        // A CRD may be on its way.
        cluster.forget_discovery();
        return Ok(Poll::Waiting(format!(
            "the cluster to serve the kind {}",
            export.kind
        )));
    };
    let label = match resource.namespaced {
        true => format!("{} {}/{}", resource.kind, export.namespace, export.name),
        false => format!("{} {}", resource.kind, export.name),
    };
    let Some(object) = cluster.get(&resource, &export.namespace, &export.name)? else {
        return Ok(Poll::Waiting(label));
    };
    let is_record = |format| Entry::of(format, object.clone()).is_some();
    if resource == Resource::SECRET || is_record(Format::Helm2) || is_record(Format::Helm3) {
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
    Ok(match text {
        _ if text.is_empty() => Poll::Waiting(format!("{} of {label}", export.path)),
        _ if secret::is_registered(&text) => Poll::Ready(secret::HIDDEN.into()),
        _ => Poll::Ready(secret::hide(&text)),
    })
}

/// Of several groups with that kind, Kubernetes' own is meant.
fn resource_of(cluster: &Cluster, export: &Export) -> Result<Option<Resource>> {
    if export.group.is_none()
        && let Some(core) = cluster.discover("v1", &export.kind)?
    {
        return Ok(Some(core));
    }
    let served = cluster.capabilities()?.api_versions;
    let mut groups = BTreeMap::new();
    for (version, kind) in served.iter().filter_map(|name| name.rsplit_once('/')) {
        let group = version.split_once('/').unwrap_or_default().0;
        if kind.eq_ignore_ascii_case(&export.kind)
            && export.group.as_ref().is_none_or(|wanted| wanted == group)
        {
            groups.entry(group).or_insert((version, kind));
        }
    }
    let is_built_in = |group: &str| !group.contains('.') || group == "networking.k8s.io";
    let built_in = groups.iter().find(|(group, _)| is_built_in(group));
    if built_in.is_none() && groups.len() > 1 {
        let choices = groups
            .keys()
            .map(|group| format!("{}.{group}", export.kind));
        return Err(failure(
            format!("several API groups have the kind {}", export.kind),
            format!("as `kind`, give one of {}", text::some_of(choices, 10)),
        ));
    }
    match built_in.or(groups.first_key_value()) {
        Some((_, (version, kind))) => cluster.discover(version, kind),
        None => Ok(None),
    }
}
