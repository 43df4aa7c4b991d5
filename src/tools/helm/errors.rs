//! Helm's own words, without its chatter and without the objects that it quotes.

use crate::base::secret;
use crate::tools::process::Output;

/// Terraform repeats only the last 8 KiB of a failed command's output.
const LONGEST: usize = 3000;
const OMITTED: &str = "(object left out)";
const UNKNOWN_ANCHOR: &str = "yaml: unknown anchor";

/// What a failed Helm said. Never empty.
pub fn words(output: &Output) -> String {
    let lines = output
        .stderr
        .lines()
        .map(str::trim_end)
        .filter(|line| !is_chatter(line));
    let text = lines.collect::<Vec<_>>().join("\n");
    // Warnings come first, and are not why it failed.
    let from_error = text
        .find("Error: ")
        .and_then(|at| text.get(at + "Error: ".len()..));
    match clean(from_error.unwrap_or(&text)) {
        nothing if nothing.is_empty() && output.killed => "Helm was killed".to_owned(),
        nothing if nothing.is_empty() => "Helm failed and printed no error".to_owned(),
        words => words,
    }
}

/// What to do about an error that is known by its words.
pub fn remedy(words: &str, through_tiller: bool) -> Option<&'static str> {
    const OF_TILLER: &[(&[&str], &str)] = &[
        (
            &["incompatible versions"],
            "Tiller refuses a newer client; upgrade Tiller (its `version`), or point `helm` at an older client",
        ),
        (
            &["could not find tiller"],
            "check `tiller_namespace`; `tillerman tiller apply` installs Tiller",
        ),
        (
            &["could not find a ready tiller"],
            "`tillerman tiller apply` mends Tiller or says why it cannot",
        ),
        (
            &["transport is closing"],
            "Tiller went away; if it left a pending revision, an apply recovers that after `stale_after`",
        ),
        (
            &["is in progress", "still in use"],
            "another Helm is at work on this release; apply again when it has finished",
        ),
        (
            &["has no deployed releases", "a release named"],
            "Tiller's records are not the ones that were read; check `tiller_namespace` and Tiller's `storage`",
        ),
        (
            &["no matches for kind"],
            "the cluster does not serve this API; use a chart for this version of Kubernetes, or install the CRD first",
        ),
        (
            &[
                "Unauthorized",
                "asked for the client to provide credentials",
            ],
            "Tiller's token is dead, as after its account was deleted; `tillerman tiller apply` restores it",
        ),
        (
            &["User \"system:serviceaccount:"],
            "Tiller's account lacks this right; see `rbac` and `namespaces` of `tillerman tiller`",
        ),
        (
            &["already exists"],
            "that object is not this release's, and was left alone; remove or rename it",
        ),
    ];
    const OF_ANY: [(&[&str], &str); 4] = [
        (
            &["invalid ownership metadata"],
            "that object is not this release's, and was left alone; `take_ownership` adopts it",
        ),
        (
            &["field is immutable", "updates to statefulset spec"],
            "Kubernetes cannot change this field; keep its value, or delete the object yourself and apply again",
        ),
        (
            &["ensure CRDs are installed first"],
            "install the CRD first; `needs` in a stack and `depends_on` in Terraform give the order",
        ),
        (
            &["timed out waiting", "context deadline exceeded"],
            "mend what is not ready, or raise `timeout`; the next apply goes on from here",
        ),
    ];
    let mut known = OF_TILLER.iter().filter(|_| through_tiller).chain(&OF_ANY);
    known.find_map(|(signs, remedy)| {
        signs
            .iter()
            .any(|sign| words.contains(sign))
            .then_some(*remedy)
    })
}

/// Helm 2 fails so when a CRD of a crd-install hook has outlived an earlier install.
pub fn is_existing_crd(words: &str) -> bool {
    words.contains("customresourcedefinitions") && words.contains("already exists")
}

/// Tiller takes a template that renders only comments for an object that it failed to delete.
pub fn deleted_all_there_was(words: &str) -> bool {
    words.split_once(" error(s): ").is_some_and(|(_, errors)| {
        errors
            .split("; ")
            .all(|error| error.ends_with("not found, skipping delete"))
    })
}

