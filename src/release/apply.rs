//! Observe, decide, act, and observe again, until what is seen is what is wanted.

use super::act::{self, Actor};
use super::applied;
use super::context::Run;
use super::decide::remedy::{self, Outcome, Retry};
use super::decide::{self, Case, Progress, notes};
use super::facts::Facts;
use super::observe::{self, Depth};
use super::ownership::{Claim, Standing};
use super::plan::{Deploy, Plan, Step};
use super::report::{self, Report};
use super::spec::Spec;
use super::survey::{Assessment, settled_token};
use super::turn::{Mandate, OTHER_RUN, when_free};
use crate::base::deadline::Poll;
use crate::base::error::{self, failure};
use crate::helm::failure::Failure;
use crate::helm::records::lease::{Lease, Written};
use crate::protocol::Answer;
use anyhow::Result;
use std::mem::{Discriminant, discriminant};

const UNSTORED: &str = "tillerman may not write its marker beside the records, so the owner and the change token are not stored, and a destroy from Terraform will leave the release alone";
/// Objects may be edited while an apply waits. Every other kind of step gets one round.
const MOST_REPAIRS: usize = 3;

/// `known` spares a second look, if no record has been written since.
pub fn apply(run: &Run, spec: &Spec, mandate: Mandate, mut known: Option<Facts>) -> Result<Answer> {
    let target = &spec.target;
    when_free(run, target, |seen| {
        let facts = match known
            .take()
            .filter(|known| known.seen.has_same_records(&seen))
        {
            Some(known) => Facts {
                seen,
                now: run.cluster.now(),
                ..known
            },
            None => observe::examine_one(run, spec, seen, Depth::Brief)?,
        };
        let mut first =
            Assessment::new(target, Some(spec), facts, mandate.claim, mandate.neighbours)?;
        first.plan = mandate.limit(
            first.plan,
            target,
            Some(spec),
            &first.facts,
            &Progress::default(),
        )?;
        match first.plan.awaited_helm() {
            Some(what) => Ok(Poll::Waiting(what.to_owned())),
            None if first.plan.steps.is_empty() => settle(run, spec, &first, mandate.claim),
            None => change(run, spec, first, mandate),
        }
    })
}

/// Nothing is to be done, but the declarer and its token may be new.
fn settle(run: &Run, spec: &Spec, assessment: &Assessment, claim: &Claim) -> Result<Poll<Answer>> {
    let (target, facts, seen) = (&spec.target, &assessment.facts, &assessment.facts.seen);
    let mut answer = report::of_assessment(run, assessment);
    answer.change = claim
        .change
        .clone()
        .unwrap_or_else(|| settled_token(target, seen, claim, assessment.chosen_version()));
    let mut marker = notes::claimed(target, seen, claim);
    if let Some(record) = seen.record().filter(|_| !assessment.plan.postpones) {
        marker.applied = Some(applied::of(
            spec,
            record,
            facts.chart.as_deref(),
            marker.applied.as_ref(),
        ));
    }
    notes::crds_in_sync(&mut marker, facts);
    let worth_keeping = seen.marker.is_some() || !claim.is_anonymous() || claim.change.is_some();
    if !worth_keeping
        || !seen.is_installed()
        || seen
            .marker
            .as_ref()
            .is_some_and(|stored| stored.means_the_same(&marker))
    {
        return Ok(Poll::Ready(answer));
    }
    Ok(match seen.slot.write(run.cluster, &marker)? {
        Written::Yes(_) => Poll::Ready(answer),
        Written::Forbidden if run.backend.store_marker_elsewhere(target, &marker)? => {
            Poll::Ready(report::with_facts(answer, target, &run.see(target)?))
        }
        Written::Forbidden => Poll::Ready(answer.warn(UNSTORED)),
        Written::Overtaken => Poll::Waiting(OTHER_RUN.into()),
    })
}

