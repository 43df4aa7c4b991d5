//! `tillerman import`, which takes flags and prints HCL.

use super::output::print;
use crate::base::deadline;
use crate::helm::records::Driver;
use crate::import;
use crate::protocol::request;
use anyhow::Result;
use serde_json::json;
use std::process::ExitCode;

const TIMEOUT_SECONDS: u64 = 30;

#[derive(clap::Args)]
#[command(after_help = "\
The blocks use the modules that `tillerman modules modules/tillerman` writes. Helm does not record
where a chart came from, so fill that in, or give --state. Applying the blocks adds no revision.

Examples:
  tillerman import web --namespace shop --show-values > web.tf
  tillerman import --all --stack platform --state state.json > platform.tf")]
pub struct ImportArguments {
    /// The release
    #[arg(required_unless_present = "all")]
    name: Option<String>,
    /// Every release that the other flags allow, with `removed` blocks for hashicorp/helm
    #[arg(long, conflicts_with = "name")]
    all: bool,
    /// Print one stack of this name, and not a module for each release
    #[arg(long, value_name = "NAME")]
    stack: Option<String>,
    /// Print blocks for the legacy modules, on Terraform 0.11 and 0.12
    #[arg(long, conflicts_with = "stack")]
    legacy: bool,
    /// The workspace's `terraform show -json`, for each helm_release's address and repository
    #[arg(long, value_name = "FILE")]
    state: Option<std::path::PathBuf>,
    /// The release's namespace [default: any]
    #[arg(long, short)]
    namespace: Option<String>,
    /// Take the release of the Tiller in this namespace [default: any Helm's]
    #[arg(long, value_name = "NAMESPACE")]
    tiller_namespace: Option<String>,
    /// Take the release whose records are of this kind; without --tiller-namespace, of Helm 3 or 4
    #[arg(long, value_parser = Driver::BOTH.map(Driver::word))]
    driver: Option<String>,
    /// Print the release's values, which may hold secrets
    #[arg(long)]
    show_values: bool,
    /// The kubeconfig file [default: as kubectl finds it]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<String>,
    /// The context in the kubeconfig [default: its current one]
    #[arg(long, value_name = "NAME")]
    kube_context: Option<String>,
    /// The kubectl program [default: on PATH]
    #[arg(long, value_name = "PROGRAM")]
    kubectl: Option<String>,
}

impl ImportArguments {
    pub fn run(self) -> Result<ExitCode> {
        let common = request::decode(json!({
            "kubeconfig": self.kubeconfig,
            "kube_context": self.kube_context,
            "kubectl": self.kubectl,
            "show_values": self.show_values,
            "timeout": TIMEOUT_SECONDS,
        }))?;
        deadline::catch_interrupts()?;
        let is_named = |driver: &Driver| Some(driver.word()) == self.driver.as_deref();
        print(import::run(&import::ImportRequest {
            driver: Driver::BOTH.into_iter().find(is_named),
            name: self.name,
            stack: self.stack,
            state: self.state,
            syntax: if self.legacy {
                import::Syntax::Legacy
            } else {
                import::Syntax::Modern
            },
            namespace: self.namespace,
            tiller_namespace: self.tiller_namespace,
            common,
        })?)
    }
}
