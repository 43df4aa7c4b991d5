//! What a chart's templates may do, judged by the words in their actions.

use super::contents::Contents;

/// Whether the output can depend on the cluster, the clock or the revision.
pub fn look_outside(chart: &Contents) -> bool {
    mention(chart, is_outside)
}

/// Without a cluster, Helm adds its own list of APIs to the server's, removed ones included.
fn is_outside(word: &str) -> bool {
    matches!(word, "lookup" | "now") || word.ends_with(".Revision") || word.contains(".APIVersions")
}

/// Whether they can write to a map, which may be one of the chart's default values.
pub fn change_maps(chart: &Contents) -> bool {
    mention(chart, |word| {
        matches!(word, "set" | "unset")
            || word.starts_with("merge")
            || word.starts_with("mustMerge")
    })
}

/// Whether a template that is `named` asks the cluster what it has.
pub fn ask_cluster_in(chart: &Contents, named: impl Fn(&str) -> bool) -> bool {
    let asks = |word: &str| word == "lookup" || word.contains(".APIVersions");
    chart.plain_files().any(|(path, data)| {
        path.starts_with("templates/")
            && named(path)
            && words(&String::from_utf8_lossy(data)).any(asks)
    })
}

pub fn look_up(chart: &Contents) -> bool {
    mention(chart, |word| word == "lookup")
}

/// Whether any line of a template or of the default values is `wanted`.
pub fn have_line(chart: &Contents, wanted: impl Fn(&str) -> bool) -> bool {
    chart.plain_files().any(|(path, data)| {
        (path.starts_with("templates/") || path == "values.yaml")
            && String::from_utf8_lossy(data).lines().any(&wanted)
    })
}

fn mention(chart: &Contents, wanted: impl Fn(&str) -> bool) -> bool {
    let mut files = chart.plain_files();
    files.any(|(path, data)| {
        path.starts_with("templates/") && words(&String::from_utf8_lossy(data)).any(&wanted)
    })
}

fn words(template: &str) -> impl Iterator<Item = &str> {
    let actions = template.split("{{").skip(1);
    actions
        .filter(|action| !action.trim_start_matches(['-', ' ']).starts_with("/*"))
        .map(|action| action.rsplit_once("}}").map_or(action, |(code, _)| code))
        .flat_map(|code| code.split(|c: char| !c.is_alphanumeric() && !"._$".contains(c)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_comments_and_names_of_values_are_not_calls() {
        let calls_now = |template| words(template).any(|word| word == "now");
        assert!(calls_now("a: {{now|date \"2006\"}}"));
        assert!(calls_now("{{ printf \"{{ a }} %s\"\n (now) }}"));
        assert!(!calls_now(
            "now {{ .Values.now }} now {{- /* now */}} {{ $now }}"
        ));
    }
}
