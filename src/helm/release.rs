//! The command lines that render and change a release, in each Helm's dialect.

use super::tiller_access::TillerAccess;
use super::{Generation, Helm};
use crate::kube::Capabilities;
use crate::kube::kubectl::Kubeconfig;
use crate::process::{Command, Program, scratch};
use crate::values::{self, Map, ValuePath};
use anyhow::Result;
use serde_json::json;
use std::path::Path;
use std::time::Duration;

/// Helm, aimed at one release.
pub struct Client<'a> {
    pub helm: &'a Helm,
    pub kubeconfig: &'a Kubeconfig,
    pub name: &'a str,
    pub namespace: &'a str,
    /// `secret` or `configmap`.
    pub driver: &'static str,
    pub tiller: &'a TillerAccess,
    pub timeout: Duration,
    pub no_hooks: bool,
}

/// What a chart is rendered with.
#[derive(Clone, Default)]
pub struct Inputs {
    pub values: Map,
    /// Those of `values` that must be int64. A file makes every number a float, which prints
    /// 20240101 as 2.0240101e+07.
    pub integers: Vec<(ValuePath, i64)>,
    pub post_renderer: Option<(Program, Vec<String>)>,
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

/// One run of `helm install` or `helm upgrade`.
#[derive(Clone, Copy, Debug)]
pub struct Attempt {
    pub mode: Mode,
    /// Helm 2 runs no `crd-install` hook.
    pub skips_crd_hooks: bool,
    /// Helm 4 patches as Helm 3 does.
    pub client_side: bool,
}

/// One run of `helm template`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rendering {
    pub as_upgrade: bool,
    /// Also those in `crds/`, of the subcharts that the values leave on.
    pub with_crds: bool,
    /// See `Helm::renders_with_cluster`.
    pub with_lookups: bool,
}

/// Has an install or upgrade label its record. See `Helm::labels_records`.
pub fn labelling(command: Command, key: &str, value: Option<&str>) -> Command {
    command.option_if("--labels", value.map(|value| format!("{key}={value}")))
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
            .flag_if("--replace", attempt.mode == Mode::Reinstall)
            .flag_if("--no-crd-hook", attempt.skips_crd_hooks)
            .flag_if(
                "--disable-openapi-validation",
                options.disable_openapi_validation,
            )
            // Without it, an upgrade with no values would keep the old ones.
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
                .option("--namespace", self.namespace)
                .flag_if("--wait", options.wait),
            // CRDs are left to tillerman: Helm 4 would overwrite those that exist.
            Generation::Three => command
                .arg("--skip-crds")
                .option_if("--history-max", history)
                .flag_if("--wait", options.wait)
                .flag_if("--force", force),
            // Its new waiter also waits on custom resources; the legacy one ends as Helm 3 does.
            Generation::Four => self
                .apply_method(command, attempt.client_side, force)
                .arg("--skip-crds")
                .option_if("--history-max", history)
                .flag_if("--wait=legacy", options.wait),
        };
        let named_by_flag = self.helm.uses_tiller() && !upgrade;
        self.with_chart(command, named_by_flag, chart, inputs)
    }

    /// Renders as the deploy will: with `lookup` answered, the server's APIs and the next revision.
    /// Helm only reads for it, and prints the release as JSON. See `Helm::renders_with_cluster`.
    pub fn dry_run(
        &self,
        mode: Mode,
        chart: &Path,
        inputs: &Inputs,
        take_ownership: bool,
    ) -> Result<Command> {
        let verb: &[&str] = match mode {
            Mode::Upgrade => &["upgrade", "--reset-values"],
            Mode::Install | Mode::Reinstall => &["install"],
        };
        let command = self
            .online(verb)?
            .args([
                "--dry-run=server",
                "--output=json",
                "--skip-crds",
                "--disable-openapi-validation",
            ])
            .flag_if("--take-ownership", take_ownership);
        self.with_chart(command, false, chart, inputs)
    }

    /// Renders with what it is told of the cluster, whatever state the records are in.
    pub fn render(
        &self,
        chart: &Path,
        inputs: &Inputs,
        cluster: &Capabilities,
        how: Rendering,
    ) -> Result<Command> {
        let two = self.helm.uses_tiller();
        let command = match how.with_lookups {
            true => self.online(&[
                "template",
                "--dry-run=server",
                "--disable-openapi-validation",
            ])?,
            false => self
                .offline("template")?
                .option("--namespace", self.namespace),
        };
        let mut command = command
            .flag_if("--is-upgrade", how.as_upgrade)
            .option_if(
                "--kube-version",
                Some(&cluster.kubernetes).filter(|it| !it.is_empty()),
            )
            .flag_if("--include-crds", how.with_crds && !two);
        if self.helm.at_least(2, 15) {
            for api in &cluster.api_versions {
                command = command.option("--api-versions", api);
            }
        }
        self.with_chart(command, two, chart, inputs)
    }

    /// Does not wait, so that the time in which a kill leaves it pending is short.
    pub fn rollback(&self, revision: u32, client_side: bool) -> Result<Command> {
        let command = self.changing("rollback")?.uninterrupted();
        // Left to itself, a rollback cuts the history to ten, whatever `max_history` says.
        let command = match self.helm.generation {
            Generation::Two => command,
            Generation::Three => command.arg("--history-max=0"),
            Generation::Four => self
                .apply_method(command, client_side, false)
                .arg("--history-max=0"),
        };
        Ok(command.args([self.name, &revision.to_string()]))
    }

    /// Keeps the records, which list the objects that may yet hang on a finalizer.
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
        if let Some((program, arguments)) = &inputs.post_renderer {
            command = self.post_rendering(command, program)?;
            for argument in arguments {
                command = command.option("--post-renderer-args", argument);
            }
        }
        let command = if named_by_flag {
            command.option("--name", self.name)
        } else {
            command.arg(self.name)
        };
        Ok(command.arg(chart))
    }

    /// Helm 4 takes only a plugin, so it gets one that runs the program.
    fn post_rendering(&self, command: Command, program: &Program) -> Result<Command> {
        if self.helm.generation != Generation::Four {
            return Ok(command.option("--post-renderer", program.path()));
        }
        let plugins = scratch::dir()?.keep();
        let plugin = json!({
            "apiVersion": "v1", "name": "tillerman", "version": "1.0.0", "type": "postrenderer/v1", "runtime": "subprocess",
            // Helm splits the command at spaces before it expands variables.
            "runtimeConfig": {"platformCommand": [{"command": "${TILLERMAN_POST_RENDERER}"}]},
        });
        std::fs::create_dir(plugins.join("tillerman"))?;
        std::fs::write(plugins.join("tillerman/plugin.yaml"), plugin.to_string())?;
        Ok(command
            .env("HELM_PLUGINS", plugins)
            .env("TILLERMAN_POST_RENDERER", program.path())
            .arg("--post-renderer=tillerman"))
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

    /// Without forcing conflicts, any `kubectl scale` would fail the next upgrade on Helm 4.
    fn apply_method(&self, command: Command, client_side: bool, replacing: bool) -> Command {
        if replacing || client_side {
            let command = command.arg("--server-side=false");
            return command.flag_if("--force-replace", replacing);
        }
        command.args(["--server-side=true", "--force-conflicts"])
    }
}
