//! The filters that Helm 2's `helm template` has no flags for.

use crate::helm::Helm;
use crate::manifest::{self, Object, hook};
use anyhow::Result;

/// Removes the hooks or the tests from `rendered`. Helm 3 and 4 have already done that themselves.
pub fn select_documents(
    helm: &Helm,
    rendered: String,
    no_hooks: bool,
    skips_tests: bool,
) -> Result<String> {
    if !helm.uses_tiller() || !(no_hooks || skips_tests) {
        return Ok(rendered);
    }
    let is_unwanted = |object: &Object| match no_hooks {
        true => hook::is_hook(object),
        false => hook::runs_on(object, "test") || hook::runs_on(object, "test-failure"),
    };
    let sections = manifest::sections(&rendered)?.into_iter();
    let wanted = sections.filter(|section| !section.objects.iter().any(is_unwanted));
    Ok(wanted.map(|section| section.text).collect())
}
