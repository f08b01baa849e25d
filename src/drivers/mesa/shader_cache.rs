//! Mesa's own cache, which is either a file for each shader or a [database](super::database).
//!
//! ```text
//! mesa_shader_cache/index    = size:u64 ...
//! mesa_shader_cache/AB/CDEF  = the shader whose key is ABCDEF, in hexadecimal
//! ```
//!
//! Shaders are only ever added, and only as far as Mesa's own size limit allows.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use hex::FromHex;
use walkdir::WalkDir;

use super::{Shaders, database};
use crate::sys::{self, this_process};

const FILES_INDEX: &str = "mesa_shader_cache/index";
const DATABASE_INDEX: &str = "mesa_shader_cache_db/index";

/// Mesa counts what files take on the disk, in blocks of about this size.
const BLOCK: u64 = 4096;

/// The directory of `index`, if Mesa has mapped that. It does so for the cache that it uses.
fn in_use(index: &str) -> Option<PathBuf> {
    let path = this_process::mapped_files().into_iter().find(|path| path.ends_with(index))?;
    Some(path.parent()?.to_owned())
}

/// The files of the cache that this process uses, by key.
pub fn files() -> Vec<([u8; 20], PathBuf)> {
    let with_key = |file: walkdir::DirEntry| {
        let group = file.path().parent()?.file_name()?;
        let key = format!("{}{}", group.display(), file.file_name().display());
        Some((FromHex::from_hex(key).ok()?, file.into_path()))
    };
    in_use(FILES_INDEX).into_iter().flat_map(WalkDir::new).flatten().filter_map(with_key).collect()
}

/// Adds those of `shaders` that it lacks to the cache that this process uses.
pub fn add(shaders: &Shaders) -> io::Result<()> {
    if let Some(dir) = in_use(FILES_INDEX) {
        return add_files(&dir, shaders);
    }
    match in_use(DATABASE_INDEX) {
        Some(dir) => database::add(&dir, shaders, size_limit()),
        None => Err(io::Error::other("it is off, or is kept in a single file")),
    }
}

fn add_files(dir: &Path, shaders: &Shaders) -> io::Result<()> {
    for (key, shader) in shaders {
        let group = dir.join(hex::encode(&key[..1]));
        let path = group.join(hex::encode(&key[1..]));
        if path.exists() {
            continue;
        }
        count(dir, (shader.len() as u64).next_multiple_of(BLOCK))?;
        sys::create_private_dirs(&group)?;
        // Mesa passes over files with this ending.
        let mut file = tempfile::NamedTempFile::with_suffix_in(".tmp", &group)?;
        file.write_all(shader)?;
        file.persist(&path)?;
    }
    Ok(())
}

/// Adds `size` to the total by which Mesa decides to evict, if there is room.
fn count(dir: &Path, size: u64) -> io::Result<()> {
    let mut index = File::options().read(true).write(true).open(dir.join("index"))?;
    let mut total = [0; 8];
    index.read_exact(&mut total)?;
    let total = u64::from_ne_bytes(total).saturating_add(size);
    if total > size_limit() {
        return Err(io::Error::other(database::FULL));
    }
    index.rewind()?;
    index.write_all(&total.to_ne_bytes())
}

/// The limit is a number with `K`, `M` or `G`. A number alone means gigabytes too.
fn size_limit() -> u64 {
    let setting = std::env::var("MESA_SHADER_CACHE_MAX_SIZE").unwrap_or_default();
    let unit = setting.trim_start_matches(|it: char| it.is_ascii_digit());
    let number = setting[..setting.len() - unit.len()].parse::<u64>().unwrap_or(0);
    match unit.chars().next() {
        _ if number == 0 => 1 << 30,
        Some('K' | 'k') => number.saturating_mul(1 << 10),
        Some('M' | 'm') => number.saturating_mul(1 << 20),
        _ => number.saturating_mul(1 << 30),
    }
}
