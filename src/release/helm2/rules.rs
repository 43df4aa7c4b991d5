//! How Tiller behaves.

use super::traces;
use crate::base::error::failure;
use crate::helm::failure::Cause;
use crate::helm::records::{Record, Status};
use crate::helm::release::{Attempt, Mode};
use crate::kube::live::Live;
use crate::manifest::{Object, hook, kinds, merge, ownership};
use crate::ownership::marker::Announcement;
use crate::release::history::History;
use crate::release::inventory::{ManifestEntry, Revision};
use crate::release::rules::{GateView, Rules, UpdateMethod};
use crate::release::spec::Target;
use crate::release::state::Manifest;
use anyhow::Result;
use serde_json::Value;

pub struct TillerRules;

impl Rules for TillerRules {
    /// Tiller refuses an upgrade without a deployed revision.
    fn deploy_mode(&self, history: &History) -> Mode {
        match history.latest {
            None => Mode::Install,
            Some(_) if history.deployed().is_some() => Mode::Upgrade,
            Some(_) => Mode::Reinstall,
        }
    }

    fn check_deploy(
        &self,
        target: &Target,
        history: &History,
        manifest: Option<&Manifest>,
    ) -> Result<()> {
        let Some(manifest) = manifest else {
            return Ok(());
        };
        if manifest.documents.is_empty() {
            return Err(failure(
                "the chart renders no objects with these values, and Tiller refuses a release without any",
                "check the values that switch its objects on, or set `enabled = false`",
            ));
        }
        let name = &target.namespace;
        let mut objects = manifest.documents.iter().map(|each| &each.object);
        if history.latest.is_none()
            && objects.any(|object| object.kind() == kinds::NAMESPACE && object.name() == name)
        {
            return Err(failure(
                format!(
                    "the chart holds its own Namespace {name}, which Tiller makes first and then fails to make again"
                ),
                "turn that Namespace off in the values, or give the release another `namespace`",
            ));
        }
        Ok(())
    }

    /// Even for an install over a history, Tiller compares with the last revision, as it does for
    /// an upgrade.
    fn base<'a>(&self, _: Mode, current: Option<&'a Revision>) -> Option<&'a Revision> {
        current
    }

    /// The manifests stay as they are, because the migration reads them to warn that the chart
    /// still uses the API.
    fn rewrites_removed_apis_in_sync(&self) -> bool {
        false
    }

    fn ignored_failed_revisions(&self, _: &Record) -> bool {
        false
    }

    fn update_method(&self, _: &Object, _: bool) -> UpdateMethod {
        UpdateMethod::TwoWay
    }

    fn gate_view(&self) -> GateView {
        GateView::Nothing
    }

    fn hook_events(&self, attempt: Attempt) -> &'static [&'static str] {
        match attempt.mode {
            Mode::Install | Mode::Reinstall if !attempt.skips_crd_hooks => {
                &["crd-install", "pre-install", "post-install"]
            }
            mode => mode.hook_events(),
        }
    }

    fn is_crd_hook(&self, hook: &Object) -> bool {
        hook::runs_on(hook, "crd-install")
    }

    fn replaces_hook(&self, hook: &Object) -> bool {
        hook::has_policy(hook, "before-hook-creation")
    }

    fn overwrites_with_hook(&self, _: &Object) -> bool {
        false
    }

    fn may_have_made(&self, revision: &Revision, live: &Live) -> bool {
        matches!(live, Live::Found(resource, live)
            if !traces::conflicted_with(&revision.stored.record.description, resource, live.name()) && traces::was_created_during(live, &revision.stored))
    }

    fn marks(&self, _: &Target) -> Option<Value> {
        None
    }

    fn owns_unmarked(&self, entry: &ManifestEntry, all: &[&ManifestEntry], live: &Object) -> bool {
        let record = &entry.stored.record;
        if record.deleted.is_some() {
            return ownership::is_kept(&entry.document.object);
        }
        let conflicted = |entry: &ManifestEntry| matches!(&entry.live, Live::Found(resource, _) if traces::conflicted_with(&entry.stored.record.description, resource, live.name()));
        // Superseding a revision overwrites the time at which it ended, so the errors of later
        // attempts are checked too.
        let was_in_the_way = conflicted(entry)
            || record.status == Status::Superseded && all.iter().any(|other| conflicted(other));
        let is_described = || {
            all.iter()
                .any(|each| merge::drift(&each.document.object, live).is_empty())
        };
        traces::was_deployed(record)
            || traces::was_created_during(live, &entry.stored)
                && !was_in_the_way
                && (traces::placed_every_object(record) || is_described())
    }

    /// This matters because Tiller may delete an object that this user may not even read.
    fn may_be_an_obstacle(&self, entry: &ManifestEntry, all: &[&ManifestEntry]) -> bool {
        traces::reports_conflict(&entry.stored.record.description)
            && all
                .iter()
                .all(|other| other.stored.record.status != Status::Deployed)
    }

    /// Tiller goes on with an upgrade after the Helm client has exited.
    fn stops_with_helm(&self) -> bool {
        false
    }

    fn announcement(&self, _: u32, _: Option<String>) -> Option<Announcement> {
        None
    }

    /// When a pre-upgrade hook fails, Tiller leaves its revision pending for good.
    fn abandoned_because(&self, _: &History, cause: Option<Cause>) -> Option<&'static str> {
        cause
            .filter(|cause| *cause != Cause::CutOff)
            .map(|_| "A hook failed")
    }

    /// Tiller stores no record of an install whose first hooks fail.
    fn may_have_left_objects(&self, _: &History) -> bool {
        true
    }
}
