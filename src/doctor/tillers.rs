//! Every Tiller, its faults, and who can reach it.

use super::access::Scope;
use super::report::{DoctorFinding, DoctorReport, Topic};
use crate::base::text::count;
use crate::helm::{Generation, Helm};
use crate::kube::{Driver, Query, Resource, unless_forbidden};
use crate::tiller::diagnosis::apply_with;
use crate::tiller::installed::{Installed, NAME, SELECTOR};
use crate::tiller::leftover_bindings;
use crate::tiller::state::{self, TillerState};
use anyhow::Result;
use std::collections::BTreeMap;

pub fn examine(
    scope: &Scope,
    helm: Option<&Helm>,
    report: &mut DoctorReport,
) -> Result<Vec<Installed>> {
    let by_name = Query {
        fields: Some(format!("metadata.name={NAME}")),
        ..Query::default()
    };
    let mut deployments = BTreeMap::new();
    for query in [by_name, Query::labelled(SELECTOR)] {
        scope.each(&Resource::DEPLOYMENT, &query, |found| {
            let place = [found.namespace_or(""), found.name()].map(str::to_owned);
            deployments.insert(place, found);
        })?;
    }
    report.tillers = deployments.len();
    let (number, caveat) = (
        count(report.tillers, "Tiller"),
        scope.caveat(&[Resource::DEPLOYMENT]),
    );
    report.add(
        Topic::Tillers,
        DoctorFinding::info(format!("found {number}{caveat}")),
    );
    let mut tillers = Vec::new();
    for deployment in deployments.into_values() {
        let tiller = Installed::examine(scope.cluster, deployment)?;
        let findings = [summary(&tiller)].into_iter().chain(faults(&tiller, helm));
        let risks = tiller.risks().into_iter();
        for finding in findings
            .chain(rights(scope, &tiller)?)
            .chain(bindings_of_former_accounts(scope, &tiller)?)
            .chain(risks.map(|it| DoctorFinding::warning(it.cause, it.remedy)))
        {
            report.add(Topic::Tillers, finding);
        }
        tillers.push(tiller);
    }
    Ok(tillers)
}

fn summary(tiller: &Installed) -> DoctorFinding {
    let tls = match (tiller.verifies_clients, tiller.tls) {
        (true, _) => "demands client certificates",
        (false, true) => "TLS",
        (false, false) => "no TLS",
    };
    DoctorFinding::info(format!(
        "Tiller in {}: {}, account {}, {} storage, listens on {}, {tls}",
        tiller.namespace, tiller.image, tiller.service_account, tiller.storage, tiller.listen
    ))
}

fn faults(tiller: &Installed, helm: Option<&Helm>) -> Vec<DoctorFinding> {
    let helm2 = helm.filter(|helm| helm.generation == Generation::Two);
    let refusal = helm2.and_then(|helm| tiller.refusal_of(&helm.version));
    let faults = tiller.diagnose().into_iter().chain(refusal);
    Vec::from_iter(faults.map(|it| DoctorFinding::broken(it.cause, it.remedy)))
}

fn rights(scope: &Scope, tiller: &Installed) -> Result<Option<DoctorFinding>> {
    let Some(records) = tiller.storage.driver().map(Driver::resource) else {
        return Ok(None);
    };
    let (home, account, plural) = (&tiller.namespace, &tiller.service_account, &records.plural);
    Ok(match scope.tiller_may_read(tiller, &records)? {
        Some(true) => None,
        Some(false) => Some(DoctorFinding::broken(
            format!(
                "Tiller's account {home}/{account} has no binding that lets it list {plural}, so Helm says forbidden"
            ),
            apply_with("`service_account` and `rbac`"),
        )),
        None => Some(DoctorFinding::warning(
            format!("the rights of Tiller's account {home}/{account} are not checked"),
            "that takes a user who may create subjectaccessreviews",
        )),
    })
}

fn bindings_of_former_accounts(scope: &Scope, tiller: &Installed) -> Result<Vec<DoctorFinding>> {
    let (cluster, namespace) = (scope.cluster, &tiller.namespace);
    let stored = unless_forbidden(cluster.get(&Resource::CONFIG_MAP, namespace, state::NAME))?;
    // A ConfigMap that cannot be decoded is reported among what tillerman manages.
    let state = stored
        .flatten()
        .and_then(|stored| TillerState::read(&stored).ok());
    let mut accounts = state.unwrap_or_default().accounts();
    accounts.remove(&tiller.service_account);
    let bindings = leftover_bindings::find(cluster, namespace, &accounts)?;
    Ok(Vec::from_iter(
        bindings
            .iter()
            .map(|it| DoctorFinding::warning(it.cause(), it.remedy())),
    ))
}
