//! Parses YAML text into untyped trees, within the size limits. No other module uses the YAML
//! parser.

mod respell;
mod scan;

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Result, anyhow};
use granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, Span};

use self::respell::Respelling;
pub use self::scan::each_scalar;
use crate::base::error::{self, Advice};
use crate::base::limits::{MIB, NESTING, REQUEST_BYTES, YAML_NODES};

/// Each respelling parses the whole document again, so this limits how much text may be parsed
/// again in total.
const REREAD_BYTES: usize = 8 * MIB;

#[derive(Clone, Copy)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    pub fn error(self, cause: impl std::fmt::Display) -> anyhow::Error {
        anyhow!("line {}, column {}: {cause}", self.line, self.column)
    }
}

/// An alias shares its anchor's content, so a tree is never larger than its text.
#[derive(Clone)]
pub struct Node {
    pub content: Rc<NodeContent>,
    pub at: Position,
}

pub enum NodeContent {
    Scalar(Scalar),
    List(Vec<Node>),
    /// Keys and values alternate in the list.
    Map(Vec<Node>),
}

pub struct Scalar {
    pub text: String,
    pub form: Form,
}

#[derive(PartialEq)]
pub enum Form {
    Plain,
    /// The scalar is quoted, is a block, or has a custom tag.
    Text,
    /// The scalar has a standard tag, such as the `int` of `!!int`.
    Tagged(String),
}

/// The size of a node once its aliases are expanded.
#[derive(Clone, Copy, Default)]
struct Size {
    nodes: usize,
    bytes: usize,
    depth: usize,
}

/// Counts what has been parsed so far. The documents of one text share it, so that the limits apply
/// to their sum.
#[derive(Clone, Copy, Default)]
pub struct YamlBudget {
    nodes: usize,
    aliased_bytes: usize,
    reread_bytes: usize,
}

pub struct Parsed {
    pub first: Option<Node>,
    /// With `Extent::Everything`, this is where a second document starts.
    pub second: Option<Position>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    FirstDocument,
    Everything,
}

/// Parses `text`, which has `lines_before` lines before it in its file.
pub fn parse(
    text: &str,
    lines_before: usize,
    extent: Extent,
    budget: &mut YamlBudget,
) -> Result<Parsed> {
    let mut text = prepare(text, lines_before)?;
    loop {
        let mut builder = Builder {
            lines_before,
            budget: *budget,
            open: Vec::new(),
            anchors: HashMap::new(),
            root: None,
        };
        let (respelling, error) = match builder.run(&text, extent) {
            Ok(parsed) => {
                *budget = builder.budget;
                return Ok(parsed);
            }
            Err(Stop::Limit(error)) => return Err(error),
            Err(Stop::Ambiguous(respelling, at)) => (
                Some(respelling),
                at.error("a word that ends in a colon needs quotes here"),
            ),
            Err(Stop::Syntax(error)) => (
                respell::after_error(&text, &error),
                builder.position(error.marker()).error(describe(&error)),
            ),
        };
        budget.reread_bytes += text.len();
        let respelling = respelling.filter(|_| budget.reread_bytes <= REREAD_BYTES);
        let respelt = respelling.and_then(|r| r.apply(&text));
        text = respelt.ok_or_else(|| with_pasting_hint(error, &text, lines_before))?;
    }
}

pub fn with_pasting_hint(error: anyhow::Error, text: &str, lines_before: usize) -> anyhow::Error {
    match pasting_fault(text, lines_before) {
        Some(remedy) if error::hints(&error).is_empty() => error.hint(remedy),
        _ => error,
    }
}

/// Names the first copy-and-paste fault outside comments and block scalars: a Markdown fence, a tab
/// or a no-break space. These look right to the user, and YAML's own error does not explain them.
pub fn pasting_fault(text: &str, lines_before: usize) -> Option<String> {
    let mut block_parent = None;
    for (line, number) in text.lines().zip(lines_before + 1..) {
        let content = line.trim_start();
        let margin = line.strip_suffix(content).unwrap_or_default();
        let indent = margin.len() - margin.trim_start_matches(' ').len();
        if block_parent.is_some_and(|parent| indent > parent) || content.starts_with('#') {
            continue;
        }
        let code = content.split(" #").next().unwrap_or_default();
        let fault = if code.starts_with("```") {
            "a Markdown fence; remove the ``` lines around the text"
        } else if margin.contains('\u{a0}')
            || code.contains(":\u{a0}")
            || code.starts_with("-\u{a0}")
        {
            "a no-break space (U+00A0); type a plain space there"
        } else if content.is_empty() {
            continue;
        } else if margin.contains('\t') {
            "a tab; indent with spaces"
        } else {
            let opener = code
                .trim_end()
                .trim_end_matches(|c: char| "+-".contains(c) || c.is_ascii_digit());
            block_parent = opener.ends_with(['|', '>']).then_some(indent);
            continue;
        };
        return Some(format!("line {number} has {fault}"));
    }
    None
}

/// Refuses the characters that YAML 1.1 forbids and converts its extra line break, since Helm reads
/// YAML 1.1.
fn prepare(text: &str, lines_before: usize) -> Result<String> {
    let text = crate::base::text::decode_lossy(text.as_bytes());
    if let Some((before, _)) = text.split_once(is_unprintable) {
        let last_line = before.rsplit('\n').next().unwrap_or_default();
        let at = Position {
            line: lines_before + before.matches('\n').count() + 1,
            column: last_line.chars().count() + 1,
        };
        return Err(at.error("a control character must be an escape in double quotes"));
    }
    Ok(text.replace('\u{85}', "\n"))
}

