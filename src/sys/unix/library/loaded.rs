//! Lists the libraries in this process, and what each is linked with.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use libc::{PF_X, PT_DYNAMIC, PT_LOAD, dl_phdr_info};

use super::Loaded;

/// The tags of ELF's dynamic section that matter here.
const END: usize = 0;
const NEEDED: usize = 1;
const STRINGS: usize = 5;
const SONAME: usize = 14;

/// Every library in this process.
pub fn loaded() -> Vec<Loaded> {
    let mut found: Vec<Loaded> = Vec::new();
    // SAFETY: the callback gets this very list, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
    found
}

unsafe extern "C" fn visit(library: *mut dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
    // SAFETY: the first is the dynamic linker's description, and the second is the caller's list.
    unsafe { (*found.cast::<Vec<Loaded>>()).extend(describe(&*library)) };
    0
}

/// # Safety
/// `library` is the dynamic linker's description, and the linker's lock is held.
unsafe fn describe(library: &dl_phdr_info) -> Option<Loaded> {
    let base = library.dlpi_addr as usize;
    // SAFETY: the description gives the program headers with their number.
    let headers =
        unsafe { std::slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into()) };
    let segments = |kind, flags| {
        let wanted =
            headers.iter().filter(move |it| it.p_type == kind && it.p_flags & flags == flags);
        wanted.map(|header| {
            let start = base.wrapping_add(header.p_vaddr as usize);
            start..start + header.p_memsz as usize
        })
    };
    let code = segments(PT_LOAD, PF_X).reduce(|first, last| first.start..last.end)?;

    let dynamic = segments(PT_DYNAMIC, 0).next()?;
    let count = dynamic.len() / size_of::<[usize; 2]>();
    // SAFETY: the dynamic section is mapped, and holds pairs of a tag and a value.
    let pairs = unsafe { std::slice::from_raw_parts(dynamic.start as *const [usize; 2], count) };
    let values = |tag| {
        let pairs = pairs.iter().take_while(|pair| pair[0] != END);
        pairs.filter(move |pair| pair[0] == tag).map(|pair| pair[1])
    };

    // glibc turns this offset into an address, and musl doesn't.
    let offset = values(STRINGS).next()?;
    let is_mapped = |address: &usize| segments(PT_LOAD, 0).any(|it| it.contains(address));
    let strings = [offset, base.wrapping_add(offset)].into_iter().find(is_mapped)?;
    // SAFETY: the linker has read these very strings.
    let string = |at| unsafe { CStr::from_ptr((strings + at) as *const _) }.to_string_lossy();

    // SAFETY: every description has a name, if only an empty one.
    let path = unsafe { CStr::from_ptr(library.dlpi_name) };
    let path = PathBuf::from(OsStr::from_bytes(path.to_bytes()));
    let name = match values(SONAME).next() {
        Some(at) => string(at).into_owned(),
        None => path.file_name()?.to_string_lossy().into_owned(),
    };
    let needs = values(NEEDED).map(|at| string(at).into_owned()).collect();
    Some(Loaded { name, path, needs, code })
}
