//! Text as people save it.

/// `text` without a leading byte order mark, which compilers reject anywhere but at the very start.
pub fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(text)
}
