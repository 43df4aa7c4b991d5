//! What each module's part of a plan means for its releases. Pure.

use super::declared::Declared;
use super::plan_file::{Module, Plan, Planned};
use crate::base::text;
use crate::plan::{Change, ChangeAction};
use serde_json::Value;
use std::collections::BTreeMap;

/// What `--fail-on` can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Concern {
    /// An object is deleted, by an upgrade or by an uninstall
    Delete,
    /// A release is uninstalled
    Uninstall,
    /// A release stays in the cluster, and its module block is gone
    Abandon,
    /// tillerman could not be asked
    Unknown,
}

/// In the order of the report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Uninstall,
    Abandon,
    Unknown,
    Recover,
    Upgrade,
    Repair,
    Migrate,
    Install,
    Keep,
    /// Nothing is done, and there is a warning.
    Unchanged,
}

impl Fate {
    pub fn word(self) -> &'static str {
        match self {
            Self::Uninstall => "uninstall",
            Self::Abandon => "abandon",
            Self::Unknown => "unknown",
            Self::Recover => "recover",
            Self::Upgrade => "upgrade",
            Self::Repair => "repair",
            Self::Migrate => "migrate",
            Self::Install => "install",
            Self::Keep => "keep",
            Self::Unchanged => "unchanged",
        }
    }

    fn of(action: &str) -> Self {
        let known = [
            Self::Uninstall,
            Self::Recover,
            Self::Upgrade,
            Self::Repair,
            Self::Migrate,
            Self::Install,
        ];
        let otherwise = if action == "none" {
            Self::Unchanged
        } else {
            Self::Unknown
        };
        known
            .into_iter()
            .find(|fate| fate.word() == action)
            .unwrap_or(otherwise)
    }
}

pub struct Finding {
    pub fate: Fate,
    /// Like `release shop/web`.
    pub subject: String,
    pub module: String,
    pub cluster: String,
    pub reason: String,
    pub lines: Vec<String>,
    deletes: bool,
}

pub struct Review {
    pub findings: Vec<Finding>,
    pub modules: usize,
    /// How many of Terraform's "to destroy" are a `sync` that is replaced.
    pub replaced: usize,
}

impl Review {
    pub fn subjects_with(&self, concern: Concern) -> Vec<&str> {
        let applies = |finding: &&Finding| match concern {
            Concern::Delete => finding.deletes || finding.fate == Fate::Uninstall,
            Concern::Uninstall => finding.fate == Fate::Uninstall,
            Concern::Abandon => finding.fate == Fate::Abandon,
            Concern::Unknown => finding.fate == Fate::Unknown,
        };
        self.findings
            .iter()
            .filter(applies)
            .map(|finding| finding.subject.as_str())
            .collect()
    }
}

pub fn review(plan: &Plan) -> Review {
    let modules = &plan.modules;
    let mut findings: Vec<Finding> = modules.iter().flat_map(findings).collect();
    findings.extend(
        plan.provider_uninstalls
            .iter()
            .map(|address| by_provider(address)),
    );
    findings.retain(|finding| finding.fate != Fate::Unchanged || !finding.lines.is_empty());
    findings.sort_by_key(|finding| (finding.fate, !finding.deletes));
    let is_replaced = |module: &&Module| module.sync.does("delete") && module.sync.does("create");
    Review {
        findings,
        modules: modules.len(),
        replaced: modules.iter().filter(is_replaced).count(),
    }
}

/// Whoever moves a release to a module and forgets the `removed` block must not read "no changes".
fn by_provider(address: &str) -> Finding {
    let reason = "the provider removes it with all its objects. To move it to a module, add a `removed` block with destroy = false";
    Finding {
        module: "hashicorp/helm".to_owned(),
        ..finding(
            &Module::default(),
            Fate::Uninstall,
            address.to_owned(),
            reason,
        )
    }
}

fn text_at<'a>(result: &'a Value, key: &str) -> &'a str {
    result[key].as_str().unwrap_or_default()
}

