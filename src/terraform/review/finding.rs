//! What a plan does to one release, stack, Tiller, patch or migration.

/// What `--fail-on` can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Concern {
    /// An object is deleted, by an upgrade or by an uninstall
    Delete,
    /// A release is uninstalled, or may be while it moves to another module
    Uninstall,
    /// A release stays in the cluster, and its module block is gone
    Abandon,
    /// An upgrade or a rollback that was made outside Terraform is undone
    Overwrite,
    /// tillerman could not be asked
    Unknown,
}

/// In the order of the report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Uninstall,
    /// One module drops it and another declares it, in the same apply.
    Move,
    Abandon,
    Unknown,
    Recover,
    Upgrade,
    Repair,
    Migrate,
    Install,
    Patch,
    /// A patch is taken back.
    Revert,
    Keep,
    /// Nothing is done, and there is a warning.
    Unchanged,
}

impl Fate {
    pub fn word(self) -> &'static str {
        match self {
            Self::Uninstall => "uninstall",
            Self::Move => "move",
            Self::Abandon => "abandon",
            Self::Unknown => "unknown",
            Self::Recover => "recover",
            Self::Upgrade => "upgrade",
            Self::Repair => "repair",
            Self::Migrate => "migrate",
            Self::Install => "install",
            Self::Patch => "patch",
            Self::Revert => "revert",
            Self::Keep => "keep",
            Self::Unchanged => "unchanged",
        }
    }

    /// From a result's `action`.
    pub fn of(action: &str) -> Self {
        match action {
            "uninstall" => Self::Uninstall,
            "recover" => Self::Recover,
            "upgrade" => Self::Upgrade,
            "repair" => Self::Repair,
            "migrate" => Self::Migrate,
            "install" => Self::Install,
            "none" => Self::Unchanged,
            _ => Self::Unknown,
        }
    }
}

/// Whether the cluster has the module as one of the release's declarers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Declared {
    /// It has not, or tillerman was not asked.
    NotKnown,
    Alone,
    Shared,
}

impl Declared {
    /// From a result's `declared`.
    pub fn of(word: &str) -> Self {
        match word {
            "alone" => Self::Alone,
            "shared" => Self::Shared,
            _ => Self::NotKnown,
        }
    }
}

pub struct Finding {
    pub fate: Fate,
    /// Such as `release shop/web`.
    pub subject: String,
    pub module: String,
    pub cluster: String,
    pub reason: String,
    pub lines: Vec<String>,
    pub deletes: bool,
    pub overwrites: bool,
    pub declared: Declared,
    /// For what a deleted block abandons: the `from` of a `removed` block that would uninstall it.
    pub removable_as: Option<String>,
}

impl Finding {
    pub fn new(fate: Fate, subject: &str, module: &str, reason: &str) -> Self {
        Self {
            fate,
            subject: subject.to_owned(),
            module: module.to_owned(),
            cluster: String::new(),
            reason: reason.to_owned(),
            lines: Vec::new(),
            deletes: false,
            overwrites: false,
            declared: Declared::NotKnown,
            removable_as: None,
        }
    }

    pub fn raises(&self, concern: Concern) -> bool {
        let may_uninstall = matches!(self.fate, Fate::Uninstall | Fate::Move);
        match concern {
            Concern::Delete => self.deletes || may_uninstall,
            Concern::Uninstall => may_uninstall,
            Concern::Abandon => self.fate == Fate::Abandon,
            Concern::Overwrite => self.overwrites,
            Concern::Unknown => self.fate == Fate::Unknown,
        }
    }
}
