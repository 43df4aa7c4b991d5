//! A fake Helm 3, with as much behaviour as the loop can see. It shares no code with the planning
//! that it checks.
//!
//! Its one chart renders the value `objects`. An object with `unless` acts like one under `{{ if
//! not (lookup …) }}`, and is left out while a ConfigMap of that name exists.

use crate::base::error;
use crate::chart::Chart;
use crate::helm::Generation;
use crate::helm::failure::{Cause, Failure};
use crate::helm::records::store::{Store, StoredRecord};
use crate::helm::records::{
    self, Driver, Edit, Format, Hook, HookEvent, Record, Status, StoredChart,
};
use crate::helm::release::{Inputs, Mode};
use crate::kube::{Cluster, PatchMethod, Resource};
use crate::manifest::{self, Document, Object, ownership};
use crate::ownership::marker::ATTEMPT_LABEL;
use crate::release::deployer::{Deployer, GateCheck, HelmJob, Offline, Rendered, Warnings};
use crate::release::helm3::{self, Helm3Rules};
use crate::release::history::History;
use crate::release::plan::{Deploy, Rollback};
use crate::release::rules::Rules;
use crate::release::spec::{Spec, Target};
use crate::release::state::{Manifest, Render};
use crate::release::{post_render, stores};
use crate::values::Map;
use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub const HOME: &str = "home";
pub const NAME: &str = "web";

pub struct FakeHelm<'a>(pub &'a Cluster);

impl Deployer for FakeHelm<'_> {
    fn rules(&self) -> &dyn Rules {
        &Helm3Rules(Generation::Three)
    }

    fn histories(&self, targets: &[&Target]) -> Result<Vec<History>> {
        helm3::histories(self.0, targets)
    }

    fn unfinished_revisions(
        &self,
        target: &Target,
        history: &History,
    ) -> Result<Vec<StoredRecord>> {
        helm3::unfinished_revisions(self.0, target, history)
    }

    fn crd_files<'c>(&self, _: &'c Chart) -> Vec<(&'c str, &'c [u8])> {
        Vec::new()
    }

    fn render(&self, _: &Spec, inputs: &Inputs, _: &Chart, _: &History) -> Result<Render> {
        self.rendered(&inputs.values).map(Render::Exact)
    }

    fn render_offline(&self, _: &Target, inputs: &Inputs, _: &Chart, _: Offline) -> Rendered {
        self.rendered(&inputs.values).map(Ok)
    }

    fn create_namespace(&self, target: &Target) -> Result<()> {
        self.0.create_namespace(&target.namespace)
    }

    fn deploy(
        &self,
        spec: &Spec,
        deploy: &Deploy,
        own_render: Option<&Manifest>,
        gate: &GateCheck,
        job: &HelmJob,
    ) -> Warnings {
        let (history, values) = (as_helm(self.records())?, &spec.inputs.values);
        let rendered = as_helm(self.rendered(values))?;
        let hooks = own_render
            .map(|manifest| manifest.hooks.clone())
            .unwrap_or_default();
        let kept = gate(Manifest {
            hooks,
            documents: rendered.documents.clone(),
        })?;
        let record = Record {
            manifest: post_render::with_kept_fields(text_of(&rendered.documents), &kept)?,
            hooks: rendered.hooks.iter().map(as_hook).collect(),
            values: values.clone(),
            ..Record::default()
        };
        as_helm(self.make_revision(&history, deploy.attempt.mode, record, job.attempt))
            .map(|()| Vec::new())
    }

    fn rollback(&self, _: &Target, rollback: &Rollback, _: &HelmJob) -> Warnings {
        as_helm(self.roll_back_to(rollback.to)).map(|()| Vec::new())
    }

    fn uninstall(&self, _: &Target, _: &HelmJob) -> Warnings {
        as_helm(self.uninstall_latest()).map(|()| Vec::new())
    }

    fn test(&self, _: &Target, _: &HelmJob) -> Warnings {
        bail!("the chart has no tests")
    }

    fn delete_records(&self, target: &Target, history: &History) -> Result<()> {
        stores::delete_records(self.0, &target.name, history)
    }
}

