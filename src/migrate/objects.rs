//! Which live objects are a release's, and the marks that make them Helm's. Pure.

use super::hazards;
use super::history::ReleaseHistory;
use crate::helm::records::{Record, Status};
use crate::kube::Resource;
use crate::kube::live::Live;
use crate::manifest::Object;
use crate::manifest::heritage;
use crate::manifest::{self, ObjectId, ownership};
use jiff::Timestamp;
use serde_json::Value;
use std::collections::BTreeMap;

/// An object that the release's current revisions list.
pub struct ManifestObject {
    pub label: String,
    pub object: Object,
    /// If only failed revisions list the object, the time of that attempt. An older live object belongs to someone
    /// else.
    pub tried_at: Option<Timestamp>,
}

/// One write to an object's own labels and annotations. It restarts nothing.
pub struct Adoption {
    pub label: String,
    pub resource: Resource,
    pub live: Object,
    pub metadata: Value,
}

#[derive(Default)]
pub struct AdoptionPlan {
    pub adoptions: Vec<Adoption>,
    pub unreadable: Vec<String>,
    pub warnings: Vec<String>,
}

/// The objects of the deployed revision and of the attempts after it.
pub fn listed(history: &ReleaseHistory) -> Vec<ManifestObject> {
    if history.newest.status == Status::Uninstalled {
        return Vec::new();
    }
    let deployed = history.deployed().map(|record| record.revision);
    let from = deployed.unwrap_or(history.newest.revision);
    let mut all = BTreeMap::<ObjectId, ManifestObject>::new();
    for record in history.copies.iter().rev().filter(|r| r.revision >= from) {
        let tried_at = match deployed {
            Some(deployed) if deployed == record.revision => None,
            Some(_) => record.last_deployed,
            None => record.first_deployed,
        };
        // A manifest that cannot be parsed is reported through the history's `unmapped`.
        for document in manifest::parse(&record.manifest).unwrap_or_default() {
            if let Some(id) = manifest::locate(&document.object, &record.namespace) {
                let label = manifest::label(&id, &record.namespace);
                all.entry(id).or_insert(ManifestObject {
                    label,
                    object: document.object,
                    tried_at,
                });
            }
        }
    }
    all.into_values().collect()
}

pub fn plan_adoptions(release: &Record, objects: &[(ManifestObject, Live)]) -> AdoptionPlan {
    let mut plan = AdoptionPlan::default();
    let selects_tillers = |(listed, _): &(ManifestObject, Live)| {
        hazards::tiller_keys(&listed.object["spec"]["selector"]).contains(&ownership::MANAGED_BY)
    };
    let label_is_selected = objects.iter().any(selects_tillers);
    for (listed, live) in objects {
        let label = &listed.label;
        // The server fills in a selector that an old manifest leaves out.
        let fullest = match live {
            Live::Found(_, found) => found,
            _ => &listed.object,
        };
        plan.warnings.extend(hazards::heritage(label, fullest));
        plan.warnings
            .extend(hazards::resource_policy(label, fullest));
        match live {
            Live::Missing => {}
            Live::Unreadable(_) => plan.unreadable.push(label.clone()),
            Live::Unserved => plan.warnings.push(format!(
                "the cluster does not serve {}, so Helm can neither upgrade nor uninstall {label} until it does",
                listed.object.api_version()
            )),
            Live::Found(resource, found) => match other_owner(release, listed, found) {
                Some(why) => plan.warnings.push(format!(
                    "{label} {why}, so it is not marked as this release's; `helm uninstall` may still delete it"
                )),
                None => {
                    // A Pod or a Service keeps `managed-by: Tiller` if a selector matches it, or it would drop out of
                    // its Service or its monitoring.
                    let keeps_label = label_is_selected
                        && [Resource::POD, Resource::SERVICE].contains(resource)
                        && found.label(ownership::MANAGED_BY) == Some(heritage::TILLER);
                    let adoption = adopt(release, label, resource, found, keeps_label);
                    plan.adoptions.extend(adoption);
                }
            },
        }
    }
    plan
}

fn other_owner(release: &Record, listed: &ManifestObject, found: &Object) -> Option<String> {
    if let Some(owner) = ownership::owner(found) {
        let is_ours = ownership::is_of(found, &release.name, &release.namespace) == Some(true);
        return (!is_ours).then(|| format!("belongs to the release {owner}"));
    }
    let predates = found.created()?.as_second() < listed.tried_at?.as_second();
    predates.then(|| "is older than the failed revision that lists it".to_owned())
}

fn adopt(
    release: &Record,
    label: &str,
    resource: &Resource,
    found: &Object,
    keeps_label: bool,
) -> Option<Adoption> {
    let has_label = found.label(ownership::MANAGED_BY) == Some(ownership::HELM);
    if ownership::owner(found).is_some() && (has_label || keeps_label) {
        return None;
    }
    let mut metadata = ownership::marks(&release.name, &release.namespace);
    if let Value::Object(fields) = &mut metadata {
        if keeps_label {
            fields.remove("labels");
        }
        // With the UID, the patch fails if the object has been replaced meanwhile.
        fields.insert("uid".to_owned(), found.uid().into());
    }
    Some(Adoption {
        label: label.to_owned(),
        resource: resource.clone(),
        live: found.clone(),
        metadata,
    })
}

#[cfg(test)]
mod tests {
    use super::super::history::tests::revision;
    use super::*;
    use serde_json::json;

    fn found(resource: Resource, object: Object) -> (ManifestObject, Live) {
        let listed = ManifestObject {
            label: resource.kind.to_string(),
            object: object.clone(),
            tried_at: None,
        };
        (listed, Live::Found(resource, object))
    }

    #[test]
    fn a_pod_keeps_the_label_by_which_its_service_finds_it() {
        let labels = json!({"app.kubernetes.io/managed-by": "Tiller"});
        let pod = || {
            found(
                Resource::POD,
                json!({"metadata": {"labels": labels}}).into(),
            )
        };
        let service = found(
            Resource::SERVICE,
            json!({"spec": {"selector": labels}}).into(),
        );
        let release = revision(1, Status::Deployed);

        let selected = plan_adoptions(&release, &[pod(), service]);
        assert!(selected.adoptions[0].metadata["labels"].is_null());
        assert!(selected.adoptions[0].metadata["annotations"].is_object());
        assert!(plan_adoptions(&release, &[pod()]).adoptions[0].metadata["labels"].is_object());
    }
}
