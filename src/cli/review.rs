//! `tillerman review`, which reads a Terraform plan and needs no cluster.

use super::output::print;
use crate::base::error::refusal;
use crate::base::{progress, text};
use crate::terraform::review::{self, Concern};
use anyhow::Result;
use clap::ValueEnum;
use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;

#[derive(clap::Args)]
#[command(after_help = "\
Exit codes: 0 done, 1 the plan has something that --fail-on names, 2 the input is no plan, or a failed one.
Run it in the root module's folder, where it looks for `removed` blocks.

Example:
  terraform plan -out=tfplan
  terraform show -json tfplan | tillerman review --fail-on uninstall,abandon")]
pub struct ReviewArguments {
    #[arg(long, value_enum, default_value_t = ReviewFormat::Text)]
    format: ReviewFormat,
    /// Exit 1 if the plan has any of these, given with commas between them
    #[arg(long, value_enum, value_delimiter = ',', value_name = "WHAT")]
    fail_on: Vec<Concern>,
}

#[derive(Clone, Copy, ValueEnum)]
enum ReviewFormat {
    Text,
    /// For a pull request's comment
    Markdown,
}

impl ReviewArguments {
    pub fn run(self) -> Result<ExitCode> {
        let stdin = std::io::stdin().lock();
        if stdin.is_terminal() {
            return Err(refusal(
                "stdin is a terminal, and no plan was given",
                review::HOW,
            ));
        }
        let review = review::Review::read(stdin, Path::new("."))?;
        print(match self.format {
            ReviewFormat::Text => review::text(&review),
            ReviewFormat::Markdown => review::markdown(&review),
        })?;
        let mut failed = false;
        for concern in self.fail_on {
            let subjects = text::some_of(review.subjects_with(concern), 10);
            if let Some(flag) = concern.to_possible_value().filter(|_| !subjects.is_empty()) {
                progress::say(text::one_line(&format!(
                    "error: --fail-on {}: {subjects}",
                    flag.get_name()
                )));
                failed = true;
            }
        }
        Ok(ExitCode::from(u8::from(failed)))
    }
}
