//! Applies JSON patches, either once as kubectl does, or in such a way that a second run changes
//! nothing.

use crate::base::error::{failure, refusal};
use crate::manifest::cursor::PathCursor;
use crate::manifest::kinds::{defaults, lists};
use crate::manifest::{Object, merge};
use anyhow::Result;
use json_patch::jsonptr::Pointer;
use json_patch::{AddOperation, PatchErrorKind, PatchOperation};
use serde_json::{Value, json};

pub fn parse(items: Vec<Value>) -> Result<Vec<PatchOperation>> {
    // The parser's own message may quote a secret.
    let operation = |(at, item)| {
        serde_json::from_value(item).map_err(|_| {
            refusal(
                format!("`patch[{at}]` is not an operation of a JSON patch"),
                "give `op`, a `path` that starts with `/`, and a `value` unless it is a `remove`. In a key, write `/` as `~1`",
            )
        })
    };
    items.into_iter().enumerate().map(operation).collect()
}

pub fn check_repeatable(all: &[PatchOperation]) -> Result<()> {
    let is_written = |source: &Pointer| {
        let mut writes = all
            .iter()
            .filter(|each| !matches!(each, PatchOperation::Test(_)));
        writes.any(|each| each.path().starts_with(source) || source.starts_with(each.path()))
    };
    for operation in all {
        let source = match operation {
            PatchOperation::Move(moved) => &moved.from,
            PatchOperation::Copy(copied) if is_written(&copied.from) => &copied.from,
            _ => continue,
        };
        return Err(refusal(
            format!(
                "the patch takes a value from {source} and also changes that place, so it cannot be repeated"
            ),
            format!(
                "`add` the value itself at {}, and `remove` the old field",
                operation.path()
            ),
        ));
    }
    Ok(())
}

pub fn apply(object: &mut Value, all: &[PatchOperation]) -> Result<()> {
    all.iter()
        .try_for_each(|operation| apply_one(object, operation.clone()))
}

fn apply_one(object: &mut Value, operation: PatchOperation) -> Result<()> {
    let path = operation.path().to_buf();
    let operation = match operation {
        // Unlike the standard, Kubernetes replaces a field that is not there.
        PatchOperation::Replace(replaced) if parent(object, &path).is_object() => {
            add(&path, replaced.value)
        }
        PatchOperation::Add(added) => {
            make_parent(object, &path);
            PatchOperation::Add(added)
        }
        other => other,
    };
    json_patch::patch_unsafe(object, &[operation]).map_err(|error| match error.kind {
        PatchErrorKind::TestFailed => failure(format!("the patch's `test` of {path} fails"), "compare it with the object"),
        _ => failure(
            format!("the patch cannot be applied at \"{path}\", since the object lacks a place that it names"),
            "compare the path with the object, and write a `/` in a key as `~1`. A strategic patch makes the parents that it needs",
        ),
    })
}

fn add(path: &Pointer, value: Value) -> PatchOperation {
    PatchOperation::Add(AddOperation {
        path: path.to_buf(),
        value,
    })
}

fn parent<'v>(object: &'v Value, path: &Pointer) -> &'v Value {
    path.parent()
        .and_then(|parent| object.pointer(parent.as_str()))
        .unwrap_or(&Value::Null)
}

/// Creates the missing parent of `path`. The API server drops a list, or a map such as
/// `annotations`, when its last entry is removed.
fn make_parent(object: &mut Value, path: &Pointer) -> Option<()> {
    let (parent, last) = path.split_back()?;
    let (owner, field) = parent.split_back()?;
    let empty = match last.decoded().as_ref() {
        "-" => json!([]),
        _ if defaults::TEXT_MAPS.contains(&field.decoded().as_ref()) => json!({}),
        _ => return None,
    };
    object
        .pointer_mut(owner.as_str())?
        .as_object_mut()?
        .entry(field.decoded())
        .or_insert(empty);
    Some(())
}

