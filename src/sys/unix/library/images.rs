//! Reads the ELF images that the dynamic linker has mapped into this process.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use libc::{PF_R, PF_X, PT_DYNAMIC, PT_LOAD, PT_NOTE, dl_phdr_info};

use super::Loaded;
use crate::base::key::FieldHasher;

/// The tags of ELF's dynamic section that matter here.
const END: usize = 0;
const NEEDED: usize = 1;
const STRINGS: usize = 5;
const SONAME: usize = 14;

/// Every library in this process.
pub fn loaded() -> Vec<Loaded> {
    let mut found = Vec::new();
    each_image(&mut |image| found.extend(image.describe()));
    found
}

/// Tells apart builds of the loaded library that holds `address`, wherever they are installed: by
/// its ELF build id, or else by its machine code.
pub fn library_build(address: usize) -> Option<String> {
    let mut found = None;
    each_image(&mut |image| {
        if image.segments(PT_LOAD, PF_R | PF_X).any(|code| code.contains(&address)) {
            let id = image.contents(PT_NOTE, 0).find_map(build_id).map(hex::encode);
            found = Some(id.unwrap_or_else(|| sample(image.contents(PT_LOAD, PF_X))));
        }
    });
    found
}

/// The dynamic linker's description of a library, which stays mapped while this lives.
struct Image<'a>(&'a dl_phdr_info);

fn each_image(mut visit: &mut dyn FnMut(Image)) {
    unsafe extern "C" fn call(library: *mut dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the linker holds its lock, and has passed on the pointer that it was given.
        unsafe { (*visit.cast::<&mut dyn FnMut(Image)>())(Image(&*library)) };
        0
    }
    // SAFETY: `visit` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
}

impl Image<'_> {
    /// The addresses of the segments of this `kind` that have these `flags`.
    fn segments(&self, kind: u32, flags: u32) -> impl Iterator<Item = Range<usize>> {
        // SAFETY: the description gives the program headers with their number.
        let all = unsafe { std::slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        let wanted = all.iter().filter(move |it| it.p_type == kind && it.p_flags & flags == flags);
        wanted.map(|header| {
            let start = self.0.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
            start..start + header.p_filesz as usize
        })
    }

    /// The bytes of those of them that can be read.
    fn contents(&self, kind: u32, flags: u32) -> impl Iterator<Item = &[u8]> {
        // SAFETY: readable segments are mapped.
        let bytes =
            |it: Range<usize>| unsafe { std::slice::from_raw_parts(it.start as _, it.len()) };
        self.segments(kind, flags | PF_R).map(bytes)
    }

    fn describe(&self) -> Option<Loaded> {
        let code = self.segments(PT_LOAD, PF_X).reduce(|first, last| first.start..last.end)?;

        let dynamic = self.segments(PT_DYNAMIC, 0).next()?;
        let count = dynamic.len() / size_of::<[usize; 2]>();
        // SAFETY: the dynamic section is mapped, and holds pairs of a tag and a value.
        let pairs: &[[usize; 2]] = unsafe { std::slice::from_raw_parts(dynamic.start as _, count) };
        let values = |tag| {
            let pairs = pairs.iter().take_while(|pair| pair[0] != END);
            pairs.filter(move |pair| pair[0] == tag).map(|pair| pair[1])
        };

        // glibc turns this offset into an address, and musl doesn't.
        let offset = values(STRINGS).next()?;
        let is_mapped = |address: &usize| self.segments(PT_LOAD, 0).any(|it| it.contains(address));
        let base = self.0.dlpi_addr as usize;
        let strings = [offset, base.wrapping_add(offset)].into_iter().find(is_mapped)?;
        // SAFETY: the linker has read these very strings.
        let string = |at| unsafe { CStr::from_ptr((strings + at) as *const _) }.to_string_lossy();

        // SAFETY: every description has a name, if only an empty one.
        let path = unsafe { CStr::from_ptr(self.0.dlpi_name) };
        let path = PathBuf::from(OsStr::from_bytes(path.to_bytes()));
        let name = match values(SONAME).next() {
            Some(at) => string(at).into_owned(),
            None => path.file_name()?.to_string_lossy().into_owned(),
        };
        let needs = values(NEEDED).map(|at| string(at).into_owned()).collect();
        Some(Loaded { name, path, needs, code })
    }
}

/// `note = name_size:u32 value_size:u32 type:u32 name value`, with name and value padded to 4.
fn build_id(mut notes: &[u8]) -> Option<&[u8]> {
    loop {
        let (header, rest) = notes.split_first_chunk::<12>()?;
        let field = |index: usize| u32::from_ne_bytes(header.as_chunks().0[index]) as usize;
        let (name, rest) = rest.split_at_checked(field(0).next_multiple_of(4))?;
        if name == b"GNU\0" && field(2) == 3 {
            return rest.get(..field(1));
        }
        notes = rest.get(field(1).next_multiple_of(4)..)?;
    }
}

/// Reading all of a large driver would cost more than a hit. Nearly any change to code moves what
/// follows it, so its length and 16 evenly spread samples tell builds apart.
fn sample<'a>(code: impl Iterator<Item = &'a [u8]>) -> String {
    let mut hasher = FieldHasher::new("library 1");
    for segment in code {
        hasher.field("length", (segment.len() as u64).to_le_bytes());
        for part in segment.chunks(segment.len().div_ceil(16).max(1)) {
            hasher.field("sample", &part[..part.len().min(1024)]);
        }
    }
    format!("{:.40}", hasher.finish())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_loaded_library_has_a_build_of_its_own() {
        let here = library_build(library_build as *const () as usize).unwrap();
        assert_eq!(library_build(build_id as *const () as usize).unwrap(), here);
        assert_ne!(library_build(libc::getpid as *const () as usize).unwrap(), here);
        assert_eq!(library_build(1), None);
    }

    #[test]
    fn without_a_build_id_code_that_moved_is_another_build() {
        let code: Vec<u8> = (0..100_000_u32).map(|it| (it * 7 % 251) as u8).collect();
        let mut moved = code.clone();
        moved[50_000..].rotate_right(1);
        assert_ne!(sample([&code[..]].into_iter()), sample([&moved[..]].into_iter()));
    }
}
