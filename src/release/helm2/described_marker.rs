//! Stores the marker of a user who may reach Tiller but may not write beside its records. Such a
//! user can store only a revision's description, so the marker is appended to that.

use crate::ownership::marker::Marker;
use crate::ownership::versioned;
use crate::release::history::History;
use anyhow::Result;
use serde::{Deserialize, Serialize};

const START: &str = " tillerman:{";
const FORMAT: u64 = 1;

#[derive(Serialize, Deserialize)]
struct DescribedMarker {
    /// This is the resource version of the marker's own object when this was written. If that
    /// object has been written since, it wins.
    over: Option<String>,
    marker: Marker,
}

pub fn describe(text: &str, marker: &Marker, history: &History) -> Result<String> {
    let marker = Marker {
        lease: None,
        reached: None,
        announced: None,
        ..marker.clone()
    };
    let over = object_version(history);
    let note = versioned::encode(&DescribedMarker { over, marker }, FORMAT)?;
    Ok(format!("{text} tillerman:{note}"))
}

/// Returns the marker from the newest description that has one. `descriptions` are newest first.
pub fn find<'a>(
    descriptions: impl Iterator<Item = &'a str>,
    history: &History,
) -> Result<Option<Marker>> {
    let mut of_this_life = descriptions.take_while(|text| !text.starts_with("Deletion "));
    let Some(note) = of_this_life.find_map(|text| text.get(text.find(START)? + START.len() - 1..))
    else {
        return Ok(None);
    };
    let note: DescribedMarker =
        versioned::decode(note.as_bytes(), FORMAT, "the marker in its description")?;
    let version = object_version(history);
    Ok((version.is_none() || version == note.over).then_some(note.marker))
}

/// Whether the marker differs from the stored one in anything that is worth a new revision.
pub fn needs_new_revision(marker: &Marker, stored: Option<&Marker>) -> bool {
    let gist = |it: &Marker| {
        (
            it.all_declarers(),
            it.change.clone(),
            it.deletion_protection,
        )
    };
    gist(marker) != gist(stored.unwrap_or(&Marker::default()))
}

fn object_version(history: &History) -> Option<String> {
    let stored = history.marker_location.stored.as_ref();
    stored.map(|stored| {
        stored
            .object
            .resource_version()
            .unwrap_or_default()
            .to_owned()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helm::records::Driver;
    use crate::ownership::marker::StoredMarker;
    use serde_json::json;

    fn owner_in(descriptions: &[&str], history: &History) -> Option<String> {
        find(descriptions.iter().copied(), history).unwrap()?.owner
    }

    #[test]
    fn the_first_format_opens() {
        let description = include_str!("../../../tests/data/formats/described-marker-1.txt");
        assert_eq!(owner_in(&[description], &History::default()).unwrap(), "42");
    }

    #[test]
    fn it_lasts_until_a_deletion_or_a_write_of_the_markers_own_object() {
        let marker = Marker {
            owner: Some("me".into()),
            ..Marker::default()
        };
        let beside = |version: &str| {
            let mut history = History::default();
            history.marker_location.stored = Some(StoredMarker {
                marker: Marker::default(),
                driver: Driver::ConfigMap,
                object: json!({"metadata": {"resourceVersion": version}}).into(),
            });
            history
        };
        let (history, text) = (
            &beside("1"),
            &describe("Mine", &marker, &beside("1")).unwrap(),
        );
        assert_eq!(owner_in(&["By hand", text], history).unwrap(), "me");
        assert_eq!(owner_in(&["Deletion complete", text], history), None);
        assert_eq!(owner_in(&[text], &beside("2")), None);
    }
}
