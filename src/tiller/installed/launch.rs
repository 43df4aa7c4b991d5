//! How a Deployment starts Tiller: its container, flags and environment, read as Tiller reads them.

use serde_json::Value;

pub const HISTORY_VARIABLE: &str = "TILLER_HISTORY_MAX";
pub const TLS_VARIABLE: &str = "TILLER_TLS_ENABLE";
pub const VERIFY_VARIABLE: &str = "TILLER_TLS_VERIFY";

/// The position of Tiller's container among the pod's: the one named `tiller`, or else the first.
pub fn container_index(pod: &Value) -> usize {
    let mut containers = pod["containers"].as_array().into_iter().flatten();
    let named = containers.position(|container| container["name"] == "tiller");
    named.unwrap_or(0)
}

/// One flag, as Go reads it: with one dash or two, and its value after `=` or in the next word.
pub struct Flag<'a> {
    pub name: &'a str,
    pub value: Option<&'a str>,
}

impl<'a> Flag<'a> {
    pub fn parse(word: &'a str) -> Option<Self> {
        let word = word.strip_prefix('-')?;
        let word = word.strip_prefix('-').unwrap_or(word);
        let (name, value) = match word.split_once('=') {
            Some((name, value)) => (name, Some(value)),
            None => (word, None),
        };
        Some(Self { name, value })
    }

    /// Whether the next word is this flag's value. A switch never takes it.
    pub fn takes_next_word(&self) -> bool {
        self.value.is_none() && !matches!(self.name, "tls" | "tls-verify")
    }
}

pub struct Launch<'a> {
    pub container: &'a Value,
}

impl<'a> Launch<'a> {
    pub fn of(pod: &'a Value) -> Self {
        Self {
            container: &pod["containers"][container_index(pod)],
        }
    }

    /// The words of the command line, also of one that is handed to a shell.
    fn words(&self) -> impl Iterator<Item = &'a str> {
        let lists = ["command", "args"].map(|list| self.container[list].as_array());
        let words = lists.into_iter().flatten().flatten();
        words
            .filter_map(Value::as_str)
            .flat_map(str::split_whitespace)
    }

    /// The last value given for a flag. A switch that stands alone is `true`.
    pub fn flag(&self, name: &str) -> Option<&'a str> {
        let mut words = self.words();
        let mut last = None;
        while let Some(word) = words.next() {
            if let Some(flag) = Flag::parse(word).filter(|flag| flag.name == name) {
                last = match flag.takes_next_word() {
                    true => words.next(),
                    false => flag.value.or(Some("true")),
                };
            }
        }
        last.map(|value| value.trim_matches(['"', '\'']))
    }

    /// Whether a boolean setting is on. Its flag wins over its variable, which Tiller takes as on for any text, even
    /// `0`.
    pub fn switch(&self, flag: &str, variable: &str) -> bool {
        if let Some(value) = self.flag(flag) {
            return matches!(value, "1" | "t" | "T" | "true" | "True" | "TRUE");
        }
        let mut variables = self.container["env"].as_array().into_iter().flatten();
        let entry = variables.rfind(|entry| entry["name"] == variable);
        entry.is_some_and(|entry| {
            entry["valueFrom"].is_object() || entry["value"].as_str().is_some_and(|v| !v.is_empty())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn flags_are_read_in_every_spelling_and_the_last_wins() {
        for container in [
            json!({"command": ["/tiller", "--storage=secret"]}),
            json!({"args": ["-storage", "secret"]}),
            json!({"command": ["/tiller", "--storage=sql"], "args": ["--tls", "-storage=secret"]}),
            json!({"command": ["sh", "-c", "exec /tiller --storage='secret'"]}),
        ] {
            let launch = Launch {
                container: &container,
            };
            assert_eq!(launch.flag("storage"), Some("secret"), "{container}");
            assert_eq!(launch.flag("listen"), None);
        }
    }

    #[test]
    fn any_text_in_a_variable_is_on_unless_a_flag_says_otherwise() {
        let on = |container: Value| {
            let container = &container;
            Launch { container }.switch("tls", TLS_VARIABLE)
        };
        assert!(on(json!({"env": [{"name": TLS_VARIABLE, "value": "0"}]})));
        assert!(!on(json!({"env": [{"name": TLS_VARIABLE}]})));
        assert!(on(json!({"args": ["--tls", "--storage=secret"]})));
        assert!(!on(
            json!({"args": ["--tls=false"], "env": [{"name": TLS_VARIABLE, "value": "1"}]})
        ));
    }
}
