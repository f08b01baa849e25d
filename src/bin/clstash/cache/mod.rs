//! `clstash cache`.

mod warm;

use std::process::ExitCode;

use clstash::Result;

use crate::settings::Settings;

#[derive(clap::Subcommand)]
pub enum Command {
    Warm(warm::Args),
}

impl Command {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        match self {
            Self::Warm(args) => args.run(settings),
        }
    }
}
