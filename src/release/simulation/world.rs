//! Runs tillerman in one fake cluster. Each run has its own connection, into which a fault can be
//! injected.

use super::helm::{FakeHelm, HOME, NAME};
use super::server::Server;
use crate::chart::Charts;
use crate::helm::{Generation, Helm};
use crate::kube::{Approval, Cluster};
use crate::ownership::Requester;
use crate::plan::token::Token;
use crate::process::Program;
use crate::protocol::{Action, Common};
use crate::release::plan::Plan;
use crate::release::spec::{Spec, Target};
use crate::release::{self, Goal, IfUnplanned, Peers, Purpose, Run, planning};
use anyhow::Result;
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

/// The chart, which is loaded once for all scenarios.
#[derive(Clone)]
pub struct SharedChart {
    folder: Arc<tempfile::TempDir>,
    loaded: Arc<Charts>,
    helm: Helm,
}

impl SharedChart {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(
            folder.path().join("Chart.yaml"),
            "apiVersion: v2\nname: objects\nversion: 1.0.0\n",
        )
        .unwrap();
        let helm = Helm {
            program: Program::find("false", None).unwrap(),
            version: semver::Version::new(3, 19, 0),
            generation: Generation::Three,
        };
        Self {
            folder: folder.into(),
            loaded: Arc::default(),
            helm,
        }
    }
}

/// What happens at one write of a run.
#[derive(Clone, Default)]
pub enum InjectedFault {
    #[default]
    None,
    Refused,
    /// The write is made, and its answer is lost.
    Unanswered,
    /// Neither tillerman nor its Helm gets any further.
    Killed,
    /// The function runs just before the write.
    Meanwhile(Arc<dyn Fn() + Send + Sync>),
}

#[derive(Clone)]
pub struct World {
    pub server: Arc<Server>,
    chart: SharedChart,
    runs: Arc<AtomicUsize>,
}

/// A request's fields, and the plan that was made for them.
#[derive(Clone)]
pub struct SavedPlan {
    pub fields: Value,
    pub plan: Plan,
    pub is_destroy: bool,
    token: String,
}

impl World {
    pub fn new(chart: &SharedChart) -> Self {
        let world = Self {
            server: Arc::default(),
            chart: chart.clone(),
            runs: Arc::new(AtomicUsize::new(1)),
        };
        world.by_hand().create_namespace(HOME).unwrap();
        world
    }

    pub fn by_hand(&self) -> Cluster {
        self.connect(0, 0, InjectedFault::None)
    }

    /// A number by which the server's log knows the writes of one run.
    pub fn next_run(&self) -> usize {
        self.runs.fetch_add(1, Ordering::Relaxed)
    }

    fn connect(&self, run: usize, at_write: usize, injected: InjectedFault) -> Cluster {
        let (server, writes) = (Arc::clone(&self.server), AtomicUsize::new(0));
        Cluster::in_memory(move |method, target, body| {
            let is_write = method != "GET";
            let so_far =
                writes.fetch_add(is_write.into(), Ordering::Relaxed) + usize::from(is_write);
            let failure =
                |code: u16, message: &str| (code, json!({"code": code, "message": message}));
            let answer = || {
                server.answer(
                    run,
                    method,
                    target,
                    serde_json::from_str(body).unwrap_or_default(),
                )
            };
            let (status, body) = match &injected {
                InjectedFault::Killed if so_far >= at_write => (500, json!("connection refused")),
                _ if !is_write || so_far != at_write => answer(),
                InjectedFault::Refused => failure(500, "the server has failed"),
                InjectedFault::Unanswered => (answer(), failure(504, "the answer is lost")).1,
                InjectedFault::Meanwhile(other) => (other(), answer()).1,
                _ => answer(),
            };
            (status, body, server.now())
        })
    }

    fn with_goal<T>(
        &self,
        cluster: &Cluster,
        fields: &Value,
        token: Option<&str>,
        work: impl FnOnce(&Run, Goal, &Spec) -> Result<T>,
    ) -> Result<T> {
        let mut fields = fields.clone();
        (fields["chart"], fields["namespace"], fields["wait"]) =
            (json!(self.chart.folder.path()), HOME.into(), false.into());
        let fields = serde_json::from_value(fields)?;
        // Nothing changes by itself in the fake cluster, so no wait could succeed later.
        let target = Target {
            timeout: Duration::ZERO,
            wait: false,
            ..Target::new(NAME, &fields, Duration::ZERO)?
        };
        let spec = Spec::new(target, &fields, &self.chart.helm, None)?;
        let mut run = Run::new(cluster, &self.chart.helm, &Common::default());
        (run.deployer, run.charts) = (Box::new(FakeHelm(cluster)), Arc::clone(&self.chart.loaded));
        let approval = Approval::of(cluster, token.map(Token::parse).transpose()?.as_ref(), None)?;
        let goal = Goal {
            target: &spec.target,
            spec: None,
            requester: &Requester {
                owner: Some("owner".into()),
                change: token.map(String::from),
                ..Requester::default()
            },
            peers: &Peers::default(),
            approval: approval.as_ref(),
            if_unplanned: IfUnplanned::Refuse,
            is_forecast: false,
        };
        work(&run, goal, &spec)
    }

    /// Makes a plan, on a connection that kills the run at its first write.
    pub fn plan(&self, fields: &Value, is_destroy: bool) -> Result<SavedPlan> {
        let cluster = self.connect(
            0,
            1,
            InjectedFault::Meanwhile(Arc::new(|| panic!("a plan has written"))),
        );
        self.with_goal(
            &cluster,
            fields,
            None,
            |run,
             Goal {
                 target, requester, ..
             },
             spec| {
                let history = run.history(target)?;
                let (wanted, unwanted) = (
                    (!is_destroy).then_some((spec, &history)),
                    is_destroy.then_some(target),
                );
                let all = release::plan_all(
                    run,
                    wanted.as_slice(),
                    unwanted.as_slice(),
                    requester,
                    Purpose::Plan,
                )?;
                let planned = all.wanted.into_iter().chain(all.unwanted).next().unwrap()?;
                let token = match planned.plan.action {
                    Action::None => {
                        planning::settled_token(run, target, &history, requester, None)?
                    }
                    _ => release::token_for(run, &[&planned])?,
                };
                Ok(SavedPlan {
                    fields: fields.clone(),
                    plan: planned.plan,
                    is_destroy,
                    token,
                })
            },
        )
    }

    pub fn carry_out(
        &self,
        run: usize,
        planned: &SavedPlan,
        at_write: usize,
        injected: InjectedFault,
    ) -> Result<()> {
        // A destroy is given no token.
        let token = Some(planned.token.as_str()).filter(|_| !planned.is_destroy);
        self.with_goal(
            &self.connect(run, at_write, injected),
            &planned.fields,
            token,
            |run, goal, spec| match planned.is_destroy {
                true => release::destroy(run, goal).map(drop),
                false => release::apply(
                    run,
                    Goal {
                        spec: Some(spec),
                        ..goal
                    },
                    spec,
                    None,
                )
                .map(drop),
            },
        )
    }
}
