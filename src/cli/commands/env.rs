//! `clstash env`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use crate::base::error::{Error, IoContext, Result};
use crate::cli::commands::output::{self, out};
use crate::cli::commands::run::stated_loader;
use crate::cli::commands::settings::Settings;
use crate::cli::run::Session;
use crate::cli::run::loader::Loader;
use crate::finish::spool;
use crate::sys::{advice, loaders};

/// Print the variables under which applications are cached, as under `run`
#[derive(clap::Args)]
#[command(after_help = advice::ENV_EXAMPLES)]
pub struct Args {
    /// The library that holds the application's own OpenCL loader, if it has one
    #[arg(long, value_name = "FILE", hide = !loaders::CAN_REPLACE)]
    loader: Option<PathBuf>,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        let cache = settings.cache()?;
        let loader = Loader::for_command(&[], stated_loader(self.loader.as_deref())?);
        let session = Session::new(settings.layer, loader)?;
        if let Some(problem) = session.loader.problem() {
            // An application may still bring a loader of its own.
            output::err!("clstash: warning: {problem}");
        }
        let mut application = Command::new("");
        session.attach(&mut application);
        // Nobody stays to listen.
        application.env_remove(spool::VARIABLE);
        if cache.config().worker.is_none() {
            application.env("CLSTASH_WORKER", std::env::current_exe().at("find", "clstash")?);
        }

        let mut variables = BTreeMap::new();
        for (name, value) in application.get_envs() {
            if let Some(value) = value {
                variables.insert(text(name)?, text(value)?);
            }
        }
        if settings.json {
            let loader = match &session.loader {
                Loader::Replaced { by, .. } => Some(text(by.as_os_str())?),
                _ => None,
            };
            output::json(&serde_json::json!({ "variables": variables, "loader": loader }));
        } else {
            for (name, value) in variables {
                out!("{}", advice::assignment(name, value));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn text(word: &OsStr) -> Result<&str> {
    word.to_str().ok_or_else(|| Error::invalid(word.display(), "it is not UTF-8"))
}
