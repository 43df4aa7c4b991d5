//! Cleans Helm's error messages of noise and of the objects that they quote, and finds hints for
//! them.

use crate::base::phrases::{self, Row};
use crate::base::secret;
use crate::process::Output;

/// Terraform repeats only the last 8 KiB of a failed command's output.
const LONGEST: usize = 3000;
const OMITTED: &str = "(object left out)";
const UNKNOWN_ANCHOR: &str = "yaml: unknown anchor";

/// Returns the message of a failed Helm, which is safe to print and never empty.
pub fn message(output: &Output) -> String {
    match clean(&raw_message(output)) {
        nothing if nothing.is_empty() && output.killed => "Helm was killed".to_owned(),
        nothing if nothing.is_empty() => "Helm failed and printed no error".to_owned(),
        message => message,
    }
}

pub(super) fn raw_message(output: &Output) -> String {
    let lines = output.stderr.lines().map(str::trim_end);
    let text = Vec::from_iter(lines.filter(|line| !is_chatter(line))).join("\n");
    // Helm prints its warnings before the error, and they are not the cause.
    text.split_once("Error: ")
        .map_or(&*text, |(_, error)| error)
        .to_owned()
}

/// Returns the hint for an error, if its message is a known one.
pub fn remedy(message: &str, through_tiller: bool) -> Option<&'static str> {
    if met_another_operation(message) {
        return Some("another Helm is at work on this release; apply again when it has finished");
    }
    if let Some(remedy) =
        remedy_for_render(message).filter(|_| message.contains("specifications of the schema"))
    {
        return Some(remedy);
    }
    let of_tiller = if through_tiller { OF_TILLER } else { &[] };
    [OF_ANY, of_tiller, OF_WAITS]
        .into_iter()
        .find_map(|table| phrases::look_up(message, table))
}

pub fn remedy_for_render(message: &str) -> Option<&'static str> {
    phrases::look_up(message, &[UNREACHABLE_SCHEMA]).filter(|_| message.contains("schema"))
}

/// Returns the hint for an error that occurred before Helm reached Tiller.
pub fn remedy_for_reaching_tiller(message: &str) -> Option<&'static str> {
    phrases::look_up(message, OF_THE_WAY_TO_TILLER)
}

/// Tiller says one of these when an object already exists. Before 2.14 it says `no ConfigMap with
/// the name "a" found`.
pub const OBJECT_IN_TILLERS_WAY: &[&str] = &["already exists", " with the name \""];

pub const TILLER_IS_UNAUTHORIZED: &[&str] = &[
    "Unauthorized",
    "asked for the client to provide credentials",
];
pub const TILLER_IS_FORBIDDEN: &[&str] = &["User \"system:serviceaccount:"];

const UNREACHABLE_SCHEMA: Row<&str> = (
    &[
        "failing loading",
        "Could not read schema from HTTP",
        "Get \"http",
    ],
    "the chart's values.schema.json refers to a schema that cannot be fetched; `skip_schema_validation` goes without that check",
);
const NO_TILLER: Row<&str> = (
    &["could not find tiller"],
    "check `tiller_namespace`; `tillerman tiller apply` installs Tiller",
);
const NO_READY_TILLER: Row<&str> = (
    &["could not find a ready tiller"],
    "an apply of its module, or `tillerman tiller apply` with its settings, repairs Tiller or says why it cannot",
);
const UNKNOWN_EXEC_API: Row<&str> = (
    &["exec plugin: invalid apiVersion"],
    "this Helm does not know the exec plugin's API version; every Helm takes client.authentication.k8s.io/v1beta1",
);

const OF_THE_WAY_TO_TILLER: &[Row<&str>] = &[
    NO_TILLER,
    NO_READY_TILLER,
    UNKNOWN_EXEC_API,
    (
        &["is forbidden"],
        "Helm 2 needs `list` on pods and `create` on pods/portforward in Tiller's namespace; or set `tiller_host`",
    ),
];

