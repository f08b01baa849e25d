//! Text as people save it, and as it is safe to print.

/// `text` without a leading byte order mark, which compilers reject anywhere but at the very start.
pub fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(text)
}

/// `text` as one line that can't steer a terminal: control characters are written as escapes. Names
/// and sources come from caches and bundles, and so from anyone.
pub fn one_line(text: &str) -> String {
    escaped(text, &[])
}

/// As [`one_line`], but keeps the lines and tabs.
pub fn printable(text: &str) -> String {
    escaped(&text.replace("\r\n", "\n"), &['\n', '\t'])
}

fn escaped(text: &str, kept: &[char]) -> String {
    let mut safe = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter.is_control() && !kept.contains(&letter) {
            safe.extend(letter.escape_default());
        } else {
            safe.push(letter);
        }
    }
    safe
}
