//! The command line, and its help.

use super::input::Input;
use crate::protocol::Verb;
use clap::{Parser, Subcommand, ValueEnum};

const PROTOCOL: &str = "\
A request is one JSON object on stdin, or comes from --file or --from-env. The result is one flat
JSON object of strings on stdout; progress and errors go to stderr.
Exit codes: 0 done, 1 failed, 2 bad request (nothing was touched).

Example:
  echo '{\"name\": \"web\", \"chart\": \"./web\"}' | tillerman release plan";

#[derive(Parser)]
#[command(name = "tillerman", version, about, after_help = PROTOCOL)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Install and manage Tiller, the server of Helm 2
    #[command(subcommand)]
    Tiller(Lifecycle),
    /// Say what is wrong in a cluster, and the remedy; only reads
    Doctor(super::doctor::Doctor),
    /// Move releases from Helm 2 to Helm 3 and 4
    #[command(subcommand)]
    Migrate(Migration),
    /// Manage one release on Helm 2, 3 or 4
    #[command(subcommand)]
    Release(Lifecycle),
    /// Manage many releases in one call
    #[command(subcommand)]
    Stack(Lifecycle),
    /// Print a module block for a release that exists; only reads
    Import(super::import::Import),
    /// Print the JSON Schema of a request
    #[command(after_help = "Example:\n  tillerman schema release")]
    Schema { kind: RequestKind },
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(tillerman completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum RequestKind {
    Tiller,
    Doctor,
    Migrate,
    Release,
    Stack,
}

#[derive(Subcommand)]
pub enum Lifecycle {
    /// Say what apply would change; only reads
    Plan(Input),
    /// Bring the cluster into the declared state
    Apply(Input),
    /// Say what is there now; only reads
    Status(Input),
    /// Remove it; what is already gone is no error
    Destroy(Input),
}

impl Lifecycle {
    pub fn parts(&self) -> (Verb, &Input) {
        match self {
            Self::Plan(input) => (Verb::Plan, input),
            Self::Apply(input) => (Verb::Apply, input),
            Self::Status(input) => (Verb::Status, input),
            Self::Destroy(input) => (Verb::Destroy, input),
        }
    }
}

#[derive(Subcommand)]
pub enum Migration {
    /// Say what apply would copy, and what would bite later; only reads
    Plan(Input),
    /// Copy each release's history, and mark its objects as Helm's
    Apply(Input),
}

impl Migration {
    pub fn parts(&self) -> (Verb, &Input) {
        match self {
            Self::Plan(input) => (Verb::Plan, input),
            Self::Apply(input) => (Verb::Apply, input),
        }
    }
}

/// A request to show in the help of each resource and of each of its verbs.
const EXAMPLES: [(&str, &str); 4] = [
    ("tiller", r#"{"namespace": "tiller", "version": "2.17.0"}"#),
    (
        "release",
        r#"{"name": "web", "chart": "./web", "set": {"replicas": "2"}}"#,
    ),
    (
        "stack",
        r#"{"name": "shop", "releases": {"db": {"chart": "./db"}, "web": {"chart": "./web", "needs": ["db"]}}}"#,
    ),
    (
        "migrate",
        r#"{"releases": ["web"], "backup": "helm2-backup.json"}"#,
    ),
];

pub fn with_examples(command: clap::Command) -> clap::Command {
    command.mut_subcommands(|resource| {
        let Some((name, request)) = EXAMPLES.iter().find(|(name, _)| *name == resource.get_name()) else {
            return resource;
        };
        let example = |verb: &str| format!("Example:\n  echo '{request}' | tillerman {name} {verb}\n\nAll fields: tillerman schema {name}");
        resource.after_help(example("plan")).mut_subcommands(|verb| {
            let help = example(verb.get_name());
            verb.after_help(help)
        })
    })
}