fn change(run: &Run, spec: &Spec, first: Assessment, mandate: Mandate) -> Result<Poll<Answer>> {
    let (target, seen, claim) = (&spec.target, &first.facts.seen, mandate.claim);
    let case = Case {
        target,
        facts: &first.facts,
        neighbours: mandate.neighbours,
    };
    if first.plan.deploy().is_some() {
        run.backend.reach(target)?;
        run.backend.confirm_absence(target, seen)?;
        decide::check_namespace(spec, case, &first.plan.steps)?;
    }
    first
        .plan
        .steps
        .iter()
        .try_for_each(|step| act::prepare(run, target, step))?;
    // The declarer is stored before Helm runs, or a failed first install could not be destroyed.
    let mut marker = notes::claimed(
        target,
        seen,
        &Claim {
            change: None,
            ..claim.clone()
        },
    );
    notes::before(
        &mut marker,
        Some(spec),
        mandate.token_id(),
        seen,
        first.plan.next_steps(),
    );
    let Some(lease) = Lease::take(run.cluster, &seen.slot, marker)? else {
        return Ok(Poll::Waiting(OTHER_RUN.into()));
    };
    if !lease.is_stored() {
        // It can then be stored only with a revision, and counts only if that succeeds.
        lease.note(|marker| notes::declare(marker, target, claim));
    }
    let converging = Converging {
        run,
        spec,
        mandate,
        standing: &first.standing,
        lease: &lease,
        progress: Progress {
            found_none: !seen.is_installed(),
            found_history: seen.latest.is_some(),
            has_begun: true,
            ..Progress::default()
        },
        taken: Vec::new(),
        warnings: Vec::new(),
    };
    match lease.hold(|| converging.converge(&first)) {
        Ok(answer) if !lease.is_stored() => Ok(Poll::Ready(
            match run
                .backend
                .store_marker_elsewhere(target, &lease.marker())?
            {
                true => report::with_facts(answer, target, &run.see(target)?),
                false => answer.warn(UNSTORED),
            },
        )),
        Ok(answer) => {
            lease.note(|marker| notes::declare(marker, target, claim));
            lease.release()?;
            Ok(Poll::Ready(answer))
        }
        Err(error) => {
            let seen = run.see(target).ok();
            seen.iter().for_each(|seen| {
                lease.note(|marker| notes::after_failure(marker, &first.facts, seen))
            });
            // A hook's leftovers are known by the marker's age where a failed install leaves no record.
            let nothing_made = seen.is_some_and(|seen| seen.latest.is_none())
                && !first.facts.habits.works_remotely;
            // The first error is the one to report; a lease that stays behind expires by itself.
            let _ = if nothing_made {
                lease.remove()
            } else {
                lease.release()
            };
            Err(error)
        }
    }
}

struct Converging<'a> {
    run: &'a Run<'a>,
    spec: &'a Spec,
    mandate: Mandate<'a>,
    standing: &'a Standing,
    lease: &'a Lease<'a>,
    progress: Progress,
    /// The last step of each round that has succeeded.
    taken: Vec<Discriminant<Step>>,
    warnings: Vec<String>,
}

