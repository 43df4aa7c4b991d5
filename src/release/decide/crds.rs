//! Plans the CRDs that tillerman writes before Helm runs. No step here deletes a CRD.

use super::Planner;
use crate::base::text;
use crate::kube::live::Live;
use crate::manifest::{Object, kinds, merge};
use crate::plan::{Effect, EffectKind, Update};
use crate::release::fields::CrdPolicy;
use crate::release::history::History;
use crate::release::plan::{Retry, Step, Write, WritePurpose};
use crate::release::spec::Spec;
use crate::release::state::{Crds, OutOfSync};

impl Planner<'_> {
    pub(super) fn crd_effects(&self, spec: &Spec, crds: &Crds) -> Vec<Effect> {
        let created = crds
            .missing
            .iter()
            .map(|crd| self.effect(EffectKind::Create, crd, None));
        let outdated = crds
            .outdated
            .iter()
            .filter(|_| spec.crds == CrdPolicy::Upgrade);
        let upgraded = outdated.map(|(crd, live)| {
            self.effect(
                EffectKind::Update(Update::Declared, merge::of_crd(crd, live)),
                crd,
                Some(live),
            )
        });
        created.chain(upgraded).collect()
    }

    /// Helm refuses an object whose kind is not served yet, even if the same manifest has its CRD.
    /// So that CRD is written first, with the marks by which Helm then adopts it.
    pub(super) fn crds_of_manifest(&self, state: &OutOfSync) -> Option<Step> {
        let (live, marks) = (&state.inventory.live, self.rules.marks(self.target)?);
        let objects = Vec::from_iter(state.render.documents().iter().map(|each| &each.object));
        let unserved = Vec::from_iter(
            objects
                .iter()
                .filter(|object| matches!(live.of(object), Some(Live::Unserved))),
        );
        let needed = objects
            .iter()
            .filter(|crd| unserved.iter().any(|object| kinds::defines(crd, object)));
        let effect = |crd: &&Object| match live.of(crd)? {
            Live::Missing => Some(self.effect(EffectKind::Create, crd, None)),
            Live::Found(_, found) if self.is_marked_as_ours(found) == Some(true) => {
                let fields = Some(merge::of_crd(crd, found)).filter(|fields| !fields.is_empty())?;
                Some(self.effect(
                    EffectKind::Update(Update::Declared, fields),
                    crd,
                    Some(found),
                ))
            }
            _ => None,
        };
        let effects = Vec::from_iter(needed.filter_map(effect));
        (!effects.is_empty()).then_some(Step::Write(Write {
            purpose: WritePurpose::Crds,
            effects,
            marks: Some(marks),
            server_side: false,
        }))
    }

    /// Whether a hook that installs a CRD would fail, since its CRD has outlived an earlier install.
    pub(super) fn has_crd_of_hook(&self, state: &OutOfSync) -> bool {
        let is_in_the_way = |crd: &Object| {
            !self.rules.replaces_hook(crd) && state.inventory.live.found(crd).is_some()
        };
        // A user who may not read the CRD learns of it from Helm's error.
        self.journal.has_retried(Retry::WithoutCrdHooks) || self.crd_hooks(state).any(is_in_the_way)
    }

    /// Creates the missing CRDs of the hooks, which are all skipped if the CRD of one of them exists.
    pub(super) fn skipped_crd_hooks(&self, state: &OutOfSync) -> Option<Step> {
        let is_missing =
            |crd: &&Object| matches!(state.inventory.live.of(crd), Some(Live::Missing));
        let missing = self.crd_hooks(state).filter(is_missing);
        write(
            missing
                .map(|crd| self.effect(EffectKind::Create, crd, None))
                .collect(),
        )
    }

    fn crd_hooks<'s>(&self, state: &'s OutOfSync) -> impl Iterator<Item = &'s Object> {
        let hooks = state.render.hooks().iter().map(|each| &each.object);
        hooks.filter(|hook| self.rules.is_crd_hook(hook))
    }
}

pub fn write(effects: Vec<Effect>) -> Option<Step> {
    (!effects.is_empty()).then_some(Step::Write(Write {
        purpose: WritePurpose::Crds,
        effects,
        marks: None,
        server_side: false,
    }))
}

/// Whether the cluster's CRDs need an upgrade. One that changed after this chart's version was
/// applied does not, since it may be another release's newer version.
pub fn are_behind(spec: &Spec, history: &History, crds: &Crds) -> bool {
    let were_upgraded = history
        .applied()
        .is_some_and(|applied| applied.crds_upgraded);
    spec.crds == CrdPolicy::Upgrade
        && (!crds.missing.is_empty() || crds.need_work() && !were_upgraded)
}

/// Returns the warnings about the CRDs. With `worked_on`, it leaves out what this apply fixes.
pub fn warnings(spec: &Spec, crds: &Crds, worked_on: bool) -> Vec<String> {
    let mut warnings = Vec::new();
    let upgrades = spec.crds == CrdPolicy::Upgrade;
    if !(crds.missing.is_empty() || worked_on || upgrades) {
        warnings.push(format!(
            "the cluster lacks the chart's CRDs {}; the next upgrade creates them, or set crds = \"upgrade\"",
            text::some_of(crds.missing.iter().map(Object::name), 5)
        ));
    }
    if !(crds.outdated.is_empty() || worked_on && upgrades) {
        let remedy = match upgrades {
            true => "they have been changed since they were upgraded",
            false => "set crds = \"upgrade\" to apply them",
        };
        let names = crds.outdated.iter().map(|(crd, _)| crd.name());
        warnings.push(format!(
            "the cluster's CRDs differ from the chart's: {}; {remedy}",
            text::some_of(names, 5)
        ));
    }
    if !crds.unknown.is_empty() {
        warnings.push(format!(
            "these CRDs are left out, since they may not be read or their API is not served: {}",
            text::some_of(&crds.unknown, 5)
        ));
    }
    warnings
}
