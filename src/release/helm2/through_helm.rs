//! Asks Tiller for a release's history, when the records may not be read or are not in a Secret or
//! ConfigMap.

use crate::helm::records::store::StoredRecord;
use crate::helm::records::{Driver, Format, Record, Status, StoredChart};
use crate::helm::release::Client;
use crate::helm::tiller::HistoryLine;
use crate::kube::{Cluster, unless_forbidden};
use crate::manifest::Object;
use crate::ownership::lease::MarkerLocation;
use crate::ownership::marker::{self, StoredMarker};
use crate::release::history::History;
use crate::release::spec::Target;
use crate::values;
use anyhow::Result;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use std::sync::Arc;

/// Also returns the description of every revision, newest first.
pub fn read_history(
    cluster: &Cluster,
    client: &Client,
    target: &Target,
) -> Result<(History, Vec<String>)> {
    let entries = client.history()?;
    let status = |line: &HistoryLine| Status::from_label(Format::Helm2, &line.status);
    let namespace = if entries.is_empty() {
        String::new()
    } else {
        client.release_namespace()?
    };
    let read = |line: &HistoryLine| -> Result<Arc<StoredRecord>> {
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
                client.helm.yaml_rules(),
            )?,
            manifest: client.get("manifest", line.revision)?,
            ..Record::default()
        };
        Ok(Arc::new(StoredRecord::new(Object::default(), record)))
    };
    let deployed = entries
        .iter()
        .rposition(|line| status(line) == Status::Deployed);
    let earlier = deployed
        .filter(|at| at + 1 < entries.len())
        .and_then(|at| entries.get(at));
    // This user may not write in Tiller's namespace, so the marker is kept in the release's.
    let driver = Driver::ConfigMap;
    let object = unless_forbidden(cluster.get(
        &driver.resource(),
        &target.namespace,
        &marker::object_name(&target.name),
    ))?;
    let stored = object
        .flatten()
        .map(|object| StoredMarker::decode(driver, object))
        .transpose()?;
    let history = History {
        is_read_only: true,
        latest: entries.last().map(read).transpose()?,
        earlier_deployed: earlier.map(read).transpose()?,
        marker_location: MarkerLocation {
            namespace: target.namespace.clone(),
            driver,
            stored,
        },
        warnings: vec![format!(
            "the records in {} may not be read, so Tiller was asked: a chart that someone else changed under the same version is not noticed, and a stuck release may need to be fixed by hand",
            target.tiller.namespace
        )],
        ..History::default()
    };
    Ok((
        history,
        entries
            .into_iter()
            .rev()
            .map(|line| line.description)
            .collect(),
    ))
}

/// Splits `NAME-VERSION`. Both parts may hold dashes, as in `my-chart-1.0.0-rc.1`.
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
