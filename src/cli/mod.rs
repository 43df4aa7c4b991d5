//! Arguments, dispatch and exit codes.

mod args;
mod doctor;
mod import;
mod input;

use crate::base::{deadline, error, progress};
use crate::protocol::{Answer, Verb, request};
use crate::terraform::handoff;
use anyhow::{Context, Result};
use args::{Arguments, Command, RequestKind};
use clap::{CommandFactory, FromArgMatches};
use input::Input;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use std::io::Write;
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

fn dispatch(command: Command) -> Result<ExitCode> {
    match command {
        Command::Tiller(verb) => serve(verb.parts(), crate::tiller::run),
        Command::Doctor(doctor) => doctor.run(),
        Command::Migrate(verb) => serve(verb.parts(), crate::migrate::run),
        Command::Release(verb) => serve(verb.parts(), crate::release::run),
        Command::Stack(verb) => serve(verb.parts(), crate::stack::run),
        Command::Import(import) => import.run(),
        Command::Schema { kind } => print(format!("{:#}\n", schema(kind))),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "tillerman", &mut script);
            print(script)
        }
    }
}

fn schema(kind: RequestKind) -> serde_json::Value {
    match kind {
        RequestKind::Migrate => request::schema::<crate::migrate::Request>(),
        RequestKind::Release => request::schema::<crate::release::Request>(),
        RequestKind::Stack => request::schema::<crate::stack::Request>(),
        RequestKind::Tiller => request::schema::<crate::tiller::Request>(),
        RequestKind::Doctor => request::schema::<crate::doctor::Request>(),
    }
}

/// Reads the request, runs the verb, and prints the answer.
fn serve<R: DeserializeOwned + JsonSchema>(
    (verb, input): (Verb, &Input),
    run: fn(Verb, R) -> Result<Answer>,
) -> Result<ExitCode> {
    let raw = input.read()?;
    deadline::catch_interrupts()?;
    crate::process::stop_when_abandoned();
    let answer = handoff::exchange(verb, raw, |raw| run(verb, request::decode(raw)?))?;
    print(format!("{}\n", answer.to_json()))
}

fn print(text: impl AsRef<[u8]>) -> Result<ExitCode> {
    let mut stdout = std::io::stdout().lock();
    stdout
        .write_all(text.as_ref())
        .and_then(|()| stdout.flush())
        .context("cannot print the result")?;
    Ok(ExitCode::SUCCESS)
}
