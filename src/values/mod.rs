//! Values as Helm understands them: its YAML, its `--set` paths, and comparison by meaning.

mod assign;
mod compare;
mod path;
mod read;
mod scalar;
pub mod sensitive;
mod set_syntax;
mod syntax;
mod typing;
mod write;

use serde_json::Value;

pub use assign::Assigner;
pub use compare::{Difference, DifferenceKind, differences, normalize, normalize_map};
pub use path::{ValuePath, check_list_sizes, get, set, typed};
pub use read::{
    YamlRules, parse_documents, parse_layers, parse_request, parse_stream, parse_values,
    split_stream,
};
pub use scalar::float_key;
pub use set_syntax::PathStep;
pub use syntax::{each_scalar, pasting_fault};
pub use write::{to_helm_text, to_yaml};

pub type Map = serde_json::Map<String, Value>;

/// Helm reads numbers from a values file as floats, and Go prints a float of this size or more with
/// an exponent.
pub const PRINTED_AS_EXPONENT: u32 = 1_000_000;

/// Whether `test` holds for any scalar in `value`, at any depth.
pub fn any_leaf(value: &Value, test: &impl Fn(&Value) -> bool) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| any_leaf(item, test)),
        Value::Object(map) => map.values().any(|item| any_leaf(item, test)),
        leaf => test(leaf),
    }
}

/// Merges as Helm merges `-f` files: maps key by key, while anything else replaces.
pub fn merge(base: &mut Map, layer: Map) {
    for (key, value) in layer {
        match (base.get_mut(&key), value) {
            (Some(Value::Object(below)), Value::Object(above)) => merge(below, above),
            (_, value) => {
                base.insert(key, value);
            }
        }
    }
}
