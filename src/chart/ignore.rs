//! Helm's `.helmignore` rules, which differ from those of `.gitignore`.

use anyhow::{Context, Result, ensure};
use glob::{MatchOptions, Pattern};

/// Helm adds this rule to every chart's own.
const HIDDEN_TEMPLATES: &str = "templates/.?*";

pub struct HelmIgnore(Vec<Rule>);

struct Rule {
    pattern: Pattern,
    negated: bool,
    only_folders: bool,
    /// The pattern is matched against the whole path, and not only against its last part.
    anchored: bool,
}

impl HelmIgnore {
    pub fn parse(text: &str) -> Result<Self> {
        let lines = text.lines().map(str::trim).chain([HIDDEN_TEMPLATES]);
        let rules = (1..)
            .zip(lines)
            .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
            .map(|(number, line)| Rule::parse(line).with_context(|| format!("line {number}")));
        rules.collect::<Result<_>>().map(Self)
    }

    /// Whether the path is ignored. Unlike in git, a negated rule ignores everything that it does
    /// not match.
    pub fn covers(&self, path: &str, is_folder: bool) -> bool {
        let mut rules = self.0.iter();
        rules.any(|rule| rule.matches(path, is_folder) != rule.negated)
    }
}

impl Rule {
    fn parse(line: &str) -> Result<Self> {
        ensure!(!line.contains("**"), "Helm does not support `**`");
        let rule = line.strip_prefix('!').unwrap_or(line);
        let path = rule.strip_suffix('/').unwrap_or(rule);
        let pattern = from_go_syntax(path.strip_prefix('/').unwrap_or(path));
        Ok(Self {
            pattern: pattern.context("it is not a valid pattern")?,
            negated: line.starts_with('!'),
            only_folders: rule.ends_with('/'),
            anchored: path.contains('/'),
        })
    }

    fn matches(&self, path: &str, is_folder: bool) -> bool {
        let subject = match path.rsplit_once('/') {
            Some((_, name)) if !self.anchored => name,
            _ => path,
        };
        let options = MatchOptions {
            require_literal_separator: true,
            ..MatchOptions::new()
        };
        (is_folder || !self.only_folders) && self.pattern.matches_with(subject, options)
    }
}

/// Converts Go's pattern syntax, which escapes with a backslash and negates a class with `^`, to
/// that of the `glob` crate.
fn from_go_syntax(rule: &str) -> Option<Pattern> {
    let mut pattern = String::new();
    let mut characters = rule.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\\' => pattern.push_str(&Pattern::escape(&characters.next()?.to_string())),
            '[' => {
                let negation = characters.next_if_eq(&'^').map_or("", |_| "!");
                // A NUL, which no file name contains, is put first in the class so that `glob`
                // reads a leading `!` as plain text.
                pattern.extend(["[", negation, "\0"]);
                loop {
                    match characters.next()? {
                        ']' => break pattern.push(']'),
                        '\\' => pattern.push(characters.next()?),
                        member => pattern.push(member),
                    }
                }
            }
            other => pattern.push(other),
        }
    }
    Pattern::new(&pattern).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_mean_what_they_mean_to_helm() {
        let cases = [
            ("*.md", "docs/a.md", false, true),
            ("/*.md", "docs/a.md", false, false),
            ("/*.md", "a.md", false, true),
            ("docs/*", "docs/a", false, true),
            ("docs/*", "x/docs/a", false, false),
            ("*/a", "x/y/a", false, false),
            ("ci/", "x/ci", true, true),
            ("ci/", "ci", false, false),
            ("  *~ \r", ".a~", false, true),
            ("# a", "# a", false, false),
            ("\\#*", "#a", false, true),
            ("a\\*", "ab", false, false),
            ("[^a-c].txt", "d.txt", false, true),
            ("[^a-c].txt", "b.txt", false, false),
            ("[!a].txt", "a.txt", false, true),
            ("!*.yaml", "a.txt", false, true),
            ("!*.yaml", "a.yaml", false, false),
            ("!keep/", "keep", false, true),
            ("", "templates/.swp", false, true),
            ("", "templates/x/.swp", false, false),
        ];
        for (rule, path, is_folder, ignored) in cases {
            let rules = HelmIgnore::parse(rule).unwrap();
            assert_eq!(rules.covers(path, is_folder), ignored, "{rule} on {path}");
        }
    }

    #[test]
    fn a_bad_rule_is_named_by_its_line() {
        for rule in ["a\n**/b", "a\n[b", "a\nb\\"] {
            assert_eq!(HelmIgnore::parse(rule).err().unwrap().to_string(), "line 2");
        }
    }
}
