//! Every test, in one executable, which is quicker to build and keeps all cores busy to the end.

#[path = "../common/mod.rs"]
mod common;
#[path = "../programs/mod.rs"]
mod programs;

mod addresses;
mod cases;
mod checks;
mod cli;
mod clusters;
mod deploy;
mod differential;
mod embedding;
mod enabling;
mod finishing;
mod formats;
mod includes;
mod interface;
mod layer;
mod layout;
mod library;
mod limits;
mod loaders;
mod misuse;
mod nvidia;
mod parsers;
mod python;
mod run;
mod software;
mod stores;
mod warm;
