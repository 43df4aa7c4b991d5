//! The way off Tiller: Helm 2's release records become those of Helm 3 and 4.
//!
//! The `inventory` lists every release from labels. Each is then observed, decided and acted on
//! by itself, a few at a time, so that memory does not grow with their number.

mod act;
mod approval;
mod backup;
mod decide;
mod hazards;
mod history;
mod inventory;
mod ledger;
mod lineage;
mod objects;
mod observe;
mod report;
mod revision_digest;
mod spec;

pub use spec::MigrateRequest;

use crate::base::{deadline, error, parallel, progress};
use crate::kube::{Approval, Cluster, Fault, session};
use crate::plan::token::{self, Token};
use crate::protocol::{Answer, Verb};
use act::Migrator;
use anyhow::Result;
use decide::Triage;
use inventory::Helm2Release;
use ledger::MigrationToken;
use observe::Observer;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

const RELEASES_AT_ONCE: usize = 6;

/// Every verb but `Apply` only plans.
pub(crate) fn run(verb: Verb, request: MigrateRequest) -> Result<Answer> {
    request.check()?;
    let token = request
        .common
        .change
        .as_deref()
        .filter(|_| verb == Verb::Apply);
    let token = token.map(Token::parse).transpose()?;
    let answer = session::run(verb, &request.common, |cluster| {
        let approval = Approval::of(cluster, token.as_ref(), request.if_stale)?;
        migrate(verb, cluster, &request, approval.as_ref())
    })?;
    Ok(answer
        .or("tiller_namespace", request.tiller_namespace())
        .or("releases", "{}")
        .or("blocked", ""))
}

fn migrate(
    verb: Verb,
    cluster: &Cluster,
    request: &MigrateRequest,
    approval: Option<&Approval>,
) -> Result<Answer> {
    approval.map(Approval::check_cluster).transpose()?;
    let mut token = MigrationToken::read(cluster, request)?;
    let inventory = inventory::take(cluster, request)?;
    let sources = &inventory.sources;
    if let (Verb::Apply, Some(path)) = (verb, &request.backup) {
        backup::save(cluster, request.tiller_namespace(), sources, path)?;
    }

    let run = MigrationRun {
        verb,
        cluster,
        request,
        approval,
        planned: Mutex::new(Token::new(token::fresh_id()?, &cluster.identity()?, &[])),
        observer: Observer::new(cluster, request),
        total: sources.len(),
        finished: AtomicUsize::new(0),
        fatal_error: Mutex::new(None),
    };
    let results = parallel::map(sources, RELEASES_AT_ONCE, |source| run.take(source));
    if let Some(fatal_error) = parallel::lock(&run.fatal_error).take() {
        return Err(fatal_error);
    }
    let outcomes: Vec<_> = sources.iter().zip(results).collect();

    let mut answer = report::whole(request, &inventory, &outcomes);
    if verb == Verb::Apply {
        report::require_all(&outcomes)?;
        if let Some(sent) = &request.common.change {
            token.store(cluster, sent)?;
        }
    } else if answer.changed() {
        token.value = parallel::lock(&run.planned).to_string();
    }
    answer.change = token.value;
    Ok(answer)
}

/// What the threads of one plan or apply share.
struct MigrationRun<'a> {
    verb: Verb,
    cluster: &'a Cluster,
    request: &'a MigrateRequest,
    approval: Option<&'a Approval>,
    /// The token of a plan. It gains each release that has work.
    planned: Mutex<Token>,
    observer: Observer<'a>,
    total: usize,
    finished: AtomicUsize,
    /// A failure that concerns every release, such as a lost connection. It ends the run.
    fatal_error: Mutex<Option<anyhow::Error>>,
}

impl MigrationRun<'_> {
    fn take(&self, source: &Helm2Release) -> Result<Answer> {
        anyhow::ensure!(parallel::lock(&self.fatal_error).is_none(), "not tried");
        let outcome = self.work_on(source);
        if self.verb == Verb::Apply {
            self.announce(source, &outcome);
        }
        outcome.map_err(|cause| {
            let copy = error::duplicate(&cause);
            let is_general = |fault: Fault| fault.is_network() || fault == Fault::Unauthorized;
            if deadline::interrupted() || Fault::of(&cause).is_some_and(is_general) {
                parallel::lock(&self.fatal_error).get_or_insert(cause);
            }
            copy
        })
    }

    fn work_on(&self, source: &Helm2Release) -> Result<Answer> {
        deadline::check_interrupt()?;
        if let Triage::Settled { warning } = decide::triage(source, self.request)? {
            return Ok(report::settled(source, warning));
        }
        let work = decide::decide(source, self.request, self.observer.observe(source)?)?;
        let effects = approval::effects(self.request.tiller_namespace(), source, &work);
        parallel::lock(&self.planned).allow(source.name.clone(), approval::basis(&work));
        if self.verb == Verb::Apply {
            self.approval
                .map(|approval| approval::check(approval, &source.name, &work))
                .transpose()?;
            let migrator = Migrator {
                cluster: self.cluster,
                tiller_namespace: self.request.tiller_namespace(),
            };
            migrator.act(source, &work)?;
        }
        Ok(report::worked(self.verb, source, work, &effects))
    }

    fn announce(&self, source: &Helm2Release, outcome: &Result<Answer>) {
        let finished = self.finished.fetch_add(1, Ordering::Relaxed) + 1;
        let (name, total) = (&source.name, self.total);
        let say = |words: String| progress::say(format!("({finished}/{total}) {name}: {words}"));
        match outcome {
            Ok(answer) => {
                if answer.changed() {
                    say(format!("done: {}", answer.reason));
                }
                for warning in &answer.warnings {
                    say(format!("warning: {warning}"));
                }
            }
            Err(cause) => say(format!("blocked: {}", error::cause(cause))),
        }
    }
}
