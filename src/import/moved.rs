//! The releases that a workspace already manages with tillerman.

use crate::helm::records::Record;
use crate::helm::records::members::StoredStack;
use crate::protocol::state::StateResource;

/// Whether an instance of modules/release has it, or one of `stacks` that is in the state.
pub fn has_moved(record: &Record, state: &[StateResource], stacks: &[StoredStack]) -> bool {
    let (namespace, name) = (&record.namespace, &record.name);
    let address = format!(".module.release.terraform_data.owner[\"{namespace}/{name}\"]");
    let lists = stacks.iter().flat_map(|stack| &stack.lists);
    let lists = lists.filter(|list| list.members.iter().any(|member| member.is(namespace, name)));
    let owners = Vec::from_iter(lists.filter_map(|list| list.owner.as_deref()));
    state.iter().any(|resource| {
        resource.address.ends_with(&address)
            || resource.text("id").is_some_and(|id| owners.contains(&id))
    })
}
