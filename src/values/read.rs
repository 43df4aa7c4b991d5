//! The readers of values files, manifests and request files.

use std::borrow::Cow;

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::syntax::{self, Extent, Node, Position, YamlBudget, is_unprintable};
use super::typing::{NodeRole, value_of};
use super::{Map, merge, normalize_map};

/// YAML allows this many characters, quotes included, in a key that has no `?` before it.
const LONGEST_SIMPLE_KEY: usize = 1024;

/// The points on which Helm 2, 3 and 4 read values differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct YamlRules {
    /// Helm splits the file at each `---` and merges the documents. Otherwise it reads only the
    /// first.
    merges_documents: bool,
    /// The client serialises the values again for Tiller, which changes or breaks some of them.
    rewrites: bool,
}

impl YamlRules {
    pub const HELM2: Self = Self {
        merges_documents: false,
        rewrites: true,
    };
    pub const HELM3: Self = Self {
        merges_documents: false,
        rewrites: false,
    };
    pub const HELM4: Self = Self {
        merges_documents: true,
        rewrites: false,
    };

    /// Returns the values as this Helm will store them. Only Helm 2 changes or refuses any.
    pub fn deliver(self, values: Map) -> Result<Map> {
        if self.rewrites {
            rewrite_map(values)
        } else {
            Ok(values)
        }
    }
}

/// Parses and normalizes values as Helm reads a file that is given with `-f`.
pub fn parse_values(text: &str, rules: YamlRules) -> Result<Map> {
    read_values(text, rules).map_err(|error| syntax::with_pasting_hint(error, text, 0))
}

fn read_values(text: &str, rules: YamlRules) -> Result<Map> {
    let mut budget = YamlBudget::default();
    let mut values = Map::new();
    if rules.merges_documents {
        for part in split(text) {
            part.check_marker()?;
            merge(&mut values, map_of(part.parse(&mut budget)?)?);
        }
    } else {
        values = map_of(syntax::parse(text, 0, Extent::FirstDocument, &mut budget)?.first)?;
    }
    rules.deliver(normalize_map(values))
}

/// Like [`parse_values`], for a text in a request. The text may also be a JSON string or a JSON
/// list of layers, which Terragrunt makes when it passes values through a variable without a type.
pub fn parse_layers(text: &str, rules: YamlRules) -> Result<Vec<Map>> {
    let json = Some(text).filter(|text| text.trim_start().starts_with(['"', '[']));
    let items = match json.and_then(|json| serde_json::from_str(json).ok()) {
        Some(Value::Array(items)) => items,
        Some(text) => vec![text],
        None => return Ok(vec![parse_values(text, rules)?]),
    };
    let mut layers = Vec::new();
    for item in items {
        match item {
            Value::String(text) => layers.extend(parse_layers(&text, rules)?),
            Value::Object(map) => layers.push(map),
            Value::Null => {}
            _ => bail!("values must be a map, not a list"),
        }
    }
    Ok(layers)
}

/// Parses a stream's documents as Kubernetes does, and leaves out the empty ones.
pub fn parse_documents(text: &str) -> Result<Vec<Value>> {
    let documents = parse_stream(text)?.into_iter().map(|(_, value)| value);
    Ok(documents.filter(|value| !value.is_null()).collect())
}

/// Returns every document with its text, which starts at its `---`. An empty document is null, and
/// the texts together are exactly `text`.
pub fn parse_stream(text: &str) -> Result<Vec<(&str, Value)>> {
    let mut budget = YamlBudget::default();
    split(text)
        .map(|part| match part.parse(&mut budget)? {
            Some(node) => Ok((part.text, value_of(&node, NodeRole::Data)?)),
            None => Ok((part.text, Value::Null)),
        })
        .collect()
}

/// Splits a stream into the texts of its documents, without parsing them.
pub fn split_stream(text: &str) -> impl Iterator<Item = &str> {
    split(text).map(|part| part.text)
}

