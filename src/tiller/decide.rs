//! From what was observed to what must be done. Pure, and shared by plan and apply.

use super::checked::TillerSettings;
use super::installed::{AccountStatus, image};
use super::leftover_bindings::LeftoverBinding;
use super::objects::{ObjectKind, ObjectRef};
use super::observe::{Lookup, TillerObservation};
use super::spec::Rbac;
use super::steps::{self, KeptObject, ObjectChange};
use super::{declarers, exposure, guards};
use crate::base::text::some_of;
use crate::manifest::Object;
use crate::ownership::marker::Declarer;
use crate::protocol::{Action, Common};
use anyhow::Result;

pub struct TillerPlan {
    pub action: Action,
    pub reason: String,
    pub steps: Vec<ObjectChange>,
    pub kept: Vec<KeptObject>,
    /// How the plan gives Tiller more rights, or lets more people use them.
    pub widenings: Vec<String>,
    /// The fields that the Deployment is to have.
    pub deployment: Object,
    pub declarers: Vec<Declarer>,
    pub warnings: Vec<String>,
}

pub fn decide(
    settings: &TillerSettings,
    observed: &TillerObservation,
    common: &Common,
) -> Result<TillerPlan> {
    let (steps, deployment) = steps::between(observed);
    guards::check(settings, observed, &steps)?;
    let (action, reason) = classify(settings, observed, &steps);
    let declaration = declarers::declare(&observed.current.declarers(), common);
    Ok(TillerPlan {
        action,
        reason,
        kept: steps::left_behind(observed, &steps),
        widenings: exposure::widenings(observed, &steps),
        steps,
        deployment,
        declarers: declaration.declarers,
        warnings: [declaration.warnings, warnings(settings, observed)].concat(),
    })
}

fn classify(
    settings: &TillerSettings,
    observed: &TillerObservation,
    steps: &[ObjectChange],
) -> (Action, String) {
    let namespace = &settings.namespace;
    let Some(tiller) = &observed.current.tiller else {
        return (
            Action::Install,
            format!("there is no Tiller in {namespace}"),
        );
    };
    let (action, reason) = match &observed.current.state {
        None => (
            Action::Upgrade,
            format!("the Tiller in {namespace} is taken over"),
        ),
        Some(_) if steps.is_empty() && tiller.is_rolled_out() => {
            return (Action::None, format!("Tiller in {namespace} is in sync"));
        }
        Some(_) if steps.is_empty() => {
            let action = if settings.wait {
                Action::Repair
            } else {
                Action::None
            };
            return (
                action,
                format!("Tiller in {namespace} is in sync, but not ready"),
            );
        }
        Some(state) if state.digest.is_none() => (
            Action::Upgrade,
            "an earlier apply did not finish".to_owned(),
        ),
        Some(state) if state.digest.as_ref() != Some(&observed.wanted.digest) => {
            (Action::Upgrade, "Tiller's settings change".to_owned())
        }
        Some(_) => (Action::Repair, describe_drift(steps)),
    };
    let mut reasons = vec![reason];
    let broken = matches!(
        tiller.account,
        AccountStatus::Missing | AccountStatus::Recreated
    );
    if broken || !tiller.token_mounted {
        reasons.extend(tiller.faults().into_iter().take(1));
    }
    if steps.iter().any(ObjectChange::restarts) {
        reasons.push("Tiller restarts".to_owned());
    }
    (action, reasons.join("; "))
}

fn describe_drift(steps: &[ObjectChange]) -> String {
    let each = steps
        .iter()
        .map(|ObjectChange { id, live, next }| match (live, next) {
            (None, _)
                if matches!(
                    id.kind,
                    ObjectKind::RoleBinding | ObjectKind::ClusterRoleBinding
                ) =>
            {
                format!("{id} is missing (without it Helm is refused as unauthorized)")
            }
            (None, _) => format!("{id} is missing"),
            (_, None) => format!("{id} is left over"),
            _ => format!("{id} differs"),
        });
    some_of(each, 3)
}

