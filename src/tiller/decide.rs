//! From what was observed to what must be done. Pure, and shared by plan and apply.

use super::checked::Choices;
use super::installed::{Account, image};
use super::leftover_bindings::LeftoverBinding;
use super::objects::{Id, Kind};
use super::observe::{Observed, Seen};
use super::spec::Rbac;
use super::steps::{self, Kept, Step};
use super::{declarers, exposure, guards};
use crate::base::text::some_of;
use crate::helm::records::marker::Declarer;
use crate::manifest::Object;
use crate::protocol::{Action, Common};
use anyhow::Result;

pub struct Decision {
    pub action: Action,
    pub reason: String,
    pub steps: Vec<Step>,
    pub kept: Vec<Kept>,
    /// How it gives Tiller more rights, or lets more people use them.
    pub widenings: Vec<String>,
    /// The fields that the Deployment is to have.
    pub deployment: Object,
    pub declarers: Vec<Declarer>,
    pub warnings: Vec<String>,
}

pub fn decide(choices: &Choices, observed: &Observed, common: &Common) -> Result<Decision> {
    let (steps, deployment) = steps::between(observed);
    guards::check(choices, observed, &steps)?;
    let (action, reason) = classify(choices, observed, &steps);
    let declaration = declarers::declare(&observed.found.declarers(), common);
    Ok(Decision {
        action,
        reason,
        kept: steps::left_behind(observed, &steps),
        widenings: exposure::widenings(observed, &steps),
        steps,
        deployment,
        declarers: declaration.declarers,
        warnings: [declaration.warnings, warnings(choices, observed)].concat(),
    })
}

fn classify(choices: &Choices, observed: &Observed, steps: &[Step]) -> (Action, String) {
    let home = &choices.namespace;
    let Some(tiller) = &observed.found.tiller else {
        return (Action::Install, format!("there is no Tiller in {home}"));
    };
    let (action, reason) = match &observed.found.state {
        None => (
            Action::Upgrade,
            format!("the Tiller in {home} is taken over"),
        ),
        Some(_) if steps.is_empty() && tiller.is_rolled_out() => {
            return (Action::None, format!("Tiller in {home} is in sync"));
        }
        Some(_) if steps.is_empty() => {
            let action = if choices.wait {
                Action::Repair
            } else {
                Action::None
            };
            return (
                action,
                format!("Tiller in {home} is in sync, but not ready"),
            );
        }
        Some(state) if state.digest.is_none() => (
            Action::Upgrade,
            "an earlier apply did not finish".to_owned(),
        ),
        Some(state) if state.digest.as_ref() != Some(&observed.wanted.digest) => {
            (Action::Upgrade, "Tiller's settings change".to_owned())
        }
        Some(_) => (Action::Repair, damage(steps)),
    };
    let mut reasons = vec![reason];
    let broken = matches!(tiller.account, Account::Missing | Account::Recreated);
    if broken || !tiller.token_mounted {
        reasons.extend(tiller.faults().into_iter().take(1));
    }
    if steps.iter().any(Step::restarts) {
        reasons.push("Tiller restarts".to_owned());
    }
    (action, reasons.join("; "))
}

fn damage(steps: &[Step]) -> String {
    let each = steps
        .iter()
        .map(|Step { id, live, next }| match (live, next) {
            (None, _) if matches!(id.kind, Kind::RoleBinding | Kind::ClusterRoleBinding) => {
                format!("{id} is missing (without it Helm is refused as unauthorized)")
            }
            (None, _) => format!("{id} is missing"),
            (_, None) => format!("{id} is left over"),
            _ => format!("{id} differs"),
        });
    some_of(each, 3)
}

/// The objects that matter here and may not be read, with the server's words.
pub fn hidden(observed: &Observed) -> impl Iterator<Item = (&Id, &str)> {
    observed.objects.iter().filter_map(|(id, seen)| {
        let Seen::Hidden(cause) = seen else {
            return None;
        };
        let mut state = observed.found.state.iter();
        let matters = observed.wanted.ids().any(|other| other == id)
            || state.any(|state| state.objects.contains(id))
            || (id.kind == Kind::Service && observed.wanted.forbids_service);
        // Whoever may work only within a namespace can seldom read the namespace itself.
        (matters && id.kind != Kind::Namespace).then_some((id, cause.as_str()))
    })
}

/// The TLS Secret, if it is gone and the request has no key to make it from.
pub fn lost_secret(observed: &Observed) -> Option<&Id> {
    let kept = observed.wanted.kept_secret.as_ref();
    kept.filter(|id| matches!(observed.seen(id), Seen::Absent))
}

/// The wanted objects that have been deleted, and are not gone yet.
pub fn vanishing(observed: &Observed) -> impl Iterator<Item = &Id> {
    observed.objects.iter().filter_map(|(id, seen)| {
        let wanted = id.kind == Kind::Deployment || observed.wanted.ids().any(|other| other == id);
        (wanted && seen.present().is_some_and(Object::is_terminating)).then_some(id)
    })
}

fn warnings(choices: &Choices, observed: &Observed) -> Vec<String> {
    let (found, wanted) = (&observed.found, &observed.wanted.tiller);
    let (home, account) = (&wanted.namespace, &wanted.service_account);
    let unchecked = hidden(observed).map(|(id, cause)| format!("{id} is not checked: {cause}"));
    let mut warnings: Vec<String> = unchecked.collect();
    warnings.extend(lost_secret(observed).map(|id| format!("{id} is missing")));
    warnings.extend(vanishing(observed).map(|id| format!("{id} is being deleted")));
    warnings.extend(guards::storage_warning(observed));
    warnings.extend(
        observed
            .leftover_bindings
            .iter()
            .map(LeftoverBinding::warning),
    );
    if observed.wanted.digest_by_itself.is_some() {
        warnings.push(format!(
            "Tiller in {home} has an owner and this request has none, so the fields that it leaves out stay as the owner set them. The owner's next apply undoes any other change"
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
            "{who} can use the rights of Tiller in {home}: keep to `listen` localhost without `host_network`, or set `tls` with a `ca_certificate`"
        ));
    }
    let rbac = observed.wanted.rbac;
    if account == "default" && rbac != Rbac::None {
        warnings.push(format!(
            "Tiller runs as {home}/default, so every pod there that names no account has its rights: set `service_account`"
        ));
    }
    let running = found.tiller.as_ref();
    let is_new = found.state.is_none() || running.is_none_or(|it| it.service_account != *account);
    if rbac == Rbac::None && choices.rbac.is_none() && is_new {
        warnings.push(format!(
            "tillerman gives {home}/{account} no rights, since this Tiller was taken over and `rbac` is left out"
        ));
    }
    if rbac == Rbac::Namespaced {
        warnings.extend(found.foreign_admin_bindings(home, account).map(|name| {
            format!("the ClusterRoleBinding {name}, which is not tillerman's, still makes Tiller a cluster-admin")
        }));
    }
    if !choices.wait && running.is_some_and(|it| !it.is_rolled_out()) {
        warnings.push(format!("Tiller in {home} is not ready"));
    }
    warnings
}
