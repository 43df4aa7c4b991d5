//! Changes that are refused, since they could lose releases or put them out of sight.

use super::checked::TillerSettings;
use super::installed::launch::Launch;
use super::installed::{Storage, image, pod_is_ready};
use super::observe::TillerObservation;
use super::steps::ObjectChange;
use crate::base::error::failure;
use crate::base::text::{count, some_of};
use anyhow::Result;
use semver::Version;

pub fn check(
    settings: &TillerSettings,
    observed: &TillerObservation,
    steps: &[ObjectChange],
) -> Result<()> {
    let namespace = &settings.namespace;
    let running = observed.current.tiller.as_ref();
    if running.is_some_and(|it| it.storage == Storage::Memory)
        && steps.iter().any(ObjectChange::restarts)
    {
        return Err(failure(
            format!(
                "Tiller in {namespace} keeps its releases in memory, so a restart would lose them"
            ),
            "if they may be lost, remove it with `tillerman tiller destroy` and `force_destroy`",
        ));
    }
    if !settings.allow_downgrade
        && let Some(wanted) = &observed.wanted.tiller.version
        && running.is_some_and(|it| it.version.as_ref() != Some(wanted))
        && let Some(newer) = version_that_ran(observed).filter(|ran| ran > wanted)
    {
        return Err(failure(
            format!("Tiller {newer} runs in {namespace}, so {wanted} would be a downgrade"),
            "set `allow_downgrade`; Helm clients newer than that Tiller will be refused",
        ));
    }
    check_storage(observed)
}

/// The newest version that has served. Going back from one that never started, such as a mistyped one, is no downgrade.
fn version_that_ran(observed: &TillerObservation) -> Option<Version> {
    let tiller = observed.current.tiller.as_ref()?;
    let serving = tiller.pods.iter().filter(|pod| pod_is_ready(pod));
    let images = serving.filter_map(|pod| Launch::of(&pod["spec"]).container["image"].as_str());
    let mut state = observed.current.state.iter();
    let never_worked = state.any(|it| !it.finished_once && it.inherited.is_none());
    let declared = tiller.version.clone().filter(|_| !never_worked);
    images.filter_map(image::version).max().or(declared)
}

fn check_storage(observed: &TillerObservation) -> Result<()> {
    let (running, wanted) = (&observed.current.tiller, &observed.wanted.tiller);
    let (namespace, to) = (&wanted.namespace, &wanted.storage);
    let Some(releases) = &observed.releases else {
        return Ok(());
    };
    let (from, left_behind) = match running {
        Some(running) => match releases.kept_in(&running.storage) {
            Some(names) => (running.storage.clone(), names),
            None => {
                let from = &running.storage;
                return Err(failure(
                    format!(
                        "the {from} storage of Tiller in {namespace} cannot be read, so a switch to {to} might hide releases"
                    ),
                    "leave `storage` as it is",
                ));
            }
        },
        // If both storages have releases, either choice hides some, so `storage_warning` only warns.
        None if releases.kept_in(to).is_some_and(|names| !names.is_empty()) => return Ok(()),
        None => match releases.elsewhere_than(to) {
            Some(other) => other,
            None => return Ok(()),
        },
    };
    if left_behind.is_empty() {
        return Ok(());
    }
    Err(failure(
        format!(
            "{to} storage would hide {} in the {from} storage of {namespace}: {}",
            count(left_behind.len(), "release"),
            some_of(left_behind, 5)
        ),
        format!("set `storage` to `{from}`, or first migrate or uninstall them"),
    ))
}

pub fn storage_warning(observed: &TillerObservation) -> Option<String> {
    let storage = &observed.wanted.tiller.storage;
    let (other, names) = observed.releases.as_ref()?.elsewhere_than(storage)?;
    let names = some_of(names, 5);
    Some(format!(
        "Tiller will not see the releases in {other} storage: {names}"
    ))
}