impl FakeHelm<'_> {
    fn rendered(&self, values: &Map) -> Result<Manifest> {
        let mut all = Vec::new();
        for mut object in values["objects"].as_array().unwrap().iter().cloned() {
            let guard = object.as_object_mut().unwrap().remove("unless");
            let found = guard.map(|name| {
                self.0
                    .get(&Resource::CONFIG_MAP, HOME, name.as_str().unwrap())
            });
            all.extend(
                found
                    .transpose()?
                    .flatten()
                    .is_none()
                    .then(|| Document::from(Object::from(object))),
            );
        }
        let (hooks, documents): (Vec<_>, Vec<_>) = all
            .into_iter()
            .partition(|each| each.object.annotation("helm.sh/hook").is_some());
        Ok(Manifest {
            documents: documents.into(),
            hooks: hooks.into(),
        })
    }

    /// Returns the records, oldest first.
    pub fn records(&self) -> Result<Vec<StoredRecord>> {
        let entries = store().history(self.0, NAME)?;
        entries
            .into_iter()
            .map(|entry| store().open(self.0, entry))
            .collect()
    }

    fn make_revision(
        &self,
        history: &[StoredRecord],
        mode: Mode,
        record: Record,
        attempt: Option<&str>,
    ) -> Result<()> {
        let latest = history.last();
        let status = latest.map(|latest| latest.record.status);
        ensure!(
            !status.is_some_and(Status::is_pending),
            "another operation (install/upgrade/rollback) is in progress"
        );
        let deployed = history
            .iter()
            .rfind(|stored| stored.record.status == Status::Deployed);
        let base = match (mode, status) {
            (Mode::Install, None)
            | (Mode::Reinstall, None | Some(Status::Failed | Status::Uninstalled)) => None,
            (Mode::Upgrade, Some(Status::Deployed | Status::Failed | Status::Superseded)) => {
                deployed.or(latest)
            }
            _ => bail!("cannot re-use a name that is still in use, or it has no deployed releases"),
        };
        let mut old = base.map_or(Ok(Vec::new()), |base| objects_of(&base.record))?;
        let new = objects_of(&record)?;
        for object in new
            .iter()
            .filter(|object| !old.iter().any(|old| old.name() == object.name()))
            .cloned()
            .collect::<Vec<_>>()
        {
            if let Some(live) = self.live(&object)? {
                ensure!(
                    ownership::is_of(&live, NAME, HOME) == Some(true),
                    "{} exists: invalid ownership metadata",
                    live.name()
                );
                old.push(object);
            }
        }
        if let Some(latest) =
            latest.filter(|_| mode == Mode::Reinstall && status != Some(Status::Failed))
        {
            self.set_status(latest, Status::Superseded, "superseded by new release")?;
        }
        let pending = if mode == Mode::Upgrade {
            Status::PendingUpgrade
        } else {
            Status::PendingInstall
        };
        let made = self.create_record(
            latest,
            base,
            Record {
                status: pending,
                ..record
            },
            attempt,
        )?;
        let done = self
            .run_hooks(&made.record)
            .and_then(|()| self.update(&old, &new));
        self.finish(&made, base.into_iter(), done)
    }

    pub fn roll_back_to(&self, revision: u32) -> Result<()> {
        let history = self.records()?;
        let Some((latest, to)) = history.last().zip(
            history
                .iter()
                .find(|stored| stored.record.revision == revision),
        ) else {
            bail!("release has no such version")
        };
        let record = Record {
            status: Status::PendingRollback,
            description: format!("Rollback to {revision}"),
            ..to.record.clone()
        };
        let made = self.create_record(Some(latest), Some(latest), record, None)?;
        let done = self.update(&objects_of(&latest.record)?, &objects_of(&to.record)?);
        if done.is_err() {
            self.set_status(latest, Status::Superseded, &latest.record.description)?;
        }
        self.finish(
            &made,
            history
                .iter()
                .filter(|stored| stored.record.status == Status::Deployed),
            done,
        )
    }

    fn uninstall_latest(&self) -> Result<()> {
        let Some(latest) = self.records()?.pop() else {
            bail!("release: not found")
        };
        ensure!(
            latest.record.status != Status::Uninstalled,
            "the release is already deleted"
        );
        let latest = self.set_status(&latest, Status::Uninstalling, "Deletion in progress")?;
        for object in objects_of(&latest.record)?
            .iter()
            .filter(|object| !ownership::is_kept(object))
        {
            ensure!(
                self.delete(object).is_ok(),
                "failed to delete release: {NAME}"
            );
        }
        self.set_status(&latest, Status::Uninstalled, "Uninstallation complete")
            .map(drop)
    }

    fn create_record(
        &self,
        latest: Option<&StoredRecord>,
        base: Option<&StoredRecord>,
        record: Record,
        attempt: Option<&str>,
    ) -> Result<StoredRecord> {
        let now = Some(self.0.now());
        let metadata = json!({"name": "objects", "version": "1.0.0", "apiVersion": "v2"});
        let record = Record {
            format: Format::Helm3,
            name: NAME.into(),
            namespace: HOME.into(),
            revision: latest.map_or(1, |latest| latest.record.revision + 1),
            first_deployed: base.map_or(now, |base| base.record.first_deployed),
            last_deployed: now,
            chart: StoredChart {
                metadata: metadata.as_object().unwrap().clone(),
                ..StoredChart::default()
            },
            ..record
        };
        let labels = BTreeMap::from_iter(
            attempt.map(|attempt| (ATTEMPT_LABEL.to_owned(), attempt.to_owned())),
        );
        let object = self.0.create(
            &Resource::SECRET,
            HOME,
            &*records::to_helm3(&record, &labels)?,
        )?;
        Ok(StoredRecord::new(object, record))
    }

    fn finish<'s>(
        &self,
        made: &StoredRecord,
        superseded: impl Iterator<Item = &'s StoredRecord>,
        done: Result<()>,
    ) -> Result<()> {
        if let Err(error) = done {
            self.set_status(made, Status::Failed, &format!("failed: {error}"))?;
            return Err(error);
        }
        for stored in superseded {
            self.set_status(stored, Status::Superseded, &stored.record.description)?;
        }
        self.set_status(made, Status::Deployed, &made.record.description)
            .map(drop)
    }

    /// Like Helm, this writes the record as it was read, and overwrites any change since.
    fn set_status(
        &self,
        stored: &StoredRecord,
        status: Status,
        description: &str,
    ) -> Result<StoredRecord> {
        let mut unconditional = stored.clone();
        unconditional.object["metadata"]["resourceVersion"] = Value::Null;
        let edit = Edit {
            status: Some(status),
            description: Some(description.to_owned()),
            ..Edit::default()
        };
        store().edit(self.0, &unconditional, &edit)
    }

    fn run_hooks(&self, record: &Record) -> Result<()> {
        for hook in &record.hooks {
            let object = &manifest::parse(&hook.manifest)?[0].object;
            self.delete(object)?;
            self.0
                .create_as("helm", &self.0.resource_of(object)?, HOME, object)?;
        }
        Ok(())
    }

    fn update(&self, old: &[Object], new: &[Object]) -> Result<()> {
        for object in new {
            let (resource, mut marked) = (self.0.resource_of(object)?, object.clone());
            marked.merge_metadata(ownership::marks(NAME, HOME));
            match (
                self.live(object)?,
                old.iter().find(|old| old.name() == object.name()),
            ) {
                (None, _) => self.0.create_as("helm", &resource, HOME, &marked)?,
                (Some(_), None) => bail!(
                    "no {} with the name {:?} found",
                    object.kind(),
                    object.name()
                ),
                (Some(_), Some(old)) => self.0.patch_as(
                    "helm",
                    &resource,
                    HOME,
                    object.name(),
                    PatchMethod::Merge,
                    &with_removals(old, &marked),
                )?,
            };
        }
        for object in old
            .iter()
            .filter(|old| !new.iter().any(|new| new.name() == old.name()))
        {
            if self
                .live(object)?
                .is_some_and(|live| !ownership::is_kept(&live))
            {
                // Helm only logs a delete that fails.
                let _ = self.delete(object);
            }
        }
        Ok(())
    }

    fn live(&self, object: &Object) -> Result<Option<Object>> {
        self.0
            .get(&self.0.resource_of(object)?, HOME, object.name())
    }

    fn delete(&self, object: &Object) -> Result<()> {
        let deleted = self
            .live(object)?
            .map(|live| self.0.delete(&self.0.resource_of(object)?, &live));
        deleted.transpose().map(drop)
    }
}