fn findings(module: &Module) -> Vec<Finding> {
    let Module { plan, sync, .. } = module;
    let (subject, result) = (subject(module), &plan["result"]);
    let is_disabled = !text_at(&plan["query"], "module_stored").is_empty();
    // Then the result is the plan of the destroy.
    let was_asked =
        module.is_configured && is_disabled && Fate::of(text_at(result, "action")) != Fate::Unknown;

    let mut found = Vec::new();
    let mut is_being_disabled = sync.does("delete") || module.disable.does("create");
    for (identity, owner) in &module.owners {
        let owned = format!("{} {identity}", text_at(&owner.before["input"], "resource"));
        if owner.does("delete") && was_asked && owned == subject {
            is_being_disabled = true;
        } else if owner.does("forget") || owner.does("delete") && !owner.is_tainted {
            found.push(removal(module, owned, owner));
        }
    }
    if was_asked && is_being_disabled {
        for mut finding in answered(module, &subject, result) {
            if finding.fate == Fate::Unchanged {
                finding.fate = Fate::Keep;
            }
            found.push(finding);
        }
    } else if module.disable.does("create") {
        found.push(finding(
            module,
            Fate::Uninstall,
            subject,
            "it is disabled, and only its members with keep_on_destroy stay",
        ));
    } else if sync.does("create") && Fate::of(text_at(result, "action")) == Fate::Unknown {
        found.extend(unasked(module, subject));
    } else if sync.does("create")
        || !is_disabled && text_at(result, "action") == "none" && found.is_empty()
    {
        found.extend(answered(module, &subject, result));
    }
    found
}

/// Like `stack shop/all`.
fn subject(module: &Module) -> String {
    let handoff =
        serde_json::from_str(text_at(&module.plan["query"], "module_handoff")).unwrap_or_default();
    let mut owners = module
        .owners
        .iter()
        .filter(|(_, owner)| !owner.after.is_null());
    match (text_at(&handoff, "holder"), owners.next()) {
        ("", Some((identity, owner))) => {
            format!("{} {identity}", text_at(&owner.after["input"], "resource"))
        }
        ("", None) => "migrate".to_owned(),
        (holder, _) => holder.to_owned(),
    }
}

fn finding(module: &Module, fate: Fate, subject: String, reason: &str) -> Finding {
    Finding {
        fate,
        subject,
        module: module.address.clone(),
        cluster: String::new(),
        reason: reason.to_owned(),
        lines: Vec::new(),
        deletes: false,
    }
}

/// An owner that goes, where tillerman was not asked what that deletes.
fn removal(module: &Module, subject: String, owner: &Planned) -> Finding {
    let settings = &owner.before["input"]["settings"];
    let keeps = |key| settings[key] == true || settings[key] == "true";
    let members = Declared::of(&module.sync).at("members");
    let members = Vec::from_iter(
        members
            .keys()
            .into_iter()
            .filter(|name| !members.at(name).is_new()),
    );
    let (fate, reason) = if owner.does("forget") {
        (
            Fate::Abandon,
            "it stays in the cluster, and Terraform forgets it",
        )
    } else if !module.is_configured {
        (
            Fate::Abandon,
            "its module block was deleted, so it stays in the cluster with nothing to manage it. To remove it, put the block back with enabled = false",
        )
    } else if keeps("keep_on_destroy") {
        (
            Fate::Keep,
            "it stays in the cluster, as keep_on_destroy asks",
        )
    } else if keeps("defaults/keep_on_destroy") {
        (
            Fate::Keep,
            "its members stay in the cluster, unless they turn keep_on_destroy off",
        )
    } else if module.sync.does("create") {
        (
            Fate::Uninstall,
            "the module has a new name or namespace, or is replaced, so this one is removed with all its objects",
        )
    } else {
        (Fate::Uninstall, "it is removed with all its objects")
    };
    let sign = if fate == Fate::Uninstall { '-' } else { '=' };
    Finding {
        lines: members
            .iter()
            .map(|name| format!("{sign} release {name}"))
            .collect(),
        ..finding(module, fate, subject, reason)
    }
}

