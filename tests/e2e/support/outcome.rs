//! What a program printed and how it ended, with the checks that tests make on that.

use std::collections::BTreeMap;
use std::fmt;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use serde_json::Value;

/// Each check shows the whole outcome when it fails, and most hand it on for the next check.
#[derive(Clone)]
pub struct Outcome {
    pub command: String,
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Exit 0, with one flat JSON object of strings on stdout and nothing else there.
    #[track_caller]
    pub fn ok(&self) -> Reply {
        let outcome = self.succeeds();
        match serde_json::from_str(&self.stdout) {
            Ok(fields) => Reply { fields, outcome },
            Err(error) => panic!("stdout is not one flat object of strings: {error}\n{self}"),
        }
    }

    /// Exit 0, whatever was printed.
    #[track_caller]
    pub fn succeeds(&self) -> Self {
        self.exits(0)
    }

    /// Exit 1.
    #[track_caller]
    pub fn fails(&self) -> Self {
        self.exits(1)
    }

    /// Exit 2, with nothing on stdout: a bad request.
    #[track_caller]
    pub fn refused(&self) -> Self {
        let outcome = self.exits(2);
        assert!(self.stdout.is_empty(), "expected no stdout\n{self}");
        outcome
    }

    #[track_caller]
    pub fn exits(&self, code: i32) -> Self {
        assert!(self.code == Some(code), "expected exit {code}\n{self}");
        self.clone()
    }

    /// Either stream holds `text`. Any run of white space matches any other, since Terraform wraps lines.
    #[track_caller]
    pub fn says(&self, text: &str) -> Self {
        assert!(self.mentions(text), "expected {text:?}\n{self}");
        self.clone()
    }

    #[track_caller]
    pub fn does_not_say(&self, text: &str) -> Self {
        assert!(!self.mentions(text), "did not expect {text:?}\n{self}");
        self.clone()
    }

    /// Neither stream holds `canary`, plain or in base64.
    #[track_caller]
    pub fn hides(&self, canary: &str) -> Self {
        assert_hidden(canary, self.output());
        self.clone()
    }

    /// Stdout and then stderr.
    pub fn output(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    /// Exit 0, with any JSON on stdout.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.succeeds().stdout) {
            Ok(value) => value,
            Err(error) => panic!("stdout is not JSON: {error}\n{self}"),
        }
    }

    fn mentions(&self, text: &str) -> bool {
        let unwrap = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        unwrap(&self.output()).contains(&unwrap(text))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            command,
            code,
            stdout,
            stderr,
        } = self;
        write!(
            f,
            "{command}\n--- exit {code:?}\n--- stdout\n{stdout}--- stderr\n{stderr}--- end"
        )
    }
}

impl fmt::Debug for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A result of tillerman's: `reply["action"]`.
#[derive(Clone, Debug)]
pub struct Reply {
    pub fields: BTreeMap<String, String>,
    pub outcome: Outcome,
}

impl Reply {
    #[track_caller]
    pub fn has(&self, key: &str, value: &str) -> Self {
        assert_eq!(self[key], value, "in {key}\n{}", self.outcome);
        self.clone()
    }

    #[track_caller]
    pub fn mentions(&self, key: &str, text: &str) -> Self {
        assert!(
            self[key].contains(text),
            "expected {text:?} in {key}\n{}",
            self.outcome
        );
        self.clone()
    }

    /// The result `changes`, in order, like `- Secret a` or `~ ConfigMap elsewhere/b: data.c`.
    /// `+` is a creation, `=` is kept and `*` a hook.
    pub fn changes(&self) -> Vec<String> {
        let line = |change: &Value| {
            let text = |key| change[key].as_str().unwrap();
            let sign = match text("action") {
                "create" => '+',
                "delete" => '-',
                "keep" => '=',
                "hook" => '*',
                _ => '~',
            };
            let is_home = ["", &self["namespace"]].contains(&text("namespace"));
            let place = if is_home {
                String::new()
            } else {
                format!("{}/", text("namespace"))
            };
            let paths = change["paths"].as_array().unwrap().iter();
            let paths = Vec::from_iter(paths.filter_map(Value::as_str)).join(", ");
            let line = format!("{sign} {} {place}{}: {paths}", text("kind"), text("name"));
            line.trim_end_matches(": ").to_owned()
        };
        self.json("changes")
            .as_array()
            .unwrap()
            .iter()
            .map(line)
            .collect()
    }

    /// A key that holds JSON text, such as `releases`.
    #[track_caller]
    pub fn json(&self, key: &str) -> Value {
        serde_json::from_str(&self[key]).unwrap()
    }
}

impl std::ops::Index<&str> for Reply {
    type Output = String;

    #[track_caller]
    fn index(&self, key: &str) -> &String {
        match self.fields.get(key) {
            Some(value) => value,
            None => panic!("the result has no {key}\n{}", self.outcome),
        }
    }
}

/// Fails if `content` holds `canary`, plain or anywhere within a base64 text.
#[track_caller]
pub fn assert_hidden(canary: &str, content: impl AsRef<[u8]>) {
    assert!(canary.len() >= 8, "a short canary would match by chance");
    let content = String::from_utf8_lossy(content.as_ref());
    // Base64 works on groups of three bytes, and the canary may begin at any place in one.
    let encoded = (0..3).map(|skip| {
        let rest = &canary.as_bytes()[skip..];
        BASE64_STANDARD_NO_PAD.encode(&rest[..rest.len() / 3 * 3])
    });
    for form in encoded.chain([canary.to_owned()]) {
        assert!(
            !content.contains(&form),
            "{canary:?} shows as {form:?} in:\n{content}"
        );
    }
}
