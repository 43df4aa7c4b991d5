//! The command line, and its help.

use super::input::RequestSource;
use crate::protocol::Verb;
use clap::{Parser, Subcommand, ValueEnum};
use std::path::PathBuf;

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
    pub command: CliCommand,
}

#[derive(Subcommand)]
pub enum CliCommand {
    /// Install and manage Tiller, the server of Helm 2
    #[command(subcommand)]
    Tiller(Lifecycle),
    /// Say what is wrong in a cluster, and the remedy; only reads
    Doctor(super::doctor::DoctorArguments),
    /// Move releases from Helm 2 to Helm 3 and 4
    #[command(subcommand)]
    Migrate(Migration),
    /// Manage one release on Helm 2, 3 or 4
    #[command(subcommand)]
    Release(OneRelease),
    /// Manage many releases in one call
    #[command(subcommand)]
    Stack(Releases),
    /// Patch an object that someone else owns, as `kubectl patch` does
    #[command(subcommand)]
    Patch(Lifecycle),
    /// Print module blocks for releases that exist; only reads
    Import(super::import::ImportArguments),
    /// Report what a saved Terraform plan does to releases; needs no cluster
    Review(super::review::ReviewArguments),
    /// Write the Terraform modules of this version into a folder
    #[command(after_help = "\
It is safe to run again, and after an upgrade. It replaces only files that it wrote itself.

Example:
  tillerman modules modules/tillerman")]
    Modules {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// The gate, as Helm runs it
    #[command(hide = true)]
    PostRender { socket: PathBuf },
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
    Patch,
    Release,
    Stack,
    Template,
}

#[derive(clap::Args)]
pub struct Call {
    #[command(flatten)]
    pub input: RequestSource,
    /// What to print [default: json, and also text on stderr if that is a terminal]
    #[arg(long, value_enum)]
    pub format: Option<OutputFormat>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum OutputFormat {
    Json,
    Text,
}

#[derive(Subcommand)]
pub enum Lifecycle {
    /// Say what apply would change; only reads
    Plan(Call),
    /// Bring the cluster into the declared state
    Apply(Call),
    /// Say what is there now; only reads
    Status(Call),
    /// Remove it; what is already gone is no error
    Destroy(Call),
}

#[derive(Subcommand)]
pub enum Releases {
    #[command(flatten)]
    Lifecycle(Lifecycle),
    /// Print the whole of what apply would change, as YAML for people; only reads
    Diff(RequestSource),
}

#[derive(Subcommand)]
pub enum OneRelease {
    #[command(flatten)]
    Managed(Releases),
    /// Render the chart, as the result `manifest`; needs no cluster
    Template(Call),
}

impl Lifecycle {
    pub fn parts(&self) -> (Verb, &Call) {
        match self {
            Self::Plan(call) => (Verb::Plan, call),
            Self::Apply(call) => (Verb::Apply, call),
            Self::Status(call) => (Verb::Status, call),
            Self::Destroy(call) => (Verb::Destroy, call),
        }
    }
}

#[derive(Subcommand)]
pub enum Migration {
    /// Say what apply would copy, and what would bite later; only reads
    Plan(Call),
    /// Copy each release's history, and mark its objects as Helm's
    Apply(Call),
}

impl Migration {
    pub fn parts(&self) -> (Verb, &Call) {
        match self {
            Self::Plan(call) => (Verb::Plan, call),
            Self::Apply(call) => (Verb::Apply, call),
        }
    }
}

/// A request to show in the help of each resource and of each of its verbs.
const EXAMPLES: [(&str, &str); 5] = [
    (
        "patch",
        r#"{"kind": "Service", "name": "web", "patch": {"spec": {"type": "NodePort"}}}"#,
    ),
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
        let example = |verb: &str| {
            let kind = if verb == "template" { verb } else { name };
            format!("Example:\n  echo '{request}' | tillerman {name} {verb}\n\nAll fields: tillerman schema {kind}")
        };
        resource.after_help(example("plan")).mut_subcommands(|verb| {
            let help = example(verb.get_name());
            verb.after_help(help)
        })
    })
}
