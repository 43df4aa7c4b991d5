//! A request, checked once and with its defaults filled in.

use super::additions;
use super::drift_ignore::DriftIgnore;
use super::fields::{CrdPolicy, DriftPolicy, Fields, ServerSide};
use super::references::{Export, Sourced, ValuesFrom};
use super::wanted_values::WantedValues;
use crate::base::digest::Digest;
use crate::base::error::{Advice, refusal};
use crate::base::{limits, progress, secret};
use crate::chart::Source;
use crate::helm::Helm;
use crate::helm::features::Feature;
use crate::helm::records::Driver;
use crate::helm::release::PostRenderer;
use crate::helm::release::{Client, Inputs, Options};
use crate::helm::tiller_access::TillerAccess;
use crate::kube::Cluster;
use crate::kube::conditions::{self, Condition};
use crate::kube::kubectl::Kubeconfig;
use crate::manifest::ObjectId;
use crate::plan::holds_secret;
use crate::process::Program;
use crate::protocol::{Seconds, check_name, check_namespace, defaults};
use crate::values::Map;
use crate::values::sensitive::{self, Pointers};
use anyhow::{Context, Result};
use std::fmt;
use std::time::Duration;

/// This variable lists the releases whose hooks are skipped, as `NAMESPACE/NAME` with commas
/// between them.
pub const NO_HOOKS_VARIABLE: &str = "TILLERMAN_NO_HOOKS";

/// Which release, and how to reach it: all that status and destroy need.
#[derive(Clone)]
pub struct Target {
    pub name: String,
    pub namespace: String,
    pub driver: Driver,
    pub tiller: TillerAccess,
    pub timeout: Duration,
    pub stale_after: Duration,
    pub wait: bool,
    pub wait_for_jobs: bool,
    pub fail_fast: bool,
    pub no_hooks: bool,
    pub keep_history: bool,
    pub keep_on_destroy: bool,
    pub paused: bool,
}

/// The state that a release should be in.
#[derive(Clone)]
pub struct Spec {
    pub target: Target,
    pub source: Source,
    pub inputs: Inputs,
    /// These are `inputs.values` as this Helm will store them.
    pub expected_values: Map,
    /// The values that the request itself calls sensitive.
    pub sensitive: Pointers,
    pub post_renderer_digest: Option<String>,
    pub long_integers_digest: Option<String>,
    pub options: Options,
    pub create_namespace: bool,
    pub atomic: bool,
    pub run_tests: bool,
    /// A description with a secret must stay out of Helm's arguments, so it is written into the
    /// record afterwards.
    pub sensitive_description: Option<String>,
    pub adopt: bool,
    pub deletion_protection: Option<bool>,
    pub server_side: ServerSide,
    /// Some values are read only when the apply runs, so they may differ from the plan's.
    pub has_late_values: bool,
    /// The values of these sources are not in `inputs` until the module `values_from` has read
    /// them.
    pub values_from: Vec<ValuesFrom>,
    /// This names a source of values that does not exist yet. Until it does, nothing can be
    /// compared.
    pub awaited_source: Option<String>,
    pub exports: Vec<Export>,
    pub wait_for: Vec<Condition>,
    pub crds: CrdPolicy,
    pub drift: DriftPolicy,
    pub drift_ignore: Vec<DriftIgnore>,
    pub warnings: Vec<String>,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "release {}/{}", self.namespace, self.name)
    }
}

