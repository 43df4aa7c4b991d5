//! The chart, its version and a stack's members, which `sync`'s triggers show even if tillerman was not asked.

use crate::protocol::state::PlannedChange;
use serde_json::Value;
use std::collections::BTreeSet;

/// One place in the triggers, before and after the apply, with Terraform's marks.
#[derive(Clone, Copy)]
pub struct Triggers<'a> {
    before: &'a Value,
    after: &'a Value,
    sensitive: [&'a Value; 2],
    unknown: &'a Value,
}

impl<'a> Triggers<'a> {
    pub fn of(sync: &'a PlannedChange) -> Self {
        let whole = Self {
            before: &sync.before,
            after: &sync.after,
            sensitive: [&sync.before_sensitive, &sync.after_sensitive],
            unknown: &sync.after_unknown,
        };
        whole.at("triggers_replace")
    }

    /// A mark covers everything below it.
    pub fn at(self, key: &str) -> Self {
        let mark = |mark: &'a Value| if mark == true { mark } else { &mark[key] };
        Self {
            before: &self.before[key],
            after: &self.after[key],
            sensitive: self.sensitive.map(mark),
            unknown: mark(self.unknown),
        }
    }

    pub fn is_unknown(self) -> bool {
        self.unknown == true
    }

    pub fn is_new(self) -> bool {
        self.before.is_null()
    }

    pub fn is_dropped(self) -> bool {
        self.after.is_null() && !self.is_unknown()
    }

    /// The names of a stack's members, on either side.
    pub fn member_names(self) -> BTreeSet<&'a str> {
        let members = self.at("members");
        let sides = [members.before, members.after, members.unknown];
        let maps = sides.into_iter().filter_map(Value::as_object);
        maps.flat_map(|map| map.keys().map(String::as_str))
            .collect()
    }

    /// The members before the apply, each as `release NAMESPACE/NAME`. `home` is the stack's namespace.
    pub fn members_before(self, home: &str) -> Vec<String> {
        subjects(self.before, home)
    }

    /// The members after the apply, as far as they are known.
    pub fn members_after(self, home: &str) -> Vec<String> {
        subjects(self.after, home)
    }

    /// What changes for a release or a member.
    pub fn lines(self) -> Vec<String> {
        let line = |name| {
            let field = self.at(name);
            let word = |value: &'a Value| match value.as_str() {
                _ if field.sensitive.iter().any(|mark| *mark == true) => "(sensitive)",
                text => text.unwrap_or("(not set)"),
            };
            let after = match field.is_unknown() {
                true => "(known after apply)",
                false => word(field.after),
            };
            (field.before != field.after || field.is_unknown()).then(|| match self.is_new() {
                true => format!("+ {name}: {after}"),
                false => format!("~ {name}: {} -> {after}", word(field.before)),
            })
        };
        ["namespace", "chart", "chart_version"]
            .into_iter()
            .filter_map(line)
            .collect()
    }
}

fn subjects(triggers: &Value, home: &str) -> Vec<String> {
    let members = triggers["members"].as_object().into_iter().flatten();
    let subject = |(name, member): (&String, &Value)| {
        // The modules of 0.3.0 showed the defaults apart.
        let namespace = member["namespace"]
            .as_str()
            .or(triggers["defaults"]["namespace"].as_str());
        format!("release {}/{name}", namespace.unwrap_or(home))
    };
    members.map(subject).collect()
}
