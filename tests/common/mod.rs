//! Seeded generators, shared by the property tests here and those against the real Helm.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use proptest::{collection, sample};
use serde_json::Value;
use tillerman::values::{Map, PathStep, ValuePath};

/// The same `count` samples on every run.
pub fn samples<S: Strategy>(count: usize, strategy: S) -> Vec<S::Value> {
    let mut runner = TestRunner::deterministic();
    let sample = |_| strategy.new_tree(&mut runner).unwrap().current();
    (0..count).map(sample).collect()
}

/// One to `most` of `pieces`, end to end.
pub fn joined(pieces: &'static [&str], most: usize) -> impl Strategy<Value = String> {
    collection::vec(sample::select(pieces), 1..=most).prop_map(|pieces| pieces.concat())
}

/// Text that means something to YAML, to JSON or to `--set`. Never empty.
pub fn awkward_text() -> impl Strategy<Value = String> {
    #[rustfmt::skip]
    const PIECES: &[&str] = &[
        "a", "b", "yes", "off", "null", "~", "0", "1", "1e3", "_", " ", "\t", "\n", "\r", "\"", "'",
        "\\", "/", ".", ",", "=", "[", "]", "{", "}", ": ", " #", "-", "---", "? ", "&", "*", "!",
        "<<", "%", "é", "🙂", "\u{1b}", "\u{7f}", "\u{85}", "\u{9f}", "\u{a0}", "\u{2028}",
        "\u{2029}", "\u{feff}", "\u{ffff}",
    ];
    joined(PIECES, 4)
}

pub fn any_map() -> impl Strategy<Value = Map> {
    fn map_of(value: impl Strategy<Value = Value>) -> impl Strategy<Value = Map> {
        let key = prop_oneof![
            30 => awkward_text(),
            1 => Just(String::new()),
            1 => (990..1100_usize).prop_map(|length| "k".repeat(length)),
        ];
        collection::vec((key, value), 0..4).prop_map(Map::from_iter)
    }
    let leaf = prop_oneof![
        1 => Just(Value::Null),
        1 => any::<bool>().prop_map(Value::from),
        1 => any::<i64>().prop_map(Value::from),
        1 => any::<f64>().prop_map(Value::from),
        4 => awkward_text().prop_map(Value::from),
    ];
    map_of(leaf.prop_recursive(3, 16, 4, |inner| {
        prop_oneof![
            collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            map_of(inner).prop_map(Value::from),
        ]
    }))
}

pub fn any_path() -> impl Strategy<Value = ValuePath> {
    let key = || awkward_text().prop_map(PathStep::Key);
    let step = prop_oneof![key(), (0..3_usize).prop_map(PathStep::Index)];
    (key(), collection::vec(step, 0..4))
        .prop_map(|(first, rest)| ValuePath::from_steps([vec![first], rest].concat()))
}

/// `original` with a few bytes changed, added or cut.
pub fn mutations(original: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    let byte = prop_oneof![any::<u8>(), sample::select(b"[]{}:,&*!-|\"'#\n ".to_vec())];
    let change = (any::<sample::Index>(), byte, 0..7);
    collection::vec(change, 1..4).prop_map(move |changes| {
        let mut bytes = original.clone();
        for (place, byte, how) in changes {
            let at = place.index(bytes.len() + 1);
            match how {
                0 => bytes.truncate(at),
                1 | 2 => bytes.insert(at, byte),
                _ => bytes.get_mut(at).into_iter().for_each(|old| *old = byte),
            }
        }
        bytes
    })
}
