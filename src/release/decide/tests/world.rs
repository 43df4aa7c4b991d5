//! Facts made by hand, and plans as words.

use crate::base::error;
use crate::chart::Charts;
use crate::helm::records::marker::Marker;
use crate::helm::records::store::{Store, Stored};
use crate::helm::records::{Backend, Format, Record, Status};
use crate::helm::{Generation, Helm};
use crate::kube::Resource;
use crate::kube::live::Live;
use crate::manifest::Object;
use crate::manifest::{self, Document, ownership};
use crate::process::Program;
use crate::protocol::binding::Place;
use crate::release::decide::{self, Case, Neighbours, Progress};
use crate::release::facts::{Documents, Facts, Listing, Render, Rendered, Revision};
use crate::release::ownership::{Claim, judge};
use crate::release::plan::{Plan, Step};
use crate::release::spec::{Spec, Target};
use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::Duration;

const NOW: Timestamp = Timestamp::constant(1_000_000, 0);

pub fn ago(seconds: i64) -> Option<Timestamp> {
    Timestamp::from_second(NOW.as_second() - seconds).ok()
}

/// From words like `ConfigMap/a`, `Secret/b+keep` or `Job/c+pre-upgrade+hook-succeeded`.
pub fn documents(words: &str) -> Documents {
    let document = |word: &str| {
        let mut parts = word.split(['/', '+']);
        let mut object =
            json!({"apiVersion": "v1", "kind": parts.next(), "metadata": {"name": parts.next()}});
        for part in parts {
            let key = match part {
                "keep" => "resource-policy",
                _ if part.starts_with("hook-") => "hook-delete-policy",
                _ => "hook",
            };
            object["metadata"]["annotations"][format!("helm.sh/{key}")] = part.into();
        }
        Document {
            source: None,
            object: object.into(),
        }
    };
    words.split_whitespace().map(document).collect()
}

/// As the release `owner` made it just now.
pub fn live(wanted: &Object, owner: &str) -> (Resource, Object) {
    let (kind, name) = (wanted.kind(), wanted.name());
    let mut metadata = ownership::marks(owner, "default");
    (metadata["name"], metadata["uid"]) = (name.into(), name.into());
    metadata["creationTimestamp"] = NOW.to_string().into();
    if kind != "Namespace" {
        metadata["namespace"] = "default".into();
    }
    let resource = Resource {
        kind: kind.to_owned().into(),
        ..Resource::CONFIG_MAP
    };
    (
        resource,
        json!({"apiVersion": "v1", "kind": kind, "metadata": metadata}).into(),
    )
}

/// The release `web`, which `us` has applied, on Helm 4.
pub struct World {
    pub fields: Value,
    pub facts: Facts,
    pub neighbours: Neighbours,
    pub progress: Progress,
    folder: tempfile::TempDir,
}

