//! Values are read, merged, set, compared and written as Helm does it.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

use serde_json::{Value, json};
use tillerman::values::*;

const HELMS: [(&str, YamlRules); 3] = [
    ("helm2", YamlRules::HELM2),
    ("helm3", YamlRules::HELM3),
    ("helm4", YamlRules::HELM4),
];

#[test]
fn every_recorded_case_is_read_as_each_helm_read_it() {
    let cases = include_str!("data/values/cases.jsonl");
    assert!(cases.lines().count() > 40);
    for line in cases.lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        for (helm, rules) in HELMS {
            let mut layers = case["values"].as_array().unwrap().iter();
            let read = layers.try_fold(Map::new(), |mut values, text| {
                merge(&mut values, parse_values(text.as_str().unwrap(), rules)?);
                anyhow::Ok(values)
            });
            let read = read.map_or(json!("error"), Value::Object);
            assert_eq!(read, case[helm], "{} on {helm}", case["name"]);
        }
    }
}
