//! `clstash man`.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::base::error::{IoContext, Result};
use crate::cli::commands::output::out;

const EXAMPLES: &str = "\
Examples:
  clstash man | man -l -
  clstash man ~/.local/share/man/man1   Then: man clstash-cache-warm";

/// Print the manual page, or write one for each command
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Write the pages into this directory
    #[arg(value_name = "DIRECTORY")]
    into: Option<PathBuf>,
}

impl Args {
    pub fn run(self, cli: clap::Command) -> Result<ExitCode> {
        if let Some(dir) = self.into {
            let written =
                std::fs::create_dir_all(&dir).and_then(|()| clap_mangen::generate_to(cli, &dir));
            written.at("write the pages into", dir)?;
        } else {
            let mut page = Vec::new();
            clap_mangen::Man::new(cli).render(&mut page).at("render", "the manual page")?;
            out!("{}", String::from_utf8_lossy(&page).trim_end());
        }
        Ok(ExitCode::SUCCESS)
    }
}
