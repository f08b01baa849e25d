//! Finds what the driver has made in its own cache, among what it has made for other programs.
//!
//! ```text
//! file = mark:u32 key_length:u64 value_length:u64 hash:u64 key value
//! key  = date architecture PTX "\0" options
//! ```
//!
//! The value is the machine code, and the options are the assembler's. The format is undocumented,
//! so whatever doesn't fit it exactly is passed over.

use std::cmp::Reverse;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use memchr::memmem;

use crate::object::MAX_OBJECT_SIZE;
use crate::sys;

const HEADER_SIZE: usize = 28;

/// A key holds no more than this beside the PTX.
const MOST_BESIDE_PTX: usize = 256;

/// The options that the driver gives its assembler unasked.
const OWN_OPTIONS: [&str; 2] = ["--reserve-null-pointer", "-pic=false"];

/// Kernels of the module that the first context assembles. It starts with the first.
const STARTUP_KERNELS: [&[u8]; 2] = [b".entry imageWritei1D(", b".entry bufferFill("];

/// One machine code of some PTX.
pub struct MachineCode {
    /// The assembler's options that a build's own have led to, with a space between their words.
    pub options: String,
    pub elf: Vec<u8>,
}

/// The machine codes of `ptx` in the cache at `dir`, read as they are asked for.
pub fn machine_codes(dir: &Path, ptx: &[u8]) -> impl Iterator<Item = MachineCode> {
    let may_be_its_key = |length: usize| (ptx.len()..ptx.len() + MOST_BESIDE_PTX).contains(&length);
    let candidates =
        files(dir).filter(move |path| key_length(&start_of(path)).is_some_and(may_be_its_key));
    candidates.filter_map(|path| {
        let file = read(&path)?;
        let (key, elf) = key_and_executable(&file)?;
        let after_ptx = &key[memmem::find(key, ptx)? + ptx.len()..];
        let options = str::from_utf8(after_ptx.strip_prefix(b"\0")?).ok()?;
        let asked_for = options.split_whitespace().filter(|word| !OWN_OPTIONS.contains(word));
        Some(MachineCode { options: Vec::from_iter(asked_for).join(" "), elf: elf.to_vec() })
    })
}

/// The files that hold the driver's own module: one for each architecture and release that has run.
pub fn startup_modules(dir: &Path) -> impl Iterator<Item = PathBuf> {
    let is_module = |path: &PathBuf| {
        memmem::find(&start_of(path), STARTUP_KERNELS[0])?;
        let file = read(path)?;
        let (key, _) = key_and_executable(&file)?;
        memmem::find(key, STARTUP_KERNELS[1])
    };
    files(dir).filter(move |path| is_module(path).is_some())
}

/// The cache's files, those of the directory that was written last first. So what a build has just
/// left is found after a look at a few.
fn files(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let children =
        |dir: PathBuf| fs::read_dir(dir).into_iter().flatten().flatten().map(|it| it.path());
    let mut dirs = Vec::from_iter(children(dir.to_owned()).flat_map(children));
    dirs.sort_by_cached_key(|dir| Reverse(dir.metadata().and_then(|it| it.modified()).ok()));
    dirs.into_iter().flat_map(children)
}

/// Enough of a file to tell whether the rest is worth reading.
fn start_of(path: &Path) -> Vec<u8> {
    let mut start = vec![0; 512];
    let length = sys::open_to_read(path).and_then(|mut file| file.read(&mut start));
    start.truncate(length.unwrap_or(0));
    start
}

fn read(path: &Path) -> Option<Vec<u8>> {
    sys::read_regular(path, MAX_OBJECT_SIZE).ok().map(|(bytes, _)| bytes)
}

fn length_at(file: &[u8], at: usize) -> Option<usize> {
    u64::from_le_bytes(*file.get(at..)?.first_chunk()?).try_into().ok()
}

fn key_length(file: &[u8]) -> Option<usize> {
    length_at(file, 4)
}

/// The key and the value of a file that is whole, and holds machine code that can be loaded.
fn key_and_executable(file: &[u8]) -> Option<(&[u8], &[u8])> {
    let (key, elf) = file.get(HEADER_SIZE..)?.split_at_checked(key_length(file)?)?;
    // The driver also keeps objects that are yet to be linked, which are of type 1.
    let is_executable = elf.starts_with(b"\x7fELF") && elf.get(16..18)? == [2, 0];
    (elf.len() == length_at(file, 12)? && is_executable).then_some((key, elf))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(ptx: &str, options: &str, kind: u8) -> Vec<u8> {
        let key = format!("Jul  7 2026sm_90{ptx}\0 {options} --reserve-null-pointer   -pic=false");
        let elf = [&b"\x7fELF"[..], &[0; 12], &[kind, 0], options.as_bytes()].concat();
        let lengths = [key.len() as u64, elf.len() as u64, 0].map(u64::to_le_bytes).concat();
        [b"A\0\0\0", &lengths[..], key.as_bytes(), &elf].concat()
    }

    fn cache(files: &[(&str, &[u8])]) -> tempfile::TempDir {
        let dir = tempfile::tempdir().unwrap();
        for (name, bytes) in files {
            sys::replace_private_file(&dir.path().join("a/b").join(name), bytes).unwrap();
        }
        dir
    }

    #[test]
    fn only_whole_executables_of_this_very_ptx_are_found_each_with_its_options() {
        let plain = file("PTX", "", 2);
        let dir = cache(&[
            ("object", &file("PTX", "-c", 1)),
            ("other", &file("else", "", 2)),
            ("longer", &file("PTX and more", "", 2)),
            ("half written", &plain[..plain.len() - 1]),
            ("plain", &plain),
            ("limited", &file("PTX", "--maxrregcount 24", 2)),
        ]);
        let mut found = Vec::from_iter(machine_codes(dir.path(), b"PTX"));
        found.sort_by_key(|code| code.options.len());
        assert_eq!(Vec::from_iter(found.iter().map(|it| &it.options)), ["", "--maxrregcount 24"]);
        assert!(found.iter().all(|code| code.elf[18..] == *code.options.as_bytes()));
    }

    #[test]
    fn no_other_programs_file_is_taken_for_the_drivers_module() {
        let module = file(".entry imageWritei1D() .entry bufferFill()", "", 2);
        let dir = cache(&[
            ("module", &module),
            ("half written", &module[..module.len() - 1]),
            ("other", &file(".entry bufferFill()", "", 2)),
        ]);
        assert_eq!(Vec::from_iter(startup_modules(dir.path())), [dir.path().join("a/b/module")]);
    }
}
