//! Where doctor looks, and what this user may not do there.
//!
//! Doctor finds out what the user may read by trying. It cannot try a write, and reading the roles would
//! miss groups and other authorizers, so it asks with access reviews. Those are POST requests, but the
//! API server stores nothing for them.

use super::report::{DoctorFinding, DoctorReport, Topic};
use crate::base::parallel::lock;
use crate::kube::{Cluster, Query, Resource, unless_forbidden};
use crate::manifest::Object;
use crate::protocol::defaults;
use crate::tiller::installed::Installed;
use crate::tiller::rights;
use anyhow::Result;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

const REVIEWS: &str = "authorization.k8s.io/v1";
const OWN_REVIEW: Resource = Resource::known(
    REVIEWS,
    "SelfSubjectAccessReview",
    "selfsubjectaccessreviews",
    false,
);
const REVIEW: Resource = Resource::known(
    REVIEWS,
    "SubjectAccessReview",
    "subjectaccessreviews",
    false,
);
/// Where releases and Tillers are by default, for a user who may not look everywhere.
const USUAL_NAMESPACES: [&str; 2] = [defaults::NAMESPACE, defaults::TILLER_NAMESPACE];

pub struct Scope<'a> {
    pub cluster: &'a Cluster,
    namespace: Option<&'a str>,
    /// The resources that could not be listed, by namespace. `None` is the whole cluster.
    refused: Mutex<BTreeMap<Option<&'a str>, BTreeSet<String>>>,
}

impl<'a> Scope<'a> {
    pub fn new(cluster: &'a Cluster, namespace: Option<&'a str>) -> Self {
        Self {
            cluster,
            namespace,
            refused: Mutex::default(),
        }
    }

    /// Calls `take` with each object that may be read, and notes the namespaces where the list was refused.
    pub fn each(
        &self,
        resource: &Resource,
        query: &Query,
        mut take: impl FnMut(Object),
    ) -> Result<()> {
        let mut list_in = |namespace: Option<&'a str>| -> Result<bool> {
            let listed = self.cluster.each_page(resource, namespace, query, |page| {
                page.into_iter().for_each(&mut take);
                Ok(())
            });
            let allowed = unless_forbidden(listed)?.is_some();
            if !allowed {
                let mut refused = lock(&self.refused);
                refused
                    .entry(namespace)
                    .or_default()
                    .insert(resource.plural.to_string());
            }
            Ok(allowed)
        };
        if !list_in(self.namespace)? && self.namespace.is_none() {
            for namespace in USUAL_NAMESPACES {
                list_in(Some(namespace))?;
            }
        }
        Ok(())
    }

    /// Whether every list of this resource was allowed, so that what was not found is not there.
    pub fn saw_all(&self, resource: &Resource) -> bool {
        let refused = lock(&self.refused);
        !refused
            .values()
            .any(|plurals| plurals.contains(&*resource.plural))
    }

    /// The words to add to a count of these resources, if some lists were refused.
    pub fn caveat(&self, resources: &[Resource]) -> &'static str {
        match resources.iter().all(|resource| self.saw_all(resource)) {
            true => "",
            false => ", as far as this user may look",
        }
    }

    pub fn check_permissions(
        &self,
        tillers: &[Installed],
        report: &mut DoctorReport,
    ) -> Result<()> {
        let mut add = |finding| report.add(Topic::Connection, finding);
        for (namespace, plurals) in lock(&self.refused).iter() {
            let plurals = Vec::from_iter(plurals.iter().map(String::as_str)).join(", ");
            add(match namespace {
                Some(namespace) => DoctorFinding::warning(
                    format!(
                        "this user may not list {plurals} in {namespace}, so they are not checked"
                    ),
                    "grant `get` and `list` on them; a plan needs those on release records",
                ),
                None => DoctorFinding::warning(
                    format!(
                        "this user may not list {plurals} in the whole cluster, so only {} were tried",
                        USUAL_NAMESPACES.join(" and ")
                    ),
                    "name a namespace with --namespace, or grant `list` on them",
                ),
            });
        }
        let namespace = self.namespace.unwrap_or(defaults::NAMESPACE);
        let mut missing = Vec::new();
        for verb in ["create", "update", "delete"] {
            if self
                .is_denied(json!({"namespace": namespace, "verb": verb, "resource": "secrets"}))?
            {
                missing.push(verb);
            }
        }
        if !missing.is_empty() {
            add(DoctorFinding::warning(
                format!(
                    "this user may not {} secrets in {namespace}",
                    missing.join(", ")
                ),
                "grant that to apply releases there with Helm 3 or 4, whose records they are",
            ));
        }
        for Installed { namespace, .. } in tillers {
            // Helm 2 finds Tiller's pod, and then forwards a port to it.
            for (verb, part, name) in [
                ("list", "", "pods"),
                ("create", "portforward", "pods/portforward"),
            ] {
                let what = json!({"namespace": namespace, "verb": verb, "resource": "pods", "subresource": part});
                if self.is_denied(what)? {
                    add(DoctorFinding::warning(
                        format!("this user may not {verb} {name} in {namespace}"),
                        "grant that for Helm 2 to reach the Tiller there, or set `tiller_host`",
                    ));
                }
            }
        }
        Ok(())
    }

    fn is_denied(&self, what: Value) -> Result<bool> {
        Ok(self.review(&OWN_REVIEW, json!({"resourceAttributes": what}))? == Some(false))
    }

    /// Whether Tiller's account may list its own records. `None` if this user may not ask.
    pub fn tiller_may_read(&self, tiller: &Installed, records: &Resource) -> Result<Option<bool>> {
        let (namespace, account) = (&tiller.namespace, &tiller.service_account);
        let question = json!({
            "user": rights::account_user(namespace, account),
            "groups": rights::account_groups(namespace),
            "resourceAttributes": {"namespace": namespace, "verb": "list", "resource": records.plural},
        });
        self.review(&REVIEW, question)
    }

    fn review(&self, kind: &Resource, spec: Value) -> Result<Option<bool>> {
        let review = json!({"apiVersion": kind.api_version, "kind": kind.kind, "spec": spec});
        let answer = unless_forbidden(self.cluster.create(kind, "", &review))?;
        Ok(answer.map(|answer| answer["status"]["allowed"] == true))
    }
}