/// The objects that the plan depends on and that this user may not read, each with the API server's message.
pub fn unreadable(observed: &TillerObservation) -> impl Iterator<Item = (&ObjectRef, &str)> {
    observed.objects.iter().filter_map(|(id, lookup)| {
        let Lookup::Forbidden(cause) = lookup else {
            return None;
        };
        let mut state = observed.current.state.iter();
        let matters = observed.wanted.ids().any(|other| other == id)
            || state.any(|state| state.objects.contains(id))
            || (id.kind == ObjectKind::Service && observed.wanted.forbids_service);
        // A user with rights in only one namespace can seldom read the Namespace object, so that is no obstacle.
        (matters && id.kind != ObjectKind::Namespace).then_some((id, cause.as_str()))
    })
}

/// The TLS Secret, if it is gone and the request has no key to make it from.
pub fn lost_secret(observed: &TillerObservation) -> Option<&ObjectRef> {
    let kept = observed.wanted.kept_secret.as_ref();
    kept.filter(|id| matches!(observed.lookup(id), Lookup::Absent))
}

/// The wanted objects that have been deleted, and are not gone yet.
pub fn terminating(observed: &TillerObservation) -> impl Iterator<Item = &ObjectRef> {
    observed.objects.iter().filter_map(|(id, lookup)| {
        let wanted =
            id.kind == ObjectKind::Deployment || observed.wanted.ids().any(|other| other == id);
        (wanted && lookup.present().is_some_and(Object::is_terminating)).then_some(id)
    })
}

fn warnings(settings: &TillerSettings, observed: &TillerObservation) -> Vec<String> {
    let (current, wanted) = (&observed.current, &observed.wanted.tiller);
    let (namespace, account) = (&wanted.namespace, &wanted.service_account);
    let unchecked = unreadable(observed).map(|(id, cause)| format!("{id} is not checked: {cause}"));
    let mut warnings: Vec<String> = unchecked.collect();
    warnings.extend(lost_secret(observed).map(|id| format!("{id} is missing")));
    warnings.extend(terminating(observed).map(|id| format!("{id} is being deleted")));
    warnings.extend(guards::storage_warning(observed));
    warnings.extend(
        observed
            .leftover_bindings
            .iter()
            .map(LeftoverBinding::warning),
    );
    if observed.wanted.digest_by_itself.is_some() {
        warnings.push(format!(
            "Tiller in {namespace} has an owner and this request has none, so the fields that it leaves out stay as the owner set them. The owner's next apply undoes any other change"
        ));
    }
    if image::is_gone(&wanted.image) {
        let remedy = image::moved_hint(&wanted.image);
        warnings.push(format!(
            "{} can no longer be pulled. {remedy}",
            wanted.image
        ));
    }
    if let Some(who) = wanted.open_to() {
        warnings.push(format!(
            "{who} can use the rights of Tiller in {namespace}: keep to `listen` localhost without `host_network`, or set `tls` with a `ca_certificate`"
        ));
    }
    let rbac = observed.wanted.rbac;
    if account == "default" && rbac != Rbac::None {
        warnings.push(format!(
            "Tiller runs as {namespace}/default, so every pod there that names no account has its rights: set `service_account`"
        ));
    }
    let running = current.tiller.as_ref();
    let is_new = current.state.is_none() || running.is_none_or(|it| it.service_account != *account);
    if rbac == Rbac::None && settings.rbac.is_none() && is_new {
        warnings.push(format!(
            "tillerman gives {namespace}/{account} no rights, since this Tiller was taken over and `rbac` is left out"
        ));
    }
    if rbac == Rbac::Namespaced {
        warnings.extend(current.foreign_admin_bindings(namespace, account).map(|name| {
            format!("the ClusterRoleBinding {name}, which is not tillerman's, still makes Tiller a cluster-admin")
        }));
    }
    if !settings.wait && running.is_some_and(|it| !it.is_rolled_out()) {
        warnings.push(format!("Tiller in {namespace} is not ready"));
    }
    warnings
}
