//! Arguments, dispatch and exit codes.

mod args;
mod doctor;
mod import;
mod input;
mod output;
mod review;
mod summary;

use crate::base::{deadline, error, progress};
use crate::protocol::{Answer, Verb, request};
use crate::terraform::{envelope, modules};
use anyhow::Result;
use args::{Arguments, Call, CliCommand, OneRelease, OutputFormat, Releases, RequestKind};
use clap::{CommandFactory, FromArgMatches};
use input::RequestSource;
use output::{print, print_in_colour};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use std::io::{IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

pub fn main() -> ExitCode {
    let matches = args::with_examples(Arguments::command()).get_matches();
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let outcome = dispatch(arguments.command);
    crate::process::shut_down();
    outcome.unwrap_or_else(|failure| {
        progress::say(format!("error: {}", error::render(&failure)));
        ExitCode::from(if error::is_bad_request(&failure) {
            2
        } else {
            1
        })
    })
}

fn dispatch(command: CliCommand) -> Result<ExitCode> {
    match command {
        CliCommand::Tiller(verb) => serve(verb.parts(), crate::tiller::run),
        CliCommand::Doctor(doctor) => doctor.run(),
        CliCommand::Migrate(verb) => serve(verb.parts(), crate::migrate::run),
        CliCommand::Release(OneRelease::Template(call)) => template(&call),
        CliCommand::Release(OneRelease::Managed(Releases::Lifecycle(verb))) => {
            serve(verb.parts(), crate::release::run)
        }
        CliCommand::Release(OneRelease::Managed(Releases::Diff(input))) => diff(
            &input,
            |verb, mut request: crate::release::ReleaseRequest| {
                request.common.with_hunks = true;
                crate::release::run(verb, request)
            },
        ),
        CliCommand::Stack(Releases::Lifecycle(verb)) => serve(verb.parts(), crate::stack::run),
        CliCommand::Stack(Releases::Diff(input)) => {
            diff(&input, |verb, mut request: crate::stack::StackRequest| {
                request.common.with_hunks = true;
                crate::stack::run(verb, request)
            })
        }
        CliCommand::Patch(verb) => serve(verb.parts(), crate::patch::run),
        CliCommand::Import(import) => import.run(),
        CliCommand::Review(review) => review.run(),
        CliCommand::Modules { folder } => write_modules(&folder),
        CliCommand::PostRender { socket } => print(crate::helm::gate::post_render(
            &socket,
            std::io::stdin().lock(),
        )?),
        CliCommand::Schema { kind } => print(format!("{:#}\n", schema(kind))),
        CliCommand::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "tillerman", &mut script);
            print(script)
        }
    }
}

fn schema(kind: RequestKind) -> serde_json::Value {
    match kind {
        RequestKind::Migrate => request::schema::<crate::migrate::MigrateRequest>(),
        RequestKind::Patch => request::schema::<crate::patch::PatchRequest>(),
        RequestKind::Release => request::schema::<crate::release::ReleaseRequest>(),
        RequestKind::Stack => request::schema::<crate::stack::StackRequest>(),
        RequestKind::Template => request::schema::<crate::release::template::TemplateRequest>(),
        RequestKind::Tiller => request::schema::<crate::tiller::TillerRequest>(),
        RequestKind::Doctor => request::schema::<crate::doctor::DoctorRequest>(),
    }
}

/// Reads the request, runs the verb, and prints the answer.
fn serve<R: DeserializeOwned + JsonSchema>(
    (verb, call): (Verb, &Call),
    run: fn(Verb, R) -> Result<Answer>,
) -> Result<ExitCode> {
    let input = call.input.read()?;
    let is_for_a_log = call.format.is_none() && envelope::is_from_provisioner(verb, &input);
    let answer = ask(verb, input, run)?;
    if is_for_a_log {
        return print_in_colour(&summary::in_brief(verb, &answer));
    }
    if call.format == Some(OutputFormat::Text) {
        return print_in_colour(&summary::of(verb, &answer));
    }
    print(format!("{}\n", answer.to_json()))?;
    if call.format.is_none() && std::io::stderr().is_terminal() {
        // The result is already printed, so a failure to write to the terminal is ignored.
        let _ = write!(anstream::stderr(), "\n{}", summary::of(verb, &answer));
    }
    Ok(ExitCode::SUCCESS)
}

/// Runs `release template`. With `--format text` it prints only the manifest.
fn template(call: &Call) -> Result<ExitCode> {
    let answer = ask(
        Verb::Status,
        call.input.read()?,
        crate::release::template::run,
    )?;
    if call.format != Some(OutputFormat::Text) {
        return print(format!("{}\n", answer.to_json()));
    }
    for warning in &answer.warnings {
        progress::say(format!("warning: {warning}"));
    }
    print(answer.facts.get("manifest").map_or("", String::as_str))
}

fn diff<R: DeserializeOwned + JsonSchema>(
    input: &RequestSource,
    run: fn(Verb, R) -> Result<Answer>,
) -> Result<ExitCode> {
    print_in_colour(&summary::with_hunks(&ask(Verb::Plan, input.read()?, run)?))
}

fn ask<R: DeserializeOwned + JsonSchema>(
    verb: Verb,
    raw: serde_json::Value,
    run: fn(Verb, R) -> Result<Answer>,
) -> Result<Answer> {
    deadline::catch_interrupts()?;
    crate::process::stop_when_abandoned();
    envelope::exchange(verb, raw, |raw| run(verb, request::decode(raw)?))
}

fn write_modules(folder: &Path) -> Result<ExitCode> {
    let state = match modules::write(folder)? {
        0 => "were already",
        _ => "are now",
    };
    let path = folder.components().as_path().display();
    // Terraform takes a source that does not start like a path for a registry address.
    let is_plainly_a_path =
        folder.is_absolute() || folder.starts_with(".") || folder.starts_with("..");
    let source = format!(
        "{}{path}/release",
        if is_plainly_a_path { "" } else { "./" }
    );
    let version = env!("CARGO_PKG_VERSION");
    print(format!(
        "The modules of tillerman {version} {state} in {path}. Use them like this:\n  source = {source:?}\n"
    ))
}
