//! How names and paths are spelled.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::path::{Component, Path};

/// The bytes of a path or a variable's value. On Windows they are UTF-8, if it is valid Unicode.
pub fn bytes_of(text: &OsStr) -> &[u8] {
    text.as_encoded_bytes()
}

/// What all spellings of a file's or a variable's name have in common. On Windows, case makes no
/// difference.
pub fn folded(name: &[u8]) -> Cow<'_, [u8]> {
    if !cfg!(windows) {
        return name.into();
    }
    match str::from_utf8(name) {
        Ok(name) => name.to_uppercase().into_bytes().into(),
        Err(_) => name.to_ascii_uppercase().into(),
    }
}

/// Whether `path` starts from a root or a drive, so that no directory can be put before it. On
/// Windows, `\a` and `C:a` do and yet are not absolute.
pub fn is_anchored(path: &Path) -> bool {
    matches!(path.components().next(), Some(Component::RootDir | Component::Prefix(_)))
}

/// `line` for a reader to which a backslash is an escape, as it is to a Unix shell. On Windows it
/// is one only before a quote, and otherwise parts a path.
pub fn for_shell_reading(line: &[u8]) -> Cow<'_, [u8]> {
    if cfg!(windows) { with_separators_doubled(line).into() } else { line.into() }
}

fn with_separators_doubled(line: &[u8]) -> Vec<u8> {
    let mut doubled = Vec::with_capacity(line.len());
    let mut runs = line.chunk_by(|a, b| *a == b'\\' && *b == b'\\').peekable();
    while let Some(run) = runs.next() {
        doubled.extend(run);
        if run[0] == b'\\' && !matches!(runs.peek(), Some([b'"'])) {
            doubled.extend(run);
        }
    }
    doubled
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backslashes_stay_escapes_only_before_a_quote() {
        let doubled = with_separators_doubled(br#"-I \\host\a -I "C:\b\\" -DS=\"c\" d\"#);
        assert_eq!(doubled, br#"-I \\\\host\\a -I "C:\\b\\" -DS=\"c\" d\\"#);
    }
}
