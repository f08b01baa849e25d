//! `clstash layer`, and the layer that this executable carries.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::base::error::{Error, IoContext, Result};
use crate::cli::commands::output;
use crate::cli::commands::output::{err, out};
use crate::cli::commands::settings::Settings;
use crate::cli::run;
use crate::cli::run::loader::Loader;
use crate::sys;

const FILE_NAME: &str = "libclstash_layer.so";

const EXAMPLES: &str = "\
Examples:
  export OPENCL_LAYERS=\"$(clstash layer install)\"   Cache everything started from this shell
  clstash layer install /usr/local/lib              For a Dockerfile or a service unit

Install it again after upgrading clstash.";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write the layer to a stable path, for OPENCL_LAYERS, and print that path
    #[command(after_help = EXAMPLES)]
    Install {
        /// A file named *.so, or a directory for libclstash_layer.so [default: ~/.local/lib]
        path: Option<PathBuf>,
    },
}

impl Command {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        let Self::Install { path } = self;
        let path = path.or_else(|| Some(std::env::home_dir()?.join(".local/lib")));
        let path =
            path.ok_or_else(|| Error::invalid("PATH", "there is no home directory; give one"))?;
        let mut path = std::path::absolute(&path).at("find", path)?;
        if path.is_dir() || path.extension().is_none_or(|it| it != "so") {
            path.push(FILE_NAME);
        }
        if sys::bytes_of(path.as_ref()).contains(&b':') {
            return Err(Error::invalid(
                path.display(),
                "OPENCL_LAYERS can't hold a path with a colon",
            ));
        }
        if path.symlink_metadata().is_ok() && !run::is_clstash(&path) {
            return Err(Error::invalid(path.display(), "it exists, and is not a clstash layer"));
        }
        let dir = path.parent().unwrap_or(&path);
        std::fs::create_dir_all(dir).at("make", dir)?;
        if !sys::allows_execution(dir) {
            return Err(Error::invalid(
                dir.display(),
                "it is mounted noexec, so no loader could load the layer",
            ));
        }
        run::publish(&path, settings.layer, 0o755)?;

        let loader = Loader::find();
        if let Loader::Replaced { first, by } = &loader {
            err!(
                "clstash: warning: {} has no support for layers; also set LD_PRELOAD={}, and \
                 name any driver of OCL_ICD_FILENAMES in a file in /etc/OpenCL/vendors",
                first.display(),
                by.display()
            );
        } else if let Some(problem) = loader.problem() {
            err!("clstash: warning: {problem}");
        }
        if settings.json {
            output::json(&serde_json::json!({ "path": path.to_string_lossy() }));
        } else {
            out!("{}", path.display());
        }
        Ok(ExitCode::SUCCESS)
    }
}
