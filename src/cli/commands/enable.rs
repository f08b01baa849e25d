//! `clstash enable` and `clstash disable`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde_json::json;

use crate::base::error::Result;
use crate::cli::commands::layer::install;
use crate::cli::commands::output::{self, err, out};
use crate::cli::commands::settings::Settings;
use crate::cli::enable::{self, Record};
use crate::cli::run::loader::{self, Loader};
use crate::sys::{self, Hook, Users, loaders, login};

const EXAMPLES: &str = "\
Examples:
  clstash enable                 For this user, from the next login
  sudo clstash enable --system   For every user

After upgrading clstash, run it again to give applications the new layer. On Windows it is always
for every user, and needs an administrator.";

#[derive(clap::Args)]
struct Scope {
    /// For every user of this machine
    #[arg(long)]
    system: bool,
}

impl Scope {
    fn users(&self) -> Users {
        if self.system || loaders::HAS_REGISTRY { Users::All } else { Users::ThisOne }
    }

    fn whom(&self) -> &'static str {
        match self.users() {
            Users::ThisOne => "this user",
            Users::All => "every user",
        }
    }
}

/// Cache every application's programs, with no need of `run`
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Enable {
    #[command(flatten)]
    scope: Scope,
}

impl Enable {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        let users = self.scope.users();
        let loader = Loader::find();
        let has_layer_dir = matches!(users, Users::All) && loader.has_layer_dir();
        let changed = if loaders::HAS_REGISTRY {
            vec![install::register_in_usual_place(settings.layer)?]
        } else {
            let layer = enable::layer_path(users)?;
            let hooks = enable::hooks(&layer, users, has_layer_dir)?;
            put_in_place(&layer, settings.layer, users, &hooks)?
        };

        let needs_login = !has_layer_dir && !loaders::HAS_REGISTRY;
        if let Some(problem) = loader.problem_without_run() {
            err!("clstash: warning: {problem}");
        }
        if let (true, Some(shell)) = (needs_login, login::unreached_shell()) {
            let layer = enable::layer_path(users)?.display().to_string();
            err!(
                "clstash: warning: {shell} reads no profile; have it set OPENCL_LAYERS to {layer}"
            );
        }
        let when = if needs_login { "from the next login" } else { "in each new process" };
        let summary = format!("Caching is on for {}, {when}.", self.scope.whom());
        show(settings, &changed, &summary);
        Ok(ExitCode::SUCCESS)
    }
}

/// Gives the files that have changed. A first attempt that fails leaves nothing behind.
fn put_in_place(
    layer: &Path,
    library: &[u8],
    users: Users,
    hooks: &[Hook],
) -> Result<Vec<PathBuf>> {
    if matches!(users, Users::All) {
        login::make_readable_files();
    }
    let earlier = Record::read(layer);
    let is_first = earlier.is_none();
    let mut record = earlier.unwrap_or_default();
    record.will_make(layer);
    let mut changed = Vec::new();
    if !sys::has_contents(layer, library) {
        changed.push(install::write(layer, library)?);
    }
    let is_safe = match users {
        Users::All => install::refuse_other_writers(layer),
        Users::ThisOne => Ok(()),
    };
    let hooked = is_safe.and_then(|()| record.set_hooks(hooks));
    let recorded = record.write(layer);
    match recorded.and(hooked) {
        Ok(files) => Ok([changed, files].concat()),
        Err(error) => {
            if is_first {
                let _ = record.undo(layer);
            }
            Err(error)
        }
    }
}

/// Undo `enable`. The cache stays
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  clstash disable\n  sudo clstash disable --system")]
pub struct Disable {
    #[command(flatten)]
    scope: Scope,
}

impl Disable {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        let users = self.scope.users();
        let changed = if loaders::HAS_REGISTRY {
            let layers = loader::registered();
            layers.iter().try_for_each(|layer| install::uninstall(layer).map(drop))?;
            layers
        } else {
            let layer = enable::layer_path(users)?;
            let mut record = Record::read(&layer).unwrap_or_default();
            // The lines must go even if somebody has removed the record.
            for has_layer_dir in [false, true] {
                record.hooks.extend(enable::hooks(&layer, users, has_layer_dir)?);
            }
            record.undo(&layer)?
        };
        let whom = self.scope.whom();
        let summary = match changed.is_empty() {
            true => format!("Caching was not enabled for {whom}."),
            false => format!("Caching is no longer enabled for {whom}, in any new process."),
        };
        show(settings, &changed, &summary);
        Ok(ExitCode::SUCCESS)
    }
}

fn show(settings: &Settings, changed: &[PathBuf], summary: &str) {
    if settings.json {
        let changed: Vec<_> = changed.iter().map(|path| path.to_string_lossy()).collect();
        return output::json(&json!({ "changed": changed, "summary": summary }));
    }
    for path in changed {
        out!("{} {}", if path.exists() { "Wrote" } else { "Removed" }, path.display());
    }
    out!("{summary}");
}
