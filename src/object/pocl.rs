//! Reads and changes PoCL's binary, which is an archive of one directory of its cache.
//!
//! ```text
//! binary = header [variables:u64] root* kernel*                    variables from version 10
//! header = "poclbin\0" device:u64 version:u32 other[12] roots:u32 directory[41]
//! root   = size:u64 file*                                          size counts the files
//! kernel = whole:u64 size:u64 other:u32 name metadata file*        whole counts all of it
//! file   = path contents
//! name, path, contents = length:u32 bytes
//! ```

use std::ops::Range;
use std::path::{Component, Path};

/// The formats that tests cover: that of PoCL 3.1, and that of 5.0 to 7.1.
const TESTED: [usize; 2] = [9, 11];
const VERSION_AT: usize = 16;
const ROOTS_AT: usize = 32;
/// The directory's name, less its final NUL.
const DIRECTORY: Range<usize> = 36..76;

/// A binary, all of which has parsed.
#[derive(Clone)]
pub struct Binary<'a> {
    /// Everything before the kernels.
    head: &'a [u8],
    /// The directory, below PoCL's cache, that it unpacks into.
    pub directory: &'a str,
    /// The compiled program, and any code that initialises its variables.
    program_files: Vec<File<'a>>,
    /// Its kernels.
    pub kernels: Vec<Kernel<'a>>,
}

/// One kernel's part of a binary.
#[derive(Clone)]
pub struct Kernel<'a> {
    /// Its name in the source.
    pub name: &'a str,
    /// All between its sizes and its files.
    metadata: &'a [u8],
    /// Its libraries.
    pub files: Vec<File<'a>>,
}

/// A file in a binary.
#[derive(Clone, Copy)]
pub struct File<'a> {
    /// Its path, which stays within the binary's directory.
    pub path: &'a str,
    /// What it holds.
    pub contents: &'a [u8],
}

impl<'a> Binary<'a> {
    /// Gives none for any other driver's binary, and for a format that is not known.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        bytes.strip_prefix(b"poclbin\0")?;
        let field = bytes.get(DIRECTORY.start..=DIRECTORY.end)?;
        let directory = std::ffi::CStr::from_bytes_until_nul(field).ok()?.to_str().ok()?;
        if !stays_inside(directory) {
            return None;
        }
        let (version, _) = number::<4>(&bytes[VERSION_AT..])?;
        let (roots, _) = number::<4>(&bytes[ROOTS_AT..])?;
        let variables = if version >= 10 { 8 } else { 0 };
        let mut rest = bytes.get(DIRECTORY.end + 1 + variables..)?;
        let mut program_files = Vec::new();
        for _ in 0..roots {
            let (size, after_size) = number::<8>(rest)?;
            let (files, after_files) = after_size.split_at_checked(size)?;
            program_files.extend(parse_files(files)?);
            rest = after_files;
        }
        let head = &bytes[..bytes.len() - rest.len()];
        Some(Self { head, directory, program_files, kernels: parse_kernels(rest)? })
    }

    /// The compiled program, from which PoCL generates each kernel's code.
    pub fn program(&self) -> Option<&File<'a>> {
        self.program_files.iter().find(|file| file.path.starts_with("program."))
    }

    /// Why PoCL would crash on it, if it would. PoCL packs whatever it finds, or doesn't find.
    pub fn damage(&self) -> Option<String> {
        if self.program().is_none() {
            return Some("PoCL's binary has no program.bc".to_owned());
        }
        let cut = self.files().find(|file| file.is_damaged())?;
        Some(format!("{} is cut short in PoCL's binary", cut.path))
    }

    /// The same binary, to be unpacked into `directory`.
    pub fn moved_to(self, directory: &'a str) -> Self {
        Self { directory, ..self }
    }

    /// Whether tests show what PoCL does with this format.
    pub fn is_of_a_tested_format(&self) -> bool {
        number::<4>(&self.head[VERSION_AT..]).is_some_and(|(version, _)| TESTED.contains(&version))
    }

    /// All its files.
    pub fn files(&self) -> impl Iterator<Item = &File<'a>> {
        self.program_files.iter().chain(self.kernels.iter().flat_map(|kernel| &kernel.files))
    }

    /// The binary as it now is. Its directory's name is cut to the 40 bytes that fit.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = self.head.to_vec();
        let name = self.directory.bytes().chain(std::iter::repeat(0));
        bytes[DIRECTORY].iter_mut().zip(name).for_each(|(old, new)| *old = new);
        for kernel in &self.kernels {
            let files: Vec<u8> = kernel.files.iter().copied().flat_map(File::to_bytes).collect();
            let whole = 16 + kernel.metadata.len() + files.len();
            bytes.extend((whole as u64).to_le_bytes());
            bytes.extend((files.len() as u64).to_le_bytes());
            bytes.extend(kernel.metadata);
            bytes.extend(files);
        }
        bytes
    }
}