impl Target {
    pub fn new(name: &str, fields: &Fields, timeout: Duration) -> Result<Self> {
        check_name("name", name, limits::RELEASE_NAME)?;
        let namespace = fields.namespace.as_deref().unwrap_or(defaults::NAMESPACE);
        check_namespace("namespace", namespace)?;
        let at_least_a_second = |length: Duration| length.max(Duration::from_secs(1));
        let tiller = TillerAccess {
            namespace: fields
                .tiller_namespace
                .as_deref()
                .unwrap_or(defaults::TILLER_NAMESPACE)
                .to_owned(),
            host: fields.tiller_host.clone().or_else(|| fields.host.clone()),
            tls: fields.tiller_tls.clone(),
            connection_timeout: at_least_a_second(
                fields
                    .tiller_connection_timeout
                    .unwrap_or(Seconds(5))
                    .duration(),
            ),
        };
        check_namespace("tiller_namespace", &tiller.namespace)?;
        if fields.tiller_host.is_some() && fields.host.is_some() {
            return Err(refusal(
                "`host` and `tiller_host` are two names for one field",
                "give only `tiller_host`",
            ));
        }
        if let Some(tls) = &tiller.tls {
            let texts = [
                Some(tls.certificate.as_str()),
                Some(tls.key.expose()),
                tls.ca_certificate.as_deref(),
            ];
            if texts
                .into_iter()
                .flatten()
                .any(|text| !text.contains("-----BEGIN "))
            {
                return Err(refusal(
                    "`tiller_tls` holds something that is not PEM text",
                    "give the text itself, with file() for a path",
                ));
            }
            if tls.verify == Some(true) && tls.ca_certificate.is_none() {
                return Err(refusal(
                    "`tiller_tls.verify` has nothing to verify against",
                    "give `tiller_tls.ca_certificate`",
                ));
            }
        }
        Ok(Self {
            name: name.to_owned(),
            namespace: namespace.to_owned(),
            driver: fields.driver.unwrap_or(Driver::Secret),
            tiller,
            // Helm takes a timeout of zero for no limit.
            timeout: at_least_a_second(timeout),
            stale_after: fields
                .stale_after
                .unwrap_or(defaults::STALE_AFTER)
                .duration(),
            wait: fields.wait.unwrap_or(true) || on(fields.atomic),
            wait_for_jobs: on(fields.wait_for_jobs),
            fail_fast: on(fields.fail_fast),
            no_hooks: fields.no_hooks()?
                || std::env::var(NO_HOOKS_VARIABLE)
                    .is_ok_and(|ids| ids.split(',').any(|id| id == format!("{namespace}/{name}"))),
            keep_history: on(fields.keep_history),
            keep_on_destroy: on(fields.keep_on_destroy),
            paused: on(fields.paused),
        })
    }

    /// Returns `NAMESPACE/NAME`.
    pub fn id(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn say(&self, news: impl fmt::Display) {
        progress::say(format!("{self}: {news}"));
    }

    pub fn client<'a>(&'a self, helm: &'a Helm, cluster: &'a Cluster) -> Client<'a> {
        self.client_with(helm, &cluster.connection().kubeconfig)
    }

    pub fn client_with<'a>(&'a self, helm: &'a Helm, kubeconfig: &'a Kubeconfig) -> Client<'a> {
        Client {
            helm,
            kubeconfig,
            name: &self.name,
            namespace: &self.namespace,
            driver: self.driver.word(),
            tiller: &self.tiller,
            timeout: self.timeout,
            no_hooks: self.no_hooks,
        }
    }
}

fn on(flag: Option<bool>) -> bool {
    flag.unwrap_or(false)
}

