//! Helm accepts some YAML that our parser refuses or reads differently. Each such spelling is
//! rewritten into an equivalent one here, and the text is parsed again.

use std::ops::Range;

use granit_parser::{ErrorKind, ScalarStyle, ScanError, Span};
use serde_json::Value;

const FLOW_ENDS: [char; 3] = [',', ']', '}'];
const BLANKS: [char; 2] = [' ', '\t'];
/// YAML 1.1 treats these as line breaks, and keeps them unchanged in a value.
const SEPARATORS: [char; 2] = ['\u{2028}', '\u{2029}'];

pub struct Respelling {
    range: Range<usize>,
    text: String,
}

impl Respelling {
    fn new(start: usize, length: usize, text: impl Into<String>) -> Option<Self> {
        let (range, text) = (start..start + length, text.into());
        Some(Self { range, text })
    }

    pub fn apply(self, text: &str) -> Option<String> {
        let (before, after) = (text.get(..self.range.start)?, text.get(self.range.end..)?);
        Some([before, &self.text, after].concat())
    }
}

/// Returns the respelling for a parse error, if Helm would have accepted the text.
pub fn after_error(text: &str, error: &ScanError) -> Option<Respelling> {
    let at = error.marker().byte_offset()?;
    let (before, rest) = text.split_at_checked(at)?;
    match (error.kind(), rest.chars().next()?) {
        // A comment follows a quote without a space, as in `"x"#comment`.
        (ErrorKind::CommentNotSeparated, '#') => Respelling::new(at, 0, " "),
        // A block scalar's indicator is on its own line, and is indented no further than its key.
        (ErrorKind::SimpleKeyExpected, '|' | '>') => Respelling::new(at, 0, " "),
        // A lone dash is an item of a flow list, as in `[-]`.
        (ErrorKind::PlainScalarStartsWithDashFlowIndicator, '-') => Respelling::new(at, 1, "'-'"),
        (ErrorKind::UnknownQuotedScalarEscape, '"') => escaped_apostrophe(at, rest),
        (ErrorKind::TabInBlockIndentation, _) => tabs_in_flow(text, before.rfind('\n')? + 1),
        // An alias is used as a key, as in `*alias: value`.
        (ErrorKind::SimpleKeyExpected | ErrorKind::UnknownAnchor, '*') => {
            let is_name = |c: char| c.is_ascii_alphanumeric() || "*-_".contains(c);
            let after = rest.trim_start_matches(is_name);
            Respelling::new(text.len() - after.len(), 0, " ").filter(|_| after.starts_with(':'))
        }
        _ => None,
    }
}

/// Drops the backslash in `"it\'s"`.
fn escaped_apostrophe(at: usize, quoted: &str) -> Option<Respelling> {
    let mut characters = quoted.char_indices().skip(1);
    loop {
        match characters.next()? {
            (_, '"') => return None,
            (index, '\\') if characters.next()?.1 == '\'' => {
                return Respelling::new(at + index, 1, "");
            }
            _ => {}
        }
    }
}

/// Replaces the tabs that indent JSON with spaces, from the line at `start` on.
fn tabs_in_flow(text: &str, start: usize) -> Option<Respelling> {
    let (above, below) = text.split_at_checked(start)?;
    let in_flow =
        above.trim_end().ends_with(['{', '[', ',']) || below.trim_start().starts_with(FLOW_ENDS);
    let with_spaces = |line: &str| {
        let content = line.trim_start_matches(BLANKS);
        let indentation = line.strip_suffix(content).filter(|i| i.contains('\t'))?;
        Some(" ".repeat(indentation.len()) + content)
    };
    let lines: String = below.split_inclusive('\n').map_while(with_spaces).collect();
    Respelling::new(start, lines.len(), lines).filter(|r| in_flow && !r.text.is_empty())
}

/// In `[a:]` and `{a:, b}`, Helm takes the colon for part of the word.
pub fn after_plain_scalar(text: &str, span: &Span, value: &str) -> Option<Respelling> {
    let range = span.byte_range().filter(|range| !range.is_empty())?;
    let after = text.get(range.end..)?.strip_prefix(':')?;
    if !after.starts_with(FLOW_ENDS) || text.get(range.clone())? != value {
        return None;
    }
    let quoted = Value::from(format!("{value}:")).to_string();
    Respelling::new(range.start, range.len() + 1, quoted)
}

/// Drops the indentation after a line or paragraph separator. Helm 2 stores values that way.
pub fn unindent(text: &str, span: &Span, style: ScalarStyle, value: String) -> String {
    let source = || text.get(span.byte_range()?);
    if value.is_ascii() || !source().is_some_and(|source| source.contains(SEPARATORS)) {
        return value;
    }
    let is_block = matches!(
        style,
        ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. }
    );
    let margin = " ".repeat(span.start.col());
    let mut unindented = String::new();
    for (index, piece) in value.split_inclusive(SEPARATORS).enumerate() {
        let (mut line, separator) = piece.split_at(piece.find(SEPARATORS).unwrap_or(piece.len()));
        match (is_block, index) {
            (_, 0) => {}
            (true, _) => line = line.strip_prefix(&margin).unwrap_or(line),
            (false, _) => line = line.trim_start_matches(BLANKS),
        }
        if !is_block && !separator.is_empty() {
            line = line.trim_end_matches(BLANKS);
        }
        unindented.extend([line, separator]);
    }
    unindented
}