const OF_ANY: &[Row<&str>] = &[
    UNKNOWN_EXEC_API,
    (
        &["invalid ownership metadata"],
        "that object is not this release's, and was left alone; `take_ownership` adopts it",
    ),
    (
        &["can not be less than"],
        "the claim has been grown and cannot shrink; give the chart its present size",
    ),
    (
        &[
            "with kind PersistentVolume",
            "Kind=PersistentVolume",
            "spec is immutable after creation",
        ],
        "Kubernetes cannot change this on a claim or a volume, and deleting one loses its data; keep the old value",
    ),
    (
        &["updates to statefulset spec"],
        "Kubernetes cannot change this field; keep its value, or run `kubectl delete statefulset --cascade=orphan`, which keeps the pods and their claims, and apply again",
    ),
    (
        &["field is immutable"],
        "Kubernetes cannot change this field; keep its value. Only if the object holds no data, and may be away for a moment, delete it and apply again",
    ),
    (
        &["ensure CRDs are installed first"],
        "install the CRD first; `needs` in a stack and `depends_on` in Terraform give the order",
    ),
    (
        &["is larger than the maximum"],
        "Helm takes at most 5 MiB for a file and 100 MiB for a chart; list what it does not need in .helmignore",
    ),
    (
        &[
            " 1048576 bytes",
            " 1048576 characters",
            "Request entity too large",
            "message larger than max",
        ],
        "an object may hold 1 MiB, and a release's record holds its whole chart and manifest, compressed; list what the chart does not need in .helmignore, or split it",
    ),
    (
        &["failed calling webhook", "failed calling admission webhook"],
        "the API server could not ask that admission webhook; check that it runs, and apply again",
    ),
    (
        &[
            "cluster unreachable",
            "Client.Timeout exceeded",
            "request did not complete within",
            // Go puts the quoted URL before the error of a request.
            "\": context deadline exceeded",
        ],
        "Helm got no answer from the API server; check the way there, and apply again",
    ),
];

const OF_TILLER: &[Row<&str>] = &[
    (
        &["incompatible versions"],
        "Tiller refuses a newer client; upgrade Tiller (its `version`), or point `helm` at an older client",
    ),
    NO_TILLER,
    NO_READY_TILLER,
    (
        &["transport is closing"],
        "Tiller went away; apply again, which recovers the release as soon as Tiller's pod has restarted, and otherwise after `stale_after`",
    ),
    // This message comes from connecting to Tiller. Tiller's own waits end with "timed out
    // waiting".
    (
        &["context deadline exceeded"],
        "Helm could not connect to Tiller in time; check that it runs, or raise `tiller_connection_timeout`",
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
        TILLER_IS_UNAUTHORIZED,
        "Tiller's token is dead, as after its account was deleted; an apply of its module, or `tillerman tiller apply` with its settings, restores it",
    ),
    (
        TILLER_IS_FORBIDDEN,
        "Tiller's account lacks this right; see `rbac` and `namespaces` of `tillerman tiller`",
    ),
    (
        OBJECT_IN_TILLERS_WAY,
        "that object is not this release's, and was left alone; give one of the two another name",
    ),
];

/// This table is searched last, since more specific timeouts contain the same phrases.
const OF_WAITS: &[Row<&str>] = &[(
    &[
        "timed out waiting",
        "context deadline exceeded",
        "would exceed context deadline",
    ],
    "fix what is not ready, or raise `timeout`; the next apply goes on from here",
)];

/// Whether Helm failed because of another operation on the release. If two start together, the
/// slower one finds that its revision's record already exists.
pub(super) fn met_another_operation(message: &str) -> bool {
    let to_tiller = message
        .split_once("release: \"")
        .and_then(|(_, rest)| rest.split_once('"'));
    to_tiller.is_some_and(|(_record, rest)| rest.starts_with(" already exists"))
        || phrases::any_in(
            message,
            &["release: already exists", "is in progress", "still in use"],
        )
}

/// The warnings of a Helm that succeeded.
pub fn warnings(output: &Output) -> Vec<String> {
    let mut found: Vec<String> = output
        .stderr
        .lines()
        .filter(|line| !is_chatter(line) && line.to_lowercase().contains("warn"))
        .map(|line| format!("Helm: {}", clean(&without_log_prefix(line))))
        .collect();
    found.dedup();
    found
}

/// Extracts the message from a line like `W1231 02:14:07.1 7 warnings.go:70] text`, `level=WARN
/// msg="text"` or `WARNING: text`.
fn without_log_prefix(line: &str) -> String {
    let after = |mark: &str| line.split_once(mark).map(|(_, rest)| rest);
    let is_klog = line
        .split_once("] ")
        .is_some_and(|(prefix, _)| prefix.contains(".go:"));
    let message = after("] ")
        .filter(|_| is_klog)
        .or_else(|| after(" msg="))
        .unwrap_or(line);
    let mut quoted = serde_json::Deserializer::from_str(message).into_iter::<String>();
    let message = match quoted.next() {
        Some(Ok(text)) => text + message.get(quoted.byte_offset()..).unwrap_or_default(),
        _ => message.to_owned(),
    };
    let bare = ["WARNING: ", "Warning: ", "warning: "]
        .iter()
        .find_map(|mark| {
            message
                .split_once(mark)
                .filter(|(before, _)| before.is_empty() || before.contains(".go:"))
        });
    bare.map_or(&*message, |(_, rest)| rest).to_owned()
}

