//! Every Tiller, its faults, and who can reach it.

use super::access::Scope;
use super::report::{Finding, Report, Topic};
use crate::base::text::count;
use crate::helm::{Generation, Helm};
use crate::kube::{Backend, Query, Resource};
use crate::manifest::object;
use crate::tiller::installed::image::{self, LAST_VERSION};
use crate::tiller::installed::{Installed, NAME, SELECTOR, Storage};
use anyhow::Result;
use std::collections::BTreeMap;

pub fn examine(scope: &Scope, helm: Option<&Helm>, report: &mut Report) -> Result<Vec<Installed>> {
    let by_name = Query {
        fields: Some(format!("metadata.name={NAME}")),
        ..Query::default()
    };
    let mut deployments = BTreeMap::new();
    for query in [by_name, Query::labelled(SELECTOR)] {
        scope.each(&Resource::DEPLOYMENT, &query, |found| {
            let place = [object::namespace(&found), object::name(&found)].map(str::to_owned);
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
        Finding::info(format!("found {number}{caveat}")),
    );
    let mut tillers = Vec::new();
    for deployment in deployments.into_values() {
        let tiller = Installed::examine(scope.cluster, deployment)?;
        let findings = [summary(&tiller)].into_iter().chain(faults(&tiller, helm));
        for finding in findings
            .chain(rights(scope, &tiller)?)
            .chain(risks(&tiller))
        {
            report.add(Topic::Tillers, finding);
        }
        tillers.push(tiller);
    }
    Ok(tillers)
}

fn summary(tiller: &Installed) -> Finding {
    let tls = match (tiller.verifies_clients, tiller.tls) {
        (true, _) => "demands client certificates",
        (false, true) => "TLS",
        (false, false) => "no TLS",
    };
    Finding::info(format!(
        "Tiller in {}: {}, account {}, {} storage, listens on {}, {tls}",
        tiller.namespace, tiller.image, tiller.service_account, tiller.storage, tiller.listen
    ))
}

fn faults(tiller: &Installed, helm: Option<&Helm>) -> Vec<Finding> {
    let faults = tiller.diagnose().into_iter();
    let mut found = Vec::from_iter(faults.map(|it| Finding::broken(it.cause, it.remedy)));
    if let Some(helm) = helm.filter(|helm| helm.generation == Generation::Two)
        && let Some(version) = tiller
            .version
            .as_ref()
            .filter(|it| it.minor < helm.version.minor)
    {
        let (home, client) = (&tiller.namespace, &helm.version);
        found.push(Finding::broken(
            format!("Tiller {version} in {home} refuses this Helm {client}, which is newer"),
            apply_with(&format!("`version` {client}")),
        ));
    }
    found
}

fn rights(scope: &Scope, tiller: &Installed) -> Result<Option<Finding>> {
    let Some(records) = tiller.storage.backend().map(Backend::resource) else {
        return Ok(None);
    };
    let (home, account, plural) = (&tiller.namespace, &tiller.service_account, &records.plural);
    Ok(match scope.tiller_may_read(tiller, &records)? {
        Some(true) => None,
        Some(false) => Some(Finding::broken(
            format!(
                "Tiller's account {home}/{account} has no binding that lets it list {plural}, so Helm says forbidden"
            ),
            apply_with("`service_account` and `rbac`"),
        )),
        None => Some(Finding::warning(
            format!("the rights of Tiller's account {home}/{account} are not checked"),
            "that takes a user who may create subjectaccessreviews",
        )),
    })
}

fn risks(tiller: &Installed) -> Vec<Finding> {
    let home = &tiller.namespace;
    let mut found = Vec::new();
    let mut warn = |text: String, remedy: String| found.push(Finding::warning(text, remedy));
    if let Some(who) = tiller.open_to() {
        let without = if tiller.tls {
            "a client certificate"
        } else {
            "TLS"
        };
        warn(
            format!("{who} can reach Tiller in {home} without {without}, and use its rights"),
            apply_with(
                "`listen` localhost and no `host_network`, or with `tls` and a `ca_certificate`",
            ),
        );
    }
    if tiller.service_account == "default" {
        warn(
            format!(
                "Tiller in {home} runs as `default`, as does every pod there that names no account"
            ),
            apply_with("`service_account` and `rbac`"),
        );
    }
    if image::is_gone(&tiller.image) && tiller.ready {
        warn(
            format!(
                "{} can no longer be pulled, so Tiller in {home} will not start on another node",
                tiller.image
            ),
            image::moved_hint(&tiller.image),
        );
    }
    if let Some(version) = tiller.version.as_ref().filter(|it| **it < LAST_VERSION) {
        warn(
            format!("Tiller {version} in {home} is older than the last release, {LAST_VERSION}"),
            apply_with(&format!("`version` {LAST_VERSION}")),
        );
    }
    if tiller.storage == Storage::Memory {
        warn(
            format!(
                "Tiller in {home} keeps its releases in memory, and forgets them when it restarts"
            ),
            "install them again under a Tiller with configmap or secret storage".to_owned(),
        );
    }
    if tiller.ready && !tiller.is_rolled_out() {
        warn(
            format!("the last change to Tiller in {home} has not rolled out"),
            "`tillerman tiller apply` waits for it, and says what holds it up".to_owned(),
        );
    }
    found
}

fn apply_with(fields: &str) -> String {
    format!("run `tillerman tiller apply` for that namespace with {fields}")
}