/// Whether YAML forbids the character unless it is escaped.
pub fn is_unprintable(character: char) -> bool {
    match character {
        '\t' | '\n' | '\r' | '\u{85}' => false,
        '\0'..='\u{1f}' | '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}' => true,
        _ => false,
    }
}

fn describe(error: &ScanError) -> String {
    match error.kind() {
        ErrorKind::UnexpectedCharacter { .. } => {
            "this character cannot start a value; put the value in quotes".into()
        }
        ErrorKind::RecursionLimitExceeded => too_deep(),
        kind => kind.to_string(),
    }
}

fn too_deep() -> String {
    format!("nested deeper than the limit of {NESTING} levels")
}

enum Stop {
    Syntax(ScanError),
    Ambiguous(Respelling, Position),
    Limit(anyhow::Error),
}

/// A list or map whose end has not been parsed yet.
struct OpenCollection {
    children: Vec<Node>,
    size: Size,
    anchor: usize,
    at: Position,
}

struct Builder {
    lines_before: usize,
    budget: YamlBudget,
    open: Vec<OpenCollection>,
    anchors: HashMap<usize, (Rc<NodeContent>, Size)>,
    root: Option<Node>,
}

impl Builder {
    fn position(&self, marker: &Marker) -> Position {
        Position {
            line: self.lines_before + marker.line(),
            column: marker.col() + 1,
        }
    }

    fn run(&mut self, text: &str, extent: Extent) -> Result<Parsed, Stop> {
        let options = granit_parser::options! {
            block_scalar_eof_without_line_feed: true,
            block_scalar_indent_at_least_one: true,
            bom_inside_document_as_content: true,
        };
        let mut first = None;
        for event in Parser::new_from_str_with_options(text, options) {
            let (event, span) = event.map_err(Stop::Syntax)?;
            let at = self.position(&span.start);
            if let Some((value, ScalarStyle::Plain { .. })) = event.scalar()
                && let Some(respelling) = respell::after_plain_scalar(text, &span, value)
            {
                return Err(Stop::Ambiguous(respelling, at));
            }
            match event {
                Event::DocumentEnd { .. } if first.is_none() => {
                    first = self.root.take();
                    if extent == Extent::FirstDocument {
                        break;
                    }
                }
                // The parser reports `~` for an empty document, as after a final `---`.
                Event::Scalar { value, .. } if first.is_some() && value == "~" => {}
                event if first.is_some() && event.is_node() => {
                    let second = Some(at);
                    return Ok(Parsed { first, second });
                }
                event => self.take(event, text, &span).map_err(Stop::Limit)?,
            }
        }
        let second = None;
        Ok(Parsed { first, second })
    }

    fn take(&mut self, event: Event, text: &str, span: &Span) -> Result<()> {
        let at = self.position(&span.start);
        match event {
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => {
                let form = match tag {
                    Some(tag) => tag
                        .suffix_in_namespace("tag:yaml.org,2002:")
                        .map_or(Form::Text, |name| Form::Tagged(name.into_owned())),
                    None if matches!(style, ScalarStyle::Plain { .. }) => Form::Plain,
                    None => Form::Text,
                };
                let size = Size {
                    nodes: 1,
                    bytes: value.len(),
                    depth: 0,
                };
                self.spend(1, 0, at)?;
                let text = respell::unindent(text, span, style, value.into_owned());
                self.add(
                    NodeContent::Scalar(Scalar { text, form }),
                    size,
                    anchor_id,
                    at,
                );
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                self.spend(1, 1, at)?;
                self.open.push(OpenCollection {
                    children: Vec::new(),
                    size: Size::default(),
                    anchor: anchor_id,
                    at,
                });
            }
            Event::SequenceEnd { .. } => self.close(NodeContent::List),
            Event::MappingEnd { .. } => self.close(NodeContent::Map),
            Event::Alias { anchor_id, .. } => {
                let Some((content, size)) = self.anchors.get(&anchor_id).cloned() else {
                    return Err(at.error("an alias refers to a node that contains it"));
                };
                self.budget.aliased_bytes += size.bytes;
                self.spend(size.nodes, size.depth, at)?;
                self.attach(Node { content, at }, size);
            }
            _ => {}
        }
        Ok(())
    }

    fn spend(&mut self, nodes: usize, depth: usize, at: Position) -> Result<()> {
        self.budget.nodes += nodes;
        let cause = if self.open.len() + depth > NESTING {
            too_deep()
        } else if self.budget.nodes > YAML_NODES {
            format!("more than the limit of {YAML_NODES} YAML nodes, with aliases expanded")
        } else if self.budget.aliased_bytes > REQUEST_BYTES {
            let limit = REQUEST_BYTES / MIB;
            format!("aliases expand to more than the limit of {limit} MiB")
        } else {
            return Ok(());
        };
        Err(at.error(cause))
    }

    fn close(&mut self, content: fn(Vec<Node>) -> NodeContent) {
        if let Some(mut open) = self.open.pop() {
            open.size.nodes += 1;
            open.size.depth += 1;
            self.add(content(open.children), open.size, open.anchor, open.at);
        }
    }

    fn add(&mut self, content: NodeContent, size: Size, anchor: usize, at: Position) {
        let content = Rc::new(content);
        if anchor != 0 {
            self.anchors.insert(anchor, (Rc::clone(&content), size));
        }
        self.attach(Node { content, at }, size);
    }

    fn attach(&mut self, node: Node, size: Size) {
        match self.open.last_mut() {
            Some(parent) => {
                parent.children.push(node);
                parent.size.nodes += size.nodes;
                parent.size.bytes += size.bytes;
                parent.size.depth = parent.size.depth.max(size.depth);
            }
            None => self.root = Some(node),
        }
    }
}
