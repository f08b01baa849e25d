//! Preprocessing tokens, in text whose lines are already joined.

use std::ops::Range;

use memchr::{memchr2, memchr3, memmem};

pub fn is_word_byte(byte: u8) -> bool {
    // Free of branches, so that loops over it vectorise.
    let is_letter = (byte | 0x20).wrapping_sub(b'a') < 26;
    is_letter | (byte.wrapping_sub(b'0') < 10) | (byte == b'_') | (byte == b'$')
}

pub fn is_identifier(token: &[u8]) -> bool {
    token.first().is_some_and(|&first| !first.is_ascii_digit() && is_name_byte(first))
        && token.iter().all(|&byte| is_name_byte(byte))
}

/// Identifiers may hold letters from outside ASCII.
fn is_name_byte(byte: u8) -> bool {
    is_word_byte(byte) || !byte.is_ascii()
}

pub fn word_end(text: &[u8], start: usize) -> usize {
    start + text[start..].iter().take_while(|&&byte| is_word_byte(byte)).count()
}

pub fn line_end(text: &[u8], from: usize) -> usize {
    memchr2(b'\n', b'\r', &text[from..]).map_or(text.len(), |found| from + found)
}

/// The end of the comment that starts at `start`, if one does.
pub fn comment_end(text: &[u8], start: usize) -> Option<usize> {
    match text[start..] {
        [b'/', b'/', ..] => Some(line_end(text, start)),
        [b'/', b'*', ..] => {
            let body = start + 2;
            let closes = |&slash: &usize| slash > 0 && text[body + slash - 1] == b'*';
            let close = memchr::memchr_iter(b'/', &text[body..]).find(closes);
            Some(close.map_or(text.len(), |slash| body + slash + 1))
        }
        _ => None,
    }
}

/// The end of the literal whose quote is at `start`. One left open ends with its line.
pub fn literal_end(text: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while let Some(found) = memchr3(text[start], b'\n', b'\r', &text[at..]) {
        let end = at + found;
        if text[end] != text[start] {
            return end;
        }
        at = end + 1;
        if text[..end].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 0 {
            return at;
        }
    }
    text.len()
}

/// Skips blanks and comments, but no line break outside a comment.
pub fn skip_blanks(text: &[u8], mut at: usize) -> usize {
    loop {
        match text.get(at) {
            Some(b' ' | b'\t' | 0x0b | 0x0c | 0) => at += 1,
            Some(b'/') => match comment_end(text, at) {
                Some(end) => at = end,
                None => return at,
            },
            _ => return at,
        }
    }
}

/// The first token at or after `from` on its line. Punctuation comes a byte at a time, but for
/// what macro expansion gives a meaning to.
pub fn next_token(text: &[u8], from: usize) -> Option<Range<usize>> {
    let start = skip_blanks(text, from);
    let end = match text[start..] {
        [] | [b'\n' | b'\r', ..] => return None,
        [b'"' | b'\'', ..] => literal_end(text, start),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => number_end(text, start),
        [b'%', b':', b'%', b':', ..] => start + 4,
        [b'.', b'.', b'.', ..] => start + 3,
        [b'#', b'#', ..] | [b'%', b':', ..] => start + 2,
        _ => start + text[start..].iter().take_while(|&&byte| is_name_byte(byte)).count().max(1),
    };
    Some(start..end)
}

/// The tokens from `from` to the end of the line.
pub fn line_tokens(text: &[u8], from: usize) -> impl Iterator<Item = Range<usize>> {
    std::iter::successors(next_token(text, from), |token| next_token(text, token.end))
}

fn number_end(text: &[u8], start: usize) -> usize {
    let continues = |&at: &usize| match text[at] {
        b'+' | b'-' => b"eEpP".contains(&text[at - 1]),
        byte => byte == b'.' || is_name_byte(byte),
    };
    (start + 1..text.len()).find(|at| !continues(at)).unwrap_or(text.len())
}

pub fn contains(text: &[u8], part: &[u8]) -> bool {
    memmem::find(text, part).is_some()
}
