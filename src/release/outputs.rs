//! The result from which the modules make their outputs `notes` and `values`. Terraform stores it,
//! so known secrets are hidden in it.

use super::applied;
use super::history::History;
use super::spec::Spec;
use crate::base::secret;
use crate::protocol::Answer;
use crate::values::sensitive;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

/// Adds the result `outputs`. It is in base64 because `terraform show` prints results, and notes
/// can hold a password that the chart generated.
pub fn add(answer: Answer, spec: &Spec, history: &History) -> Answer {
    let Some(latest) = &history.latest else {
        return answer;
    };
    let record = &latest.record;
    let marker = history.marker.as_ref();
    let noted = applied::secret_pointers(marker.and_then(|marker| marker.applied.as_ref()), latest);
    let (declared, wanted) = (spec.secret_pointers(), json!(spec.expected_values));
    // A stored value that the request does not have is hidden too, since it may have been a secret.
    let hidden = sensitive::pointers(&record.values, &|at, leaf| {
        declared.contains(at)
            || noted.is_some_and(|noted| noted.contains(at))
            || wanted.pointer(at) != Some(leaf)
    });
    let mut values = Value::Object(record.values.clone());
    for place in &hidden {
        if let Some(leaf) = values.pointer_mut(place) {
            secret::register_leaves(leaf);
            *leaf = secret::HIDDEN.into();
        }
    }
    // Fragments are hidden only for secrets that must stay out of the state. The others are in the
    // state anyway, and hiding their fragments would also hide ordinary words.
    let notes = match spec.has_late_values {
        true => secret::hide_fragments(&record.notes),
        false => secret::hide(&record.notes),
    };
    let outputs = json!({"notes": notes, "values": values.to_string()});
    answer.with("outputs", BASE64_STANDARD.encode(outputs.to_string()))
}
