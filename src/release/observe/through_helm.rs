//! Asking Tiller, where its records may not be read or may not be where the request says.

use super::Seen;
use crate::base::deadline;
use crate::base::error::{self, failure};
use crate::helm::records::lease::Slot;
use crate::helm::records::marker::{self, Held};
use crate::helm::records::store::Stored;
use crate::helm::records::{Backend, Format, Record, Status, StoredChart};
use crate::helm::tiller::Revision;
use crate::kube::unless_forbidden;
use crate::release::context::Run;
use crate::release::spec::Target;
use crate::values;
use anyhow::Result;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

pub fn see(run: &Run, target: &Target) -> Result<Seen> {
    run.reach_tiller(target)?;
    let client = run.client(target);
    let history = client.history()?;
    let status = |line: &Revision| Status::from_label(Format::Helm2, &line.status);
    let namespace = if history.is_empty() {
        String::new()
    } else {
        client.release_namespace()?
    };
    let read = |line: &Revision| -> Result<Stored> {
        let (name, version) = split_chart(&line.chart);
        let updated = DateTime::strptime("%a %b %e %T %Y", &line.updated)
            .and_then(|time| TimeZone::UTC.to_timestamp(time));
        let record = Record {
            format: Format::Helm2,
            name: target.name.clone(),
            namespace: namespace.clone(),
            revision: line.revision,
            status: status(line),
            description: line.description.clone(),
            last_deployed: updated.ok(),
            chart: StoredChart {
                name: name.into(),
                version: version.into(),
                app_version: line.app_version.clone(),
                ..StoredChart::default()
            },
            values: values::parse_values(
                &client.get("values", line.revision)?,
                run.helm.yaml_rules(),
            )?,
            manifest: client.get("manifest", line.revision)?,
            ..Record::default()
        };
        Ok(Stored {
            object: serde_json::Value::Null,
            record,
        })
    };
    let deployed = history
        .iter()
        .rposition(|line| status(line) == Status::Deployed);
    let earlier = deployed
        .filter(|at| at + 1 < history.len())
        .and_then(|at| history.get(at));
    // Tiller's namespace is closed to this user, so the marker goes beside the release's objects.
    let backend = Backend::ConfigMap;
    let object = unless_forbidden(run.cluster.get(
        &backend.resource(),
        &target.namespace,
        &marker::object_name(&target.name),
    ))?;
    let held = object
        .flatten()
        .map(|object| Held::decode(backend, object))
        .transpose()?;
    Ok(Seen {
        latest: history.last().map(read).transpose()?,
        earlier_deployed: earlier.map(read).transpose()?,
        slot: Slot {
            namespace: target.namespace.clone(),
            backend,
            held,
        },
        warnings: vec![format!(
            "the records in {} may not be read, so Tiller was asked: a chart that someone else changed under the same version is not seen, and a stuck release may need mending by hand",
            target.tiller.namespace
        )],
        ..Seen::default()
    })
}

/// With `tiller_host`, nothing ties that Tiller to `tiller_namespace`, so no records there prove
/// nothing. Returns a warning if Tiller cannot be asked: it may have been removed already.
pub fn confirm_absence(run: &Run, target: &Target, seen: &Seen) -> Result<Option<String>> {
    let in_doubt = run.helm.uses_tiller() && seen.store.is_some() && seen.latest.is_none();
    let Some(host) = target.tiller.host.as_ref().filter(|_| in_doubt) else {
        return Ok(None);
    };
    match run.client(target).history() {
        Ok(history) if history.is_empty() => return Ok(None),
        Ok(_) => {}
        Err(cause) => {
            deadline::check_interrupt()?;
            return Ok(Some(format!(
                "Tiller at {host} could not be asked, so the release is gone only if its records belong in {}: {}",
                target.tiller.namespace,
                error::cause(&cause)
            )));
        }
    }
    Err(failure(
        format!(
            "Tiller at {host} has this release, and yet the namespace {} has no record of it",
            target.tiller.namespace
        ),
        "set `tiller_namespace` to where that Tiller keeps its records, and check that it serves this cluster",
    ))
}

/// Both parts of `my-chart-1.0.0-rc.1` may hold dashes.
fn split_chart(text: &str) -> (&str, &str) {
    let splits = text
        .match_indices('-')
        .filter_map(|(at, _)| Some((text.get(..at)?, text.get(at + 1..)?)));
    let mut splits = splits
        .filter(|(_, version)| semver::Version::parse(version.trim_start_matches('v')).is_ok());
    splits
        .next()
        .or_else(|| text.rsplit_once('-'))
        .unwrap_or((text, ""))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_version_starts_at_the_first_dash_that_leaves_one() {
        assert_eq!(
            super::split_chart("k8s-2-app-1.0.0-rc.1"),
            ("k8s-2-app", "1.0.0-rc.1")
        );
        assert_eq!(super::split_chart("web-1.0"), ("web", "1.0"));
    }
}
