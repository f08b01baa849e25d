//! Finds the machine code that the driver has just made of some PTX, in the driver's own cache.
//!
//! ```text
//! file = mark:u32 key_length:u64 value_length:u64 hash:u64 key value
//! ```
//!
//! The key holds the PTX, and the value is the ELF. The format is undocumented, so whatever doesn't
//! fit it exactly is passed over.

use std::fs;
use std::path::{Path, PathBuf};

use memchr::memmem;

use crate::object::MAX_OBJECT_SIZE;

/// How the assembler's options end when it is given a program's binary. A link's lack this.
pub const AS_LOADED: &[u8] = b"-pic=false";

/// The machine code for `ptx` in the cache at `dir`, from options that have this `ending`, unless
/// there are several.
pub fn find(dir: &Path, ptx: &[u8], ending: &[u8]) -> Option<Vec<u8>> {
    let children =
        |dir: PathBuf| fs::read_dir(dir).into_iter().flatten().flatten().map(|it| it.path());
    let files = children(dir.to_owned()).flat_map(children).flat_map(children);
    let mut found = files.filter_map(|path| {
        let (file, _) = crate::sys::read_regular(&path, MAX_OBJECT_SIZE).ok()?;
        executable_for(&file, ptx, ending).map(<[u8]>::to_vec)
    });
    found.next().filter(|_| found.next().is_none())
}

fn executable_for<'a>(file: &'a [u8], ptx: &[u8], ending: &[u8]) -> Option<&'a [u8]> {
    let length =
        |at: usize| usize::try_from(u64::from_le_bytes(*file.get(at..)?.first_chunk()?)).ok();
    let (key, elf) = file.get(28..)?.split_at_checked(length(4)?)?;
    // The driver also keeps objects that are yet to be linked, which are of type 1.
    let is_executable = elf.starts_with(b"\x7fELF") && elf.get(16..18)? == [2, 0];
    // Beside the PTX, the key holds only a date, an architecture and options.
    let is_for_ptx = key.len() < ptx.len() + 256 && memmem::find(key, ptx).is_some();
    (elf.len() == length(12)? && is_executable && is_for_ptx && key.ends_with(ending))
        .then_some(elf)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(key: &str, kind: u8) -> Vec<u8> {
        let elf = [&b"\x7fELF"[..], &[0; 12], &[kind, 0], key.as_bytes()].concat();
        let lengths = [key.len() as u64, elf.len() as u64, 0].map(u64::to_le_bytes).concat();
        [b"A\0\0\0", &lengths[..], key.as_bytes(), &elf].concat()
    }

    #[test]
    fn only_one_whole_executable_for_this_ptx_is_taken() {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir_all(dir.path().join("a/b")).unwrap();
        let add = |name, bytes: &[u8]| fs::write(dir.path().join("a/b").join(name), bytes).unwrap();
        let wanted = file("sm_90 PTX -pic=false", 2);
        add("object", &file("sm_90 PTX -c", 1));
        add("other", &file("sm_90 else", 2));
        add("half written", &wanted[..wanted.len() - 1]);
        assert_eq!(find(dir.path(), b"PTX", b""), None);
        add("wanted", &wanted);
        assert!(find(dir.path(), b"PTX", b"").unwrap().ends_with(b"-pic=false"));
        add("other options", &file("sm_90 PTX -O1", 2));
        assert_eq!(find(dir.path(), b"PTX", b""), None);
        assert!(find(dir.path(), b"PTX", AS_LOADED).unwrap().ends_with(b"-pic=false"));
    }
}
