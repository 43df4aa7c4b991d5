//! The command lines that render and change a release, for each Helm version.

use super::additions::Additions;
use super::errors;
use super::failure::Failure;
use super::tiller_access::TillerAccess;
use super::{Generation, Helm};
use crate::kube::Capabilities;
use crate::kube::kubectl::Kubeconfig;
use crate::process::{Command, Program, scratch};
use crate::values::{self, Map, ValuePath};
use anyhow::Result;
use anyhow::ensure;
use std::path::Path;
use std::time::Duration;

/// A render gets at least this long, because a short `timeout` is meant for waiting on objects.
const LONGEST_RENDER: Duration = Duration::from_secs(60);

/// Builds and runs the Helm commands for one release.
pub struct Client<'a> {
    pub helm: &'a Helm,
    pub kubeconfig: &'a Kubeconfig,
    pub name: &'a str,
    pub namespace: &'a str,
    /// The driver is `secret` or `configmap`.
    pub driver: &'static str,
    pub tiller: &'a TillerAccess,
    pub timeout: Duration,
    pub no_hooks: bool,
}

/// What a chart is rendered with.
#[derive(Clone, Default)]
pub struct Inputs {
    pub values: Map,
    /// These values are also passed with `--set`, so that they stay integers. A values file makes
    /// every number a float, and Helm prints the float 20240101 as 2.0240101e+07.
    pub integers: Vec<(ValuePath, i64)>,
    pub post_renderer: Option<PostRenderer>,
    pub skip_schema_validation: bool,
    pub additions: Additions,
}

impl Inputs {
    pub fn without_post_renderer(&self) -> Self {
        Self {
            post_renderer: None,
            ..self.clone()
        }
    }
}

/// The user's post-renderer. tillerman runs it itself, since Helm takes only one post-renderer and
/// that is the gate.
#[derive(Clone)]
pub struct PostRenderer {
    pub program: Program,
    pub arguments: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub wait: bool,
    pub wait_for_jobs: bool,
    pub cleanup_on_fail: bool,
    pub force_update: bool,
    pub take_ownership: bool,
    pub render_subchart_notes: bool,
    pub disable_openapi_validation: bool,
    pub max_history: u32,
    pub description: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Install,
    /// An install over a failed or uninstalled history. Unlike an upgrade, it runs the install hooks.
    Reinstall,
    Upgrade,
}

impl Mode {
    pub fn hook_events(self) -> &'static [&'static str] {
        match self {
            Self::Upgrade => &["pre-upgrade", "post-upgrade"],
            Self::Install | Self::Reinstall => &["pre-install", "post-install"],
        }
    }
}

/// The settings of one dry run against the cluster.
#[derive(Clone, Copy)]
pub struct DryRun {
    pub mode: Mode,
    pub take_ownership: bool,
    /// Helm would refuse a release that is stuck, so `helm template` is used. That renders revision
    /// 1, and prints plain YAML.
    pub ignores_records: bool,
}

/// One run of `helm install` or `helm upgrade`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attempt {
    pub mode: Mode,
    /// Helm 2 is told to run no `crd-install` hook.
    pub skips_crd_hooks: bool,
    /// Helm 4 is told to patch as Helm 3 does, and not to use server-side apply.
    pub client_side: bool,
}

