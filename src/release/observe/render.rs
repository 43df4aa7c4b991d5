//! The chart rendered as the apply will render it, or as nearly as this Helm can. It only reads.

use crate::base::error;
use crate::chart::Chart;
use crate::drift::defines;
use crate::helm::failure::{Cause, Failure};
use crate::helm::records::Status;
use crate::helm::release::{Inputs, Mode, Rendering};
use crate::manifest::{self, Document, hook};
use crate::process::Command;
use crate::release::context::Run;
use crate::release::facts::{Facts, Render, Rendered};
use crate::release::spec::{Spec, Target};
use anyhow::Result;
use serde::Deserialize;
use std::time::Duration;

type Outcome<T> = Result<Result<T, Failure>>;

/// Helm's dry run is the truth, but it also fails on what this apply may yet put right: a missing
/// CRD, a stuck revision, an object in the way. So each render that knows less is tried in turn.
pub fn for_deploy(
    run: &Run,
    spec: &Spec,
    inputs: &Inputs,
    chart: &Chart,
    facts: &Facts,
) -> Result<Render> {
    let (seen, missing_crds) = (&facts.seen, &facts.crds.missing);
    let mode = seen.deploy_mode();
    let has_cluster = run.helm.renders_with_cluster()
        && !(chart.templates_are_pure() && chart.subcharts_are_pure());
    let is_stuck = seen
        .status()
        .is_some_and(|status| status.is_pending() || status == Status::Uninstalling);
    let how = |with_lookups| Rendering {
        as_upgrade: mode == Mode::Upgrade,
        with_lookups,
        ..Rendering::default()
    };
    // Spares a dry run that is bound to fail.
    if has_cluster
        && !missing_crds.is_empty()
        && let Ok(all) = template(run, &spec.target, inputs, chart, how(chart.uses_lookup()))?
    {
        let rendered = split(all);
        let is_undefined = |each: &Document| {
            missing_crds
                .iter()
                .any(|(_, crd)| defines(crd, &each.object))
        };
        if rendered.documents.iter().any(is_undefined) {
            return Ok(Render::Done(rendered));
        }
    }
    let attempts: [(bool, &dyn Fn() -> Outcome<Rendered>); 2] = [
        (!is_stuck, &|| dry_run(run, spec, inputs, chart, mode)),
        (chart.uses_lookup(), &|| {
            template(run, &spec.target, inputs, chart, how(true)).map(|all| all.map(split))
        }),
    ];
    let mut obstacle = None;
    for (_, attempt) in attempts.iter().filter(|(wanted, _)| has_cluster && *wanted) {
        match attempt()? {
            Ok(rendered) => {
                return Ok(Render::Done(Rendered {
                    obstacle,
                    ..rendered
                }));
            }
            Err(failure) if matches!(failure.cause, Cause::Template | Cause::Malformed) => {
                return Ok(judged(chart, failure, true));
            }
            Err(failure) if failure.cause == Cause::ForeignObject => {
                obstacle = Some(failure.to_string())
            }
            Err(_) => {}
        }
    }
    Ok(
        match template(run, &spec.target, inputs, chart, how(false))? {
            Ok(all) => Render::Done(Rendered {
                obstacle,
                ..split(all)
            }),
            Err(failure) => judged(chart, failure, false),
        },
    )
}

fn judged(chart: &Chart, failure: Failure, had_lookups: bool) -> Render {
    let may_pass = chart.asks_cluster_in(&failure) || !had_lookups && chart.uses_lookup();
    match failure.cause {
        Cause::Template if may_pass => Render::InDoubt(failure),
        _ => Render::Failed(failure),
    }
}

pub fn offline(run: &Run, spec: &Spec, chart: &Chart, as_upgrade: bool) -> Outcome<Rendered> {
    let how = Rendering {
        as_upgrade,
        ..Rendering::default()
    };
    Ok(template(run, &spec.target, &spec.inputs, chart, how)?.map(split))
}

/// Objects and hooks of any inputs, without the cluster.
pub fn replay(
    run: &Run,
    target: &Target,
    inputs: &Inputs,
    chart: &Chart,
) -> Outcome<Vec<Document>> {
    template(run, target, inputs, chart, Rendering::default())
}

/// With the CRDs of the subcharts that the values leave on.
pub fn with_crds(run: &Run, spec: &Spec, chart: &Chart) -> Outcome<Vec<Document>> {
    let how = Rendering {
        with_crds: true,
        ..Rendering::default()
    };
    // Helm installs these as they are.
    let inputs = Inputs {
        post_renderer: None,
        ..spec.inputs.clone()
    };
    template(run, &spec.target, &inputs, chart, how)
}

fn template(
    run: &Run,
    target: &Target,
    inputs: &Inputs,
    chart: &Chart,
    how: Rendering,
) -> Outcome<Vec<Document>> {
    let command = run
        .client(target)
        .render(&chart.path()?, inputs, &*run.capabilities()?, how)?;
    Ok(output(target, command)?.and_then(|text| parse(&text)))
}

fn dry_run(
    run: &Run,
    spec: &Spec,
    inputs: &Inputs,
    chart: &Chart,
    mode: Mode,
) -> Outcome<Rendered> {
    #[derive(Deserialize)]
    struct Release {
        #[serde(default)]
        manifest: String,
        hooks: Option<Vec<Release>>,
    }
    let command = run.client(&spec.target).dry_run(
        mode,
        &chart.path()?,
        inputs,
        spec.options.take_ownership,
    )?;
    Ok(output(&spec.target, command)?.and_then(|text| {
        let unreadable = |_| Failure::malformed("Helm's dry run printed no release".into());
        let release: Release = serde_json::from_str(&text).map_err(unreadable)?;
        let hooks = release
            .hooks
            .iter()
            .flatten()
            .map(|hook| parse(&hook.manifest));
        Ok(Rendered {
            documents: parse(&release.manifest)?.into(),
            hooks: hooks.collect::<Result<Vec<_>, _>>()?.concat().into(),
            obstacle: None,
        })
    }))
}

fn output(target: &Target, command: Command) -> Outcome<String> {
    let output = command.run(target.timeout.max(Duration::from_secs(60)))?;
    Ok(if output.success {
        Ok(output.stdout)
    } else {
        Err(Failure::of(&output))
    })
}

fn parse(text: &str) -> Result<Vec<Document>, Failure> {
    manifest::parse(text).map_err(|error| Failure::malformed(error::cause(&error)))
}

fn split(all: Vec<Document>) -> Rendered {
    let (hooks, documents): (Vec<_>, Vec<_>) = all
        .into_iter()
        .partition(|each| hook::is_hook(&each.object));
    Rendered {
        documents: documents.into(),
        hooks: hooks.into(),
        obstacle: None,
    }
}