pub fn apply_again(object: &Object, all: &[PatchOperation]) -> Result<Object> {
    let mut object = object.clone();
    for group in all.chunk_by(is_flag_with_value) {
        for operation in still_to_do(&object, group)? {
            apply_one(&mut object, operation)?;
        }
    }
    Ok(object)
}

/// Whether the two operations add a flag and its value. Those are added together or not at all,
/// since a flag such as `--set` may already be there with another value.
fn is_flag_with_value(first: &PatchOperation, second: &PatchOperation) -> bool {
    let (PatchOperation::Add(first), PatchOperation::Add(second)) = (first, second) else {
        return false;
    };
    let is_flag = |value: &Value| value.as_str().map(|text| text.starts_with('-'));
    first.path == second.path
        && first.path.as_str().ends_with("/-")
        && (is_flag(&first.value), is_flag(&second.value)) == (Some(true), Some(false))
}

/// Returns what `group` has not done yet. A group is one operation, or the additions of a flag and
/// its value.
fn still_to_do(object: &Object, group: &[PatchOperation]) -> Result<Vec<PatchOperation>> {
    let Some((path, (list, _))) = group
        .first()
        .and_then(|first| Some((first.path(), first.path().split_back()?)))
    else {
        return Ok(group.to_vec());
    };
    let (present, at) = (parent(object, path).as_array(), cursor(object, list));
    if let [PatchOperation::Remove(_)] = group {
        return match present {
            Some(_) => Err(removal_by_index(object, path, &at)),
            None if object.pointer(path.as_str()).is_none() => Ok(Vec::new()),
            None => Ok(group.to_vec()),
        };
    }
    let added = group.iter().map(|operation| match operation {
        PatchOperation::Add(added) => Some(&added.value),
        PatchOperation::Copy(copied) => object.pointer(copied.from.as_str()),
        _ => None,
    });
    let (Some(present), Some(added)) = (present, added.collect::<Option<Vec<_>>>()) else {
        return Ok(group.to_vec());
    };

    let mut in_list = at.clone();
    in_list.push_index(0);
    let is_there = present.windows(added.len()).any(|items| {
        let mut pairs = added.iter().zip(items);
        pairs.all(|(wanted, item)| merge::is_stored_as(object, &in_list, wanted, item))
    });
    if is_there {
        return Ok(Vec::new());
    }
    // An `env` entry or a volume that someone has edited is replaced, and not added a second time.
    let namesake = |item: &Value| {
        lists::patch_key(object, &at)?;
        let index = lists::pair(at.key(0), std::slice::from_ref(item), present).pop()??;
        let path = list.with_trailing_token(index);
        Some(PatchOperation::Replace(json_patch::ReplaceOperation {
            path,
            value: item.clone(),
        }))
    };
    Ok(added
        .first()
        .and_then(|item| namesake(item))
        .map_or_else(|| group.to_vec(), |replaced| vec![replaced]))
}

/// Converts a JSON pointer to a path. That needs the object, to tell an index from a key that is a
/// number.
fn cursor(mut value: &Value, path: &Pointer) -> PathCursor {
    let mut at = PathCursor::default();
    for token in path.tokens() {
        let key = token.decoded();
        match key.parse::<usize>().ok().filter(|_| value.is_array()) {
            Some(index) => {
                at.push_index(index);
                value = &value[index];
            }
            None => {
                at.push_key(&key);
                value = &value[key.as_ref()];
            }
        }
    }
    at
}

fn removal_by_index(object: &Object, path: &Pointer, list: &PathCursor) -> anyhow::Error {
    let field = list.key(0);
    let remedy = match lists::patch_key(object, list) {
        Some([]) => format!(
            "name the item in a strategic patch: \"$deleteFromPrimitiveList/{field}\": [\"ITEM\"]"
        ),
        Some([key, ..]) => format!(
            "name the item in a strategic patch: \"{field}\": [{{\"{key}\": ..., \"$patch\": \"delete\"}}]"
        ),
        None => format!(
            "`replace` the whole list {} with the items that are to stay",
            path.parent().unwrap_or(path)
        ),
    };
    refusal(
        format!("the `remove` of {path} goes by position, so each run would remove another item"),
        remedy,
    )
}