impl File<'_> {
    fn to_bytes(self) -> Vec<u8> {
        let path_length = (self.path.len() as u32 + 1).to_le_bytes();
        let length = (self.contents.len() as u32).to_le_bytes();
        [&path_length[..], b"/", self.path.as_bytes(), &length, self.contents].concat()
    }

    /// Whether it is a library that has been cut short.
    pub fn is_damaged(&self) -> bool {
        self.path.ends_with(".so")
            && elf_length(self.contents).is_none_or(|it| it > self.contents.len())
    }
}

/// Where a 64-bit ELF file's table of sections ends, which linkers write last.
fn elf_length(elf: &[u8]) -> Option<usize> {
    let header = elf.get(..64).filter(|header| header.starts_with(b"\x7fELF"))?;
    if header[4] != 2 {
        return Some(0);
    }
    let (table, _) = number::<8>(&header[40..])?;
    let (entry_size, _) = number::<2>(&header[58..])?;
    let (count, _) = number::<2>(&header[60..])?;
    table.checked_add(entry_size * count)
}

fn parse_kernels(mut bytes: &[u8]) -> Option<Vec<Kernel<'_>>> {
    let mut kernels = Vec::new();
    while !bytes.is_empty() {
        let (whole, rest) = number::<8>(bytes)?;
        let (size, _) = number::<8>(rest)?;
        let files_at = whole.checked_sub(size)?;
        let metadata = bytes.get(16..files_at)?;
        let name = str::from_utf8(string(metadata.get(4..)?)?.0).ok()?;
        kernels.push(Kernel { name, metadata, files: parse_files(bytes.get(files_at..whole)?)? });
        bytes = &bytes[whole..];
    }
    Some(kernels)
}

fn parse_files(mut bytes: &[u8]) -> Option<Vec<File<'_>>> {
    let mut files = Vec::new();
    while !bytes.is_empty() {
        let (path, rest) = string(bytes)?;
        let (contents, rest) = string(rest)?;
        let path = str::from_utf8(path.strip_prefix(b"/")?).ok().filter(|it| stays_inside(it))?;
        files.push(File { path, contents });
        bytes = rest;
    }
    Some(files)
}

fn stays_inside(path: &str) -> bool {
    !path.is_empty() && Path::new(path).components().all(|it| matches!(it, Component::Normal(_)))
}

/// Bytes that come with their length, and what follows them.
fn string(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = number::<4>(bytes)?;
    rest.split_at_checked(length)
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

    fn binary(version: u8, path: &str) -> Vec<u8> {
        let program = File { path: "program.bc", contents: b"bc" }.to_bytes();
        let file = File { path, contents: b"ok" }.to_bytes();
        let [program_size, whole, size] =
            [program.len(), file.len() + 25, file.len()].map(|it| (it as u64).to_le_bytes());
        let mut header = [b"poclbin\0", &[0; 28][..], b"AB/", &[b'C'; 37], b"\0"].concat();
        header[VERSION_AT] = version;
        header[ROOTS_AT] = 1;
        header.resize(header.len() + if version >= 10 { 8 } else { 0 }, 0);
        let metadata = b"\0\0\0\0\x01\0\0\0k";
        [&header[..], &program_size, &program, &whole, &size, metadata, &file].concat()
    }

    #[test]
    fn a_binary_is_written_as_it_was_read_and_takes_changes() {
        let bytes = binary(9, "k/0-0-0/k.so");
        let mut parsed = Binary::parse(&bytes).unwrap();
        assert_eq!(parsed.to_bytes(), bytes);

        parsed.directory = "ZZ/A";
        parsed.kernels[0].files.push(File { path: "k/1-1-1/k.so", contents: b"more" });
        let changed = parsed.to_bytes();
        let changed = Binary::parse(&changed).unwrap();
        assert_eq!((changed.directory, changed.kernels[0].name), ("ZZ/A", "k"));
        assert_eq!(changed.files().last().unwrap().contents, b"more");
    }

    #[test]
    fn one_that_is_cut_short_or_leaves_its_directory_does_not_parse() {
        let sound = binary(9, "k.so");
        for odd in [binary(9, "../k.so"), binary(9, "/k.so"), sound[..sound.len() - 1].to_vec()] {
            assert!(Binary::parse(&odd).is_none());
        }
    }

    #[test]
    fn only_the_formats_of_the_tested_releases_count_as_tested() {
        let tested =
            |version| Binary::parse(&binary(version, "k")).unwrap().is_of_a_tested_format();
        assert_eq!([9, 10, 11, 12].map(tested), [true, false, true, false]);
    }
}
