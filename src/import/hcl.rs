//! Just enough HCL, laid out as `terraform fmt` does. Text stays text.

use unicode_normalization::is_nfc;

/// Comment lines, and the attributes below them. A blank line sets it off from the next.
#[derive(Default)]
pub struct Paragraph {
    comments: Vec<String>,
    attributes: Vec<(&'static str, String)>,
}

impl Paragraph {
    pub fn comment(mut self, line: impl Into<String>) -> Self {
        self.comments.push(line.into());
        self
    }

    pub fn expression(mut self, name: &'static str, expression: String) -> Self {
        self.attributes.push((name, expression));
        self
    }

    pub fn text(self, name: &'static str, text: &str) -> Self {
        self.expression(name, quoted(text))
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
        format!("    {} = {{\n{lines}    }}\n", quoted(name))
    });
    format!("{{\n{}  }}", Vec::from_iter(objects).join("\n"))
}

fn body(paragraphs: &[Paragraph]) -> String {
    let mut body = Vec::from_iter(paragraphs.iter().map(Paragraph::render));
    body.retain(|paragraph| !paragraph.is_empty());
    body.join("\n")
}

fn quoted(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        match character {
            '"' | '\\' => escaped.extend(['\\', character]),
            _ if character.is_control() => escaped.push_str(&code_point(character)),
            _ => escaped.push(character),
        }
    }
    format!("\"{}\"", without_templates(&escaped))
}

/// A list of one heredoc. `yaml` must have all but its plain words in double quotes, as
/// `values::to_yaml` writes it, since some characters are spelt with the escapes of such strings.
pub fn yaml_list(yaml: &str) -> String {
    let lines = yaml.lines().map(|line| {
        // Terraform puts every string into Unicode's composed form, which would change the value.
        let is_kept = is_nfc(line);
        let spell = |c: char| match is_kept || c.is_ascii() {
            true => c.to_string(),
            false => code_point(c),
        };
        let line: String = line.chars().map(spell).collect();
        format!("    {}\n", without_templates(&line))
    });
    format!("[<<-YAML\n{}  YAML\n  ]", lines.collect::<String>())
}

/// HCL's readers disagree about `$$${`, so there the brace is spelt by its number.
fn without_templates(text: &str) -> String {
    text.replace("$${", "$$\\u007b")
        .replace("%%{", "%%\\u007b")
        .replace("${", "$${")
        .replace("%{", "%%{")
}

/// The same escape in HCL and in YAML.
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
        let block = module("1.web", &[Paragraph::default().text("chart", text)]);
        let parsed: serde_json::Value = ::hcl::from_str(&block).unwrap();
        assert!(parsed["module"]["release_1_web"].is_object(), "{block}");
        assert_eq!(quoted(text), r#""a\"b\\c\u000a$${d}%%{e}""#);
    }
}
