//! `clstash layer`, and the layer that this executable carries.

pub mod install;

use std::process::ExitCode;

use crate::base::error::Result;
use crate::cli::commands::settings::Settings;

#[derive(clap::Subcommand)]
pub enum LayerCommand {
    Install(install::Install),
    Uninstall(install::Uninstall),
}

impl LayerCommand {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        match self {
            Self::Install(args) => args.run(settings)?,
            Self::Uninstall(args) => args.run(settings)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
