//! Makes and finishes the entries for what a command built, once it has ended.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use std::sync::atomic::Ordering;

use crate::base::error::{Error, IoContext, Result};
use crate::cli::commands::output::err;
use crate::cli::commands::progress;
use crate::cli::commands::settings::Settings;
use crate::config::{Config, Mode};
use crate::finish::report::Verdict;
use crate::finish::spool::{Job, Setting};
use crate::finish::{Goal, Origin, Pool, Task, spool};
use crate::object::envelope::{decode, encode};
use crate::sys::signals::Relay;

/// The hidden subcommand that calls [`finish`].
pub const FINISH: &str = "finish-run";

const LATER: &str = "`clstash cache warm --recorded` completes the work";

/// Runs [`finish`] in each setting that the command's processes had.
pub fn start(jobs: BTreeMap<Setting, Vec<Job>>, config: &Config, relay: &mut Relay) {
    for (setting, jobs) in jobs {
        if relay.asked_to_end() {
            return err!("clstash: interrupted before the entries were finished; {LATER}");
        }
        match start_in(&setting, &jobs, config, relay) {
            Ok(status) if status.success() => {}
            Ok(_) => err!("clstash: warning: some entries were not finished; {LATER}"),
            Err(error) => err!("clstash: warning: can't finish the entries: {error}; {LATER}"),
        }
    }
}

fn start_in(
    setting: &Setting,
    jobs: &[Job],
    config: &Config,
    relay: &mut Relay,
) -> io::Result<ExitStatus> {
    let input = crate::cli::run::memory_file(&encode(&jobs))?;
    let mut command = Command::new(std::env::current_exe()?);
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(Setting::covers))
    {
        command.env_remove(name);
    }
    // A setting leaves the remote out, since its URL may hold a password.
    command.envs(config.remote.iter().map(|url| ("CLSTASH_REMOTE", url.expose())));
    command.envs(&setting.variables).env(spool::SWITCH, "off").env_remove(spool::LAYERS);
    if let Some(directory) = setting.directory.as_ref().filter(|it| Path::new(it).is_dir()) {
        command.current_dir(directory);
    }
    relay.run(command.arg(FINISH).stdin(input).stdout(Stdio::null()))
}

/// Does the jobs on stdin, for the devices that this process sees.
pub fn finish(settings: &Settings) -> Result<ExitCode> {
    let mut input = Vec::new();
    io::stdin().read_to_end(&mut input).at("read", "stdin")?;
    let jobs: Vec<Job> = decode(&input).map_err(|why| Error::invalid("stdin", why))?;
    let mut config = settings.config()?;
    // The command has refreshed its entries already.
    if config.mode == Mode::Refresh {
        config.mode = Mode::ReadWrite;
    }

    let devices = crate::opencl::devices()?;
    let identities: Vec<_> = devices.iter().map(|it| crate::drivers::identify(it).ok()).collect();
    let mut tasks = Vec::new();
    for Job { name, recipe, identity, .. } in &jobs {
        match identities.iter().position(|it| it.as_ref() == Some(identity)) {
            Some(device) => tasks.push(Task {
                name: name.clone(),
                origin: Origin::Recorded(*recipe),
                device,
                device_name: devices[device].name.clone(),
            }),
            None => err!("clstash: warning: {name}: {} is not seen from here", identity.device()),
        }
    }

    let (stop, bar) = (progress::interruption(), progress::bar("clstash: finishing", tasks.len()));
    let mut warned = BTreeSet::new();
    let results = Pool::new(&config, Goal::Warm, &stop).run(&tasks, |done| {
        let row = &done.row;
        let failure = row.reason.as_ref().filter(|_| row.outcome == Verdict::Failed);
        let failure = failure.map(|why| format!("{} on {}: {why}", row.name, row.device));
        if let Some(warning) =
            failure.or(done.warning.take()).filter(|it| warned.insert(it.clone()))
        {
            bar.suspend(|| err!("clstash: warning: {warning}"));
        }
        bar.set_message(row.name.clone());
        bar.inc(1);
    });
    bar.finish_and_clear();
    // A task that failed would fail again; one that was never tried can be left for later.
    let tried = results?.len();
    Ok(crate::cli::commands::output::status(tried == jobs.len() && !stop.load(Ordering::Relaxed)))
}
