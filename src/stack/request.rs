//! A stack as a request spells it, and its members once checked.

use super::members::{member_of, restore};
use super::order;
use crate::base::error::{Advice, refusal};
use crate::base::{parallel, text};
use crate::helm::Helm;
use crate::ownership::stack_lists::StoredMember;
use crate::plan::token::{IfStale, Token};
use crate::protocol::{Common, Seconds, check_name, check_namespace, defaults};
use crate::release::fields::Fields;
use crate::release::spec::{Spec, Target};
use crate::release::{Run, values_from};
use crate::values::Map;
use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

/// Many Helm releases in one call. Every field may also be given as a string, as Terraform sends it.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields, title = "tillerman stack")]
pub struct StackRequest {
    /// Name of the stack.
    pub name: String,
    /// Where the list of members is kept, and their default namespace. Default: `default`.
    pub namespace: Option<String>,
    /// How many releases are worked on at once. Default: 10.
    #[schemars(range(min = 1, max = 100))]
    pub parallelism: Option<usize>,
    /// Release fields for every member. A member's own field replaces one of these whole.
    #[schemars(with = "Option<Defaults>")]
    pub defaults: Option<Map>,
    /// From a release's name to its fields. A release that is dropped from here is uninstalled.
    #[schemars(with = "BTreeMap<String, MemberFields>")]
    pub releases: BTreeMap<String, Map>,
    /// What apply does when the plan behind `change` no longer holds. Default: `fail`.
    pub if_stale: Option<IfStale>,
    #[serde(flatten)]
    pub common: Common,
}

impl StackRequest {
    pub fn gives_every_member(&self, field: &str) -> bool {
        let has_it = |fields: &Map| fields.contains_key(field);
        self.defaults.as_ref().is_some_and(has_it) || self.releases.values().all(has_it)
    }
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Defaults {
    #[serde(flatten)]
    release: Fields,
    /// How long each of this release's waits may take. Default: the stack's `timeout`.
    timeout: Option<Seconds>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct MemberFields {
    #[serde(flatten)]
    own: Defaults,
    /// Members that must be in sync before this one is applied.
    needs: Option<Vec<String>>,
}

pub struct Member {
    pub target: Target,
    pub needs: Vec<String>,
    pub fields: Fields,
    /// The fields that `defaults` turns on and this member turns off.
    pub turned_off: Vec<String>,
}

pub struct Stack {
    pub name: String,
    pub namespace: String,
    pub parallelism: usize,
    pub members: Vec<Member>,
    defaults: Map,
    timeout: Duration,
}

impl Stack {
    pub fn new(request: &StackRequest) -> Result<Self> {
        check_name("name", &request.name, 63)?;
        let namespace = request.namespace.as_deref().unwrap_or(defaults::NAMESPACE);
        check_namespace("namespace", namespace)?;
        let timeout = request.common.timeout();
        let mut defaults = Map::from_iter([("namespace".to_owned(), namespace.into())]);
        defaults.extend(request.defaults.clone().unwrap_or_default());
        let member = |name: &str, own: &Map| -> Result<Member> {
            let is_turned_off = |field: &&String| {
                defaults.get(*field) == Some(&true.into()) && own.get(*field) == Some(&false.into())
            };
            let turned_off = own.keys().filter(is_turned_off).cloned().collect();
            let mut merged = defaults.clone();
            merged.extend(own.clone());
            let MemberFields { own, needs } = member_fields(merged)?;
            let target = Target::new(
                name,
                &own.release,
                own.timeout.map_or(timeout, Seconds::duration),
            )?;
            Ok(Member {
                target,
                needs: needs.unwrap_or_default(),
                fields: own.release,
                turned_off,
            })
        };
        let members = request
            .releases
            .iter()
            .map(|(name, own)| member(name, own).with_context(|| format!("member {name:?}")));
        let members: Vec<Member> = members.collect::<Result<_>>()?;
        check_needs(&members)?;
        Ok(Self {
            name: request.name.clone(),
            namespace: namespace.to_owned(),
            parallelism: request.parallelism.unwrap_or(10),
            members,
            defaults,
            timeout,
        })
    }

    /// Returns the specs in the order of `members`. `token` has the chart versions that the plan
    /// chose.
    pub fn specs(&self, helm: &Helm, token: Option<&Token>) -> Result<Vec<Spec>> {
        let spec = |Member { target, fields, .. }: &Member| {
            let planned = token.and_then(|token| token.version_of(&target.name));
            Spec::new(target.clone(), fields, helm, planned)
                .with_context(|| format!("member {:?}", target.name))
        };
        self.members.iter().map(spec).collect()
    }

    /// Returns `specs` with the values that their `values_from` sources hold now.
    pub fn read_values<'a>(&self, run: &Run, specs: &[&'a Spec]) -> Result<Vec<Cow<'a, Spec>>> {
        let pairs = Vec::from_iter(specs.iter().copied().zip(&self.members));
        let read = parallel::map(&pairs, self.parallelism, |(spec, member)| {
            values_from::read(run, spec, &member.fields)
        });
        read.into_iter().collect()
    }

    /// Returns `NAMESPACE/NAME`.
    pub fn id(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn entries(&self) -> Vec<StoredMember> {
        self.members
            .iter()
            .map(|member| member_of(&member.target, &member.needs, &member.turned_off))
            .collect()
    }

    pub fn targets_of(&self, entries: &[StoredMember]) -> Result<Vec<Target>> {
        entries.iter().map(|entry| self.target_of(entry)).collect()
    }

    /// Returns the target for removing a stored member. Tiller's TLS keys are not stored, so they
    /// come from the request.
    fn target_of(&self, entry: &StoredMember) -> Result<Target> {
        let mut members = self.members.iter().map(|member| &member.target);
        let target = match members.find(|target| entry.is(&target.namespace, &target.name)) {
            Some(target) => target.clone(),
            None => {
                let mut defaults = self.defaults.clone();
                defaults.retain(|field, _| !entry.turned_off.contains(field));
                Target::new(
                    &entry.name,
                    &member_fields(defaults)?.own.release,
                    self.timeout,
                )?
            }
        };
        Ok(restore(entry, target))
    }
}

fn member_fields(fields: Map) -> Result<MemberFields> {
    serde_json::from_value(fields.into()).bad_request()
}

fn check_needs(members: &[Member]) -> Result<()> {
    let names: Vec<&str> = members
        .iter()
        .map(|member| member.target.name.as_str())
        .collect();
    for member in members {
        if let Some(unknown) = member
            .needs
            .iter()
            .find(|need| names.binary_search(&need.as_str()).is_err())
        {
            let nearest = text::nearest(unknown, names.iter().copied());
            let remedy = match nearest.filter(|nearest| text::resembles(unknown, nearest)) {
                Some(nearest) => format!("did you mean {nearest:?}?"),
                None => "add that member, or drop the need".to_owned(),
            };
            return Err(refusal(
                format!(
                    "{} needs {unknown:?}, which is not in `releases`",
                    member.target.name
                ),
                remedy,
            ));
        }
    }
    let needs = order::indices(
        members
            .iter()
            .map(|member| (member.target.name.as_str(), member.needs.as_slice())),
    );
    match order::cycle(&needs) {
        Some(cycle) => {
            let names: Vec<&str> = cycle
                .into_iter()
                .filter_map(|at| names.get(at).copied())
                .collect();
            Err(refusal(
                format!("`needs` has a cycle: {}", names.join(" -> ")),
                "drop one of these needs",
            ))
        }
        None => Ok(()),
    }
}
