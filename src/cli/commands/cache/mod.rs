//! `clstash cache`.

mod clear;
mod dir;
mod export;
mod import;
mod list;
mod pin;
mod prune;
mod pull;
mod push;
mod remove;
mod show;
mod stats;
mod transfer;
mod verify;
mod warm;

use std::process::ExitCode;

use crate::base::error::Result;
use crate::cli::commands::settings::Settings;
use crate::object::{Kind, ObjectId};

#[derive(clap::Subcommand)]
pub enum CacheCommand {
    Warm(warm::Args),
    Export(export::Args),
    Import(import::Args),
    Push(push::Args),
    Pull(pull::Args),
    /// Have eviction take other entries before those that are cached now
    Pin(pin::Args),
    /// Let eviction take pinned entries like any other
    Unpin(pin::Args),
    List(list::Args),
    Show(show::Args),
    Stats(stats::Args),
    Verify(verify::Args),
    Prune(prune::Args),
    Remove(remove::Args),
    Clear(clear::Args),
    Dir(dir::Args),
}

impl CacheCommand {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        match self {
            Self::Warm(args) => args.run(settings),
            Self::Export(args) => args.run(settings),
            Self::Import(args) => args.run(settings),
            Self::Push(args) => args.run(settings),
            Self::Pull(args) => args.run(settings),
            Self::Pin(args) => args.run(settings, true),
            Self::Unpin(args) => args.run(settings, false),
            Self::List(args) => args.run(settings),
            Self::Show(args) => args.run(settings),
            Self::Stats(args) => args.run(settings),
            Self::Verify(args) => args.run(settings),
            Self::Prune(args) => args.run(settings),
            Self::Remove(args) => args.run(settings),
            Self::Clear(args) => args.run(settings),
            Self::Dir(args) => args.run(settings),
        }
    }
}

/// How many of `ids` are entries, and how many are recipes.
fn count(ids: impl IntoIterator<Item = ObjectId>) -> (usize, usize) {
    let kinds = Vec::from_iter(ids.into_iter().map(|id| id.kind));
    let number = |wanted| kinds.iter().filter(|kind| **kind == wanted).count();
    (number(Kind::Entry), number(Kind::Recipe))
}
