//! Which live objects are a release's, and the marks that make them Helm's. Pure.

use super::hazards;
use super::history::History;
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
pub struct Listed {
    pub label: String,
    pub object: Object,
    /// Set if only revisions that failed list it: an object from before this time is another's.
    pub tried_at: Option<Timestamp>,
}

/// One write to an object's own labels and annotations. It restarts nothing.
pub struct Adoption {
    pub label: String,
    pub resource: Resource,
    pub namespace: String,
    pub name: String,
    pub metadata: Value,
}

#[derive(Default)]
pub struct Survey {
    pub adoptions: Vec<Adoption>,
    pub unreadable: Vec<String>,
    pub warnings: Vec<String>,
}

/// The objects of the deployed revision and of the attempts after it.
pub fn listed(history: &History) -> Vec<Listed> {
    if history.newest.status == Status::Uninstalled {
        return Vec::new();
    }
    let deployed = history.deployed().map(|record| record.revision);
    let from = deployed.unwrap_or(history.newest.revision);
    let mut all = BTreeMap::<ObjectId, Listed>::new();
    for record in history.copies.iter().rev().filter(|r| r.revision >= from) {
        let tried_at = match deployed {
            Some(deployed) if deployed == record.revision => None,
            Some(_) => record.last_deployed,
            None => record.first_deployed,
        };
        // A manifest that cannot be read is among the history's `unmapped`.
        for document in manifest::parse(&record.manifest).unwrap_or_default() {
            if let Some(id) = manifest::locate(&document.object, &record.namespace) {
                let label = manifest::label(&id, &record.namespace);
                all.entry(id).or_insert(Listed {
                    label,
                    object: document.object,
                    tried_at,
                });
            }
        }
    }
    all.into_values().collect()
}

pub fn survey(release: &Record, objects: &[(Listed, Live)]) -> Survey {
    let mut survey = Survey::default();
    let selects_tillers = |(listed, _): &(Listed, Live)| {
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
        survey.warnings.extend(hazards::heritage(label, fullest));
        survey
            .warnings
            .extend(hazards::resource_policy(label, fullest));
        match live {
            Live::Missing(_) => {}
            Live::Unreadable(_) => survey.unreadable.push(label.clone()),
            Live::Unserved => survey.warnings.push(format!(
                "the cluster does not serve {}, so Helm can neither upgrade nor uninstall {label} until it does",
                listed.object.api_version()
            )),
            Live::Found(resource, found) => match other_owner(release, listed, found) {
                Some(why) => survey.warnings.push(format!(
                    "{label} {why}, so it is not marked as this release's; `helm uninstall` may still delete it"
                )),
                None => {
                    // To relabel these would take them out of a Service, or out of monitoring.
                    let keeps_label = label_is_selected
                        && [Resource::POD, Resource::SERVICE].contains(resource)
                        && found.label(ownership::MANAGED_BY) == Some(heritage::TILLER);
                    let adoption = adopt(release, label, resource, found, keeps_label);
                    survey.adoptions.extend(adoption);
                }
            },
        }
    }
    survey
}

fn other_owner(release: &Record, listed: &Listed, found: &Object) -> Option<String> {
    if let Some((name, namespace)) = ownership::owner(found) {
        let is_ours = name == release.name && namespace == release.namespace;
        return (!is_ours).then(|| format!("belongs to the release {namespace}/{name}"));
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
        // The patch then fails on a later object of this name.
        fields.insert("uid".to_owned(), found.uid().into());
    }
    Some(Adoption {
        label: label.to_owned(),
        resource: resource.clone(),
        namespace: found.namespace_or("").to_owned(),
        name: found.name().to_owned(),
        metadata,
    })
}

#[cfg(test)]
mod tests {
    use super::super::history::tests::revision;
    use super::*;
    use serde_json::json;

    fn found(resource: Resource, object: Object) -> (Listed, Live) {
        let listed = Listed {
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

        let selected = survey(&release, &[pod(), service]);
        assert!(selected.adoptions[0].metadata["labels"].is_null());
        assert!(selected.adoptions[0].metadata["annotations"].is_object());
        assert!(survey(&release, &[pod()]).adoptions[0].metadata["labels"].is_object());
    }
}
