//! Sees that a binary's files are whole in PoCL's cache, from where PoCL runs them.
//!
//! PoCL keeps any file that exists when it unpacks a binary, and doesn't notice a failed write. So
//! each binary gets a directory that no source build uses, and every load checks each file in it.
//! PoCL also syncs each file, which is most of a load. Since they are checked anyway, clstash
//! writes them first, without.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::{fs, io};

use twox_hash::XxHash3_128;

use super::unpacked;
use crate::base::error::{IoContext, Result, if_present};
use crate::config::Config;
use crate::object::entry::Verified;
use crate::object::pocl::Binary;
use crate::sys;

/// Any value that doesn't start with `1` turns PoCL's cache off.
pub const CACHE_SWITCH: &str = "POCL_KERNEL_CACHE";
/// PoCL names its own directories with the letters A to P.
pub const OWN: &str = "ZZ/";
/// How much of a shared directory's name the unique ones keep. The rest of their 40 bytes is random.
const SHARED_PART: usize = 24;

pub fn cache_is_on() -> bool {
    std::env::var_os(CACHE_SWITCH).is_none_or(|it| it.as_encoded_bytes().starts_with(b"1"))
}

/// The directory that loads of `binary` unpack into. It stays the same as launch code is added.
pub fn shared_directory<'a>(binary: &Binary<'a>) -> Cow<'a, str> {
    if binary.directory.starts_with(OWN) {
        return binary.directory.into();
    }
    let program = binary.program().map_or(&[][..], |file| file.contents);
    let hash = XxHash3_128::oneshot(program) ^ XxHash3_128::oneshot(binary.directory.as_bytes());
    format!("{OWN}{hash:032x}").into()
}

fn unique_directory(shared: &str) -> String {
    format!("{shared:.SHARED_PART$}-{:015x}", RandomState::new().hash_one(std::process::id()) >> 4)
}

/// Whether a name below [`OWN`] is that of a shared directory.
pub fn is_shared(name: &str) -> bool {
    name.chars().all(|letter| letter.is_ascii_alphanumeric())
}

/// The directories in `cache` that loads may be using, of a binary whose own is `shared`.
pub fn directories_in_use(cache: &Path, shared: &str) -> Vec<PathBuf> {
    if cache_is_on() {
        return vec![cache.join(shared)];
    }
    let start = format!("{shared:.SHARED_PART$}");
    let all = names_in(&cache.join(OWN)).map(|name| format!("{OWN}{name}"));
    all.filter(|name| name.starts_with(&start)).map(|name| cache.join(name)).collect()
}

/// The names in `dir`, if it is there.
pub fn names_in(dir: &Path) -> impl Iterator<Item = String> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().flat_map(|it| it.file_name().into_string())
}

/// Gives the binary its directory, and leaves nothing there that differs from its files.
pub fn before_load<'a>(verified: Verified<'a>, config: &Config) -> Result<Verified<'a>> {
    let Some(binary) = Binary::parse(verified.bytes()) else {
        return as_it_is(verified);
    };
    let mut directory = shared_directory(&binary);
    if !cache_is_on() {
        // PoCL then deletes the directory with the program, so no two programs may share one.
        directory = unique_directory(&directory).into();
    } else if let Some(dir) = existing_cache().map(|cache| cache.join(&*directory)) {
        let is_new = unpacked::hold(&dir, verified.bytes().len()).at("unpack into", &dir)?;
        if is_new {
            unpacked::trim(config.max_size);
        }
    }
    let moved = binary.clone().moved_to(&directory);
    mend(&moved, config)?;
    if moved.directory == binary.directory {
        return Ok(verified);
    }
    // SAFETY: only the directory's name has changed, and PoCL takes any.
    Ok(unsafe { Verified::new(moved.to_bytes()) })
}

/// A binary in a format that is not known is left to PoCL, where PoCL can be trusted with it.
fn as_it_is(verified: Verified) -> Result<Verified> {
    let cache = super::CACHE.dir().unwrap_or_default();
    let room = sys::free_space(&cache).unwrap_or(u64::MAX);
    let obstacle = if !cache_is_on() {
        io::Error::other(format!("{CACHE_SWITCH} turns it off"))
    } else if room < 2 * verified.bytes().len() as u64 {
        io::ErrorKind::StorageFull.into()
    } else {
        return Ok(verified);
    };
    Err(obstacle).at("unpack a binary into", cache)
}

/// Fails if PoCL was left to write the files, and has not.
pub fn after_load(verified: &Verified, config: &Config) -> Result<()> {
    let Some(binary) = Binary::parse(verified.bytes()) else { return Ok(()) };
    if is_written_here(&binary, config) {
        return Ok(());
    }
    match unsound_files(&binary).first() {
        Some((path, _)) => Err(io::Error::other("PoCL did not write all of it")).at("unpack", path),
        None => Ok(()),
    }
}

fn is_written_here(binary: &Binary, config: &Config) -> bool {
    config.unpack && binary.is_of_a_tested_format()
}

fn mend(binary: &Binary, config: &Config) -> Result<()> {
    for (path, contents) in unsound_files(binary) {
        if is_written_here(binary, config) {
            sys::replace_private_file(&path, contents).at("write", &path)?;
        } else {
            if_present(fs::remove_file(&path)).at("remove", &path)?;
        }
    }
    Ok(())
}

/// PoCL makes its cache as it starts. If that is not here, it is somewhere that isn't known.
fn existing_cache() -> Option<PathBuf> {
    super::CACHE.dir().filter(|dir| dir.is_dir())
}

/// The files that are absent from PoCL's cache or differ there, with what they should hold.
fn unsound_files<'a>(binary: &Binary<'a>) -> Vec<(PathBuf, &'a [u8])> {
    let Some(cache) = existing_cache() else { return Vec::new() };
    let dir = cache.join(binary.directory);
    let files = binary.files().map(|file| (dir.join(file.path), file.contents));
    files.filter(|(path, contents)| !sys::has_contents(path, contents)).collect()
}
