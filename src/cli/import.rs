//! `tillerman import`, which takes flags and prints HCL.

use super::output::print;
use crate::base::deadline;
use crate::helm::records::Backend;
use crate::import;
use crate::protocol::request;
use anyhow::Result;
use serde_json::json;
use std::process::ExitCode;

const TIMEOUT_SECONDS: u64 = 30;

#[derive(clap::Args)]
#[command(after_help = "\
Fill in the module's source and the chart's. Applying the block then adds no revision.

Example:
  tillerman import web --namespace shop --show-values > web.tf")]
pub struct Import {
    /// The release
    name: String,
    /// The release's namespace [default: any]
    #[arg(long, short)]
    namespace: Option<String>,
    /// Take the release of the Tiller in this namespace [default: any Helm's]
    #[arg(long, value_name = "NAMESPACE")]
    tiller_namespace: Option<String>,
    /// Take the release whose records are of this kind; without --tiller-namespace, of Helm 3 or 4
    #[arg(long, value_parser = Backend::BOTH.map(Backend::word))]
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

impl Import {
    pub fn run(self) -> Result<ExitCode> {
        let common = request::decode(json!({
            "kubeconfig": self.kubeconfig,
            "kube_context": self.kube_context,
            "kubectl": self.kubectl,
            "show_values": self.show_values,
            "timeout": TIMEOUT_SECONDS,
        }))?;
        deadline::catch_interrupts()?;
        let is_named = |backend: &Backend| Some(backend.word()) == self.driver.as_deref();
        print(import::run(&import::Request {
            driver: Backend::BOTH.into_iter().find(is_named),
            name: self.name,
            namespace: self.namespace,
            tiller_namespace: self.tiller_namespace,
            common,
        })?)
    }
}
