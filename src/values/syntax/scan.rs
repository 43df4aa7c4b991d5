//! Reads a YAML text as a stream, for one that is too large to hold as a tree.

use granit_parser::{Event, Parser, ScalarStyle};

use crate::values::set_syntax::PathStep;

enum Parent {
    List { next: usize },
    Map { at_key: bool },
}

/// Calls `visit` with the path and the text of each scalar in the first document, except nulls.
/// Returns `None` if the text is not valid, or has an alias or a key that is not a scalar.
pub fn each_scalar(text: &str, mut visit: impl FnMut(&[PathStep], &str)) -> Option<()> {
    let (mut open, mut path) = (Vec::new(), Vec::new());
    for event in Parser::new_from_str(text) {
        let (event, _) = event.ok()?;
        match (&event, open.last_mut()) {
            (Event::DocumentEnd { .. }, _) => break,
            (Event::Alias { .. }, _) => return None,
            (Event::SequenceEnd { .. } | Event::MappingEnd { .. }, _) => {
                open.pop();
                path.pop();
                continue;
            }
            _ if !event.is_node() => continue,
            (_, Some(Parent::Map { at_key })) if *at_key => {
                *at_key = false;
                path.push(PathStep::Key(event.scalar()?.0.to_owned()));
                continue;
            }
            (_, Some(Parent::Map { at_key })) => *at_key = true,
            (_, Some(Parent::List { next })) => {
                path.push(PathStep::Index(*next));
                *next += 1;
            }
            (_, None) => {}
        }
        match event.scalar() {
            Some((value, style)) => {
                if !matches!(
                    (value, style),
                    ("" | "~" | "null", ScalarStyle::Plain { .. })
                ) {
                    visit(&path, value);
                }
                path.pop();
            }
            None if matches!(event, Event::MappingStart { .. }) => {
                open.push(Parent::Map { at_key: true });
            }
            None => open.push(Parent::List { next: 0 }),
        }
    }
    Some(())
}
