//! Tells apart builds of a loaded library.

use std::ffi::{c_int, c_void};

use libc::{PF_R, PF_X, PT_LOAD, PT_NOTE, dl_phdr_info};

use crate::base::key::FieldHasher;

/// Tells apart builds of the loaded library that holds `address`, wherever they are installed: by
/// its ELF build id, or else by its machine code.
pub fn library_build(address: usize) -> Option<String> {
    let mut search: (usize, Option<String>) = (address, None);
    // SAFETY: the callback gets this very tuple, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.1
}

unsafe extern "C" fn visit(library: *mut dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
    // SAFETY: the first is the dynamic linker's description, and the second is the caller's tuple.
    let (library, (address, found)) =
        unsafe { (&*library, &mut *search.cast::<(usize, Option<String>)>()) };
    // SAFETY: the description gives the program headers with their number.
    let headers =
        unsafe { std::slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into()) };
    let segments = |kind, flags| {
        let wanted =
            headers.iter().filter(move |it| it.p_type == kind && it.p_flags & flags == flags);
        wanted.map(|it| {
            let start = library.dlpi_addr.wrapping_add(it.p_vaddr) as *const u8;
            // SAFETY: readable segments are mapped, and stay so while the linker's lock is held.
            unsafe { std::slice::from_raw_parts(start, it.p_filesz as usize) }
        })
    };
    let code = || segments(PT_LOAD, PF_R | PF_X);
    if !code().any(|it| it.as_ptr_range().contains(&(*address as *const u8))) {
        return 0;
    }
    *found = segments(PT_NOTE, PF_R)
        .find_map(build_id)
        .map(hex::encode)
        .or_else(|| Some(sample(code())));
    1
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
