//! Writes the little HCL that `import` needs, laid out as `terraform fmt` does. No text is ever read as a template.

use crate::base::text::one_line;
use unicode_normalization::is_nfc;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Modern,
    /// What Terraform 0.11 and 0.12 both read in the same way.
    Legacy,
}

/// Comment lines, and the attributes below them. A blank line sets it off from the next.
pub struct Paragraph {
    syntax: Syntax,
    comments: Vec<String>,
    attributes: Vec<(&'static str, String)>,
}

impl Paragraph {
    pub fn new(syntax: Syntax) -> Self {
        Self {
            syntax,
            comments: Vec::new(),
            attributes: Vec::new(),
        }
    }

    pub fn comment(mut self, line: impl Into<String>) -> Self {
        self.comments.push(line.into());
        self
    }

    pub fn expression(mut self, name: &'static str, expression: String) -> Self {
        self.attributes.push((name, expression));
        self
    }

    pub fn text(self, name: &'static str, text: &str) -> Self {
        let quoted = quoted(text, self.syntax);
        self.expression(name, quoted)
    }

    pub fn text_if(self, name: &'static str, text: Option<&str>) -> Self {
        text.into_iter()
            .fold(self, |all, text| all.text(name, text))
    }

    fn render(&self) -> String {
        let names = self.attributes.iter().map(|(name, _)| name.len());
        let width = names.max().unwrap_or(0);
        let comments = self.comments.iter().map(|line| format!("  # {line}\n"));
        let attributes = self.attributes.iter();
        let attributes = attributes.map(|(name, value)| format!("  {name:width$} = {value}\n"));
        comments.chain(attributes).collect()
    }
}

pub fn label(name: &str) -> String {
    let mut label = name.replace('.', "_");
    if !label.starts_with(|first: char| first.is_ascii_alphabetic()) {
        label.insert_str(0, "release_");
    }
    label
}

pub fn module(name: &str, paragraphs: &[Paragraph]) -> String {
    format!("module \"{}\" {{\n{}}}\n", label(name), body(paragraphs))
}

/// An attribute's value: a map from each name to an object.
pub fn objects<'a>(all: impl Iterator<Item = (&'a str, Vec<Paragraph>)>) -> String {
    let indent = |line: &str| match line {
        "" => "\n".to_owned(),
        _ => format!("    {line}\n"),
    };
    let objects = all.map(|(name, paragraphs)| {
        let lines = String::from_iter(body(&paragraphs).lines().map(indent));
        format!("    {} = {{\n{lines}    }}\n", quoted(name, Syntax::Modern))
    });
    format!("{{\n{}  }}", Vec::from_iter(objects).join("\n"))
}

fn body(paragraphs: &[Paragraph]) -> String {
    let mut body = Vec::from_iter(paragraphs.iter().map(Paragraph::render));
    body.retain(|paragraph| !paragraph.is_empty());
    body.join("\n")
}

fn quoted(text: &str, syntax: Syntax) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        match character {
            '"' | '\\' => escaped.extend(['\\', character]),
            _ if character.is_control() => escaped.push_str(&code_point(character)),
            _ => escaped.push(character),
        }
    }
    format!("\"{}\"", without_templates(&escaped, syntax))
}

/// A list of one heredoc. `yaml` must have all but its plain words in double quotes, as
/// `values::to_yaml` writes it, since some characters are spelt with the escapes of such strings.
pub fn yaml_list(yaml: &str, syntax: Syntax) -> String {
    let lines = yaml.lines().map(|line| {
        // Terraform puts every string into Unicode's composed form, which would change the value.
        let is_kept = is_nfc(line);
        let spell = |c: char| match is_kept || c.is_ascii() {
            true => c.to_string(),
            false => code_point(c),
        };
        let line: String = line.chars().map(spell).collect();
        format!("    {}\n", without_templates(&line, syntax))
    });
    // Terraform 0.11 ends a heredoc at any line that ends with its marker.
    let mut marker = "YAML".to_owned();
    while yaml.lines().any(|line| line.ends_with(&marker)) {
        marker.push('_');
    }
    format!("[<<-{marker}\n{}  {marker}\n  ]", lines.collect::<String>())
}

fn without_templates(text: &str, syntax: Syntax) -> String {
    match syntax {
        // HCL's parsers disagree about `$$${`, so there the brace is spelt by its number.
        Syntax::Modern => text
            .replace("$${", "$$\\u007b")
            .replace("%%{", "%%\\u007b")
            .replace("${", "$${")
            .replace("%{", "%%{"),
        // Terraform 0.11 reads every `$$` as `$`, and does not know `%%{`.
        Syntax::Legacy => text.replace('$', r#"${"$"}"#).replace("%{", r#"${"%"}{"#),
    }
}

/// One word of a shell command in a comment.
pub fn shell_word(text: &str) -> String {
    format!("'{}'", one_line(text).replace('\'', r"'\''"))
}

/// An escape that HCL and YAML both understand.
fn code_point(character: char) -> String {
    match u32::from(character) {
        short @ ..=0xFFFF => format!("\\u{short:04x}"),
        long => format!("\\U{long:08x}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_gives_a_label_and_any_text_a_plain_string() {
        let text = "a\"b\\c\n${d}%{e}";
        let block = module(
            "1.web",
            &[Paragraph::new(Syntax::Modern).text("chart", text)],
        );
        let parsed: serde_json::Value = ::hcl::from_str(&block).unwrap();
        assert!(parsed["module"]["release_1_web"].is_object(), "{block}");
        assert_eq!(quoted(text, Syntax::Modern), r#""a\"b\\c\u000a$${d}%%{e}""#);
    }
}