fn store() -> Store {
    Store {
        format: Format::Helm3,
        driver: Driver::Secret,
        namespace: HOME.into(),
    }
}

/// Keeps only an error's message, since that is all that the loop gets from a real Helm.
fn as_helm<T>(result: Result<T>) -> Result<T> {
    result.map_err(|cause| {
        let words = error::cause(&cause);
        let is_cut_off = words.contains("refused the connection");
        Failure::new(
            if is_cut_off {
                Cause::CutOff
            } else {
                crate::helm::failure::cause_of(&words)
            },
            words,
        )
        .into()
    })
}

fn text_of(documents: &[Document]) -> String {
    documents
        .iter()
        .map(|each| {
            format!(
                "---\n# Source: objects/templates/all.yaml\n{}\n",
                *each.object
            )
        })
        .collect()
}

fn objects_of(record: &Record) -> Result<Vec<Object>> {
    Ok(manifest::parse(&record.manifest)?
        .into_iter()
        .map(|each| each.object)
        .collect())
}

fn as_hook(document: &Document) -> Hook {
    Hook {
        name: document.object.name().to_owned(),
        kind: document.object.kind().to_owned(),
        manifest: document.object.to_string(),
        events: vec![HookEvent::PreInstall, HookEvent::PreUpgrade],
        ..Hook::default()
    }
}

/// A merge patch that sets all of `new`, and removes what only `old` has.
fn with_removals(old: &Value, new: &Value) -> Value {
    let mut patch = new.clone();
    for (key, value) in old.as_object().into_iter().flatten() {
        patch[key] = if value.is_object() {
            with_removals(value, new.get(key).unwrap_or(&json!({})))
        } else {
            new[key].clone()
        };
    }
    patch
}