impl Converging<'_> {
    fn converge(mut self, first: &Assessment) -> Result<Answer> {
        let (run, spec, target) = (self.run, self.spec, &self.spec.target);
        target.say(format!(
            "{}: {}",
            first.plan.action.as_str(),
            first.plan.reason
        ));
        let report = Report::new(run, target, Some(spec), &first.facts, &first.plan);
        let (mut later, mut plan) = (None, first.plan.clone());
        while !plan.steps.is_empty() {
            let facts = later.as_ref().unwrap_or(&first.facts);
            let looked = self.round(facts, &plan)?;
            later = looked.or(later);
            if let Some(facts) = &mut later {
                facts.seen.marker = Some(self.lease.marker());
            }
            plan = match &later {
                Some(facts) => self.decide(facts)?,
                None => self.decide_unchanged(&first.plan),
            };
            self.store_intent(later.as_ref(), &plan)?;
        }
        if !plan.postpones {
            self.lease.note(|marker| marker.untidy_since = None);
        }
        let last = later.as_ref().unwrap_or(&first.facts);
        let mut done = first.plan.clone();
        for step in &mut done.steps {
            if let Step::Deploy(deploy) = step {
                deploy.after = Some(last.documents());
            }
        }
        let mut answer = report::with_facts(report.answer(&done), target, &last.seen);
        // At an exact version, the last look does without the chart.
        let of_crds = last
            .chart
            .is_none()
            .then(|| decide::crds::warnings(spec, &first.facts.crds, true));
        let deprecation = Vec::from_iter(decide::deprecation(&first.facts));
        answer.warnings = [
            plan.warnings,
            deprecation,
            of_crds.unwrap_or_default(),
            self.warnings,
        ]
        .concat();
        let claim = self.mandate.claim;
        answer.change = claim
            .change
            .clone()
            .unwrap_or_else(|| settled_token(target, &last.seen, claim, first.chosen_version()));
        target.say(&plan.reason);
        Ok(answer)
    }

    fn decide(&self, facts: &Facts) -> Result<Plan> {
        let plan = decide::plan(self.spec, self.case(facts), self.standing, &self.progress)?;
        let plan = self.mandate.limit(
            plan,
            &self.spec.target,
            Some(self.spec),
            facts,
            &self.progress,
        )?;
        let Some(last) = plan.next_steps().last() else {
            return Ok(plan);
        };
        let rounds = self
            .taken
            .iter()
            .filter(|taken| **taken == discriminant(last))
            .count();
        let most = if matches!(last, Step::Repair(_) | Step::AwaitReady(_)) {
            MOST_REPAIRS
        } else {
            1
        };
        if plan.awaited_helm().is_some() || rounds >= most {
            return Err(failure(
                format!("it is not in sync after the apply: {}", plan.reason),
                "something else may be changing it; plan again, and leave to it what `drift_ignore` can",
            ));
        }
        Ok(plan)
    }

    /// No step has changed what was seen, and all have been taken.
    fn decide_unchanged(&self, done: &Plan) -> Plan {
        Plan {
            steps: Vec::new(),
            reason: "done".into(),
            ..done.clone()
        }
    }

    fn store_intent(&self, facts: Option<&Facts>, plan: &Plan) -> Result<()> {
        let Some(facts) = facts.filter(|_| !plan.steps.is_empty()) else {
            return Ok(());
        };
        let token = self.mandate.token_id();
        self.lease.note(|marker| {
            notes::before(
                marker,
                Some(self.spec),
                token,
                &facts.seen,
                plan.next_steps(),
            )
        });
        self.lease.renew()
    }

    fn case<'c>(&'c self, facts: &'c Facts) -> Case<'c> {
        Case {
            target: &self.spec.target,
            facts,
            neighbours: self.mandate.neighbours,
        }
    }

    /// Takes the plan's next steps. Returns a new look, if they may have changed what was seen.
    fn round(&mut self, facts: &Facts, plan: &Plan) -> Result<Option<Facts>> {
        let steps = plan.next_steps();
        match self.take(facts, steps) {
            Ok(()) => self.taken.extend(steps.last().map(discriminant)),
            Err((Step::Deploy(deploy), error)) => {
                self.recover(deploy, error)?;
                return self.look(facts, &[]).map(Some);
            }
            Err((_, error)) => return Err(error),
        }
        for step in steps {
            match step {
                Step::Deploy(_) => self.progress.has_deployed = true,
                Step::Tidy(_) => self.progress.has_tidied = true,
                Step::AwaitReady(_) => self.progress.awaits_readiness = false,
                Step::Repair(repair) => {
                    let fields = repair.drifts.iter().flat_map(|drift| {
                        drift
                            .fields
                            .iter()
                            .map(|field| (drift.label.clone(), field.path.clone()))
                    });
                    self.progress.repaired.extend(fields);
                    self.progress.awaits_readiness = true;
                }
                _ => {}
            }
        }
        (!steps.iter().all(Step::leaves_all_as_seen))
            .then(|| self.look(facts, steps))
            .transpose()
    }

    fn take<'s>(
        &mut self,
        facts: &Facts,
        steps: &'s [Step],
    ) -> Result<(), (&'s Step, anyhow::Error)> {
        let mut actor = Actor::new(
            self.run,
            &self.spec.target,
            Some(self.spec),
            &facts.seen,
            self.lease,
        );
        for step in steps {
            self.lease
                .check()
                .and_then(|()| actor.take(step))
                .map_err(|error| (step, error))?;
            self.lease.note(|marker| notes::after(marker, step));
        }
        self.warnings.extend(actor.warnings);
        Ok(())
    }

    /// Observes after `steps`, noting in the marker what only the run that took them can know.
    fn look(&self, before: &Facts, steps: &[Step]) -> Result<Facts> {
        let (run, spec) = (self.run, self.spec);
        let mut seen = run.see(&spec.target)?;
        if !steps.is_empty() {
            run.backend.confirm_absence(&spec.target, &seen)?;
        }
        self.lease
            .note(|marker| notes::inputs(marker, spec, before, steps, &seen));
        seen.marker = Some(self.lease.marker());
        let mut facts = observe::examine_one(run, spec, seen, Depth::Brief)?;
        self.lease
            .note(|marker| notes::crds_in_sync(marker, &facts));
        if let Some(step @ (Step::Deploy(_) | Step::Repair(_))) = steps.last() {
            if matches!(step, Step::Deploy(_)) && decide::drift::has_run_programs(&facts) {
                observe::note_writers(run, spec, &mut facts)?;
            }
            let tolerated =
                decide::drift::tolerated_after(spec, step, before, &facts, run.helm_clock_behind());
            self.lease.note(|marker| marker.tolerated = tolerated);
        }
        Ok(facts)
    }

    /// Succeeds if the deploy is to be tried another way. Otherwise its error says what was not ready, and what was undone.
    fn recover(&mut self, failed: &Deploy, error: anyhow::Error) -> Result<()> {
        let (run, spec, target) = (self.run, self.spec, &self.spec.target);
        let look = || -> Result<Facts> {
            self.lease.check()?;
            let seen = super::seen::Seen {
                marker: Some(self.lease.marker()),
                ..run.see(target)?
            };
            observe::examine_revisions(run, target, seen)
        };
        let Ok(facts) = look() else { return Err(error) };
        let made = facts
            .seen
            .record()
            .filter(|record| record.revision == failed.revision);
        let mut lines = vec![error::cause(&error)];
        lines.extend(
            made.into_iter()
                .flat_map(|record| act::explain_failure(run, spec, record)),
        );
        let cause = error::find::<Failure>(&error).map(|failure| failure.cause);
        let outcome = remedy::after(spec, self.case(&facts), &self.progress, failed, cause)
            .and_then(|remedy| {
                let token = self.mandate.token_id();
                self.lease.note(|marker| {
                    notes::before(marker, Some(spec), token, &facts.seen, &remedy.steps)
                });
                self.take(&facts, &remedy.steps)
                    .map_err(|(_, error)| error)?;
                Ok(remedy.outcome)
            });
        match outcome {
            Ok(Outcome::Retry(retry)) => {
                let (flag, how) = match retry {
                    Retry::ClientSide => (
                        &mut self.progress.client_side,
                        "client-side, since server-side apply refuses it",
                    ),
                    Retry::WithoutCrdHooks => (
                        &mut self.progress.skips_crd_hooks,
                        "without the crd-install hooks, since a CRD exists",
                    ),
                    Retry::WithListsRewritten => (
                        &mut self.progress.has_rewritten_lists,
                        "after writing the objects that Helm cannot patch",
                    ),
                };
                *flag = true;
                target.say(format!("trying again {how}"));
                return Ok(());
            }
            Ok(Outcome::Fail) => {}
            Ok(Outcome::FailSaying(line)) => lines.push(line),
            Err(second) if spec.atomic => lines.push(format!(
                "atomic: undoing it failed too: {}",
                error::cause(&second)
            )),
            Err(_) => {}
        }
        Err(error::with_hints(lines.join("\n"), error::hints(&error)))
    }
}
