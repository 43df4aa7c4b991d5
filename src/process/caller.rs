//! Stops the run if Terraform has died. A killed Terraform sends no signal, and once its state lock
//! is removed the next run can start, so this run must not keep working.

use crate::base::{deadline, progress};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::time::Duration;

const PAUSE: Duration = Duration::from_millis(200);

/// Starts a thread that interrupts the run, as TERM would, when the program that waits for the
/// result has ended.
pub fn stop_when_abandoned() {
    let _ = std::thread::Builder::new().spawn(|| {
        let ancestors = ancestors_up_to_terraform();
        let is_unbroken = || {
            ancestors
                .iter()
                .all(|&(id, parent)| parent_of(id) == Some(parent))
        };
        while stdout_is_read() && is_unbroken() {
            std::thread::sleep(PAUSE);
        }
        deadline::interrupt();
        progress::say("stopping, since the program that waited for the result has ended");
    });
}

fn stdout_is_read() -> bool {
    let stdout = std::io::stdout();
    let mut watched = [PollFd::new(&stdout, PollFlags::OUT)];
    let _ = poll(&mut watched, Some(&Timespec::default()));
    !watched[0]
        .revents()
        .intersects(PollFlags::ERR | PollFlags::HUP)
}

/// Lists each process with its parent, from this one up to Terraform. Watching stdout is not
/// enough, because a provider in between outlives Terraform and keeps it open. The list is empty
/// without Terraform or without Linux's /proc.
fn ancestors_up_to_terraform() -> Vec<(u32, u32)> {
    let (mut ancestors, mut id) = (Vec::new(), std::process::id());
    while let Some(parent) = parent_of(id) {
        ancestors.push((id, parent));
        let command = std::fs::read(format!("/proc/{parent}/cmdline")).unwrap_or_default();
        if is_terraform(&String::from_utf8_lossy(&command)) {
            return ancestors;
        }
        id = parent;
    }
    Vec::new()
}

fn parent_of(id: u32) -> Option<u32> {
    let status = std::fs::read(format!("/proc/{id}/stat")).ok()?;
    let after_name = status.rsplit(|byte| *byte == b')').next()?;
    let mut fields = str::from_utf8(after_name).ok()?.split_whitespace();
    fields.nth(1)?.parse().ok()
}

fn is_terraform(command_line: &str) -> bool {
    let mut words = command_line.split('\0');
    let name = words.next().and_then(|path| path.rsplit('/').next());
    let name = name.unwrap_or_default();
    let is_plugin = name.contains("-provi") || words.next() == Some("internal-plugin");
    (name.starts_with("terraform") || name.starts_with("tofu")) && !is_plugin
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terraform_is_told_from_its_plugins() {
        for (command_line, expected) in [
            ("/usr/bin/terraform\0apply\0", true),
            ("tofu1.11\0plan\0", true),
            (".terraform/terraform-provider-external_v2\0", false),
            ("terraform\0internal-plugin\0provisioner\0", false),
            ("/terraform/sh\0-c\0terraform\0", false),
        ] {
            assert_eq!(is_terraform(command_line), expected, "{command_line:?}");
        }
    }
}
