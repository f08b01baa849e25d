//! Tells loaders and drivers from other libraries, in files and in running processes.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use elf::ElfStream;
use elf::abi::{PT_DYNAMIC, PT_INTERP};
use elf::endian::AnyEndian;

use crate::sys::{self, LibraryKind, Process, library};

fn open(path: &Path) -> Option<ElfStream<AnyEndian, File>> {
    path.is_file().then(|| ElfStream::open_stream(File::open(path).ok()?).ok())?
}

/// The part that the library at `path` has in OpenCL, if any.
pub fn kind_of(path: &Path) -> Option<LibraryKind> {
    let mut file = open(path)?;
    let (symbols, names) = file.dynamic_symbol_table().ok()??;
    let (mut calls, mut lists_platforms, mut gives_addresses) = (false, false, false);
    for symbol in symbols {
        let Ok(name) = names.get_raw(symbol.st_name as usize) else { continue };
        match (name, symbol.is_undefined()) {
            (b"clGetPlatformIDs" | b"clBuildProgram", true) => calls = true,
            (b"clGetPlatformIDs", false) => lists_platforms = true,
            (b"clGetExtensionFunctionAddress", false) => gives_addresses = true,
            (b"clstashOutcomes", false) => return Some(LibraryKind::Layer),
            _ => {}
        }
    }
    let finds_drivers = || {
        let variables = ["OCL_ICD_VENDORS", "OCL_ICD_FILENAMES"];
        variables.iter().any(|name| sys::holds(path, name))
    };
    if lists_platforms && finds_drivers() {
        Some(LibraryKind::Loader)
    } else if gives_addresses {
        Some(LibraryKind::Driver)
    } else {
        calls.then_some(LibraryKind::Caller)
    }
}

/// The libraries that come into a process with the executable or library at `path`. A library
/// counts as one of its own.
pub fn linked_with(path: &Path) -> Vec<PathBuf> {
    let Some(file) = open(path) else { return Vec::new() };
    let has = |kind| file.segments().iter().any(|segment| segment.p_type == kind);
    let linker = library::loaded().into_iter().find(|it| it.name.starts_with("ld-"));
    // `$ORIGIN` is where an executable really is.
    let (true, Some(linker), Ok(path)) = (has(PT_DYNAMIC), linker, path.canonicalize()) else {
        return Vec::new();
    };
    let mut list = Command::new(linker.path);
    list.arg("--list").arg(&path);
    let listing = sys::output_within(&mut list, Duration::from_secs(5)).unwrap_or_default();
    let linked = listing.split(|byte| *byte == b'\n').filter_map(|line| {
        // `NAME => PATH (ADDRESS)`, or `PATH (ADDRESS)`.
        let start = memchr::memchr(b'/', line)?;
        let end = memchr::memmem::rfind(line, b" (0x")?;
        Some(PathBuf::from(OsStr::from_bytes(line.get(start..end)?)))
    });
    linked.chain((!has(PT_INTERP)).then_some(path)).collect()
}

/// This process's descendants, as far as it may look into them.
pub fn descendants() -> Vec<Process> {
    let mut found = Vec::new();
    let mut unvisited = children("/proc/self".as_ref());
    while let Some(dir) = unvisited.pop() {
        found.extend(describe(&dir));
        unvisited.extend(children(&dir));
    }
    found
}

fn children(process: &Path) -> Vec<PathBuf> {
    let mut children = Vec::new();
    for thread in fs::read_dir(process.join("task")).into_iter().flatten().flatten() {
        let ids = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        children.extend(ids.split_whitespace().map(|id| Path::new("/proc").join(id)));
    }
    children
}

fn describe(process: &Path) -> Option<Process> {
    let maps = fs::read(process.join("maps")).ok()?;
    let libraries = maps.split(|byte| *byte == b'\n').filter_map(|line| {
        let permissions = line.split(|byte| *byte == b' ').nth(1)?;
        let path = &line[memchr::memchr(b'/', line)?..];
        permissions.contains(&b'x').then(|| PathBuf::from(OsStr::from_bytes(path)))
    });
    // The last is the id in the process's own namespace.
    let status = fs::read(process.join("status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let ids = status.lines().find_map(|line| line.strip_prefix("NSpid:"))?;
    let line = fs::read(process.join("cmdline")).ok().filter(|line| !line.is_empty())?;
    Some(Process {
        id: ids.split_whitespace().next_back()?.parse().ok()?,
        words: String::from_utf8_lossy(&line).split('\0').map(str::to_owned).collect(),
        libraries: libraries.collect(),
    })
}