/// Parses a request file, which is null if it is empty. Names, versions, credentials and `set`
/// entries stay strings as they were spelt, while everything inside `values` is typed as Helm 3
/// types it.
pub fn parse_request(text: &str) -> Result<Value> {
    let parsed = syntax::parse(text, 0, Extent::Everything, &mut YamlBudget::default())?;
    if let Some(at) = parsed.second {
        return Err(at.error("a second document starts here, and a request is one document"));
    }
    let root = parsed.first;
    root.map_or(Ok(Value::Null), |node| value_of(&node, NodeRole::Fields))
}

fn map_of(root: Option<Node>) -> Result<Map> {
    let Some(node) = root else {
        return Ok(Map::new());
    };
    match value_of(&node, NodeRole::Data)? {
        Value::Null => Ok(Map::new()),
        Value::Object(map) => Ok(map),
        Value::Array(_) => Err(node.at.error("values must be a map, not a list")),
        _ => Err(node.at.error("values must be a map, not a single value")),
    }
}

struct DocumentText<'a> {
    text: &'a str,
    lines_before: usize,
}

/// Cuts before each line that starts with `---`, as Helm and Kubernetes do before they parse.
fn split(text: &str) -> impl Iterator<Item = DocumentText<'_>> {
    let (mut rest, mut lines) = (text, 0);
    std::iter::from_fn(move || {
        let end = rest.find("\n---").map_or(rest.len(), |newline| newline + 1);
        let (text, after) = rest.split_at_checked(end)?;
        let lines_before = lines;
        lines += text.matches('\n').count();
        rest = after;
        (!text.is_empty()).then_some(DocumentText { text, lines_before })
    })
}

impl DocumentText<'_> {
    fn check_marker(&self) -> Result<()> {
        let after = self.text.strip_prefix("---").unwrap_or_default();
        let after = after.lines().next().unwrap_or_default().trim();
        if after.is_empty() || after.starts_with('#') {
            return Ok(());
        }
        let at = Position {
            line: self.lines_before + 1,
            column: 4,
        };
        Err(at.error("only a comment may follow `---`"))
    }

    fn parse(&self, budget: &mut YamlBudget) -> Result<Option<Node>> {
        let body = self.text.strip_prefix("---");
        let mut body = Cow::from(body.map_or(self.text, |b| b.trim_start_matches([' ', '\t'])));
        // Kubernetes' splitter ends every line with a newline, and a block scalar at the end of the
        // text keeps it.
        if !body.ends_with('\n') {
            body.to_mut().push('\n');
        }
        Ok(syntax::parse(&body, self.lines_before, Extent::FirstDocument, budget)?.first)
    }
}

/// Applies Helm 2's serialising of values. It writes a key `<<` without quotes, so Tiller takes
/// that key for a YAML merge.
fn rewrite_map(map: Map) -> Result<Map> {
    let mut rewritten = Map::new();
    for (key, value) in map {
        check_characters(&key)?;
        ensure!(
            Value::from(key.as_str()).to_string().chars().count() <= LONGEST_SIMPLE_KEY,
            "Helm 2 cannot take a key of over a thousand characters"
        );
        match (key == "<<", rewrite(value)?) {
            (true, Value::Array(sources)) => {
                for source in sources.into_iter().rev() {
                    rewritten.extend(merge_source(source)?);
                }
            }
            (true, source) => rewritten.extend(merge_source(source)?),
            (false, value) => {
                rewritten.insert(key, value);
            }
        }
    }
    Ok(rewritten)
}

fn merge_source(source: Value) -> Result<Map> {
    match source {
        Value::Object(map) => Ok(map),
        _ => bail!("Helm 2 takes a key `<<` for a merge, so it needs a map or a list of maps"),
    }
}

fn rewrite(value: Value) -> Result<Value> {
    match value {
        Value::Object(map) => rewrite_map(map).map(Value::Object),
        Value::Array(items) => items.into_iter().map(rewrite).collect(),
        Value::String(text) => check_characters(&text).map(|()| text.into()),
        other => Ok(other),
    }
}

fn check_characters(text: &str) -> Result<()> {
    ensure!(
        !text.contains(|c| c == '\u{85}' || (c > '\u{1f}' && is_unprintable(c))),
        "Helm 2 cannot take the characters U+007F to U+009F, U+FFFE and U+FFFF in values"
    );
    Ok(())
}
