//! Editing the flags with which a container starts Tiller.

use super::installed::launch::{Flag, Launch};
use super::merge::replace;
use crate::base::error::failure;
use anyhow::Result;
use serde_json::Value;

pub fn flag<'a>(container: &'a Value, name: &str) -> Option<&'a str> {
    Launch { container }.flag(name)
}

/// Gives a flag a value, or with `None` removes it. The other words stay as they are.
pub fn set_flag(container: &mut Value, name: &str, value: Option<&str>) -> Result<()> {
    if value.is_none() && flag(container, name).is_none() {
        return Ok(());
    }
    let [mut command, mut args] = ["command", "args"].map(|list| without(&container[list], name));
    if command.iter().chain(&args).any(|word| word == "-c") {
        return Err(failure(
            format!("a shell starts this Tiller, so its flag --{name} cannot be changed"),
            "leave that field out, and give the container's whole `command` in `patch`",
        ));
    }
    if let Some(value) = value {
        // Older images have no entry point, so arguments alone would not start them.
        if command.is_empty() && args.is_empty() {
            command.push("/tiller".to_owned());
        }
        let last = if args.is_empty() {
            &mut command
        } else {
            &mut args
        };
        last.push(format!("--{name}={value}"));
    }
    replace(container, "command", command.into());
    replace(container, "args", args.into());
    Ok(())
}

fn without(words: &Value, name: &str) -> Vec<String> {
    let words = words.as_array().into_iter().flatten();
    let mut words = words.filter_map(Value::as_str);
    let mut kept = Vec::new();
    while let Some(word) = words.next() {
        match Flag::parse(word).filter(|flag| flag.name == name) {
            Some(flag) if flag.takes_next_word() => drop(words.next()),
            Some(_) => {}
            None => kept.push(word.to_owned()),
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_flag_is_replaced_where_it_stands_and_the_others_stay() {
        let mut container = json!({"args": ["-storage", "sql", "--trace", "--tls"]});
        set_flag(&mut container, "storage", Some("secret")).unwrap();
        set_flag(&mut container, "tls", None).unwrap();
        assert_eq!(container, json!({"args": ["--trace", "--storage=secret"]}));

        let mut bare = json!({});
        set_flag(&mut bare, "storage", Some("secret")).unwrap();
        assert_eq!(bare, json!({"command": ["/tiller", "--storage=secret"]}));
    }

    #[test]
    fn a_shell_command_is_not_edited() {
        let mut container = json!({"command": ["sh", "-c", "/tiller --storage=secret"]});
        assert!(set_flag(&mut container, "storage", Some("configmap")).is_err());
        assert!(set_flag(&mut container, "tls", None).is_ok());
    }
}
