//! Turns the text that Helm renders into the manifest that it applies. A plan's render and the gate
//! both use this code, so they agree.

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

/// Like `at_gate`, for a render that tillerman started itself.
pub fn finish(client: &Client, inputs: &Inputs, text: &str, exact: Option<&Manifest>) -> Rendered {
    let finished = at_gate(client, inputs, text, exact);
    crate::base::deadline::check_interrupt()?;
    Ok(finished
        .map(|(_, manifest)| manifest)
        .map_err(|error| Failure::malformed(error::cause(&error))))
}

/// Returns the text to hand back to Helm, and its parsed manifest. `exact` is a render that Helm 4
/// has not reformatted.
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

/// Runs the user's post-renderer and `patches` on `text`. They get the hooks only if this Helm
/// would pass hooks to a post-renderer.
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
    // A document that does not parse is passed on, since it need not be valid YAML before the
    // post-renderer.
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

/// Puts the live values of the kept fields into `text`, so that Helm leaves those fields alone.
pub fn with_kept_fields(text: String, kept: &[KeptFields]) -> Result<String> {
    replace(text, kept, |object, kept| {
        merge::with_live_values(object, &kept.live, &kept.fields)
    })
}

/// Puts the chart's values back, for the record. Later plans must compare with the chart, and not
/// with a value that was live at one time.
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
