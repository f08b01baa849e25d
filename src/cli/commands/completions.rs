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
    pub fn run(self, cli: clap::Command) -> ExitCode {
        // The generator would offer the commands that clstash only gives its own children.
        let shown = cli.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
        let mut cli = clap::Command::new("clstash")
            .version(env!("CARGO_PKG_VERSION"))
            .args(cli.get_arguments().cloned())
            .subcommands(shown);
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut cli, "clstash", &mut script);
        out!("{}", String::from_utf8_lossy(&script).trim_end());
        ExitCode::SUCCESS
    }
}
