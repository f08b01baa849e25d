//! Runs a command with the layer, and learns what it built.

pub mod loader;
mod named;
mod place;
mod watch;

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

pub use place::sweep_leftovers;

use self::loader::Loader;
use self::place::Placed;
use self::watch::Watch;
use crate::base::error::{IoContext, Result};
use crate::finish::ahead::Batch;
use crate::finish::report::Row;
use crate::finish::spool;
use crate::finish::spool::Notice;
use crate::finish::{Requester, Shortfall};
use crate::opencl::entry_points::loader_variable;
use crate::recipe::explain::Description;
use crate::sys::holds;

/// The layer at a path that loaders can open, and a spool for it to write.
pub struct Session {
    layer: Placed,
    spool: Placed,
    /// How much of the spool has been searched for batches.
    searched: u64,
    /// Looks at the command's processes, when it is told to.
    pub watch: Watch,
    /// What is known of the loader that commands will get.
    pub loader: Loader,
}

/// What the command's processes reported.
#[derive(Default)]
pub struct Reported {
    /// Whether any process loaded it.
    pub loaded: bool,
    /// Whether any process had it turned off.
    pub switched_off: bool,
    /// Whether some of it may have been lost.
    pub cut_short: bool,
    /// The processes that could compile past the layer, each in a sentence.
    pub uncovered: BTreeSet<String>,
    /// How many builds began, and had not ended.
    pub under_way: usize,
    /// How many programs were made from the command's own binaries.
    pub own_binaries: usize,
    /// How the entries that were loaded fell short, each in a sentence.
    pub shortfalls: BTreeSet<String>,
    /// Those of the sentences that nobody can do anything about.
    pub unavoidable: BTreeSet<String>,
    /// Each build on each device. If no store had its entry, with what went into the key.
    pub rows: Vec<(Row, Option<Description>)>,
    /// The entries that may have work left, by who built them.
    pub left: Vec<(Requester, Vec<Description>)>,
}

impl Reported {
    fn add_shortfall(&mut self, program: &str, shortfall: &Shortfall) {
        let sentence = format!("{program} {shortfall}");
        if matches!(shortfall, Shortfall::NeverFinished(_)) {
            self.unavoidable.insert(sentence.clone());
        }
        self.shortfalls.insert(sentence);
    }

    fn add_left(&mut self, requester: Requester, description: Description) {
        match self.left.iter_mut().find(|(known, _)| *known == requester) {
            Some((_, known)) if known.iter().any(|it| it.recipe == description.recipe) => {}
            Some((_, known)) => known.push(description),
            None => self.left.push((requester, vec![description])),
        }
    }
}

impl Session {
    /// Unpacks the layer, whose library is `layer`.
    pub fn new(layer: &[u8], loader: Loader) -> Result<Self> {
        let (layer, spool) = (place::layer(layer)?, place::spool()?);
        Ok(Self { layer, spool, searched: 0, watch: Watch::default(), loader })
    }

    /// Has `command`, and all that it starts, load the layer.
    pub fn attach(&self, command: &mut Command) {
        let users = loader_variable(spool::LAYERS);
        let users = users.into_iter().flat_map(std::env::split_paths);
        let users = users.filter(|path| !path.as_os_str().is_empty() && !is_clstash(path));
        // The first is next to the driver, so the user's see the application's own calls.
        let own = (!loader::is_registered()).then(|| self.layer.path().to_owned());
        command.envs(own.iter().map(|own| (spool::CHOSEN_LAYER, own)));
        let layers = std::env::join_paths(own.into_iter().chain(users)).unwrap_or_default();
        command.env(spool::LAYERS, &layers).env(spool::ALL_LAYERS, layers);
        command.env(spool::VARIABLE, self.spool.path());
        self.loader.give_to(command);
    }

    /// Has `compile` do each batch that a build has asked for since the last call, and lets that go on.
    pub fn answer_batches(&mut self, mut compile: impl FnMut(&Batch)) {
        let path = self.spool.path();
        for notice in spool::read_on(path, &mut self.searched).unwrap_or_default() {
            if let Notice::Batch(batch) = notice {
                compile(&batch);
                spool::append(path, || [Notice::BatchEnded(batch.id)]);
            }
        }
    }

    /// Stops listening.
    pub fn end(self) -> Result<Reported> {
        let path = self.spool.path().to_owned();
        let is_intact = self.spool.is_intact() && self.layer.is_intact();
        let (notices, whole) = spool::read(&self.spool.take().at("read", path)?);
        let mut reported = Reported { cut_short: !(whole && is_intact), ..Reported::default() };
        let mut with_layer = BTreeSet::new();
        for notice in notices {
            match notice {
                Notice::Loaded(process) => drop(with_layer.insert(process)),
                Notice::SwitchedOff => reported.switched_off = true,
                Notice::Began => reported.under_way += 1,
                Notice::Ended => reported.under_way = reported.under_way.saturating_sub(1),
                Notice::OwnBinary => reported.own_binaries += 1,
                Notice::FellShort(program, how) => reported.add_shortfall(&program, &how),
                Notice::Built(row, absent) => reported.rows.push((row, absent)),
                Notice::Left(requester, description) => reported.add_left(requester, description),
                Notice::Batch(_) | Notice::BatchEnded(_) => {}
            }
        }
        reported.loaded = !with_layer.is_empty();
        let is_preloaded = matches!(self.loader, Loader::Replaced { is_own: true, .. });
        reported.uncovered = self.watch.unseen(&with_layer, is_preloaded);
        Ok(reported)
    }
}

/// Whether `path` is a clstash layer, of any version: one that is installed, or an outer run's.
pub fn is_clstash(path: &Path) -> bool {
    holds(path, spool::LAYER_NAME) && holds(path, "clInitLayerWithProperties")
}
