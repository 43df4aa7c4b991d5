//! Temporarily changes which objects a stored manifest lists.
//!
//! Helm decides what to patch and delete from one revision's manifest, which can be wrong after a
//! failure. So that manifest is adjusted for one run of Helm. The adjusted text still contains the
//! original, so that a later run can restore it if this one is killed.

use super::Document;
use super::document::sections;
use crate::values::to_yaml;
use anyhow::Result;
use std::collections::HashMap;

const LEFT_OUT: &str = "#tillerman- ";
const ADDED: &str = "\n# Added by tillerman\n";
const ADJUSTED: &str = "# Adjusted by tillerman to list the live objects";

pub fn is_adjusted(manifest: &str) -> bool {
    manifest.trim_end().ends_with(ADJUSTED)
}

/// Adjusts `manifest` to list exactly the `wanted` objects. Returns `None` if it already does.
pub fn listing(manifest: &str, wanted: &[&Document]) -> Result<Option<String>> {
    let mut unlisted: HashMap<_, _> = wanted.iter().map(|each| (&each.object, *each)).collect();
    let mut text = String::new();
    for section in sections(manifest)? {
        if section
            .objects
            .iter()
            .all(|object| unlisted.contains_key(object))
        {
            section
                .objects
                .iter()
                .for_each(|object| _ = unlisted.remove(object));
            text.push_str(section.text);
        } else {
            text.extend(
                section
                    .text
                    .split_inclusive('\n')
                    .flat_map(|line| [LEFT_OUT, line]),
            );
        }
    }
    if unlisted.is_empty() && !text.contains(LEFT_OUT) {
        return Ok(None);
    }
    text.push_str(ADDED);
    for document in wanted
        .iter()
        .filter_map(|each| unlisted.remove(&each.object))
    {
        text.push_str("---\n");
        text.extend(
            document
                .source
                .iter()
                .flat_map(|path| ["# Source: ", path, "\n"]),
        );
        text.extend([to_yaml(&document.object).trim_end(), "\n"]);
    }
    Ok(Some(text + ADJUSTED + "\n"))
}

/// Recovers the original from an adjusted manifest. Returns `None` for any other manifest.
pub fn original(manifest: &str) -> Option<String> {
    let (text, _added) = is_adjusted(manifest)
        .then_some(manifest)?
        .rsplit_once(ADDED)?;
    let lines = text.split_inclusive('\n');
    Some(
        lines
            .map(|line| line.strip_prefix(LEFT_OUT).unwrap_or(line))
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::parse;

    #[test]
    fn any_adjustment_lists_what_is_wanted_and_gives_the_original_back() {
        let map = |name| {
            format!("---\n# Source: {name}.yaml\nkind: ConfigMap\nname: {name}\ndata: |\n  text\n")
        };
        let manifest =
            map("a") + &map("b") + "---\n# nothing\n---\nkind: List\nitems: [{name: c}, {name: d}]";
        let all = parse(&(map("e") + &manifest)).unwrap();
        for choice in 0..32 {
            let chosen = all
                .iter()
                .enumerate()
                .filter(|(at, _)| choice >> at & 1 == 1);
            let wanted = Vec::from_iter(chosen.map(|(_, document)| document));
            let Some(adjusted) = listing(&manifest, &wanted).unwrap() else {
                assert_eq!(choice, 30);
                continue;
            };
            let listed = parse(&adjusted).unwrap();
            assert_eq!(listed.len(), wanted.len(), "{adjusted}");
            assert!(
                wanted
                    .iter()
                    .all(|one| listed.iter().any(|other| other.object == one.object))
            );
            assert_eq!(original(&adjusted).unwrap(), manifest);
        }
        assert_eq!(original(&manifest), None);
    }
}
