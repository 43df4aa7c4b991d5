//! The `helm_release` resources that managed the releases so far, and how Terraform forgets them. Pure.

use crate::helm::records::Record;
use crate::protocol::defaults;
use crate::protocol::state::StateResource;
use std::collections::BTreeSet;

const TYPE: &str = "helm_release";

pub fn resource_of<'a>(record: &Record, state: &'a [StateResource]) -> Option<&'a StateResource> {
    state.iter().find(|resource| {
        resource.r#type == TYPE
            && resource.text("name") == Some(&record.name)
            && resource.text("namespace").unwrap_or(defaults::NAMESPACE) == record.namespace
    })
}

/// One block forgets every instance of a resource, so it says which of them got no module.
pub fn removed(imported: &[&StateResource], state: &[StateResource]) -> Vec<String> {
    let addresses = BTreeSet::from_iter(imported.iter().map(|it| it.address.as_str()));
    let blocks = BTreeSet::from_iter(addresses.iter().map(|it| without_keys(it)));
    let left_out = state
        .iter()
        .filter(|it| it.r#type == TYPE && !addresses.contains(&*it.address));
    let left_out = BTreeSet::from_iter(left_out.map(|it| without_keys(&it.address)));
    let with_comment = |address: &String| match left_out.contains(address) {
        true => format!(
            "# This also forgets instances that have no block here. Import those too.\n{}",
            block(address)
        ),
        false => block(address),
    };
    blocks.iter().map(with_comment).collect()
}

pub fn guessed_removed<'a>(labels: impl Iterator<Item = &'a str>) -> String {
    let blocks = Vec::from_iter(labels.map(|label| block(&format!("{TYPE}.{label}"))));
    format!(
        "# These make Terraform 1.7 or later forget a helm_release without uninstalling it. The addresses are guesses:\n\
         # correct them, or import again with --state. Apply only a plan that destroys no helm_release.\n{}",
        blocks.join("\n")
    )
}

fn block(address: &str) -> String {
    format!("removed {{\n  from = {address}\n\n  lifecycle {{\n    destroy = false\n  }}\n}}\n")
}

/// `module.a["x"].helm_release.b[0]` without its keys, which a `removed` block may not have.
fn without_keys(address: &str) -> String {
    let (mut plain, mut in_key, mut in_text) = (String::new(), false, false);
    let mut characters = address.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => drop(characters.next()),
            '"' => in_text = !in_text,
            '[' | ']' if !in_text => in_key = character == '[',
            _ if !in_key && (character.is_alphanumeric() || "._-".contains(character)) => {
                plain.push(character)
            }
            _ => {}
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instances_share_one_block_that_owns_up_to_those_left_out() {
        let state = [
            r#"module.a["x\"].y"].helm_release.b[0]"#,
            r#"module.a["z"].helm_release.b[1]"#,
        ]
        .map(|address| StateResource {
            address: address.into(),
            r#type: TYPE.into(),
            ..StateResource::default()
        });
        assert_eq!(
            removed(&[&state[0], &state[1]], &state),
            [block("module.a.helm_release.b")]
        );
        assert!(removed(&[&state[0]], &state)[0].starts_with("# This also forgets"));
    }
}
