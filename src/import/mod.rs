//! `tillerman import`: module blocks for releases that exist. It only reads, and needs no Helm.

mod block;
mod declarers;
mod find;
mod hcl;

mod provider;
mod request;

pub use hcl::Syntax;
pub use request::ImportRequest;

use crate::base::{limits, progress, text};
use crate::kube::Cluster;
use crate::ownership::stack_lists::StoredStack;
use crate::protocol::{check_name, check_namespace, defaults, state};
use anyhow::Result;

/// The blocks, as `terraform fmt` would write them.
pub fn run(request: &ImportRequest) -> Result<String> {
    if let Some(name) = &request.name {
        check_name("the release", name, limits::RELEASE_NAME)?;
    }
    if let Some(name) = &request.stack {
        check_name("--stack", name, 63)?;
    }
    for (flag, namespace) in [
        ("--namespace", &request.namespace),
        ("--tiller-namespace", &request.tiller_namespace),
    ] {
        if let Some(namespace) = namespace {
            check_namespace(flag, namespace)?;
        }
    }
    let state = state::resources(request.state.as_slice())?;
    let cluster = Cluster::connect(&request.common)?;
    let mut found = match &request.name {
        Some(name) => vec![find::one(&cluster, request, name)?],
        None => {
            let mut all = find::all(&cluster, request)?;
            let home = request.namespace.as_deref().unwrap_or(defaults::NAMESPACE);
            let mut stacks = match state.is_empty() {
                true => Vec::new(),
                false => StoredStack::all(&cluster, home)?,
            };
            // A stack of the same name is printed whole, since the new block will replace its block and would uninstall
            // any member that it left out.
            stacks.retain(|stack| Some(&stack.name) != request.stack.as_ref());
            let moved = all.extract_if(.., |found| {
                declarers::is_in_state(&found.record, &state, &stacks)
            });
            let moved = text::some_of(Vec::from_iter(moved.map(|found| found.record.name)), 20);
            if !moved.is_empty() {
                progress::say(format!(
                    "note: left out, since the state has a module for it: {moved}"
                ));
            }
            all
        }
    };
    declarers::note_others(&cluster, &mut found, &state)?;
    for release in found.iter().filter(|it| !it.other_declarers.is_empty()) {
        let (namespace, name) = (&release.record.namespace, &release.record.name);
        let others = text::one_line(&text::some_of(&release.other_declarers, 3));
        progress::say(format!(
            "note: {namespace}/{name} is already declared by {others}"
        ));
    }
    let releases = block::prepare(&found, &state);
    let mut blocks = match &request.stack {
        Some(name) => vec![block::stack(name, &releases, request)?],
        None => Vec::from_iter(releases.iter().map(|it| block::module(it, request))),
    };
    let resources = releases.iter().filter_map(|release| release.resource);
    if request.state.is_some() {
        blocks.extend(provider::forget(&Vec::from_iter(resources), &state));
    } else if request.name.is_none() {
        let labels = releases.iter().map(|release| release.label.as_str());
        blocks.push(provider::forget_by_guess(labels, request.syntax));
    }
    Ok(blocks.join("\n"))
}
