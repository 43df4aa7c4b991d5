//! Guesses from the text of a chart's templates. A guess never decides what a plan shows. It only
//! words an error, or says when a render is worth its time.

use super::contents::Contents;
use crate::base::text::decode_lossy;
use crate::manifest::kinds;

/// Whether a template can write to a map, which may be one of the chart's default values.
pub fn change_maps(chart: &Contents) -> bool {
    mention(chart, |word| {
        matches!(word, "set" | "unset")
            || word.starts_with("merge")
            || word.starts_with("mustMerge")
    })
}

/// Whether a template whose path passes `named` may query the cluster.
pub fn ask_cluster_in(chart: &Contents, named: impl Fn(&str) -> bool) -> bool {
    let asks = |word: &str| word == "lookup" || word == "tpl" || word.contains(".APIVersions");
    chart.plain_files().any(|(path, data)| {
        path.starts_with("templates/") && named(path) && words(&decode_lossy(data)).any(asks)
    })
}

/// Lists the quoted API versions of custom resources in the template actions that mention
/// `APIVersions`.
pub fn custom_apis(chart: &Contents) -> Vec<String> {
    let is_custom = |text: &&str| {
        let is_plain = text
            .chars()
            .all(|each| each.is_ascii_alphanumeric() || "-./".contains(each));
        is_plain && text.contains('/') && !kinds::is_built_in(kinds::group_of(text))
    };
    let mut apis = Vec::new();
    for (_, data) in chart
        .plain_files()
        .filter(|(path, _)| path.starts_with("templates/"))
    {
        let template = decode_lossy(data);
        let asking = actions(&template)
            .filter(|code| code.contains("APIVersions") || code.contains("apiVersions"));
        apis.extend(
            asking
                .flat_map(|code| code.split('"').skip(1).step_by(2))
                .filter(is_custom)
                .map(String::from),
        );
    }
    apis
}

fn mention(chart: &Contents, wanted: impl Fn(&str) -> bool) -> bool {
    let mut files = chart.plain_files();
    files.any(|(path, data)| {
        path.starts_with("templates/") && words(&decode_lossy(data)).any(&wanted)
    })
}

fn actions(template: &str) -> impl Iterator<Item = &str> {
    let actions = template.split("{{").skip(1);
    actions
        .filter(|action| !action.trim_start_matches(['-', ' ']).starts_with("/*"))
        .map(|action| action.rsplit_once("}}").map_or(action, |(code, _)| code))
}

fn words(template: &str) -> impl Iterator<Item = &str> {
    actions(template)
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
