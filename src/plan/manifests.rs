//! Hiding the secrets in a whole manifest, for `release template`.

use crate::base::secret::HIDDEN;
use crate::manifest::{self, Object};
use crate::values::to_yaml;
use anyhow::Result;
use serde_json::Value;

/// Hides each part of `text` that differs in `decoys`, which is the same chart rendered with other
/// sensitive values. A document that is the same in both stays byte for byte.
pub fn hide_what_differs(text: &str, decoys: &str) -> Result<String> {
    let (mut decoys, mut hidden) = (manifest::sections(decoys)?, String::new());
    for section in manifest::sections(text)? {
        let same_template = decoys
            .iter()
            .position(|decoy| decoy.source == section.source);
        let decoy = same_template.map(|at| decoys.remove(at));
        if decoy
            .as_ref()
            .is_some_and(|decoy| decoy.text == section.text)
        {
            hidden.push_str(section.text);
            continue;
        }
        for (at, object) in section.objects.iter().enumerate() {
            let decoy = decoy
                .as_ref()
                .and_then(|decoy| decoy.objects.get(at))
                .cloned()
                .unwrap_or_else(Object::default);
            hidden.push_str("---\n");
            hidden.extend(
                section
                    .source
                    .iter()
                    .flat_map(|path| ["# Source: ", path, "\n"]),
            );
            hidden.push_str(&to_yaml(&common_part(object, &decoy)));
        }
    }
    Ok(hidden)
}

fn common_part(value: &Value, decoy: &Value) -> Value {
    match value {
        _ if value == decoy => value.clone(),
        Value::Object(map) => {
            let entry = |(key, inner): (&String, &Value)| match decoy.get(key) {
                Some(decoy) => (key.clone(), common_part(inner, decoy)),
                None => (HIDDEN.to_owned(), HIDDEN.into()),
            };
            map.iter().map(entry).collect()
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(at, item)| common_part(item, &decoy[at]))
            .collect(),
        _ => HIDDEN.into(),
    }
}
