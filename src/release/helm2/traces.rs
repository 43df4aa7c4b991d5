//! Infers which objects a Helm 2 revision created from its times and its description, since Tiller
//! does not mark them.

use crate::base::phrases;
use crate::helm::errors;
use crate::helm::records::store::StoredRecord;
use crate::helm::records::{Record, Status};
use crate::kube::Resource;
use crate::manifest::Object;

/// Objects may still appear this long after a revision has failed, because Tiller records the first
/// error while it is creating others of that kind.
const STRAGGLING_SECONDS: i64 = 5;

/// Whether a superseded revision was once deployed. Tiller supersedes the newest revision whatever
/// its status, so only the description still tells.
pub fn was_deployed(record: &Record) -> bool {
    let failed = format!("{:?} failed", record.name);
    let unfinished = [
        failed.as_str(),
        "marked as failed by tillerman",
        "Initial install underway",
        "Preparing upgrade",
    ];
    record.status == Status::Superseded
        && record.deleted.is_none()
        && !phrases::any_in(&record.description, &unfinished)
}

/// Whether the revision failed only after creating all its objects. Tiller waits, and runs the
/// post-install hooks, only after that.
pub fn placed_every_object(record: &Record) -> bool {
    phrases::any_in(
        &record.description,
        &["failed: timed out waiting", "failed post-install"],
    )
}

/// Whether the object was created between the revision's start and the last change of its record.
pub fn was_created_during(live: &Object, revision: &StoredRecord) -> bool {
    let ended = revision
        .object
        .label("MODIFIED_AT")
        .and_then(|seconds| seconds.parse::<i64>().ok())
        .map_or(i64::MAX, |ended| ended.saturating_add(STRAGGLING_SECONDS));
    let times = live.created().zip(revision.record.last_deployed);
    times.is_some_and(|(made, begun)| (begun.as_second()..=ended).contains(&made.as_second()))
}

pub fn reports_conflict(description: &str) -> bool {
    phrases::any_in(description, errors::OBJECT_IN_TILLERS_WAY)
}

/// Whether the description says that this object already existed. It recognises `configmaps "a"
/// already exists`, `deployments.apps "a" already exists`, `kind ConfigMap with the name "a" in "b"
/// already exists`, and before Tiller 2.14 `no ConfigMap with the name "a" found`.
pub fn conflicted_with(description: &str, resource: &Resource, name: &str) -> bool {
    let quoted = format!(" {name:?}");
    let mut befores = description
        .match_indices(&quoted)
        .filter_map(|(at, _)| description.get(..at));
    reports_conflict(description)
        && befores.any(|before| {
            let last_word = before.rsplit(' ').next().unwrap_or_default();
            last_word.split('.').next() == Some(&resource.plural)
                || before.ends_with(&format!("{} with the name", resource.kind))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_object_that_tiller_names_was_in_its_way() {
        let install = r#"Release "a" failed: configmaps "web" already exists"#;
        let upgrade = r#"Upgrade "a" failed: kind Deployment with the name "web" in "b" already exists in the cluster"#;
        assert!(conflicted_with(install, &Resource::CONFIG_MAP, "web"));
        assert!(!conflicted_with(install, &Resource::DEPLOYMENT, "web"));
        assert!(conflicted_with(upgrade, &Resource::DEPLOYMENT, "web"));
        assert!(!conflicted_with(upgrade, &Resource::CONFIG_MAP, "web"));
        let old = r#"Upgrade "a" failed: no Deployment with the name "web" found"#;
        assert!(conflicted_with(old, &Resource::DEPLOYMENT, "web"));
        assert!(conflicted_with(
            r#"deployments.apps "web" already exists"#,
            &Resource::DEPLOYMENT,
            "web"
        ));
    }
}
