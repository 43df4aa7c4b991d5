//! What the `change` token of an apply allows on this cluster.

use super::api::Cluster;
use super::identity::ClusterId;
use crate::base::error::failure;
use crate::plan::token::{Basis, Binding, IfStale, Token};
use anyhow::Result;
use std::fmt::Display;

pub struct Approval {
    /// The token's id.
    pub id: String,
    binding: Binding,
    is_same_cluster: bool,
}

impl Approval {
    /// Returns `None` if there is no token that restricts this apply.
    pub fn of(
        cluster: &Cluster,
        token: Option<&Token>,
        if_stale: Option<IfStale>,
    ) -> Result<Option<Self>> {
        let token = token.filter(|_| if_stale != Some(IfStale::Apply));
        let Some((token, binding)) = token.and_then(|token| Some((token, token.binding.clone()?)))
        else {
            return Ok(None);
        };
        let is_same_cluster = match ClusterId::parse(&binding.cluster) {
            Some(planned) => planned.is_same_cluster(&cluster.identity()?),
            None => true,
        };
        Ok(Some(Self {
            id: token.id.clone(),
            binding,
            is_same_cluster,
        }))
    }

    /// Returns what the plan saw of a subject and allowed there, or `None` if the plan had no work
    /// for it.
    pub fn basis(&self, subject: &str) -> Option<&Basis> {
        self.binding.subjects.get(subject)
    }

    pub fn check_cluster(&self) -> Result<()> {
        match self.is_same_cluster {
            true => Ok(()),
            false => Err(failure(
                "the plan is stale: it was made for another cluster",
                "point the kubeconfig or the context at the cluster of the plan. If that cluster has been replaced, make a new plan",
            )),
        }
    }
}

/// The error of an apply whose plan no longer holds.
pub fn stale(what_has_changed: impl Display) -> anyhow::Error {
    failure(
        format!("the plan is stale: {what_has_changed}"),
        "make a new plan and review it. If this same apply causes the difference, as by writing the chart, set `if_stale` to \"apply\"",
    )
}

/// Returns the token for something with nothing to do. That is the `stored` token, so that
/// Terraform sees no change, unless it names another cluster or other chart versions.
pub fn settled_token(
    cluster: &ClusterId,
    stored: Option<&str>,
    derived_id: String,
    versions: &[(&str, &str)],
) -> String {
    let agrees = |token: Token| {
        let planned = token
            .binding
            .as_ref()
            .and_then(|binding| ClusterId::parse(&binding.cluster));
        let has_version = |(name, version): &(&str, &str)| {
            token
                .version_of(name)
                .is_none_or(|planned| planned == *version)
        };
        planned.is_none_or(|planned| planned.is_same_cluster(cluster))
            && versions.iter().all(has_version)
    };
    match stored.filter(|text| Token::parse(text).is_ok_and(agrees)) {
        Some(text) => text.to_owned(),
        None => Token::new(derived_id, cluster, versions).to_string(),
    }
}
