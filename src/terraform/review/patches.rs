//! A patch's module has the same parts as a release's, but it installs nothing and deletes nothing. Pure.

use super::finding::{Fate, Finding};

/// Such as `patch service/shop/web`.
pub fn is_patch(subject: &str) -> bool {
    subject.starts_with("patch ")
}

pub fn reword(mut finding: Finding) -> Finding {
    if !is_patch(&finding.subject) {
        return finding;
    }
    let was_asked = !finding.cluster.is_empty();
    match finding.fate {
        Fate::Install | Fate::Upgrade | Fate::Repair => finding.fate = Fate::Patch,
        Fate::Uninstall if was_asked => finding.fate = Fate::Revert,
        Fate::Uninstall => {
            finding.fate = Fate::Revert;
            "the object gets back what this patch replaced, except where another patch sets the same".clone_into(&mut finding.reason);
        }
        Fate::Unknown if !was_asked => {
            "tillerman could not be asked, so the apply patches whatever is needed"
                .clone_into(&mut finding.reason);
        }
        _ => {}
    }
    finding
}