impl World {
    /// Each revision with its objects, which are all live. The first began ten seconds ago.
    pub fn new(history: &[(Status, &str)]) -> Self {
        let mut world = Self {
            fields: json!({}),
            facts: Facts {
                now: NOW,
                ..Facts::default()
            },
            neighbours: Neighbours::default(),
            progress: Progress::default(),
            folder: tempfile::tempdir().unwrap(),
        };
        world.set_chart("web");
        let facts = &mut world.facts;
        facts.seen.store = Some(Store {
            format: Format::Helm3,
            backend: Backend::Secret,
            namespace: "default".into(),
        });
        facts.seen.marker = Some(Marker {
            owner: Some("us".into()),
            ..Marker::default()
        });
        for (revision, (status, objects)) in (1..).zip(history) {
            let (hooks, listed): (Vec<_>, Vec<_>) = documents(objects)
                .iter()
                .cloned()
                .partition(|each| manifest::hook::is_hook(&each.object));
            let mut record = Record {
                namespace: "default".into(),
                revision,
                status: *status,
                first_deployed: ago(10),
                last_deployed: ago(11 - i64::from(revision)),
                manifest: listed
                    .iter()
                    .map(|each| format!("---\n{}\n", *each.object))
                    .collect(),
                server_side: true,
                ..Record::default()
            };
            record.chart.name = "web".into();
            let created = json!({"metadata": {"creationTimestamp": record.last_deployed.unwrap().to_string()}});
            let stored = Arc::new(Stored {
                object: created.into(),
                record,
            });
            facts.seen.has_superseded |= *status == Status::Superseded;
            let before = facts.seen.latest.replace(Arc::clone(&stored));
            facts.seen.earlier_deployed = before
                .filter(|before| before.record.status == Status::Deployed)
                .or(facts.seen.earlier_deployed.take());
            facts
                .listings
                .extend(listed.iter().enumerate().map(|(at, document)| {
                    let (resource, live) = live(&document.object, "web");
                    let place = Place {
                        revision,
                        document: at,
                    };
                    Listing {
                        stored: Arc::clone(&stored),
                        place,
                        document: document.clone(),
                        live: Live::Found(resource, live),
                    }
                }));
            let read = Revision {
                manifest: stored.record.manifest.clone(),
                hook_manifests: Vec::new(),
                documents: listed.into(),
                hooks: hooks.into(),
                removed: Vec::new(),
                stored,
            };
            match status {
                Status::Deployed => facts.deployed = Some(read),
                _ => facts.others.push(read),
            }
        }
        world
    }

    /// Nothing here runs it.
    fn helm() -> Helm {
        let program = Program::find("helm", Some("sh")).unwrap();
        Helm {
            program,
            version: semver::Version::new(4, 2, 0),
            generation: Generation::Four,
        }
    }

    pub fn set_chart(&mut self, name: &str) {
        let about = format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n");
        std::fs::write(self.folder.path().join("Chart.yaml"), about).unwrap();
        self.facts.chart = Charts::default()
            .load(&Self::helm(), &self.spec().source, Duration::from_secs(5))
            .ok();
    }

    pub fn with(mut self, fields: Value) -> Self {
        self.fields = fields;
        self
    }

    /// The chart has changed, and now renders these.
    pub fn rendering(mut self, objects: &str) -> Self {
        let (hooks, listed): (Vec<_>, Vec<_>) = documents(objects)
            .iter()
            .cloned()
            .partition(|each| manifest::hook::is_hook(&each.object));
        self.facts.render = Render::Done(Rendered {
            documents: listed.into(),
            hooks: hooks.into(),
            obstacle: None,
        });
        self.facts.inputs.chart = vec!["templates/all.yaml".into()];
        self
    }

    pub fn marker(&mut self) -> &mut Marker {
        self.facts.seen.marker.as_mut().unwrap()
    }

    pub fn edit_live(&mut self, name: &str, edit: impl Fn(&mut Value)) {
        for listing in &mut self.facts.listings {
            match &mut listing.live {
                Live::Found(_, live) if live.name() == name => edit(live),
                _ => {}
            }
        }
    }

    pub fn spec(&self) -> Spec {
        let mut fields = self.fields.clone();
        fields["chart"] = json!(self.folder.path());
        let fields = serde_json::from_value(fields).unwrap();
        Spec::new(
            Target::new("web", &fields, Duration::from_secs(5)).unwrap(),
            &fields,
            &Self::helm(),
            None,
        )
        .unwrap()
    }

    pub fn case<'a>(&'a self, spec: &'a Spec) -> Case<'a> {
        Case {
            target: &spec.target,
            facts: &self.facts,
            neighbours: &self.neighbours,
        }
    }

    pub fn plan(&self) -> Result<Plan> {
        let (spec, claim) = (
            self.spec(),
            Claim {
                owner: Some("us".into()),
                ..Claim::default()
            },
        );
        let standing = judge(&spec.target, self.facts.seen.marker.as_ref(), &[], &claim);
        decide::plan(&spec, self.case(&spec), &standing, &self.progress)
    }

