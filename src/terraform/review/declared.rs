//! What the configuration changes, from `sync`'s triggers. See modules/internal/declared.tf.

use super::plan_file::Planned;
use crate::base::text;
use serde_json::Value;
use std::collections::BTreeSet;

const PATHS_LISTED: usize = 20;

/// One place in the triggers, on both sides, with Terraform's marks.
#[derive(Clone, Copy)]
pub struct Declared<'a> {
    before: &'a Value,
    after: &'a Value,
    sensitive: [&'a Value; 2],
    unknown: &'a Value,
}

impl<'a> Declared<'a> {
    pub fn of(sync: &'a Planned) -> Self {
        let whole = Self {
            before: &sync.before,
            after: &sync.after,
            sensitive: [&sync.before_sensitive, &sync.after_sensitive],
            unknown: &sync.after_unknown,
        };
        whole.at("triggers_replace")
    }

    /// A mark covers all below it.
    pub fn at(self, step: impl serde_json::value::Index + Copy) -> Self {
        let mark = |mark: &'a Value| if mark == true { mark } else { &mark[step] };
        Self {
            before: &self.before[step],
            after: &self.after[step],
            sensitive: self.sensitive.map(mark),
            unknown: mark(self.unknown),
        }
    }

    fn is_sensitive(self) -> bool {
        self.sensitive.iter().any(|mark| *mark == true)
    }

    pub fn is_unknown(self) -> bool {
        self.unknown == true
    }

    pub fn is_dropped(self) -> bool {
        self.after.is_null() && !self.is_unknown()
    }

    pub fn is_new(self) -> bool {
        self.before.is_null()
    }

    /// The keys on either side, unless Terraform hides them.
    pub fn keys(self) -> BTreeSet<&'a str> {
        let maps = [self.before, self.after, self.unknown]
            .into_iter()
            .filter_map(Value::as_object);
        let keys = maps.flat_map(|map| map.keys().map(String::as_str));
        keys.filter(|_| !self.is_sensitive()).collect()
    }

    /// For a release, a member, or a stack's defaults. Values are named and never shown.
    pub fn lines(self) -> Vec<String> {
        let mut lines = Vec::new();
        for name in ["namespace", "chart", "chart_version", "version"] {
            let field = self.at(name);
            let word = |value: &'a Value| match value.as_str() {
                _ if field.is_sensitive() => "(sensitive)",
                text => text.unwrap_or("(not set)"),
            };
            let after = if field.is_unknown() {
                "(known after apply)"
            } else {
                word(field.after)
            };
            if field.before != field.after || field.is_unknown() {
                lines.push(match self.is_new() {
                    true => format!("+ {name}: {after}"),
                    false => format!("~ {name}: {} -> {after}", word(field.before)),
                });
            }
        }
        let mut paths = BTreeSet::new();
        let inputs = self.at("inputs");
        for field in inputs.keys() {
            let layers = inputs.at(field);
            let count =
                [layers.before, layers.after].map(|side| side.as_array().map_or(0, Vec::len));
            let count = count
                .into_iter()
                .max()
                .filter(|_| !layers.is_unknown())
                .unwrap_or_default();
            for index in 0..count {
                let layer = layers.at(index);
                let name = match layer.keys().is_empty() {
                    true => format!("{field}[{index}]"),
                    false => field.to_owned(),
                };
                layer.differences(&name, &mut paths);
            }
            paths.extend(
                layers
                    .is_unknown()
                    .then(|| format!("{field} (known after apply)")),
            );
        }
        if inputs.is_unknown() {
            lines.push("~ values: (known after apply)".to_owned());
        } else if !paths.is_empty() {
            lines.push(format!("~ {}", text::some_of(paths, PATHS_LISTED)));
        }
        lines
    }

    fn differences(self, path: &str, found: &mut BTreeSet<String>) {
        let keys = self.keys();
        if self.is_unknown()
            || keys.is_empty() && crate::values::any_leaf(self.unknown, &|mark| mark == true)
        {
            found.insert(format!("{path} (known after apply)"));
        } else if keys.is_empty() && self.before != self.after {
            found.insert(path.to_owned());
        } else {
            keys.into_iter()
                .for_each(|key| self.at(key).differences(&format!("{path}.{key}"), found));
        }
    }
}
