//! Finds the programs that files, directories, manifests and recorded recipes stand for.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::manifest;
use crate::base::error::{Error, IoContext, Result};
use crate::base::key::Key;
use crate::cache::Cache;
use crate::cli::transfer::apps::Apps;
use crate::config::TomlFile;
use crate::finish::{Origin, Program};
use crate::object::Kind;
use crate::recipe::Options;
use crate::store::Store;

/// The manifest that stands for the directory it is in.
const MANIFEST: &str = "clstash.toml";

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .is_some_and(|it| extensions.iter().any(|wanted| it.eq_ignore_ascii_case(wanted)))
}

/// The programs in a source file, a manifest or a directory, with `options` after their own.
pub fn programs_in(path: &Path, options: &Options) -> Result<Vec<Program>> {
    let found = collect(path, options).map_err(|error| match error {
        Error::Io { path, source, .. } => Error::invalid(path.display(), source),
        other => other,
    })?;
    if found.is_empty() {
        let problem = match path.is_dir() {
            true => format!("it has no .cl or .spv file, and no {MANIFEST} with programs"),
            false => "it lists no [[program]]".to_owned(),
        };
        return Err(Error::invalid(path.display(), problem));
    }
    Ok(found)
}

fn collect(path: &Path, options: &Options) -> Result<Vec<Program>> {
    if !fs::metadata(path).at("read", path)?.is_dir() {
        if has_extension(path, &["toml"]) {
            // The manifest's programs are built in its directory, and these were given in another.
            let here = std::env::current_dir().unwrap_or_default();
            return manifest::parse(&TomlFile::read(path)?, &options.relative_to(&here));
        }
        let paths = vec![path.into()];
        let origin = Origin::Files {
            paths,
            directory: None,
            options: options.clone(),
            launches: Vec::new(),
        };
        let name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned();
        return Ok(vec![Program { name, origin, devices: Vec::new() }]);
    }
    if path.join(MANIFEST).is_file() {
        return collect(&path.join(MANIFEST), options);
    }
    let mut children = Vec::<(PathBuf, bool)>::new();
    for child in fs::read_dir(path).at("list", path)? {
        let child = child.at("list", path)?;
        // Links to directories can form cycles, and hidden files are editors' and tools'.
        let is_dir = child.file_type().is_ok_and(|it| it.is_dir());
        let hidden = child.file_name().as_encoded_bytes().starts_with(b".");
        if !hidden && (is_dir || has_extension(&child.path(), &["cl", "spv"])) {
            children.push((child.path(), is_dir));
        }
    }
    children.sort();
    let mut programs = Vec::new();
    for (child, is_dir) in children {
        for mut program in collect(&child, options)? {
            if is_dir {
                program.name =
                    format!("{}/{}", child.file_name().unwrap_or_default().display(), program.name);
            }
            programs.push(program);
        }
    }
    Ok(programs)
}

/// The recipes recorded in the cache and in those that it reads: all, or those that `apps` build.
pub fn recorded(cache: &Cache, apps: &[String]) -> Result<Vec<Program>> {
    let stores = Vec::from_iter(cache.tiers().on_disk().map(|(store, _)| store as &dyn Store));
    let apps = Apps::read(&stores, apps)?;
    let mut by_key = BTreeMap::new();
    for (store, _) in cache.tiers().on_disk() {
        let _held = store.hold()?;
        let keys = store.list(Kind::Recipe)?.into_iter().map(|object| object.id.key);
        for key in keys.filter(|key| apps.build(*key)) {
            by_key.insert(key, program_of(cache, key));
        }
    }
    let mut programs = Vec::from_iter(by_key.into_values());
    programs.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(programs)
}

/// The program of the recorded recipe `key`.
pub fn program_of(cache: &Cache, key: Key) -> Program {
    let name = cache.tiers().recipe(key).map(|recipe| recipe.name).filter(|it| !it.is_empty());
    let name = name.unwrap_or_else(|| format!("{key:.12}"));
    Program { name, origin: Origin::Recorded(key), devices: Vec::new() }
}
