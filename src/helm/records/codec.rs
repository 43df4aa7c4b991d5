//! From the Secrets and ConfigMaps that the API serves to records, and back.

use crate::manifest::Object;
use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{Driver, Edit, Format, Record, envelope, helm2, helm3};
use crate::values::{self, PathStep, ValuePath};

pub fn decode(format: Format, driver: Driver, object: &Object) -> Result<Record> {
    let read = || {
        let payload = envelope::open(driver, object)?;
        let record = match format {
            Format::Helm2 => helm2::decode(&payload)?,
            Format::Helm3 => helm3::decode(&payload)?,
        };
        ensure!(
            !record.name.is_empty() && record.revision > 0,
            "it names no release or no revision"
        );
        Ok(record)
    };
    read().with_context(|| format!("cannot read the release record {}", name_of(object)))
}

/// Returns the Secret or ConfigMap with its payload and status label edited. Every other field is
/// kept, even the fields of the payload that tillerman does not know.
pub fn edit(format: Format, driver: Driver, object: &Object, edit: &Edit) -> Result<Object> {
    let change = || {
        let payload = envelope::open(driver, object)?;
        let (payload, status_label) = match format {
            Format::Helm2 => (helm2::edit(&payload, edit)?, "STATUS"),
            Format::Helm3 => (helm3::edit(&payload, edit)?, "status"),
        };
        let mut fields = object.as_object().cloned().unwrap_or_default();
        let mut put = |keys: &[&str], text: &str| {
            let steps = keys.iter().map(|&key| PathStep::Key(key.into())).collect();
            values::set(&mut fields, &ValuePath::from_steps(steps), text.into())
        };
        put(&["data", "release"], &envelope::seal(driver, &payload)?)?;
        if let Some(status) = edit.status {
            put(&["metadata", "labels", status_label], status.label(format))?;
        }
        anyhow::Ok(Value::from(fields).into())
    };
    change().with_context(|| format!("cannot change the release record {}", name_of(object)))
}

/// Makes the Secret in which Helm 3 and 4 find this revision, with `labels` added to Helm's own. It
/// decodes to [`Record::as_helm3`], and the same input always gives the same Secret.
pub fn to_helm3(record: &Record, labels: &BTreeMap<String, String>) -> Result<Object> {
    let Record { name, revision, .. } = record;
    let payload = helm3::encode(record.as_helm3())
        .and_then(|payload| envelope::seal(Driver::Secret, &payload))
        .with_context(|| format!("cannot store revision {revision} of {name} for Helm 3"))?;
    let mut labels = labels.clone();
    labels.insert("owner".into(), "helm".into());
    labels.insert("name".into(), name.clone());
    labels.insert("version".into(), revision.to_string());
    labels.insert("status".into(), record.status.as_str().into());
    if let Some(time) = record.last_deployed {
        labels.insert("modifiedAt".into(), time.as_second().to_string());
    }
    Ok(Object::from(json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "helm.sh/release.v1",
        "metadata": {
            "name": format!("sh.helm.release.v1.{name}.v{revision}"),
            "namespace": record.namespace,
            "labels": labels,
        },
        "data": {"release": payload},
    })))
}

fn name_of(object: &Object) -> &str {
    let name = Some(object.name()).filter(|name| !name.is_empty());
    name.unwrap_or("that has no name")
}
