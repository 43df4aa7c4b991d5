//! Holding an apply to the plan that was approved: what that rested on, and what may differ now.

use super::case::Progress;
use crate::base::error::failure;
use crate::base::text;
use crate::protocol::Action;
use crate::protocol::binding::{self, Basis, Binding, IfStale, Place, Work};
use crate::release::facts::Facts;
use crate::release::plan::{Plan, Repair, Step};
use crate::release::resources::Listed;
use crate::release::seen::Seen;
use crate::release::spec::{Spec, Target};
use anyhow::Result;

/// What a change token allows.
pub struct Approval {
    pub id: String,
    binding: Binding,
    is_same_server: bool,
}

/// What to do with a release that has work, and that the plan did not name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unnamed {
    /// Unless it is to be installed: Terraform may have destroyed its former declarer since the plan.
    Refuse,
    Postpone,
}

/// The part of a token that binds its apply.
pub fn bind<'a>(
    id: &str,
    server: &str,
    plans: impl Iterator<Item = (&'a Target, Option<&'a Spec>, &'a Seen, &'a Plan)>,
) -> Binding {
    let with_work = plans.filter(|(.., plan)| plan.action != Action::None);
    Binding {
        server: binding::short_digest(id, [server]),
        releases: with_work
            .map(|(target, spec, seen, plan)| (target.id(), basis(id, spec, seen, plan)))
            .collect(),
    }
}

fn basis(id: &str, spec: Option<&Spec>, seen: &Seen, plan: &Plan) -> Basis {
    let record = seen.record().map(|record| {
        format!(
            "{:?} {:?} {}",
            record.first_deployed, record.last_deployed, record.status
        )
    });
    let chart = plan.deploy().map(|deploy| &deploy.chart.digest);
    let post_renderer = spec.and_then(|spec| spec.post_renderer_digest.as_ref());
    let repairs = plan.steps.iter().flat_map(|step| match step {
        Step::Repair(repair) => repair
            .drifts
            .iter()
            .map(|drift| place(repair, drift.document))
            .collect(),
        _ => Vec::new(),
    });
    Basis {
        work: match plan.action {
            _ if plan.awaited_helm().is_some() => Work::Unknown,
            Action::Uninstall => Work::Uninstall,
            _ if chart.is_some() => Work::Deploy,
            _ => Work::Repair,
        },
        revision: seen.revision(),
        record: record
            .map(|record| binding::short_digest(id, [record]))
            .unwrap_or_default(),
        chart: chart
            .map(|chart| binding::short_digest(id, [chart].into_iter().chain(post_renderer)))
            .unwrap_or_default(),
        deletes: plan
            .deletes()
            .flat_map(|each| each.places.iter().copied())
            .collect(),
        repairs: repairs.collect(),
    }
}

fn place(repair: &Repair, document: usize) -> Place {
    Place {
        revision: repair.revision,
        document,
    }
}

impl Approval {
    /// `None` if nothing binds this apply.
    pub fn of(token: Option<&str>, if_stale: Option<IfStale>, server: &str) -> Option<Self> {
        let token = token.filter(|_| if_stale != Some(IfStale::Apply))?;
        let (id, binding) = (binding::id_of(token), Binding::of(token)?);
        Some(Self {
            is_same_server: binding.server == binding::short_digest(id, [server]),
            id: id.to_owned(),
            binding,
        })
    }