/// Makes text that came from Helm, such as a failed revision's description, safe to print.
pub fn clean(text: &str) -> String {
    // Secrets are hidden before the text is cut, since half a secret would not be recognised.
    let text = secret::hide_fragments(without_bodies(text).trim());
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
        // YAML takes a value that starts with `*` for an alias, and its error quotes the rest of
        // that value.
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

/// Returns the text after a quoted object. Brackets inside its values may be unbalanced, so the
/// object is taken to end at the line's last matching bracket.
fn after_body(body: &str) -> &str {
    let closer = if body.starts_with("map[") { ']' } else { '}' };
    let after = body.rfind(closer).and_then(|end| body.get(end + 1..));
    after.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_wait_that_ran_out_is_blamed_on_what_is_not_ready() {
        let late = "context deadline exceeded";
        let get = r#"Get "https://10.0.0.1/version""#;
        let hook = r#"failed calling webhook "a.example": Post "https://a.b.svc:443/""#;
        for (before, through_tiller, hint) in [
            ("UPGRADE FAILED", false, "not ready"),
            (
                "client rate limiter Wait returned an error",
                false,
                "not ready",
            ),
            (get, false, "no answer from the API server"),
            (
                "Kubernetes cluster unreachable",
                false,
                "no answer from the API server",
            ),
            (hook, false, "admission webhook"),
            (hook, true, "admission webhook"),
            ("UPGRADE FAILED", true, "`tiller_connection_timeout`"),
        ] {
            let given = remedy(&format!("{before}: {late}"), through_tiller).unwrap();
            assert!(given.contains(hint), "{before}: {given}");
        }
    }

    #[test]
    fn a_warning_loses_helms_log_prefix() {
        for line in [
            "W1231 02:14:07.123456    7 warnings.go:70] it is old",
            r#"I1231 02:14:07.123456    7 warnings.go:110] "Warning: it is old""#,
            r#"level=WARN msg="it is old""#,
            "coalesce.go:286: warning: it is old",
            "WARNING: it is old",
        ] {
            assert_eq!(without_log_prefix(line), "it is old");
        }
    }

    #[test]
    fn a_lost_race_is_known_in_each_helms_words() {
        for (message, through_tiller) in [
            (r#"UPGRADE FAILED: release: "web.v2" already exists"#, true),
            ("UPGRADE FAILED: release: already exists", false),
            (
                "another operation (install/upgrade/rollback) is in progress",
                false,
            ),
            ("cannot reuse a name that is still in use", false),
        ] {
            assert!(
                remedy(message, through_tiller)
                    .unwrap()
                    .starts_with("another Helm")
            );
        }
    }

    #[test]
    fn an_object_in_the_way_is_known_in_an_old_tillers_words() {
        let given = remedy(r#"no ConfigMap with the name "a" found"#, true);
        assert!(given.unwrap().contains("left alone"));
    }

    #[test]
    fn what_is_too_large_is_told_the_limit() {
        for (message, limit) in [
            (
                r#"decompressed chart file "a" is larger than the maximum file size 5242880"#,
                "5 MiB",
            ),
            ("data: Too long: must have at most 1048576 bytes", "1 MiB"),
            (
                "data: Too long: may not be more than 1048576 bytes",
                "1 MiB",
            ),
            ("Request entity too large: limit is 3145728", "1 MiB"),
        ] {
            assert!(remedy(message, false).unwrap().contains(limit), "{message}");
        }
    }

    #[test]
    fn a_refusal_on_the_way_to_tiller_is_about_the_user() {
        let message =
            r#"pods is forbidden: User "system:serviceaccount:ci:a" cannot list resource"#;
        assert!(
            remedy_for_reaching_tiller(message)
                .unwrap()
                .contains("pods/portforward")
        );
        assert_eq!(
            remedy_for_reaching_tiller("context deadline exceeded"),
            None
        );
    }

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
