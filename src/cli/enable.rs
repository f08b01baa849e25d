//! Gives the layer to every application, by adding lines to files, and takes exactly those out again.

use std::fs::{self, OpenOptions};
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::run::loader;
use crate::base::error::{Error, IoContext, Result};
use crate::finish::spool;
use crate::sys::{self, Hook, Users, loaders, login};

/// What has been changed for a user or a machine. It is kept beside the layer.
#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    /// The lines that were added.
    pub hooks: Vec<Hook>,
    /// The files and directories that were made.
    made: Vec<PathBuf>,
    /// The files whose last line had no end.
    unterminated: Vec<PathBuf>,
}

/// Where `enable` keeps its layer.
pub fn layer_path(users: Users) -> Result<PathBuf> {
    let dir = match users {
        Users::ThisOne => loaders::users_layer_dir(),
        Users::All => loaders::machines_layer_dir(),
    };
    let dir = dir.filter(|dir| dir.is_absolute());
    let dir = dir.ok_or_else(|| Error::invalid("HOME", "there is no home directory"))?;
    Ok(dir.join("clstash").join(loader::installed_file_name()))
}

/// The lines that give `layer` to applications: one for the loader if it has a directory of layers,
/// and otherwise those for the login.
pub fn hooks(layer: &Path, users: Users, has_layer_dir: bool) -> Result<Vec<Hook>> {
    let Some(layer) = layer.to_str().filter(|it| !it.contains(char::is_control)) else {
        return Err(Error::invalid(layer.display(), "a login file can't name this path"));
    };
    Ok(match (users, has_layer_dir) {
        (Users::All, true) => Vec::from_iter(login::loaders_hook(layer)),
        _ => login::hooks(layer, users, spool::ALL_LAYERS),
    })
}

/// Whether the hook's line is in its file.
pub fn is_in_place(hook: &Hook) -> bool {
    fs::read(&hook.file).is_ok_and(|text| find_line(&text, &hook.line).is_some())
}

impl Record {
    fn path(layer: &Path) -> PathBuf {
        layer.with_file_name("enabled.json")
    }

    /// The record beside `layer`, if there is one.
    pub fn read(layer: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(Self::path(layer)).ok()?).ok()
    }

    /// Puts it beside `layer`.
    pub fn write(&self, layer: &Path) -> Result<()> {
        let path = Self::path(layer);
        let json = serde_json::to_vec_pretty(self).map_err(io::Error::other);
        json.and_then(|json| replace(&path, &json)).at("write", &path)
    }

    /// Notes that `path` is about to be made, with whatever is absent above it.
    pub fn will_make(&mut self, path: &Path) {
        for absent in path.ancestors().take_while(|it| it.symlink_metadata().is_err()) {
            if !self.made.iter().any(|known| known == absent) {
                self.made.push(absent.to_owned());
            }
        }
    }

    /// Has `wanted` in place, and no hook from before. Gives the files that have changed.
    pub fn set_hooks(&mut self, wanted: &[Hook]) -> Result<Vec<PathBuf>> {
        let mut changed = Vec::new();
        for old in self.hooks.clone() {
            if !wanted.contains(&old) && self.remove(&old).at("change", &old.file)? {
                changed.push(old.file);
            }
        }
        self.hooks = wanted.to_vec();
        for hook in wanted {
            if !is_in_place(hook) {
                self.add(hook).at("change", &hook.file)?;
                changed.push(hook.file.clone());
            }
        }
        Ok(changed)
    }

    /// Removes the hooks, the layer, this record and the directories that were made. Gives the files
    /// that have changed.
    pub fn undo(mut self, layer: &Path) -> Result<Vec<PathBuf>> {
        let mut changed = self.set_hooks(&[])?;
        if layer.exists() {
            sys::remove_library(layer).at("remove", layer)?;
            changed.push(layer.to_owned());
        }
        let record = Self::path(layer);
        if record.exists() {
            sys::remove_file(&record).at("remove", &record)?;
        }
        self.made.sort();
        for dir in self.made.iter().rev() {
            // One that has come to hold other files stays.
            let _ = fs::remove_dir(dir);
        }
        Ok(changed)
    }

    fn add(&mut self, hook: &Hook) -> io::Result<()> {
        sys::check_may_make(&hook.file)?;
        self.will_make(&hook.file);
        fs::create_dir_all(hook.file.parent().unwrap_or(&hook.file))?;
        let mut file = OpenOptions::new().create(true).append(true).open(&hook.file)?;
        let before = fs::read(&hook.file)?;
        let mut addition = format!("{}\n", hook.line);
        if before.last().is_some_and(|last| *last != b'\n') {
            addition.insert(0, '\n');
            self.unterminated.push(hook.file.clone());
        }
        // Half a line would break every login.
        file.write_all(addition.as_bytes()).inspect_err(|_| drop(file.set_len(before.len() as u64)))
    }

    /// Says whether the line was there.
    fn remove(&self, hook: &Hook) -> io::Result<bool> {
        let mut text = match fs::read(&hook.file) {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return Ok(false),
            other => other?,
        };
        let Some(mut line) = find_line(&text, &hook.line) else { return Ok(false) };
        if line.end == text.len() && self.unterminated.contains(&hook.file) {
            line.start = line.start.saturating_sub(1);
        }
        text.drain(line);
        if text.is_empty() && self.made.contains(&hook.file) {
            sys::remove_file(&hook.file)?;
        } else {
            replace(&hook.file, &text)?;
        }
        Ok(true)
    }
}

/// Where `line` is in `text`, with its end. One that has been made a comment doesn't count.
fn find_line(text: &[u8], line: &str) -> Option<Range<usize>> {
    memchr::memmem::find_iter(text, line).find_map(|start| {
        let end = start + line.len();
        let ending = match text[end..] {
            [] => 0,
            [b'\n', ..] => 1,
            [b'\r', b'\n', ..] => 2,
            _ => return None,
        };
        (start == 0 || text[start - 1] == b'\n').then_some(start..end + ending)
    })
}

fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let replacement = sys::Replacement::of(path)?;
    replacement.file().write_all(contents)?;
    replacement.commit()
}
