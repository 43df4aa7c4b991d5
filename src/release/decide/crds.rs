//! The CRDs of `crds/` and of `crd-install` hooks. No step deletes one.

use crate::base::text;
use crate::manifest::Object;
use crate::release::facts::{Crds, Facts};
use crate::release::fields::CrdPolicy;
use crate::release::plan::Step;
use crate::release::spec::Spec;

pub fn write(spec: &Spec, crds: &Crds) -> Option<Step> {
    let missing = crds.missing.clone();
    let outdated = if spec.crds == CrdPolicy::Upgrade {
        crds.outdated.clone()
    } else {
        Vec::new()
    };
    (!missing.is_empty() || !outdated.is_empty()).then_some(Step::WriteCrds { missing, outdated })
}

/// A CRD that changed after this chart's was applied may be another release's newer one.
pub fn are_behind(spec: &Spec, Facts { crds, inputs, .. }: &Facts) -> bool {
    spec.crds == CrdPolicy::Upgrade
        && (!crds.missing.is_empty() || crds.need_work() && !inputs.crds_upgraded)
}

fn crd_names<T>(crds: &[(T, Object)]) -> impl Iterator<Item = &str> {
    crds.iter().map(|(_, crd)| crd.name())
}

/// What stays wrong. With `worked_on`, that is after the policy has been carried out.
pub fn warnings(spec: &Spec, crds: &Crds, worked_on: bool) -> Vec<String> {
    let mut warnings = Vec::new();
    let upgrades = spec.crds == CrdPolicy::Upgrade;
    if !(crds.missing.is_empty() || worked_on || upgrades) {
        warnings.push(format!(
            "the cluster lacks the chart's CRDs {}; the next upgrade creates them, or set crds = \"upgrade\"",
            text::some_of(crd_names(&crds.missing), 5)
        ));
    }
    if !(crds.outdated.is_empty() || worked_on && upgrades) {
        let remedy = if upgrades {
            "they have been changed since they were upgraded"
        } else {
            "set crds = \"upgrade\" to apply them"
        };
        warnings.push(format!(
            "the cluster's CRDs differ from the chart's: {}; {remedy}",
            text::some_of(crd_names(&crds.outdated), 5)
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