impl Spec {
    /// `planned_version` is the version that the plan chose, if the request left a choice.
    pub fn new(
        target: Target,
        fields: &Fields,
        helm: &Helm,
        planned_version: Option<&str>,
    ) -> Result<Self> {
        fields.provider.refuse_unsupported()?;
        check_features(fields, helm)?;
        if fields.server_side == Some(ServerSide::True) && on(fields.force_update) {
            return Err(refusal(
                "`force_update` replaces objects, which a server-side apply cannot",
                "drop `force_update` or `server_side`",
            ));
        }
        let source = match fields.manifests {
            Some(_) => Source::unless_left_out(&fields.chart)?,
            None => Source::from_fields(&fields.chart)?,
        };
        let values = WantedValues::of(fields, helm.yaml_rules(), &[]).bad_request()?;
        let post_renderer = fields
            .post_renderer()?
            .as_deref()
            .map(post_renderer)
            .transpose()?;
        let release_namespace = &target.namespace;
        let (manifests, patches) = (fields.manifests.as_deref(), fields.patches.as_deref());
        let additions = additions::parse(
            manifests.unwrap_or_default(),
            patches.unwrap_or_default(),
            release_namespace,
            helm,
        )?;
        let values_from = fields
            .values_from
            .iter()
            .flatten()
            .enumerate()
            .map(|(at, given)| {
                ValuesFrom::new(given, release_namespace)
                    .with_context(|| format!("`values_from[{at}]`"))
            });
        let values_from: Vec<_> = values_from.collect::<Result<_>>()?;
        let exports = fields.exports.iter().flatten().map(|(output, given)| {
            Export::new(output, given, release_namespace)
                .with_context(|| format!("`exports.{output}`"))
        });
        let description = fields.description.clone().filter(|text| !text.is_empty());
        let for_tiller = target.tiller.host.is_some() || target.tiller.tls.is_some();
        let unused = (for_tiller && helm.lacks(Feature::TillerConnection).is_some()).then(|| {
            format!(
                "`tiller_host` and `tiller_tls` are not used by Helm {}; remove them",
                helm.version
            )
        });
        Ok(Self {
            source: planned_version
                .map_or_else(|| source.clone(), |version| source.pinned(version)),
            expected_values: helm
                .yaml_rules()
                .deliver(values.merged.clone())
                .bad_request()?,
            long_integers_digest: values.long_integers_digest(),
            sensitive: &values.sensitive_pointers(fields) | &additions.secret_pointers(),
            crds: match fields.crds()? {
                CrdPolicy::Create if !additions.crds.is_empty() => CrdPolicy::Upgrade,
                policy => policy,
            },
            post_renderer_digest: post_renderer.as_ref().map(post_renderer_digest),
            inputs: Inputs {
                values: values.merged,
                integers: values.integers,
                post_renderer,
                skip_schema_validation: on(fields.skip_schema_validation),
                additions,
            },
            options: Options {
                wait: target.wait,
                wait_for_jobs: target.wait && on(fields.wait_for_jobs),
                render_subchart_notes: on(fields.render_subchart_notes),
                cleanup_on_fail: on(fields.cleanup_on_fail),
                force_update: on(fields.force_update),
                take_ownership: on(fields.take_ownership),
                disable_openapi_validation: on(fields.disable_openapi_validation)
                    && helm.lacks(Feature::OpenApiValidation).is_none(),
                max_history: fields.max_history.unwrap_or(10),
                description: description.clone().filter(|text| !secret::shows_in(text)),
            },
            create_namespace: fields.create_namespace.unwrap_or(true),
            atomic: on(fields.atomic),
            run_tests: on(fields.run_tests),
            sensitive_description: description.filter(|text| secret::shows_in(text)),
            adopt: on(fields.adopt),
            deletion_protection: fields.deletion_protection,
            server_side: match helm.lacks(Feature::ServerSide) {
                Some(_) => ServerSide::False,
                None => fields.server_side.unwrap_or_default(),
            },
            has_late_values: fields.set_from_env.iter().flatten().next().is_some()
                || !values_from.is_empty(),
            values_from,
            awaited_source: None,
            exports: exports.collect::<Result<_>>()?,
            wait_for: conditions::parse(fields.wait_for.as_deref(), release_namespace)?,
            drift: fields.drift.unwrap_or_default(),
            drift_ignore: fields.drift_ignore.clone().unwrap_or_default(),
            warnings: unused.into_iter().chain(values.warnings).collect(),
            target,
        })
    }

    /// Returns the spec with the values from its `values_from` sources merged in.
    pub fn with_sourced(&self, fields: &Fields, helm: &Helm, sourced: &[Sourced]) -> Result<Self> {
        let values = WantedValues::of(fields, helm.yaml_rules(), sourced)?;
        Ok(Self {
            expected_values: helm.yaml_rules().deliver(values.merged.clone())?,
            long_integers_digest: values.long_integers_digest(),
            sensitive: &values.sensitive_pointers(fields)
                | &self.inputs.additions.secret_pointers(),
            inputs: Inputs {
                values: values.merged,
                integers: values.integers,
                ..self.inputs.clone()
            },
            ..self.clone()
        })
    }

