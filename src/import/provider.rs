//! The `helm_release` resources that managed the releases so far, and how Terraform forgets them. Pure.

use super::hcl::{Syntax, shell_word};
use crate::helm::records::Record;
use crate::protocol::defaults;
use crate::protocol::state::{StateResource, without_keys};
use std::collections::BTreeSet;

const TYPE: &str = "helm_release";

pub fn resource_of<'a>(record: &Record, state: &'a [StateResource]) -> Option<&'a StateResource> {
    state.iter().find(|resource| {
        resource.r#type == TYPE
            && resource.text("name") == Some(&record.name)
            && resource.text("namespace").unwrap_or(defaults::NAMESPACE) == record.namespace
    })
}

/// How a version of Terraform or OpenTofu is told to forget a resource without destroying it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Forgetting {
    RemovedBlock,
    /// OpenTofu 1.7 to 1.9 refuse `lifecycle` in a `removed` block, which never destroys there.
    RemovedBlockWithoutLifecycle,
    /// Earlier versions have no `removed` block.
    StateCommand {
        program: &'static str,
    },
}

impl Forgetting {
    /// Chooses by the program that wrote the state.
    fn of(resource: &StateResource) -> Self {
        let is_opentofu = resource.provider_name.starts_with("registry.opentofu.org/");
        let Ok(version) = semver::Version::parse(&resource.terraform_version) else {
            return Self::RemovedBlock;
        };
        match ((version.major, version.minor), is_opentofu) {
            ((0, _) | (1, ..7), true) => Self::StateCommand { program: "tofu" },
            ((0, _) | (1, ..7), false) => Self::StateCommand {
                program: "terraform",
            },
            ((1, 7..10), true) => Self::RemovedBlockWithoutLifecycle,
            _ => Self::RemovedBlock,
        }
    }

    fn text(self, address: &str) -> String {
        match self {
            Self::RemovedBlock => format!(
                "removed {{\n  from = {address}\n\n  lifecycle {{\n    destroy = false\n  }}\n}}\n"
            ),
            Self::RemovedBlockWithoutLifecycle => format!(
                "# This form is only for OpenTofu. With Terraform, it would uninstall the release.\nremoved {{\n  from = {address}\n}}\n"
            ),
            Self::StateCommand { program } => format!(
                "# Run this before you delete the old block, or its release is uninstalled:\n#   {program} state rm {address}\n"
            ),
        }
    }
}

/// The blocks that forget the `imported` resources. One block forgets every instance of a resource,
/// so a comment says if some of them got no module.
pub fn forget(imported: &[&StateResource], state: &[StateResource]) -> Vec<String> {
    let addresses = BTreeSet::from_iter(imported.iter().map(|it| it.address.as_str()));
    let left_out = state
        .iter()
        .filter(|it| it.r#type == TYPE && !addresses.contains(&*it.address));
    let left_out = BTreeSet::from_iter(left_out.map(|it| without_keys(&it.address)));
    let text = |resource: &&StateResource| {
        let (address, how) = (without_keys(&resource.address), Forgetting::of(resource));
        match how {
            Forgetting::StateCommand { .. } => how.text(&shell_word(&resource.address)),
            _ if left_out.contains(&address) => format!(
                "# This also forgets instances that have no block here. Import those too.\n{}",
                how.text(&address)
            ),
            _ => how.text(&address),
        }
    };
    Vec::from_iter(BTreeSet::from_iter(imported.iter().map(text)))
}

/// Without a state, each resource is taken to be called as its release is.
pub fn forget_by_guess<'a>(labels: impl Iterator<Item = &'a str>, syntax: Syntax) -> String {
    let (how, advice) = match syntax {
        Syntax::Modern => (
            Forgetting::RemovedBlock,
            "# These make Terraform 1.7 or later forget a helm_release without uninstalling it. The addresses are guesses:\n\
             # correct them, or import again with --state. Apply only a plan that destroys no helm_release.\n\
             # OpenTofu before 1.10 refuses this form, so there give --state.\n",
        ),
        Syntax::Legacy => (
            Forgetting::StateCommand {
                program: "terraform",
            },
            "# The addresses below are guesses. `terraform state list` has the real ones, also those of helmcmd_release.\n",
        ),
    };
    let blocks = Vec::from_iter(labels.map(|label| how.text(&format!("{TYPE}.{label}"))));
    format!("{advice}{}", blocks.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_version_gets_a_form_that_it_takes_and_that_destroys_nothing() {
        let text = |registry: &str, version: &str| {
            let resource = StateResource {
                address: r#"helm_release.web["a"]"#.into(),
                provider_name: format!("registry.{registry}/hashicorp/helm"),
                terraform_version: version.into(),
                ..StateResource::default()
            };
            forget(&[&resource], &[]).concat()
        };
        for version in ["1.7.0", "1.9.8", "1.15.5", ""] {
            assert!(text("terraform.io", version).contains("destroy = false"));
        }
        assert!(text("opentofu.org", "1.10.0").contains("destroy = false"));
        assert!(
            text("opentofu.org", "1.9.1").ends_with("removed {\n  from = helm_release.web\n}\n")
        );
        assert!(
            text("opentofu.org", "1.6.2").ends_with("tofu state rm 'helm_release.web[\"a\"]'\n")
        );
        assert!(text("terraform.io", "1.5.7").contains("#   terraform state rm"));
    }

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
            forget(&[&state[0], &state[1]], &state),
            [Forgetting::RemovedBlock.text("module.a.helm_release.b")]
        );
        assert!(forget(&[&state[0]], &state)[0].starts_with("# This also forgets"));
    }
}