/// Whether Tiller itself ended the operation, rather than the connection or another operation.
pub fn tiller_gave_up(words: &str) -> bool {
    let others = [
        "in progress",
        "transport",
        "deadline",
        "Unavailable",
        "EOF",
        "canceled",
        "re-use",
        "killed",
        "release: already exists",
    ];
    !others.iter().any(|sign| words.contains(sign))
}

/// The warnings of a Helm that succeeded.
pub fn warnings(output: &Output) -> Vec<String> {
    let mut found: Vec<String> = output
        .stderr
        .lines()
        .filter(|line| !is_chatter(line) && line.to_lowercase().contains("warn"))
        .map(|line| format!("Helm: {}", clean(line)))
        .collect();
    found.dedup();
    found
}

/// Makes text that came from Helm, such as a failed revision's description, safe to print.
pub fn clean(text: &str) -> String {
    // Hidden before it is cut: half a secret would no longer be recognised.
    let text = secret::hide(without_bodies(text).trim());
    match text.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{} ...", text.get(..end).unwrap_or_default()),
        None => text,
    }
}

fn is_chatter(line: &str) -> bool {
    line.trim().is_empty()
        || line.starts_with("Use --debug flag")
        || line.contains("Kubernetes configuration file is")
}

/// Replaces JSON objects, Go maps and structs, and the excerpts in the API server's parse errors.
fn without_bodies(text: &str) -> String {
    const OPENERS: [&str; 6] = ["{\"", "{\\\"", "map[", "&{", "{Object:", "{Value:"];
    let mut kept = String::new();
    for line in text.lines() {
        let mut rest = match line.split_once(", error found in #") {
            Some((before, _excerpt)) => before,
            None => line,
        };
        // A value that starts with `*` is taken for an alias, and quoted without it.
        if let Some(at) = rest.find(UNKNOWN_ANCHOR) {
            rest = rest.get(..at + UNKNOWN_ANCHOR.len()).unwrap_or_default();
        }
        while let Some(start) = OPENERS.iter().filter_map(|opener| rest.find(opener)).min() {
            let (before, body) = rest.split_at(start);
            kept.push_str(before);
            kept.push_str(OMITTED);
            rest = after_body(body);
        }
        kept.push_str(rest);
        kept.push('\n');
    }
    kept
}

/// Brackets inside a value may be unbalanced, so a body is taken to run to the line's last closer
/// that could be its own.
fn after_body(body: &str) -> &str {
    let closer = if body.starts_with("map[") { ']' } else { '}' };
    let after = body.rfind(closer).and_then(|end| body.get(end + 1..));
    after.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_objects_are_left_out_and_the_cause_is_kept() {
        let cases = [
            (
                r#"cannot patch "s" with kind Secret: "" is invalid: patch: Invalid value: "{\"data\":{\"k\":\"b2xk}\"}}": illegal base64 data"#,
                r#"cannot patch "s" with kind Secret: "" is invalid: patch: Invalid value: "(object left out)": illegal base64 data"#,
            ),
            (
                "bad: map[data:map[k:b2xk]] is no string",
                "bad: (object left out) is no string",
            ),
            (
                r#"v1.Secret.Data: decode base64: illegal data, error found in #10 byte of ...|b2xk"|..."#,
                "v1.Secret.Data: decode base64: illegal data",
            ),
            (
                "yaml: unknown anchor 'b2xk' referenced",
                "yaml: unknown anchor",
            ),
            (
                ".data.k: expected string, got &value.valueUnstructured{Value:[]interface {}{1234}}",
                ".data.k: expected string, got &value.valueUnstructured(object left out)",
            ),
            (r#"cut short {"data":"b2xk"#, "cut short (object left out)"),
            (
                "template: a.yaml:1: unexpected {{end}}",
                "template: a.yaml:1: unexpected {{end}}",
            ),
        ];
        for (said, shown) in cases {
            assert_eq!(clean(said), shown);
        }
    }
}
