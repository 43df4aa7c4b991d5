//! Each line is a path. It prints as it parses, and finds what was set at it.
//! The whole text is also read as an argument of `--set`.
#![no_main]

use serde_json::Value;
use tillerman::values::{self, Map, ValuePath};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = values::Assigner::default().assign(&mut Map::new(), text, &values::typed);
    let paths: Vec<ValuePath> = text.lines().filter_map(|line| line.parse().ok()).collect();
    if values::check_list_sizes(&paths).is_err() {
        return;
    }
    let mut all = Map::new();
    for (number, path) in paths.iter().enumerate() {
        assert_eq!(&path.to_string().parse::<ValuePath>().unwrap(), path);
        if values::set(&mut all, path, number.into()).is_ok() {
            assert_eq!(values::get(&all, path), Some(&Value::from(number)));
        }
    }
});