    pub fn awaiting(&self, source: String) -> Self {
        Self {
            awaited_source: Some(source),
            ..self.clone()
        }
    }

    /// Whether a plan looks for drift in the object.
    pub fn watches(&self, id: &ObjectId) -> bool {
        self.drift != DriftPolicy::Ignore
            && !self
                .drift_ignore
                .iter()
                .any(|rule| rule.covers_everything() && rule.applies_to(id))
    }

    /// Returns the pointers of the values and additions that are sensitive, or that contain a
    /// secret.
    pub fn secret_pointers(&self) -> Pointers {
        let is_secret = |at: &str, leaf: &_| self.sensitive.contains(at) || holds_secret(leaf);
        &sensitive::pointers(&self.inputs.values, &is_secret)
            | &self.inputs.additions.pointers(&is_secret)
    }
}

fn check_features(fields: &Fields, helm: &Helm) -> Result<()> {
    let asked = [
        (
            "cleanup_on_fail",
            on(fields.cleanup_on_fail),
            Feature::CleanupOnFail,
        ),
        (
            "crds = \"upgrade\"",
            fields.crds == Some(CrdPolicy::Upgrade),
            Feature::UpgradeCrds,
        ),
        ("driver", fields.driver.is_some(), Feature::Driver),
        ("fail_fast", on(fields.fail_fast), Feature::FailFast),
        (
            "force_update",
            on(fields.force_update),
            Feature::ForceUpdate,
        ),
        (
            "max_history",
            fields.max_history.is_some(),
            Feature::MaxHistory,
        ),
        (
            "patches",
            fields.patches.iter().flatten().next().is_some(),
            Feature::Patches,
        ),
        (
            "post_renderer",
            fields.post_renderer()?.is_some(),
            Feature::PostRenderer,
        ),
        (
            "server_side = true",
            fields.server_side == Some(ServerSide::True),
            Feature::ServerSide,
        ),
        (
            "skip_schema_validation",
            on(fields.skip_schema_validation),
            Feature::SkipSchemaValidation,
        ),
        (
            "take_ownership",
            on(fields.take_ownership),
            Feature::TakeOwnership,
        ),
        (
            "wait_for_jobs",
            on(fields.wait_for_jobs),
            Feature::WaitForJobs,
        ),
    ];
    for (field, _, feature) in asked.into_iter().filter(|(_, asked, _)| *asked) {
        if let Some(remedy) = helm.lacks(feature) {
            return Err(refusal(
                format!("`{field}` does not work with Helm {}", helm.version),
                remedy,
            ));
        }
    }
    Ok(())
}

fn post_renderer(words: &[String]) -> Result<PostRenderer> {
    match words.split_first() {
        Some((program, arguments)) if !program.is_empty() => Ok(PostRenderer {
            program: Program::find("post_renderer", Some(program))?,
            arguments: arguments.to_vec(),
        }),
        _ => Err(refusal(
            "`post_renderer` names no program",
            "give a path, or a list of a path and arguments",
        )),
    }
}

/// Digests a script by its text, and a compiled program by its name alone, since its bytes differ
/// from one runner to the next.
fn post_renderer_digest(PostRenderer { program, arguments }: &PostRenderer) -> String {
    let file = std::fs::File::open(program.path()).ok();
    let script = file.and_then(|file| limits::read_at_most(file, limits::MIB, "a script").ok());
    let mut digest = Digest::default();
    match script.filter(|bytes| bytes.starts_with(b"#!")) {
        Some(text) => digest.add(text),
        None => digest.add(
            program
                .path()
                .file_name()
                .unwrap_or_default()
                .as_encoded_bytes(),
        ),
    };
    for argument in arguments {
        digest.add(argument);
    }
    digest.finish()
}
