//! Warnings about what will go wrong after a migration. Pure.

use super::history::ReleaseHistory;
use crate::base::text;
use crate::helm::records::{HookEvent, Status};
use crate::manifest::Object;
use crate::manifest::heritage::{self, TILLER};
use crate::manifest::{object, ownership};
use serde_json::Value;

pub fn of_history(history: &ReleaseHistory) -> Vec<String> {
    let mut warnings = Vec::from_iter(last_revision(history));
    for removed in &history.removed {
        warnings.push(match removed.successor {
            Some(successor) => format!(
                "{removed}; the copy has {successor}, and so must the chart before its next upgrade"
            ),
            None => format!(
                "{removed} for good; the copy leaves it out, and so must the chart before its next upgrade"
            ),
        });
    }
    for (revision, cause) in &history.unmapped {
        warnings.push(format!(
            "revision {revision} is copied without a check of its APIs or objects: {cause}"
        ));
    }
    for hook in &history.newest.hooks {
        let name = format!("{} {}", hook.kind, hook.name);
        if hook.events.contains(&HookEvent::CrdInstall) {
            warnings.push(format!(
                "{name} is a crd-install hook, which Helm 3 and 4 never run; it stays in the cluster, but move it to the chart's crds/ folder"
            ));
        }
        if hook.events.contains(&HookEvent::TestFailure) {
            warnings.push(format!(
                "{name} is a test-failure hook, which Helm 3 and 4 never run; rewrite it as a test that must pass"
            ));
        }
    }
    warnings
}

fn last_revision(history: &ReleaseHistory) -> Option<String> {
    let (revision, status) = (history.newest.revision, history.newest.status);
    let what = match status {
        Status::Deployed | Status::Uninstalled => return None,
        Status::Uninstalling => "its deletion never finished; uninstall it again".to_owned(),
        _ => match history.deployed() {
            Some(live) => format!(
                "revision {} stays the deployed one, though the objects may hold part of the attempt",
                live.revision
            ),
            None => "no revision is deployed".to_owned(),
        },
    };
    let copied = if status.is_pending() || status == Status::Unknown {
        " and is copied as failed"
    } else {
        ""
    };
    Some(format!(
        "its last revision, {revision}, is {status}{copied}: {what}"
    ))
}

/// The places in which an object depends on `.Release.Service` staying the same.
pub fn heritage(label: &str, object: &Object) -> Vec<String> {
    const REMEDY: &str = "tillerman's upgrades keep it as it is";
    let named = |keys: Vec<&str>| {
        let pairs = keys.into_iter().map(|key| format!("`{key}: {TILLER}`"));
        Some(text::some_of(pairs, 3)).filter(|text| !text.is_empty())
    };
    let mut warnings = Vec::new();
    if let Some(pairs) = named(tiller_keys(&object["spec"]["selector"])) {
        let outcome = match object.kind() {
            "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" | "Job" => {
                "which is immutable, so a bare `helm upgrade` will fail"
            }
            _ => "so after a bare `helm upgrade` it will miss what is not yet relabelled",
        };
        warnings.push(format!(
            "{label} has {pairs} in its selector, {outcome}; {REMEDY}"
        ));
    }
    let claims = object::items(object, "/spec/volumeClaimTemplates").iter();
    let parts = claims.flat_map(|claim| {
        let metadata = &claim["metadata"];
        [
            &metadata["labels"],
            &metadata["annotations"],
            &claim["spec"]["selector"],
        ]
    });
    if let Some(pairs) = named(parts.flat_map(tiller_keys).collect()) {
        warnings.push(format!(
            "{label} has {pairs} in a claim template, which is immutable, so a bare `helm upgrade` will fail; {REMEDY}"
        ));
    }
    warnings
}

/// When a chart drops an object, Tiller keeps it under any resource policy but `delete`, and Helm 3 only under `keep`.
pub fn resource_policy(label: &str, object: &Object) -> Option<String> {
    let policy = object.annotation(ownership::RESOURCE_POLICY)?;
    (policy != "keep" && ownership::is_kept(object)).then(|| {
        format!("{label} has the resource policy {policy:?}, so an upgrade that drops it from the chart will now delete it; write keep there")
    })
}

pub fn tiller_keys(selector: &Value) -> Vec<&str> {
    heritage::keys_with(selector, TILLER)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_policy_that_only_tiller_takes_for_keep_is_named() {
        let warned = |policy| {
            let object = json!({"metadata": {"annotations": {ownership::RESOURCE_POLICY: policy}}});
            resource_policy("Secret a", &object.into()).is_some()
        };
        assert_eq!(
            ["retain", "Keep", "keep", "delete"].map(warned),
            [true, true, false, false]
        );
    }

    #[test]
    fn tiller_is_found_in_selectors_and_claims_but_not_in_plain_labels() {
        let labels = json!({"heritage": "Tiller"});
        let found = |kind: &str, spec: Value| {
            let object = json!({"kind": kind, "metadata": {"labels": labels}, "spec": spec});
            heritage(kind, &object.into()).join("\n")
        };
        let template = json!({"template": {"metadata": {"labels": labels}}});
        assert_eq!(found("Deployment", template), "");
        assert!(found("Service", json!({"selector": labels})).contains("will miss"));
        let among = json!([{"key": "by", "operator": "In", "values": ["Tiller"]}]);
        let selector = json!({"selector": {"matchExpressions": among}});
        assert!(found("DaemonSet", selector).contains("`by: Tiller` in its selector, which is"));
        let claims = json!({"volumeClaimTemplates": [{"metadata": {"labels": labels}}]});
        assert!(found("StatefulSet", claims).contains("`heritage: Tiller` in a claim template"));
    }
}