/// A stack's result gives a finding for each member.
fn answered(module: &Module, subject: &str, result: &Value) -> Vec<Finding> {
    let one = |subject: String, own: &Value| {
        let changes: Vec<Change> =
            serde_json::from_str(text_at(own, "changes")).unwrap_or_default();
        let diff = text_at(own, "diff").lines();
        let warnings = text_at(own, "warnings").lines();
        // An immutable field is both a line of the diff and a warning.
        let warnings = warnings.filter(|warning| !diff.clone().any(|line| line.ends_with(warning)));
        Finding {
            cluster: text_at(result, "cluster").to_owned(),
            lines: diff
                .clone()
                .map(String::from)
                .chain(warnings.map(|line| format!("warning: {line}")))
                .collect(),
            // A result of 0.2 has no `changes`.
            deletes: changes
                .iter()
                .any(|change| change.action == ChangeAction::Delete)
                || own["changes"].is_null()
                    && diff
                        .clone()
                        .any(|line| line.starts_with("- ") && !line.starts_with("- value ")),
            ..finding(
                module,
                Fate::of(text_at(own, "action")),
                subject,
                text_at(own, "reason"),
            )
        }
    };
    let members: BTreeMap<String, Value> =
        serde_json::from_str(text_at(result, "releases")).unwrap_or_default();
    let mut whole = one(subject.to_owned(), result);
    if !subject.starts_with("stack ") || members.is_empty() {
        return vec![whole];
    }
    let member = |own| {
        one(
            format!(
                "release {}/{}",
                text_at(own, "namespace"),
                text_at(own, "name")
            ),
            own,
        )
    };
    let mut found: Vec<Finding> = members.values().map(member).collect();
    // What is left to say of the stack itself.
    let is_a_members = |line: &str| {
        line.split_once(": ")
            .is_some_and(|(name, _)| members.contains_key(name))
    };
    whole.lines.retain(|line| {
        line.strip_prefix("warning: ")
            .is_some_and(|warning| !is_a_members(warning))
    });
    if found.iter().any(|member| member.fate != Fate::Unchanged) {
        (whole.fate, whole.deletes) = (Fate::Unchanged, false);
    }
    found.extend(
        Some(whole).filter(|whole| whole.fate != Fate::Unchanged || !whole.lines.is_empty()),
    );
    found
}

fn unasked(module: &Module, subject: String) -> Vec<Finding> {
    let result = &module.plan["result"];
    let reason = match text_at(result, "reason") {
        "" => {
            "an argument is not known until the apply, or the module has depends_on, so tillerman could not be asked. The apply does whatever is needed, and may delete objects"
        }
        reason => reason,
    };
    let declared = Declared::of(&module.sync);
    let mut lines = Vec::from_iter(text_at(result, "error").lines().map(String::from));
    lines.extend(declared.lines());
    lines.extend(
        declared
            .at("defaults")
            .lines()
            .iter()
            .map(|line| format!("defaults: {line}")),
    );

    let mut found = Vec::new();
    let members = declared.at("members");
    let (mut added, names) = (Vec::new(), members.keys());
    for name in names.into_iter().filter(|_| !members.is_unknown()) {
        let member = members.at(name);
        if member.is_dropped() {
            let reason = format!(
                "it is dropped from {subject}, which removes it with all its objects unless it has keep_on_destroy"
            );
            found.push(finding(
                module,
                Fate::Uninstall,
                format!("release {name}"),
                &reason,
            ));
        } else if member.is_new() {
            added.push(name);
        } else {
            lines.extend(member.lines().iter().map(|line| format!("{name}: {line}")));
        }
    }
    lines.extend((!added.is_empty()).then(|| format!("+ members: {}", text::some_of(&added, 50))));
    lines.extend(
        members
            .is_unknown()
            .then(|| "! the members are not known, so any of them may be uninstalled".to_owned()),
    );
    found.push(Finding {
        lines,
        ..finding(module, Fate::Unknown, subject, reason)
    });
    found
}
