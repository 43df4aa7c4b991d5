//! Classifies why Helm failed. This uses Helm's original message, since hiding secrets can remove
//! the phrases that identify it.

use super::errors;
use crate::base::error::Advice;
use crate::base::phrases::{self, Row};
use crate::process::Output;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Another Helm was at work on the release.
    AnotherOperation,
    /// The connection to Tiller or to the API server broke, or Helm was killed.
    CutOff,
    /// A `crd-install` hook failed, because an earlier install left its CRD.
    CrdExists,
    /// Tiller reports a failed delete for a template that renders only comments.
    NothingToDelete,
    /// The API server does not accept Tiller's token, or denies it a right.
    TillerRefused,
    /// An uninstall could not delete an object, and Helm does not say which or why.
    DeleteRefused,
    /// The API server refused Helm's patch or apply, although the object itself may be valid.
    BadPatch,
    /// An object of the manifest exists already, and is not this release's.
    ForeignObject,
    /// A template, or what it rendered, does not parse, or the values break the chart's schema.
    Malformed,
    /// A template's `lookup` failed.
    Lookup,
    Template,
    /// A hook failed, because the object of its earlier run still exists.
    HookInTheWay,
    /// A webhook or etcd did not answer, so a retry may succeed.
    Transient,
    /// An object has been edited since it was read. This comes from one of tillerman's own writes,
    /// and not from Helm.
    Conflict,
    /// Tiller is broken, and tillerman may do its work through the API server instead.
    HelmUnusable,
    Other,
}

#[derive(Clone)]
pub struct Failure {
    pub cause: Cause,
    /// This is Helm's original message, which may hold secrets.
    raw: String,
    message: String,
}

impl Failure {
    pub fn of(output: &Output) -> Self {
        let raw = errors::raw_message(output);
        Self {
            cause: if output.killed {
                Cause::CutOff
            } else {
                cause_of(&raw)
            },
            message: errors::message(output),
            raw,
        }
    }

    /// Makes the failure for output of Helm that tillerman cannot parse.
    pub fn malformed(message: String) -> Self {
        Self::new(Cause::Malformed, message)
    }

    pub fn new(cause: Cause, message: String) -> Self {
        Self {
            cause,
            raw: message.clone(),
            message,
        }
    }

    /// Returns the hint for this failure of a render, if there is one.
    pub fn remedy(&self) -> Option<&'static str> {
        errors::remedy_for_render(&self.raw)
    }

    /// Whether Helm's message contains `text`, such as the path of a template.
    pub fn names(&self, text: &str) -> bool {
        self.raw.contains(text)
    }

    /// Converts the failure to an error, with a hint if its message is a known one.
    pub fn into_error(self, through_tiller: bool) -> anyhow::Error {
        match errors::remedy(&self.raw, through_tiller) {
            Some(remedy) => anyhow::Error::new(self).hint(remedy),
            None => anyhow::Error::new(self),
        }
    }
}

pub fn cause_of(raw: &str) -> Cause {
    const TABLE: &[Row<Cause>] = &[
        (&["error calling lookup"], Cause::Lookup),
        (
            &["parse error", "don't meet the specifications"],
            Cause::Malformed,
        ),
        (
            &[
                "execution error",
                "template: ",
                "render error",
                "executing \"",
            ],
            Cause::Template,
        ),
        (&["invalid ownership metadata"], Cause::ForeignObject),
        (&["failed to delete release"], Cause::DeleteRefused),
        (
            &[
                "failed calling webhook",
                "failed calling admission webhook",
                "etcdserver: request timed out",
                "etcdserver: leader changed",
                "etcdserver: too many requests",
            ],
            Cause::Transient,
        ),
        (
            &[
                "$setElementOrder",
                "failed to create typed patch object",
                "failed to create typed live object",
            ],
            Cause::BadPatch,
        ),
        (
            &["transport", "deadline", "Unavailable", "EOF", "canceled"],
            Cause::CutOff,
        ),
        (errors::TILLER_IS_UNAUTHORIZED, Cause::TillerRefused),
        (errors::TILLER_IS_FORBIDDEN, Cause::TillerRefused),
    ];
    let is_not_found = |errors: &str| {
        errors
            .split("; ")
            .all(|error| error.trim_end().ends_with("not found, skipping delete"))
    };
    // A server-side apply can make a valid object invalid: it keeps defaults that exclude a new
    // field, and reads `null` as an empty map.
    let may_be_the_methods_fault = raw.contains(" is invalid: ")
        && !phrases::any_in(
            raw,
            &[
                "metadata.name",
                "immutable",
                "updates to statefulset",
                "can not be less",
            ],
        );
    match phrases::look_up(raw, TABLE) {
        Some(cause @ (Cause::Lookup | Cause::Malformed | Cause::Template)) => cause,
        _ if errors::met_another_operation(raw) => Cause::AnotherOperation,
        _ if raw.contains("customresourcedefinitions") && raw.contains("already exists") => {
            Cause::CrdExists
        }
        _ if raw
            .split_once(" error(s): ")
            .is_some_and(|(_, errors)| is_not_found(errors)) =>
        {
            Cause::NothingToDelete
        }
        Some(cause) => cause,
        None if raw.contains("Hook ") && raw.contains("already exists") => Cause::HookInTheWay,
        None if may_be_the_methods_fault => Cause::BadPatch,
        None => Cause::Other,
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.cause)
    }
}

impl std::error::Error for Failure {}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::secret;

    #[test]
    fn each_cause_is_known_by_helms_words() {
        for (message, cause) in [
            (
                r#"release: "web.v2" already exists"#,
                Cause::AnotherOperation,
            ),
            (
                "another operation (install/upgrade/rollback) is in progress",
                Cause::AnotherOperation,
            ),
            ("transport is closing", Cause::CutOff),
            (r#"jobs.batch "hook" already exists"#, Cause::Other),
            (
                "deletion completed with 1 error(s): object not found, skipping delete",
                Cause::NothingToDelete,
            ),
            (
                "failed to create typed patch object (a/b; apps/v1): duplicate entries",
                Cause::BadPatch,
            ),
            (
                r#"Deployment.apps "a" is invalid: spec.strategy.rollingUpdate: Forbidden: may not be specified"#,
                Cause::BadPatch,
            ),
            (
                "template: a/b.yaml:1:3: executing \"a\" at <lookup>: error calling lookup: forbidden",
                Cause::Lookup,
            ),
            (
                "execution error at (a/b.yaml:1:3): the name is still in use",
                Cause::Template,
            ),
        ] {
            assert_eq!(cause_of(message), cause, "{message}");
        }
    }

    #[test]
    fn a_secret_among_the_words_changes_no_cause() {
        secret::register("customresourcedefinitions");
        let failure = Failure::of(&Output {
            success: false,
            killed: false,
            stdout: String::new(),
            stderr: r#"Error: customresourcedefinitions "a" already exists"#.into(),
        });
        assert_eq!(failure.cause, Cause::CrdExists);
        assert!(!format!("{failure} {failure:?}").contains("customresource"));
    }
}
