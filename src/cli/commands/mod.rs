//! Each command parses its arguments, calls the module that does the work, and prints.

mod cache;
mod completions;
mod config;
mod devices;
mod doctor;
mod enable;
mod env;
mod explain;
mod hints;
mod keygen;
mod layer;
mod left;
mod man;
mod output;
mod progress;
mod run;
mod serve;
mod settings;
mod table;
mod times;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::base::error::{Error, Result};
use crate::cli::commands::output::err;
use crate::cli::commands::settings::Settings;
use crate::config::{Typo, mistyped_variables};

const EXAMPLES: &str = "\
Examples:
  clstash cache warm kernels/ --options '-I kernels'   Compile ahead, for every device
  clstash enable                                       Cache every application
  clstash run -- ./application                         Cache a program as it is
  clstash explain                                      Why did the last builds miss?

Exit status: 0 done, 1 a build or a check failed, 2 wrong usage or configuration.";

/// A cache of compiled OpenCL programs
#[derive(Parser)]
#[command(name = "clstash", version, after_help = EXAMPLES)]
struct Cli {
    #[command(flatten)]
    settings: Settings,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Fill, inspect, trim and move the cache
    #[command(subcommand)]
    Cache(cache::CacheCommand),
    Run(run::Args),
    Enable(enable::Enable),
    Disable(enable::Disable),
    Env(env::Args),
    /// Use the loader layer without `run`
    #[command(subcommand)]
    Layer(layer::LayerCommand),
    Serve(serve::Args),
    Keygen(keygen::Args),
    Devices(devices::Args),
    Doctor(doctor::Args),
    Explain(explain::Args),
    Config(config::Args),
    Completions(completions::Args),
    Man(man::Args),
}

fn run(Cli { settings, command }: Cli) -> Result<ExitCode> {
    match command {
        Command::Cache(command) => command.run(&settings),
        Command::Run(args) => args.run(&settings),
        Command::Enable(args) => args.run(&settings),
        Command::Disable(args) => args.run(&settings),
        Command::Env(args) => args.run(&settings),
        Command::Layer(command) => command.run(&settings),
        Command::Serve(args) => args.run(&settings),
        Command::Keygen(args) => args.run(&settings),
        Command::Devices(args) => args.run(&settings),
        Command::Doctor(args) => args.run(&settings),
        Command::Explain(args) => args.run(&settings),
        Command::Config(args) => args.run(&settings),
        Command::Completions(args) => Ok(args.run(Cli::command())),
        Command::Man(args) => args.run(Cli::command()),
    }
}

/// Runs the command that this process's arguments name. `layer` is the layer's shared library.
pub fn main(layer: &'static [u8]) -> ExitCode {
    crate::finish::worker_hook();
    crate::cli::doctor::round_trip::hook();
    let parsed = Cli::try_parse().map_err(|error| hints::improve(error, &Cli::command()));
    let mut cli = parsed.unwrap_or_else(|error| error.exit());
    for Typo { given, meant } in mistyped_variables() {
        err!(
            "clstash: warning: {given} is not a setting, and has no effect; did you mean {meant}?"
        );
    }
    cli.settings.layer = layer;
    crate::cli::run::sweep_leftovers();
    run(cli).unwrap_or_else(|error| {
        err!("clstash: {error}");
        match error {
            Error::Invalid { .. }
            | Error::NoMatch { .. }
            | Error::NoLoader(_)
            | Error::NoDevice => ExitCode::from(2),
            _ => ExitCode::FAILURE,
        }
    })
}
