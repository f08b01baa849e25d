//! `clstash completions`.

use std::process::ExitCode;

use clap_complete::Shell;

use crate::cli::commands::output::out;

const EXAMPLES: &str = "\
Examples:
  clstash completions bash > ~/.local/share/bash-completion/completions/clstash
  clstash completions fish > ~/.config/fish/completions/clstash.fish";

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    shell: Shell,
}

impl Args {
    pub fn run(self, mut cli: clap::Command) -> ExitCode {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut cli, "clstash", &mut script);
        out!("{}", String::from_utf8_lossy(&script).trim_end());
        ExitCode::SUCCESS
    }
}
