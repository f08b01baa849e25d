//! Unpacks a finished binary into PoCL's cache before PoCL does.
//!
//! PoCL syncs each file that it unpacks, which is most of a load, and skips files that exist.
//! Unsynced files can be damaged by a power cut, so they go where no other build looks: a finished
//! binary names a directory of its own, and every load checks each file in it.
//!
//! ```text
//! binary = header directory[41] [variables:u64] size:u64 file* kernel*     size counts the files
//! kernel = whole:u64 size:u64 metadata file*                               whole counts all of it
//! file   = length:u32 path length:u32 contents
//! ```

use std::ops::Range;
use std::path::{Component, Path};
use std::{fs, io};

use crate::base::error::if_present;
use crate::sys;

/// PoCL names directories with the letters A to P.
const OWN: &str = "ZZ/";

/// Where the header names the directory: two letters, a slash, 37 letters and a NUL.
fn directory_field(binary: &[u8]) -> Option<Range<usize>> {
    let expected = |(at, byte): (usize, &u8)| match at {
        2 => *byte == b'/',
        40 => *byte == 0,
        _ => byte.is_ascii_uppercase(),
    };
    let mut header = binary.windows(41).take(72).filter(|_| binary.starts_with(b"poclbin\0"));
    header.position(|field| field.iter().enumerate().all(expected)).map(|at| at..at + 40)
}

/// The directory, below PoCL's cache, that `binary` unpacks into.
pub fn program_dir(binary: &[u8]) -> Option<&str> {
    str::from_utf8(&binary[directory_field(binary)?]).ok()
}

/// Has `binary` unpack into a directory that only loads of the entry `key` use.
pub fn give_own_dir(binary: &mut [u8], key: crate::base::key::Key) {
    if let Some(field) = directory_field(binary).filter(|_| files(binary).is_some()) {
        let letters = key.0.0.into_iter().flat_map(|byte| [b'A' + (byte >> 4), b'A' + (byte & 15)]);
        binary[field].iter_mut().zip(OWN.bytes().chain(letters)).for_each(|(old, new)| *old = new);
    }
}

/// Puts `binary`'s files in place, if it has a directory of its own. PoCL unpacks any that this
/// can't.
pub fn ahead_of_load(binary: &[u8]) {
    let Some(dir) = program_dir(binary).filter(|dir| dir.starts_with(OWN)) else { return };
    // With its cache off, PoCL works somewhere else.
    let in_use = std::env::var_os("POCL_KERNEL_CACHE").is_none_or(|it| it != "0");
    let cache =
        super::VENDOR.cache.and_then(|cache| cache.dir()).filter(|it| in_use && it.is_dir());
    if let Some((cache, files)) = cache.zip(files(binary)) {
        let _ = unpack(&cache.join(dir), &files);
    }
}

fn unpack(dir: &Path, files: &[(&Path, &[u8])]) -> io::Result<()> {
    for (name, contents) in files {
        let path = dir.join(name);
        if if_present(fs::read(&path))?.is_some_and(|found| found == *contents) {
            continue;
        }
        sys::replace_private_file(&path, contents).inspect_err(|_| drop(fs::remove_file(&path)))?;
    }
    Ok(())
}

/// Every file in `binary`, if all of it parses.
fn files(binary: &[u8]) -> Option<Vec<(&Path, &[u8])>> {
    let body = &binary[directory_field(binary)?.end + 1..];
    [0, 8].into_iter().find_map(|variables| {
        let (size, rest) = number::<8>(body.get(variables..)?)?;
        let (program, mut kernels) = rest.split_at_checked(size)?;
        let mut found = Vec::new();
        parse_files(program, &mut found).filter(|()| size > 0)?;
        while !kernels.is_empty() {
            let (whole, rest) = number::<8>(kernels)?;
            let start = whole.checked_sub(number::<8>(rest)?.0).filter(|start| *start > 16)?;
            parse_files(kernels.get(start..whole)?, &mut found)?;
            kernels = &kernels[whole..];
        }
        Some(found)
    })
}

fn parse_files<'a>(mut bytes: &'a [u8], found: &mut Vec<(&'a Path, &'a [u8])>) -> Option<()> {
    let string =
        |bytes| number::<4>(bytes).and_then(|(length, rest)| rest.split_at_checked(length));
    while !bytes.is_empty() {
        let (path, rest) = string(bytes)?;
        let (contents, rest) = string(rest)?;
        let path = Path::new(str::from_utf8(path.strip_prefix(b"/")?).ok()?);
        let stays_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
        found.push(Some((path, contents)).filter(|_| stays_inside && path.file_name().is_some())?);
        bytes = rest;
    }
    Some(())
}

/// A little-endian number of `N` bytes, and what follows it.
fn number<const N: usize>(bytes: &[u8]) -> Option<(usize, &[u8])> {
    let (first, rest) = bytes.split_first_chunk::<N>()?;
    let value = first.iter().rev().fold(0_u64, |value, byte| value << 8 | u64::from(*byte));
    Some((value.try_into().ok()?, rest))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::key::{Digest, Key};

    fn binary(path: &str) -> Vec<u8> {
        let file = |path: &str| {
            [&(path.len() as u32).to_le_bytes(), path.as_bytes(), b"\x02\0\0\0ok"].concat()
        };
        let (program, kernel) = (file("/program.bc"), file(path));
        let sizes =
            [program.len(), kernel.len() + 20, kernel.len()].map(|it| (it as u64).to_le_bytes());
        let header = format!("poclbin\0{}AB/{}\0", "\0".repeat(24), "C".repeat(37));
        [header.as_bytes(), &sizes[0], &program, &sizes[1], &sizes[2], b"meta", &kernel].concat()
    }

    #[test]
    fn a_binary_that_parses_whole_gets_a_directory_of_its_own() {
        let mut sound = binary("/k/0-0-0/k.so");
        assert_eq!(files(&sound).unwrap()[1], (Path::new("k/0-0-0/k.so"), &b"ok"[..]));
        give_own_dir(&mut sound, Key(Digest([0x01; 32])));
        assert!(program_dir(&sound).unwrap().starts_with("ZZ/ABAB"));
    }

    #[test]
    fn any_other_is_left_to_pocl() {
        let sound = binary("/k.so");
        for mut odd in [binary("/../k.so"), binary("//k.so"), sound[..sound.len() - 1].to_vec()] {
            give_own_dir(&mut odd, Key(Digest::default()));
            assert!(program_dir(&odd).unwrap().starts_with("AB/"));
        }
    }
}
