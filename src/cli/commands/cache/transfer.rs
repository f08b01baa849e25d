//! What export, import, push, pull and pin share: their flags, and their report.

use std::num::NonZero;
use std::process::ExitCode;

use serde_json::Value;

use crate::base::error::{Error, Result};
use crate::base::units::Size;
use crate::cache::Cache;
use crate::cli::catalogue::fit::fits;
use crate::cli::commands::output::{err, out};
use crate::cli::commands::settings::Settings;
use crate::cli::commands::{left, output, progress, settings};
use crate::cli::transfer::sync::Transfer;
use crate::cli::transfer::{Filter, Outgoing, Tally};
use crate::opencl::{DeviceInfo, Selector};
use crate::recipe::identity::Identity;
use crate::store::remote::Remote;

/// How many refusals are printed. `--json` gives them all.
const SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Choice {
    /// Only entries for these devices: part of a name, or platform=TEXT,name=TEXT; or, of this
    /// machine's devices, cpu, gpu or an index
    #[arg(long, value_name = "SELECTOR")]
    pub device: Vec<Selector>,
    /// Only programs with this in their name
    #[arg(long, value_name = "TEXT")]
    program: Vec<String>,
    /// Only programs that this application builds; see `cache list --apps`
    #[arg(long, value_name = "NAME")]
    app: Vec<String>,
}

impl Choice {
    pub fn filter(self, binaries_only: bool) -> Result<Filter> {
        let mut filter =
            Filter { devices: None, programs: self.program, apps: self.app, binaries_only };
        if !self.device.is_empty() {
            // The entries may be for devices elsewhere, so this machine need have none.
            let here = crate::opencl::devices().unwrap_or_default();
            let chosen =
                here.iter().filter(|device| self.device.iter().any(|it| it.matches(device)));
            let chosen = chosen.map(crate::drivers::identify).collect::<Result<Vec<_>>>()?;
            filter.devices = Some(Box::new(move |identity| {
                let (platform, name) = (identity.fact(Identity::PLATFORM), identity.device());
                self.device.iter().any(|it| it.matches_names(platform, name))
                    || fits(identity, &chosen)
            }));
        }
        Ok(filter)
    }
}

/// The identities of this machine's devices.
pub fn machine() -> Result<Vec<Identity>> {
    crate::opencl::devices()?.iter().map(crate::drivers::identify).collect()
}

/// Gives this machine's drivers their start-up files, so that even an application which makes its
/// own context finds them.
pub fn restore_startup_files(cache: &Cache) {
    let devices = crate::opencl::devices().unwrap_or_default();
    for device in devices.iter().flat_map(DeviceInfo::raw) {
        cache.restore_startup_files(device);
    }
}

#[derive(clap::Args)]
pub struct Sending {
    #[command(flatten)]
    choice: Choice,
    /// Leave out recipes and build logs, which hold source text
    #[arg(long)]
    binaries_only: bool,
    /// Send, and sign, even what came from elsewhere with no trusted signature
    #[arg(long)]
    vouch: bool,
}

impl Sending {
    pub fn with<T>(self, cache: &Cache, send: impl FnOnce(&Outgoing) -> Result<T>) -> Result<T> {
        left::in_cache(cache);
        let (store, trust) = (settings::local(cache)?.1, cache.tiers().trust());
        let filter = self.choice.filter(self.binaries_only)?;
        send(&Outgoing { store, trust, filter: &filter, vouch: self.vouch })
    }
}

#[derive(clap::Args)]
pub struct TransferFlags {
    /// How many objects to copy at once
    #[arg(long, short, value_name = "N", default_value = "8")]
    jobs: NonZero<usize>,
    /// Also compare objects that have the same size on both sides
    #[arg(long)]
    compare: bool,
}

impl TransferFlags {
    pub fn with(
        self,
        cache: &Cache,
        doing: &'static str,
        copy: impl FnOnce(&Transfer) -> Result<Tally>,
    ) -> Result<Tally> {
        let problem = "there is no remote; set this, or give --remote";
        let remote = Remote::new(cache.config())?;
        let remote = &remote.ok_or_else(|| Error::invalid("CLSTASH_REMOTE", problem))?;
        let (timeout, Self { jobs, compare }) = (cache.config().remote_timeout, self);
        with_bar(doing, |progress| copy(&Transfer { remote, timeout, jobs, compare, progress }))
    }
}

pub fn with_bar<T>(
    doing: &'static str,
    work: impl FnOnce(crate::cli::transfer::Progress) -> T,
) -> T {
    let bar = progress::bar(doing, 0);
    let result = work(&|done, total| {
        bar.set_length(total as u64);
        bar.set_position(done as u64);
    });
    bar.finish_and_clear();
    result
}

/// "1 entry and 2 recipes".
pub fn amounts(entries: usize, recipes: usize) -> String {
    let count = |number, one, many| format!("{number} {}", if number == 1 { one } else { many });
    format!("{} and {}", count(entries, "entry", "entries"), count(recipes, "recipe", "recipes"))
}

/// Prints `tally`, with `more` among its JSON fields. Any refusal makes the status 1.
pub fn report(settings: &Settings, verb: &str, tally: &Tally, more: &[(&str, usize)]) -> ExitCode {
    print_refusals(tally);
    if settings.json {
        let mut fields = serde_json::json!(tally);
        more.iter().for_each(|(name, number)| fields[name] = Value::from(*number));
        output::json(&fields);
    } else {
        print_totals(verb, tally);
    }
    output::status(tally.refused.is_empty())
}

pub fn print_refusals(tally: &Tally) {
    for refusal in tally.refused.iter().take(SHOWN) {
        err!("clstash: refused {}: {}", refusal.object, refusal.reason);
    }
}

pub fn print_totals(verb: &str, tally: &Tally) {
    let profiles = if tally.profiles == 1 { "profile" } else { "profiles" };
    let sets =
        if tally.startup_files == 1 { "set of start-up files" } else { "sets of start-up files" };
    let rest = [
        (tally.profiles, profiles),
        (tally.startup_files, sets),
        (tally.present, "already there"),
        (tally.refused.len(), "refused"),
    ];
    let rest = rest.iter().filter(|it| it.0 > 0).map(|(count, what)| format!(", {count} {what}"));
    let (copied, size) = (amounts(tally.entries, tally.recipes), Size(tally.bytes));
    out!("{verb} {copied} ({size}){}", String::from_iter(rest));
}