impl Client<'_> {
    /// Helm's own `--atomic` is never passed: on Helm 2 it can purge the release that was there.
    pub fn deploy(
        &self,
        attempt: Attempt,
        chart: &Path,
        inputs: &Inputs,
        options: &Options,
    ) -> Result<Command> {
        let upgrade = attempt.mode == Mode::Upgrade;
        let command = self
            .changing(if upgrade { "upgrade" } else { "install" })?
            .saving_memory()
            .flag_if("--replace", attempt.mode == Mode::Reinstall)
            .flag_if(
                "--disable-openapi-validation",
                options.disable_openapi_validation,
            )
            // Without this flag, an upgrade with no values would keep the old ones.
            .flag_if("--reset-values", upgrade)
            .flag_if("--cleanup-on-fail", upgrade && options.cleanup_on_fail)
            .flag_if("--render-subchart-notes", options.render_subchart_notes)
            .flag_if("--wait-for-jobs", options.wait_for_jobs)
            .flag_if("--take-ownership", options.take_ownership)
            .option_if("--description", options.description.as_ref());
        let force = upgrade && options.force_update;
        let history = upgrade.then(|| options.max_history.to_string());
        let command = match self.helm.generation {
            Generation::Two => command
                .flag_if("--no-crd-hook", attempt.skips_crd_hooks)
                .option("--namespace", self.namespace)
                .flag_if("--wait", options.wait),
            // tillerman writes the CRDs itself, because Helm 4 would overwrite those that exist.
            Generation::Three => command
                .arg("--skip-crds")
                .option_if("--history-max", history)
                .flag_if("--wait", options.wait)
                .flag_if("--force", force),
            // Helm 4's new way to wait also waits for custom resources, so the legacy one is used,
            // which matches Helm 3.
            Generation::Four => self
                .apply_method(command, attempt.client_side, force)
                .arg("--skip-crds")
                .option_if("--history-max", history)
                .flag_if("--wait=legacy", options.wait),
        };
        let named_by_flag = self.helm.uses_tiller() && !upgrade;
        self.with_chart(command, named_by_flag, chart, inputs)
    }

    /// Builds the dry run that renders as the deploy will, with the server's version and APIs, and
    /// with `lookup` if this Helm supports that. Helm only reads from the cluster, and prints the
    /// release as JSON unless `how` ignores the records.
    pub fn dry_run(&self, how: DryRun, chart: &Path, inputs: &Inputs) -> Result<Command> {
        let is_upgrade = how.mode == Mode::Upgrade;
        let command = match (how.ignores_records, is_upgrade) {
            (true, _) => self
                .online(&["template"])?
                .flag_if("--is-upgrade", is_upgrade)
                .flag_if("--validate", self.helm.generation == Generation::Three),
            (false, true) => self.online(&["upgrade", "--reset-values", "--output=json"])?,
            (false, false) => self.online(&["install", "--output=json"])?,
        };
        let dry_run = if self.helm.looks_up_in_dry_run() {
            "--dry-run=server"
        } else {
            "--dry-run"
        };
        let command = command
            .args([dry_run, "--skip-crds", "--disable-openapi-validation"])
            .flag_if("--take-ownership", how.take_ownership);
        self.with_chart(command, false, chart, inputs)
    }

    /// Builds an offline render, which is given the cluster's capabilities and never connects to
    /// it.
    pub fn template(
        &self,
        chart: &Path,
        inputs: &Inputs,
        cluster: &Capabilities,
        as_upgrade: bool,
        with_crds: bool,
    ) -> Result<Command> {
        let two = self.helm.uses_tiller();
        let mut command = self
            .offline("template")?
            .option("--namespace", self.namespace)
            .flag_if("--is-upgrade", as_upgrade)
            .option_if(
                "--kube-version",
                Some(&cluster.kubernetes).filter(|version| !version.is_empty()),
            )
            .flag_if("--include-crds", with_crds && !two);
        if self.helm.at_least(2, 15) {
            for api in &cluster.api_versions {
                command = command.option("--api-versions", api);
            }
        }
        self.with_chart(command, two, chart, inputs)
    }

    /// Makes `helm template` print only a part of the chart. Helm 2 can select only by template
    /// name.
    pub fn selecting(&self, command: Command, skips_tests: bool, templates: &[String]) -> Command {
        let two = self.helm.uses_tiller();
        let command = command
            .flag_if("--no-hooks", self.no_hooks && !two)
            .flag_if("--skip-tests", skips_tests && !two);
        let only = if two { "--execute" } else { "--show-only" };
        templates
            .iter()
            .fold(command, |command, template| command.option(only, template))
    }

    /// Runs a command that only renders, and returns what it printed. Helm's own failure is the
    /// inner error.
    pub fn output(&self, command: Command) -> Result<Result<String, Failure>> {
        let output = command.run(self.timeout.max(LONGEST_RENDER))?;
        Ok(if output.success {
            Ok(output.stdout)
        } else {
            Err(Failure::of(&output))
        })
    }

    pub fn post_render(&self, post_renderer: &PostRenderer, manifest: String) -> Result<String> {
        let command = post_renderer
            .program
            .command()
            .args(&post_renderer.arguments);
        let output = command
            .stdin(manifest)
            .run(self.timeout.max(LONGEST_RENDER))?;
        let program = post_renderer.program.path().display();
        ensure!(
            output.success,
            "the post-renderer {program} failed: {}",
            errors::clean(&output.stderr)
        );
        // An empty manifest would make Helm delete every object of the release.
        ensure!(
            !output.stdout.trim().is_empty(),
            "the post-renderer {program} printed nothing"
        );
        Ok(output.stdout)
    }

    /// Runs a command that changes the release, until it ends or `check` fails. Returns its warnings.
    pub fn run(&self, command: Command, check: &dyn Fn() -> Result<()>) -> Result<Vec<String>> {
        let output = command.run_watching(Duration::MAX, check)?;
        if output.success {
            Ok(errors::warnings(&output))
        } else {
            Err(Failure::of(&output).into_error(self.helm.uses_tiller()))
        }
    }

    /// Builds a rollback that does not wait for readiness, so that a kill is unlikely to leave the
    /// release pending.
    pub fn rollback(&self, revision: u32, client_side: bool) -> Result<Command> {
        let command = self.changing("rollback")?.uninterrupted();
        // Without this flag, a rollback cuts the history to ten revisions, whatever `max_history`
        // says.
        let command = match self.helm.generation {
            Generation::Two => command,
            Generation::Three => command.arg("--history-max=0"),
            Generation::Four => self
                .apply_method(command, client_side, false)
                .arg("--history-max=0"),
        };
        Ok(command.args([self.name, &revision.to_string()]))
    }

    /// Builds an uninstall that keeps the records, since they list the objects that may still be
    /// waiting for a finalizer.
    pub fn uninstall(&self) -> Result<Command> {
        let command = match self.helm.generation {
            Generation::Two => self.changing("delete")?,
            Generation::Three | Generation::Four => {
                self.changing("uninstall")?.arg("--keep-history")
            }
        };
        Ok(command.arg(self.name))
    }

    pub fn test(&self) -> Result<Command> {
        // Tiller cannot run a test again while the pod of the last run is there.
        Ok(self
            .timed("test")?
            .flag_if("--cleanup", self.helm.uses_tiller())
            .arg(self.name))
    }

    fn with_chart(
        &self,
        command: Command,
        named_by_flag: bool,
        chart: &Path,
        inputs: &Inputs,
    ) -> Result<Command> {
        let mut command = command
            .arg("--values=-")
            .stdin(values::to_helm_text(&inputs.values));
        for (path, number) in &inputs.integers {
            command = command.option("--set", format!("{path}={number}"));
        }
        let command = command.flag_if(
            "--skip-schema-validation",
            inputs.skip_schema_validation && !self.helm.uses_tiller(),
        );
        let command = if named_by_flag {
            command.option("--name", self.name)
        } else {
            command.arg(self.name)
        };
        Ok(command.arg(chart))
    }

    fn changing(&self, verb: &str) -> Result<Command> {
        Ok(self.timed(verb)?.flag_if("--no-hooks", self.no_hooks))
    }

    fn timed(&self, verb: &str) -> Result<Command> {
        let unit = if self.helm.uses_tiller() { "" } else { "s" };
        Ok(self
            .online(&[verb])?
            .option("--timeout", format!("{}{unit}", self.timeout.as_secs())))
    }

    pub(super) fn online(&self, verb: &[&str]) -> Result<Command> {
        let command = self
            .kubeconfig
            .configure(self.at_home()?.args(verb), "--kube-context")?;
        if self.helm.uses_tiller() {
            return self.tiller.configure(command);
        }
        Ok(command
            .option("--namespace", self.namespace)
            .env("HELM_DRIVER", self.driver))
    }

    fn offline(&self, verb: &str) -> Result<Command> {
        Ok(self.at_home()?.arg(verb).env("KUBECONFIG", "/dev/null"))
    }

    /// Helm 2 gets an empty home, so that it needs no `helm init` and leaves the user's alone.
    fn at_home(&self) -> Result<Command> {
        let command = self.helm.command();
        if !self.helm.uses_tiller() {
            return Ok(command);
        }
        Ok(command
            .env("HELM_HOME", scratch::dir()?.keep())
            .env("HELM_NO_PLUGINS", "1"))
    }

    /// Chooses how Helm 4 applies. A server-side apply forces conflicts, or any `kubectl scale`
    /// would fail the next upgrade.
    fn apply_method(&self, command: Command, client_side: bool, replacing: bool) -> Command {
        if replacing || client_side {
            let command = command.arg("--server-side=false");
            return command.flag_if("--force-replace", replacing);
        }
        command.args(["--server-side=true", "--force-conflicts"])
    }
}
