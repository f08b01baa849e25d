//! A library that stands in for kernels' code, since PoCL generates none that it finds a file for.
//!
//! PoCL opens the library and looks each kernel up, so it is a true ELF file. But it holds no code:
//!
//! ```text
//! library = header segment[3] dynamic hash symbol* name*
//! ```

use crate::sys::library::ELF_MACHINE;

const PT_LOAD: u64 = 1;
const PT_DYNAMIC: u64 = 2;
const PT_GNU_STACK: u64 = 0x6474_e551;

const HEADER_SIZE: u64 = 64;
const SEGMENT_SIZE: u64 = 56;
const SYMBOL_SIZE: u64 = 24;
const DYNAMIC_AT: u64 = HEADER_SIZE + 3 * SEGMENT_SIZE;
const DYNAMIC_SIZE: u64 = 6 * 16;
const HASH_AT: u64 = DYNAMIC_AT + DYNAMIC_SIZE;

/// A library that defines the symbol of each of `kernels`, if one can be made for this system.
pub fn library(kernels: &[&str]) -> Option<Vec<u8>> {
    // Each table starts with an empty item.
    let mut names = vec![0];
    let mut symbols = vec![0; SYMBOL_SIZE as usize];
    for kernel in kernels {
        symbols.extend(symbol(names.len() as u64));
        names.extend(format!("_pocl_kernel_{kernel}_workgroup\0").bytes());
    }
    let hash = hash_table(kernels.len() as u64);
    let symbols_at = HASH_AT + hash.len() as u64;
    let names_at = symbols_at + symbols.len() as u64;
    let size = names_at + names.len() as u64;

    let parts = [
        header(ELF_MACHINE?),
        segment(PT_LOAD, 0, size),
        segment(PT_DYNAMIC, DYNAMIC_AT, DYNAMIC_SIZE),
        // Without this, loading it would make the process's stacks executable.
        segment(PT_GNU_STACK, 0, 0),
        dynamic(symbols_at, names_at, names.len() as u64),
        hash,
        symbols,
        names,
    ];
    Some(parts.concat())
}

/// Little-endian numbers, each given with its width in bytes.
fn fields(fields: &[(usize, u64)]) -> Vec<u8> {
    fields.iter().flat_map(|(width, value)| value.to_le_bytes().into_iter().take(*width)).collect()
}

fn header(machine: u64) -> Vec<u8> {
    const SHARED_OBJECT: u64 = 3;
    let identification = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    let kind_and_version = fields(&[(2, SHARED_OBJECT), (2, machine), (4, 1)]);
    let entry_segments_sections_flags = fields(&[(8, 0), (8, HEADER_SIZE), (8, 0), (4, 0)]);
    let sizes_and_counts = fields(&[(2, HEADER_SIZE), (2, SEGMENT_SIZE), (2, 3), (6, 0)]);
    [identification, kind_and_version, entry_segments_sections_flags, sizes_and_counts].concat()
}

/// A part of the file, which is at the same place in memory and can't be executed.
fn segment(kind: u64, at: u64, size: u64) -> Vec<u8> {
    const READ_AND_WRITE: u64 = 6;
    const LARGEST_PAGE: u64 = 1 << 16;
    let alignment = if kind == PT_LOAD { LARGEST_PAGE } else { 8 };
    let place = [(8, at), (8, at), (8, at), (8, size), (8, size), (8, alignment)];
    [fields(&[(4, kind), (4, READ_AND_WRITE)]), fields(&place)].concat()
}

/// `DT_HASH`, `DT_STRTAB`, `DT_SYMTAB`, `DT_STRSZ`, `DT_SYMENT` and `DT_NULL`, each with its value.
fn dynamic(symbols_at: u64, names_at: u64, names_size: u64) -> Vec<u8> {
    let items =
        [(4, HASH_AT), (5, names_at), (6, symbols_at), (10, names_size), (11, SYMBOL_SIZE), (0, 0)];
    items.into_iter().flat_map(|(tag, value)| fields(&[(8, tag), (8, value)])).collect()
}

/// One bucket, which leads to the last symbol. Each symbol leads to the one before it.
fn hash_table(symbols: u64) -> Vec<u8> {
    let chain = (0..=symbols).map(|index| index.saturating_sub(1));
    let words = [1, symbols + 1, symbols].into_iter().chain(chain);
    let mut table: Vec<_> = words.flat_map(|word| fields(&[(4, word)])).collect();
    table.resize(table.len().next_multiple_of(8), 0);
    table
}

/// A function that is defined, at an address where a call would fault rather than do nothing.
fn symbol(name_at: u64) -> Vec<u8> {
    const GLOBAL_FUNCTION: u64 = 0x12;
    const ANY_SECTION: u64 = 1;
    fields(&[(4, name_at), (2, GLOBAL_FUNCTION), (2, ANY_SECTION), (8, HEADER_SIZE), (8, 0)])
}
