//! `clstash cache import`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::transfer;
use crate::base::error::{Error, IoContext, Result};
use crate::base::units::Size;
use crate::cli::bundle::Bundle;
use crate::cli::catalogue::fit;
use crate::cli::commands::output::{err, out};
use crate::cli::commands::settings;
use crate::cli::commands::settings::Settings;
use crate::cli::transfer::Intake;

const EXAMPLES: &str = "\
Examples:
  clstash cache import kernels.tar.zst --pin
  curl -sf https://example.com/kernels.tar.zst | CLSTASH_TRUSTED_KEYS=ci.key.pub clstash cache import -";

/// Verify a bundle, and merge it into the cache
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A file from `cache export`, or - for standard input
    bundle: PathBuf,
    /// Have eviction take other entries first
    #[arg(long)]
    pin: bool,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        let cache = settings.cache()?;
        let ((root, store), limit) = (settings::writable(&cache)?, cache.config().max_size);
        let file = open(&self.bundle, limit)?;
        let bundle = Bundle::open(file, &self.bundle, limit)?;
        let into = Intake::new(root, store, cache.tiers().trust(), self.pin)?;
        let (tally, devices) = transfer::with_bar("importing", |it| bundle.import(into, it))?;
        transfer::restore_startup_files(&cache);

        // An image is often built where there is no GPU.
        let machine = transfer::machine().unwrap_or_default();
        let fit = devices.iter().filter(|device| fit::fits(device, &machine)).count();
        let status = transfer::report(settings, "imported", &tally, &[("fit", fit)]);
        if !settings.json {
            out!("{fit} of {} entries fit this machine's devices", devices.len());
        }
        let misfits = devices.iter().filter(|device| !fit::fits(device, &machine));
        let others = Vec::from_iter(misfits.map(fit::describe).collect::<BTreeSet<_>>()).join("; ");
        if fit == 0 && !devices.is_empty() {
            err!("clstash: the entries are for {others}");
        } else if fit < devices.len() {
            err!("clstash: the rest are for {others}");
        }
        if fit < devices.len() && !machine.is_empty() {
            err!("clstash: {}", fit::REBUILD);
        }
        Ok(status)
    }
}

/// A bundle is read twice, so one from a pipe is first copied to a file.
fn open(path: &Path, limit: Size) -> Result<File> {
    let input: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        let file = File::open(path).map_err(|why| Error::invalid(path.display(), why))?;
        match file.metadata().at("read", path)? {
            it if it.is_file() => return Ok(file),
            it if it.is_dir() => return Err(Error::invalid(path.display(), "it is a directory")),
            _ => Box::new(file),
        }
    };
    let mut copy = tempfile::tempfile().at("make a file in", std::env::temp_dir())?;
    if io::copy(&mut input.take(limit.0), &mut copy).at("copy", path)? == limit.0 {
        return Err(Error::store(path.display(), format!("it is past CLSTASH_MAX_SIZE, {limit}")));
    }
    Ok(copy)
}
