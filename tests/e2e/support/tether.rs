//! Servers that cannot outlive the tests.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};

/// A program that ends when its stdin closes, which the system sees to however this process ends.
pub(super) struct Tethered {
    child: Child,
    stdout: BufReader<ChildStdout>,
}

impl Tethered {
    pub fn start(command: &mut Command) -> Self {
        // In a group of its own, it survives Ctrl-C long enough to clean up.
        command.process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        Self { child, stdout }
    }

    pub fn write_line(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    #[track_caller]
    pub fn read_line(&mut self) -> String {
        let mut line = String::new();
        let length = self.stdout.read_line(&mut line).unwrap();
        assert!(length > 0, "a test server ended early; see its stderr");
        line.trim_end().to_owned()
    }
}

impl Drop for Tethered {
    fn drop(&mut self) {
        // `wait` closes stdin first.
        let _ = self.child.wait();
    }
}
