//! Finds the lines that the lexer may have been wrong to pass over, so that it reads each again.
//!
//! Compilers differ over where a comment starts and over what is white space. This pass needs to be
//! right about neither. Any `#` that could start a directive counts, unless the lexer read it as one
//! or it is in a comment that no compiler could mistake.

use std::ops::Range;

use memchr::{memchr2_iter, memrchr2};

use super::branches::is_conditional;
use super::tokens::{is_word_byte, line_end, skip_blanks, word_end};

/// What the lexer made of a text, in order of place.
#[derive(Default)]
pub struct Landmarks {
    /// The `#` of each directive whose name it was sure of.
    pub directives: Vec<usize>,
    /// The `#` of each of the other directives.
    pub odd_directives: Vec<usize>,
    /// The comments that it skipped, of those that go on past their first line.
    pub comments: Vec<Range<usize>>,
}

/// A line to read again, with whatever could confuse the lexer turned to spaces.
pub struct Overlooked {
    /// Where it starts in the text.
    pub start: usize,
    pub line: Vec<u8>,
}

/// The lines that could be directives, though the lexer didn't take them for any.
pub fn directives<'a>(text: &'a [u8], seen: &'a Landmarks) -> impl Iterator<Item = Overlooked> {
    let mut read = seen.directives.iter().peekable();
    let mut comments = seen.comments.iter().filter(|it| is_plain(text, it.start)).peekable();
    let mut done = 0;
    memchr2_iter(b'#', b'%', text).filter_map(move |hash| {
        if read.next_if_eq(&&hash).is_some() || hash < done {
            return None;
        }
        if !could_start_a_line(text, hash) && seen.odd_directives.binary_search(&hash).is_err() {
            return None;
        }
        while comments.next_if(|comment| comment.end <= hash).is_some() {}
        if comments.peek().is_some_and(|comment| comment.contains(&hash)) {
            return None;
        }
        let name = directive_name(text, hash)?;
        done = name.end;
        if !is_ordinary(&text[name.clone()]) && &text[name] != b"pragma" {
            return None;
        }
        done = line_end(text, done);
        Some(Overlooked { start: hash, line: with_plain_spaces(&text[hash..done]) })
    })
}

/// The words of the later lines of each comment that some compiler may not take for one.
pub fn words<'a>(text: &'a [u8], seen: &'a Landmarks) -> impl Iterator<Item = Overlooked> {
    let doubtful = seen.comments.iter().filter(|it| !is_plain(text, it.start));
    doubtful.map(|comment| {
        let start = line_end(text, comment.start);
        let hidden = &text[start..line_end(text, comment.end)];
        let keep = |&byte: &u8| if is_word_byte(byte) || byte == b'.' { byte } else { b' ' };
        Overlooked { start, line: hidden.iter().map(keep).collect() }
    })
}

/// Whether the `/*` at `start` opens a comment for every compiler. It may not after an odd quote,
/// or in a directive whose line is read as raw text, as `#pragma mark` and `#warning` are.
fn is_plain(text: &[u8], start: usize) -> bool {
    let line_start = memrchr2(b'\n', b'\r', &text[..start]).map_or(0, |end| end + 1);
    let before = &text[line_start..start];
    let quotes = before.iter().filter(|&&byte| byte == b'"').count();
    if quotes % 2 == 1 || before.iter().any(|byte| b"'\\".contains(byte)) {
        return false;
    }
    let name = memchr2_iter(b'#', b'%', before).find_map(|hash| directive_name(before, hash));
    name.is_none_or(|name| is_ordinary(&before[name]))
}

/// Whether a directive bears on which files are read, and has a line of ordinary tokens.
fn is_ordinary(name: &[u8]) -> bool {
    is_conditional(name)
        || matches!(
            name,
            b"include" | b"include_next" | b"import" | b"embed" | b"define" | b"undef"
        )
}

fn could_start_a_line(text: &[u8], at: usize) -> bool {
    let is_text = |byte: &u8| byte.is_ascii_graphic() || b"\n\r".contains(byte);
    match text[..at].iter().rposition(is_text) {
        Some(last) => matches!(text[..=last], [.., b'\n' | b'\r'] | [.., b'*', b'/']),
        None => true,
    }
}

/// The word after a `#` or `%:`, past anything that some compiler may take for white space.
fn directive_name(text: &[u8], hash: usize) -> Option<Range<usize>> {
    let mut at = match text[hash..] {
        [b'#', ..] => hash + 1,
        [b'%', b':', ..] => hash + 2,
        _ => return None,
    };
    loop {
        at = skip_blanks(text, at);
        match odd_space(&text[at..]) {
            0 => return Some(at..word_end(text, at)),
            length => at += length,
        }
    }
}

/// The length of what `text` starts with, if that may be white space but is none of C's own: a byte
/// outside ASCII, a control character, or a universal character name.
pub fn odd_space(text: &[u8]) -> usize {
    let length = match text {
        [b'\\', b'u' | b'N', b'{', rest @ ..] => {
            let is_inside = |byte: &&u8| byte.is_ascii_alphanumeric() || b" -".contains(byte);
            4 + rest.iter().take_while(is_inside).count()
        }
        [b'\\', b'u', ..] => 6,
        [b'\\', b'U', ..] => 10,
        [1..=8 | 0x0e..=0x1f | 0x7f.., ..] => 1,
        _ => 0,
    };
    length.min(text.len())
}

/// `directive` with plain spaces for odd ones, up to where a header's name starts.
fn with_plain_spaces(directive: &[u8]) -> Vec<u8> {
    let mut line = directive.to_vec();
    let mut at = 0;
    while line.get(at).is_some_and(|byte| !b"\"<".contains(byte)) {
        let length = odd_space(&line[at..]);
        line[at..at + length].fill(b' ');
        at += length.max(1);
    }
    line
}
