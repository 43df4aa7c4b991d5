//! A review as plain text, or as Markdown for a pull request.

use super::finding::{Fate, Finding};
use super::patches::is_patch;
use super::{Review, removed_blocks};
use crate::base::text::{count, one_line};
use std::collections::BTreeSet;

/// GitHub takes a comment of 65,536 characters.
const LONGEST_COMMENT: usize = 60_000;

pub fn text(review: &Review) -> String {
    let mut parts = vec![summary(review)];
    for finding in &review.findings {
        let heading = one_line(&format!(
            "{} {} ({})",
            finding.fate.word(),
            heading_subject(finding),
            finding.module
        ));
        let body = body(finding)
            .into_iter()
            .map(|line| format!("\n    {line}"));
        parts.push(heading + &String::from_iter(body));
    }
    parts.extend(to_paste(review, |hcl| hcl));
    parts.extend(footnote(review));
    parts.join("\n\n") + "\n"
}

pub fn markdown(review: &Review) -> String {
    let whole = markdown_with(review, |_| true);
    if whole.len() <= LONGEST_COMMENT {
        return whole;
    }
    markdown_with(review, |line| line.starts_with(['-', '!']))
        + "\nThe report is too long for a comment, so it lists only deletions. `--format text` has all of it.\n"
}

/// Whatever came from the plan is inside code, where it is neither markup nor a mention.
fn markdown_with(review: &Review, wanted: fn(&str) -> bool) -> String {
    let span = |text: &str| {
        let ticks = ticks_around(text, 1);
        format!("{ticks} {} {ticks}", one_line(text))
    };
    let mut parts = vec![format!("### {}", summary(review))];
    for finding in &review.findings {
        parts.push(format!(
            "**{}** {} in {}",
            finding.fate.word(),
            span(heading_subject(finding)),
            span(&finding.module)
        ));
        let lines = body(finding).into_iter().enumerate();
        let lines = lines.filter(|(at, line)| *at == 0 || wanted(line));
        let body = Vec::from_iter(lines.map(|(_, line)| line)).join("\n");
        let fence = ticks_around(&body, 3);
        parts.push(format!("{fence}diff\n{body}\n{fence}"));
    }
    parts.extend(to_paste(review, |hcl| format!("```hcl\n{hcl}\n```")));
    parts.extend(footnote(review));
    parts.join("\n\n") + "\n"
}

/// The subject that follows the word for the fate, without repeating that word.
fn heading_subject(finding: &Finding) -> &str {
    let rest = finding
        .subject
        .strip_prefix("patch")
        .filter(|_| finding.fate == Fate::Patch);
    rest.map_or(&finding.subject, str::trim_start)
}

fn ticks_around(text: &str, fewest: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max();
    "`".repeat(fewest.max(longest.unwrap_or_default() + 1))
}

fn body(finding: &Finding) -> Vec<String> {
    let names_cluster = !finding.cluster.is_empty() && finding.fate != Fate::Unchanged;
    let cluster = names_cluster.then(|| format!("cluster: {}", finding.cluster));
    let lines = [&finding.reason]
        .into_iter()
        .chain(&cluster)
        .chain(&finding.lines);
    lines.map(|line| one_line(line)).collect()
}

fn summary(review: &Review) -> String {
    let groups = review.findings.chunk_by(|a, b| a.fate == b.fate);
    let counts = Vec::from_iter(groups.filter_map(|group| match group.first()?.fate {
        Fate::Unchanged => None,
        Fate::Unknown => Some(format!("{} not known until the apply", group.len())),
        fate => Some(format!("{} to {}", group.len(), fate.word())),
    }));
    match (review.modules, counts.is_empty()) {
        (0, true) => "This plan has none of tillerman's modules.".to_owned(),
        (_, true) => "No release changes.".to_owned(),
        (_, false)
            if review
                .findings
                .iter()
                .any(|finding| is_patch(&finding.subject)) =>
        {
            format!("Releases and patches: {}.", counts.join(", "))
        }
        (_, false) => format!("Releases: {}.", counts.join(", ")),
    }
}

/// How to uninstall what deleted blocks abandon.
fn to_paste(review: &Review, as_code: fn(String) -> String) -> Option<String> {
    let owners = review
        .findings
        .iter()
        .filter_map(|finding| finding.removable_as.as_deref());
    let blocks = Vec::from_iter(
        BTreeSet::from_iter(owners)
            .into_iter()
            .map(removed_blocks::with_destroy_step),
    );
    (!blocks.is_empty()).then(|| {
        format!(
            "To uninstall what is abandoned, paste this into the root module, and delete it after the apply. It needs \
             Terraform 1.9 or OpenTofu 1.10. With an older one, put the module block back with `enabled = false`.\n\n{}",
            as_code(blocks.join("\n\n"))
        )
    })
}

fn footnote(review: &Review) -> Option<String> {
    (review.replaced > 0).then(|| {
        format!(
            "Terraform counts {} as \"{} to destroy\". That destroys nothing: replacing `terraform_data.sync` is how a module runs tillerman.",
            count(review.replaced, "replacement"),
            review.replaced
        )
    })
}
