//! `tillerman doctor`, which people run with flags and Terraform with a request.

use super::input::RequestSource;
use super::output::print;
use crate::base::deadline;
use crate::doctor;
use crate::protocol::request;
use anyhow::Result;
use serde_json::{Value, json};
use std::process::ExitCode;

#[derive(clap::Args)]
#[command(after_help = "\
Exit codes: 0 nothing is broken, 1 something is. With --json, 0 either way.

Example:
  tillerman doctor --namespace kube-system

All fields: tillerman schema doctor")]
pub struct DoctorArguments {
    /// Print one flat JSON object with counts, and take any request that is piped to stdin
    #[arg(long)]
    json: bool,
    /// Look only here [default: everywhere]
    #[arg(long, short)]
    namespace: Option<String>,
    /// A workspace's `terraform show -json`; give one for each, to learn what none of them declares
    #[arg(long, value_name = "FILE")]
    state: Vec<String>,
    /// The kubeconfig file [default: as kubectl finds it]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<String>,
    /// The context in the kubeconfig [default: its current one]
    #[arg(long, value_name = "NAME")]
    kube_context: Option<String>,
    /// The Helm program [default: on PATH]
    #[arg(long, value_name = "PROGRAM")]
    helm: Option<String>,
    /// The kubectl program [default: on PATH]
    #[arg(long, value_name = "PROGRAM")]
    kubectl: Option<String>,
    /// How long to wait for an answer [default: 30]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<String>,
    /// Say each command that is run and each request that is sent
    #[arg(long)]
    debug: bool,
    #[command(flatten)]
    input: RequestSource,
}

impl DoctorArguments {
    pub fn run(self) -> Result<ExitCode> {
        let request = request::decode(self.request()?)?;
        deadline::catch_interrupts()?;
        let report = doctor::run(request)?;
        if self.json {
            return print(format!("{}\n", report.to_json()));
        }
        print(report.to_text())?;
        Ok(ExitCode::from(u8::from(!report.is_healthy())))
    }

    /// Builds the request, in which a flag overrides the field of the same meaning.
    fn request(&self) -> Result<Value> {
        let mut request = self.input.read_optional(self.json)?;
        for (field, flag) in [
            ("namespace", json!(self.namespace)),
            (
                "states",
                json!(Some(&self.state).filter(|all| !all.is_empty())),
            ),
            ("kubeconfig", json!(self.kubeconfig)),
            ("kube_context", json!(self.kube_context)),
            ("helm", json!(self.helm)),
            ("kubectl", json!(self.kubectl)),
            ("timeout", json!(self.timeout)),
            ("debug", json!(self.debug.then_some(true))),
        ] {
            if !flag.is_null() {
                request[field] = flag;
            }
        }
        Ok(request)
    }
}