    /// `plan` without what is for the next plan. Fails if the approved one no longer holds.
    pub fn limit(
        &self,
        mut plan: Plan,
        target: &Target,
        spec: Option<&Spec>,
        facts: &Facts,
        progress: &Progress,
        unnamed: Unnamed,
    ) -> Result<Plan> {
        if plan.action == Action::None || plan.awaited_helm().is_some() {
            return Ok(plan);
        }
        let Some(approved) = self.binding.releases.get(&target.id()) else {
            return match (unnamed, plan.action) {
                _ if progress.has_begun => Ok(plan),
                (Unnamed::Refuse, Action::Install) => Ok(plan),
                (Unnamed::Refuse, _) if plan.deploy().is_some() => Err(stale(format!(
                    "it had nothing to do, and now {}",
                    plan.reason
                ))),
                _ => Ok(postponed(plan)),
            };
        };
        if approved.work == Work::Unknown {
            return Ok(plan);
        }
        if (approved.work == Work::Uninstall) != (plan.action == Action::Uninstall) {
            return Ok(postponed(plan));
        }
        let is_named = |each: &Listed| {
            let mut places = each.places.iter();
            places
                .clone()
                .any(|place| approved.deletes.contains(*place))
                || places.all(|place| place.revision > approved.revision)
        };
        let now = basis(&self.id, spec, &facts.seen, &plan);
        if !progress.has_begun {
            self.check_start(approved, &now, &facts.seen)?;
        }
        if let Some(deploy) = plan.deploy() {
            let only_late_values = spec.is_some_and(|spec| spec.has_late_values)
                && facts.seen.is_deployed()
                && !deploy.inputs.differ_beyond_values();
            match approved.work {
                Work::Deploy if approved.chart == now.chart => {}
                Work::Deploy => {
                    return Err(stale(
                        "the content of the chart, or the post-renderer, has changed since",
                    ));
                }
                _ if only_late_values => {}
                _ => {
                    return Err(stale(format!(
                        "it made no new revision, and now {}",
                        plan.reason
                    )));
                }
            }
        }
        // What Helm has just written is this plan's own work.
        let repairs_all = progress.has_deployed || plan.deploy().is_some();
        let mut left_out = 0;
        for step in &mut plan.steps {
            match step {
                Step::Repair(repair) if !repairs_all => {
                    let (revision, count) = (repair.revision, repair.drifts.len());
                    repair.drifts.retain(|drift| {
                        approved.repairs.contains(Place {
                            revision,
                            document: drift.document,
                        })
                    });
                    left_out += count - repair.drifts.len();
                }
                Step::Tidy(tidy) => {
                    left_out += tidy
                        .pruning
                        .deletes
                        .extract_if(.., |each| !is_named(each))
                        .count()
                }
                _ => {}
            }
        }
        let unnamed = plan
            .deletes()
            .filter(|each| !is_named(each))
            .map(|each| each.label(&target.namespace));
        let unnamed = text::some_of(unnamed, 10);
        if !unnamed.is_empty() {
            return Err(stale(format!("it did not name the deletion of {unnamed}")));
        }
        plan.steps.retain(|step| match step {
            Step::Repair(repair) => !repair.drifts.is_empty(),
            Step::Tidy(tidy) => !tidy.pruning.deletes.is_empty() || !tidy.rewrites.is_empty(),
            _ => true,
        });
        if plan.steps.is_empty() {
            return Ok(postponed(plan));
        }
        if left_out > 0 {
            plan.postpones = true;
            plan.warnings.push(format!(
                "left for the next plan, since this one did not name it: {}",
                text::count(left_out, "object")
            ));
        }
        Ok(plan)
    }

    fn check_start(&self, approved: &Basis, now: &Basis, seen: &Seen) -> Result<()> {
        if !self.is_same_server {
            return Err(stale("it was made for an API server at another address"));
        }
        if (approved.revision, &approved.record) == (now.revision, &now.record)
            || self.has_made(seen)
        {
            return Ok(());
        }
        let saw = match approved.revision {
            0 => "no release".to_owned(),
            revision => format!("revision {revision}"),
        };
        Err(stale(match seen.record() {
            None => format!("it saw {saw}, and the release is gone"),
            Some(record) if record.revision == approved.revision => format!(
                "{saw} has been changed or made anew since, and is {}",
                record.status
            ),
            Some(record) => format!(
                "it saw {saw}, and now there is revision {}, which is {}",
                record.revision, record.status
            ),
        }))
    }

    /// Whether the release is as an earlier apply of this token left it.
    fn has_made(&self, seen: &Seen) -> bool {
        let Some(marker) = &seen.marker else {
            return false;
        };
        // A killed run's Helm may never have used the number that it announced.
        let labelled = marker
            .announced
            .as_ref()
            .filter(|announced| announced.attempt.is_some());
        let is_anothers = labelled
            .zip(seen.latest.as_ref())
            .is_some_and(|(announced, latest)| {
                announced.revision == seen.revision() && !announced.is_of(latest)
            });
        !is_anothers
            && marker.reached.as_ref().is_some_and(|reached| {
                reached.change == self.id && seen.revision() <= reached.revision
            })
    }
}

fn postponed(plan: Plan) -> Plan {
    let mut nothing = Plan::new(
        Action::None,
        format!("left for the next plan: {}", plan.reason),
        Vec::new(),
    );
    nothing.warnings = plan.warnings;
    nothing.warnings.push(format!(
        "left for the next plan, since this one did not name it: {}",
        plan.reason
    ));
    nothing.postpones = true;
    nothing
}

fn stale(what_moved: impl std::fmt::Display) -> anyhow::Error {
    failure(
        format!("the plan is stale: {what_moved}"),
        "make a new plan and review it. If this same apply writes the chart, set `if_stale` to \"apply\"",
    )
}