    pub fn removal(&self, owner: Option<&str>) -> Result<Plan> {
        let (spec, claim) = (
            self.spec(),
            Claim {
                owner: owner.map(str::to_owned),
                ..Claim::default()
            },
        );
        let standing = judge(&spec.target, self.facts.seen.marker.as_ref(), &[], &claim);
        decide::removal::plan(self.case(&spec), &claim, &standing)
    }
}

/// Like `upgrade: Deploy(Upgrade -a =b adjusted)`, or the error.
pub fn told(plan: Result<Plan>) -> String {
    match plan {
        Ok(plan) => format!("{}: {}", plan.action.as_str(), steps(&plan.steps)),
        Err(error) => error::render(&error),
    }
}

pub fn steps(steps: &[Step]) -> String {
    Vec::from_iter(steps.iter().map(step)).join(" ")
}

fn step(step: &Step) -> String {
    let names = |found: &[(Resource, Object)]| {
        Vec::from_iter(found.iter().map(|(_, each)| each.name().to_owned()))
    };
    let (name, mut details) = match step {
        Step::AwaitHelm(_) => ("AwaitHelm", vec![]),
        Step::AwaitNamespaceGone => ("AwaitNamespaceGone", vec![]),
        Step::CreateNamespace { marked, .. } => (
            "CreateNamespace",
            Vec::from_iter(marked.then(|| "marked".into())),
        ),
        Step::Protect(wanted) => ("Protect", vec![wanted.to_string()]),
        Step::EditRecord(edit) => (
            "EditRecord",
            Vec::from_iter(edit.edit.status.map(|status| status.to_string())),
        ),
        Step::WriteCrds { .. } => ("WriteCrds", vec![]),
        Step::AwaitGone(_) => ("AwaitGone", vec![]),
        Step::DeleteHookObjects(found) => ("DeleteHookObjects", names(found)),
        Step::Deploy(deploy) => {
            let method = deploy.attempt.client_side.then(|| "client-side".to_owned());
            (
                "Deploy",
                [format!("{:?}", deploy.attempt.mode)]
                    .into_iter()
                    .chain(method)
                    .collect(),
            )
        }
        Step::Rollback(rollback) => ("Rollback", vec![rollback.to.to_string()]),
        Step::Tidy(_) => ("Tidy", vec![]),
        Step::Repair(repair) => (
            "Repair",
            repair
                .drifts
                .iter()
                .map(|drift| drift.label.clone())
                .collect(),
        ),
        Step::AwaitReady(_) => ("AwaitReady", vec![]),
        Step::RunHooks(_) => ("RunHooks", vec![]),
        Step::Test(_) => ("Test", vec![]),
        Step::Uninstall(_) => ("Uninstall", vec![]),
        Step::Delete(found) => ("Delete", names(found)),
        Step::DeleteRecords => ("DeleteRecords", vec![]),
        Step::GiveUp(marker) => (
            "GiveUp",
            Vec::from_iter(marker.is_some().then(|| "only ours".into())),
        ),
    };
    let name_of = |document: &Document| document.object.name().to_owned();
    if let Some(pruning) = step.pruning() {
        details.extend(
            pruning
                .deletes
                .iter()
                .map(|each| format!("-{}", name_of(&each.document))),
        );
        details.extend(
            pruning
                .keeps
                .iter()
                .map(|(each, _)| format!("={}", name_of(&each.document))),
        );
    }
    details.extend(
        step.hooks()
            .iter()
            .map(|run| format!("*{}", name_of(&run.document))),
    );
    details.extend(step.adjustment().map(|adjustment| {
        let listed = manifest::parse(&adjustment.manifest).unwrap();
        format!(
            "listing[{}]",
            Vec::from_iter(listed.iter().map(name_of)).join(" ")
        )
    }));
    if details.is_empty() {
        name.to_owned()
    } else {
        format!("{name}({})", details.join(" "))
    }
}
