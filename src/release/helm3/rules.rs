//! How Helm 3 and 4 behave.

use crate::helm::Generation;
use crate::helm::failure::Cause;
use crate::helm::records::Record;
use crate::helm::release::{Attempt, Mode};
use crate::kube::live::Live;
use crate::manifest::{Object, hook, kinds, ownership};
use crate::ownership::marker::Announcement;
use crate::release::history::History;
use crate::release::inventory::{ManifestEntry, Revision};
use crate::release::rules::{GateView, Rules, UpdateMethod};
use crate::release::spec::Target;
use crate::release::state::Manifest;
use anyhow::Result;
use serde_json::Value;

pub struct Helm3Rules(pub Generation);

impl Rules for Helm3Rules {
    fn deploy_mode(&self, history: &History) -> Mode {
        match history.record() {
            None => Mode::Install,
            Some(_) if history.deployed().is_some() => Mode::Upgrade,
            // A failed rollback leaves no deployed revision, although the release was installed.
            Some(latest)
                if history.is_installed() && history.has_superseded && !is_install(latest) =>
            {
                Mode::Upgrade
            }
            Some(_) => Mode::Reinstall,
        }
    }

    fn check_deploy(&self, _: &Target, _: &History, _: Option<&Manifest>) -> Result<()> {
        Ok(())
    }

    /// An install over a history ignores all earlier revisions.
    fn base<'a>(&self, mode: Mode, current: Option<&'a Revision>) -> Option<&'a Revision> {
        current.filter(|_| mode == Mode::Upgrade)
    }

    fn rewrites_removed_apis_in_sync(&self) -> bool {
        true
    }

    fn ignored_failed_revisions(&self, record: &Record) -> bool {
        is_install(record)
    }

    fn update_method(&self, object: &Object, client_side: bool) -> UpdateMethod {
        let group = kinds::group_of(object.api_version());
        // Helm patches an APIService and a CRD of the old API as it does a custom resource.
        let is_strategic = kinds::is_built_in(group)
            && group != "apiregistration.k8s.io"
            && object.api_version() != "apiextensions.k8s.io/v1beta1";
        match (client_side, is_strategic) {
            (false, _) => UpdateMethod::ServerSide,
            (true, true) => UpdateMethod::ThreeWay,
            (true, false) => UpdateMethod::TwoWay,
        }
    }

    fn gate_view(&self) -> GateView {
        match self.0 {
            Generation::Four => GateView::Respelt,
            _ => GateView::WithoutHooks,
        }
    }

    fn is_crd_hook(&self, _: &Object) -> bool {
        false
    }

    fn hook_events(&self, attempt: Attempt) -> &'static [&'static str] {
        attempt.mode.hook_events()
    }

    fn replaces_hook(&self, hook: &Object) -> bool {
        hook.kind() != kinds::CRD
            && (hook::has_policy(hook, "before-hook-creation") || !hook::has_any_policy(hook))
    }

    /// Helm 4 applies hooks on the server, to which an object that exists is no error.
    fn overwrites_with_hook(&self, hook: &Object) -> bool {
        self.0 == Generation::Four && hook.kind() != kinds::CRD
    }

    fn may_have_made(&self, revision: &Revision, live: &Live) -> bool {
        let description = &revision.stored.record.description;
        live.found()
            .is_some_and(|live| !description.contains(&format!("{:?} already exists", live.name())))
    }

    fn marks(&self, target: &Target) -> Option<Value> {
        Some(ownership::marks(&target.name, &target.namespace))
    }

    fn owns_unmarked(&self, _: &ManifestEntry, _: &[&ManifestEntry], _: &Object) -> bool {
        false
    }

    fn may_be_an_obstacle(&self, _: &ManifestEntry, _: &[&ManifestEntry]) -> bool {
        false
    }

    fn stops_with_helm(&self) -> bool {
        true
    }

    fn announcement(&self, revision: u32, attempt: Option<String>) -> Option<Announcement> {
        Some(Announcement {
            revision,
            attempt,
            running_at: 0,
        })
    }

    fn abandoned_because(&self, history: &History, _: Option<Cause>) -> Option<&'static str> {
        let announced = history.marker.as_ref()?.announced.as_ref()?;
        announced
            .is_of(history.latest.as_ref()?)
            .then_some("Helm was stopped")
    }

    fn may_have_left_objects(&self, history: &History) -> bool {
        history.latest.is_some()
    }
}

fn is_install(record: &Record) -> bool {
    record.first_deployed == record.last_deployed
}
