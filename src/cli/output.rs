//! Prints results on stdout.

use anyhow::{Context, Result};
use std::io::Write;
use std::process::ExitCode;

pub fn print_in_colour(text: &str) -> Result<ExitCode> {
    match write!(anstream::stdout(), "{text}") {
        // A reader such as `head` may close the pipe early, which is no error.
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => {}
        written => written.context("cannot print the result")?,
    }
    Ok(ExitCode::SUCCESS)
}

pub fn print(text: impl AsRef<[u8]>) -> Result<ExitCode> {
    let mut stdout = std::io::stdout().lock();
    stdout
        .write_all(text.as_ref())
        .and_then(|()| stdout.flush())
        .context("cannot print the result")?;
    Ok(ExitCode::SUCCESS)
}
