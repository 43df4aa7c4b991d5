//! From the text that Helm renders to the manifest that it applies. A plan's render and the gate
//! both go through here, so they agree.

use super::deployer::{Offline, Rendered};
use super::plan::KeptFields;
use super::state::Manifest;
use crate::base::error;
use crate::chart::Chart;
use crate::helm::failure::Failure;
use crate::helm::release::{Client, Inputs};
use crate::helm::respelling;
use crate::manifest::{self, Object, ObjectId, hook, merge};
use anyhow::Result;

pub fn offline(client: &Client, inputs: &Inputs, chart: &Chart, how: Offline) -> Rendered {
    let command = client.template(
        &chart.path(&inputs.additions)?,
        inputs,
        how.capabilities,
        how.as_upgrade,
        how.with_crds,
    )?;
    match client.output(command)? {
        Ok(text) => finish(client, inputs, &text, None),
        Err(failure) => Ok(Err(failure)),
    }
}

/// Like `at_gate`, for a render of tillerman's own.
pub fn finish(client: &Client, inputs: &Inputs, text: &str, exact: Option<&Manifest>) -> Rendered {
    let finished = at_gate(client, inputs, text, exact);
    crate::base::deadline::check_interrupt()?;
    Ok(finished
        .map(|(_, manifest)| manifest)
        .map_err(|error| Failure::malformed(error::cause(&error))))
}

/// The text to hand back to Helm, and what it holds. `exact` is a render that Helm has not respelt.
pub fn at_gate(
    client: &Client,
    inputs: &Inputs,
    text: &str,
    exact: Option<&Manifest>,
) -> Result<(String, Manifest)> {
    let respells = client.helm.respells_for_post_renderer();
    let mut text = post_rendered(client, inputs, text)?;
    if let Some(exact) = exact.filter(|_| respells) {
        text = respelling::undo(&text, &Vec::from_iter(exact.all().cloned()))?;
    }
    let mut all = manifest::parse(&text)?;
    for document in all.iter_mut().filter(|_| respells) {
        document.object = respelling::as_single_document(document);
        respelling::take_template_name(document);
    }
    let (hooks, documents): (Vec<_>, Vec<_>) = all
        .into_iter()
        .partition(|each| hook::is_hook(&each.object));
    Ok((
        text,
        Manifest {
            documents: documents.into(),
            hooks: hooks.into(),
        },
    ))
}

/// `text` after the user's post-renderer and `patches`, which get the hooks only where this Helm would pass them on.
pub fn post_rendered(client: &Client, inputs: &Inputs, text: &str) -> Result<String> {
    let text = after_post_renderer(client, inputs, text)?;
    inputs
        .additions
        .patched(text, client.helm.post_renders_hooks())
}

fn after_post_renderer(client: &Client, inputs: &Inputs, text: &str) -> Result<String> {
    let Some(post_renderer) = &inputs.post_renderer else {
        return Ok(text.to_owned());
    };
    // Before the post-renderer, a document need not be valid YAML.
    let is_hook = |document: &&str| {
        manifest::parse(document)
            .is_ok_and(|all| all.iter().any(|each| hook::is_hook(&each.object)))
    };
    let (hooks, others): (Vec<_>, Vec<_>) = manifest::split(text)
        .partition(|document| !client.helm.post_renders_hooks() && is_hook(document));
    let mut output = client.post_render(post_renderer, others.concat())?;
    if !hooks.is_empty() {
        output = format!("{output}\n---\n{}", hooks.concat());
    }
    Ok(output)
}

/// `text` with the live values of the fields that Helm is to leave.
pub fn with_kept_fields(text: String, kept: &[KeptFields]) -> Result<String> {
    replace(text, kept, |object, kept| {
        merge::with_live_values(object, &kept.live, &kept.fields)
    })
}

/// The reverse, for the record. Later plans must compare with the chart, and not with a passing value.
pub fn without_kept_fields(text: String, kept: &[KeptFields]) -> Result<String> {
    replace(text, kept, |_, kept| kept.declared.clone())
}

fn replace(
    text: String,
    kept: &[KeptFields],
    change: impl Fn(&Object, &KeptFields) -> Object,
) -> Result<String> {
    if kept.is_empty() {
        return Ok(text);
    }
    manifest::replace_objects(&text, |object| {
        let kept = kept
            .iter()
            .find(|kept| ObjectId::of(&kept.declared) == ObjectId::of(object))?;
        Some(change(object, kept))
    })
}
