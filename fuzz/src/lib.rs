//! What the two record targets share.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use std::collections::BTreeMap;
use tillerman::helm::records::{self, Driver, Edit, Format, Status};

/// A payload that decodes keeps its content through an edit, and through a migration.
pub fn check_record(format: Format, payload: &[u8]) {
    let object = json!({"data": {"release": BASE64_STANDARD.encode(payload)}}).into();
    let Ok(record) = records::decode(format, Driver::ConfigMap, &object) else {
        return;
    };
    let edit = Edit {
        status: Some(Status::Failed),
        ..Edit::default()
    };
    if let Ok(edited) = records::edit(format, Driver::ConfigMap, &object, &edit) {
        let edited = records::decode(format, Driver::ConfigMap, &edited).unwrap();
        assert_eq!(edited.status, Status::Failed);
        assert_eq!(edited.manifest, record.manifest);
        assert_eq!(edited.values, record.values);
    }
    if let Ok(secret) = records::to_helm3(&record, &BTreeMap::new()) {
        let migrated = records::decode(Format::Helm3, Driver::Secret, &secret).unwrap();
        assert_eq!(migrated.manifest, record.manifest);
        assert_eq!(migrated.values, record.values);
    }
}
