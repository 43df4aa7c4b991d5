//! Values that can be read are read the same once they are written out.
#![no_main]

use tillerman::values::{self, YamlRules};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = values::parse_stream(text);
    let _ = values::parse_values(text, YamlRules::HELM2);
    for rules in [YamlRules::HELM3, YamlRules::HELM4] {
        let Ok(read) = values::parse_values(text, rules) else {
            continue;
        };
        let flow = values::to_helm_text(&read);
        let block = values::to_yaml(&read.clone().into());
        for written in [flow, block] {
            assert_eq!(values::parse_values(&written, rules).unwrap(), read);
        }
    }
});
