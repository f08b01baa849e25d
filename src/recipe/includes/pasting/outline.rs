//! Finds a text's directives, and where no call of a macro can be under way, without taking its
//! code apart into tokens. Most code has nothing to do with pasting, and tokens are slow to make.

use std::collections::HashSet;

use memchr::memmem;

use crate::recipe::includes::tokens::{comment_end, line_tokens, literal_end, next_token};

/// Searching a text for more names than this is slower than reading all of it.
const MAX_NAMES: usize = 64;

/// The bytes that [`Outline::skip_code`] stops at.
const MATTERS: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < 256 {
        table[byte] =
            matches!(byte as u8, b'(' | b')' | b';' | b'"' | b'\'' | b'/' | b'\n' | b'\r' | 0x80..);
        byte += 1;
    }
    table
};

/// One text, whose lines are already joined.
pub struct Outline<'a> {
    pub text: &'a [u8],
    /// Where each line that is a directive starts.
    pub directives: Vec<usize>,
    /// Whether its code has anything outside ASCII, other than in comments and literals.
    pub has_foreign_code: bool,
    /// Each `;` that is certain to stand outside all parentheses. No call goes past one.
    cuts: Vec<usize>,
    open: usize,
    /// A directive has stood within parentheses, so which one closes them can't be told.
    is_lost: bool,
}

impl<'a> Outline<'a> {
    pub fn of(text: &'a [u8]) -> Self {
        let (directives, cuts) = Default::default();
        let mut outline =
            Self { text, directives, has_foreign_code: false, cuts, open: 0, is_lost: false };
        let mut at = 0;
        while at < text.len() {
            if is_directive(text, at) {
                outline.directives.push(at);
                outline.is_lost |= outline.open > 0;
                at = line_tokens(text, at).last().map_or(at, |token| token.end);
            }
            at = outline.skip_code(at) + 1;
        }
        outline
    }

    /// Goes to the end of the line, and gives where that is.
    fn skip_code(&mut self, mut at: usize) -> usize {
        let text = self.text;
        while let Some(found) = text[at..].iter().position(|&byte| MATTERS[usize::from(byte)]) {
            let start = at + found;
            at = start + 1;
            match text[start] {
                b'\n' | b'\r' => return start,
                b'(' => self.open += 1,
                b')' => self.open = self.open.saturating_sub(1),
                b';' if self.open == 0 && !self.is_lost => self.cuts.push(start),
                b';' => {}
                b'"' | b'\'' => at = literal_end(text, start),
                b'/' => at = comment_end(text, start).unwrap_or(at),
                _ => self.has_foreign_code = true,
            }
        }
        text.len()
    }

    /// Stretches of the text that hold, whole, every call in which one of `names` stands.
    pub fn passages_with(&self, names: &HashSet<&[u8]>) -> Vec<&'a [u8]> {
        if names.len() > MAX_NAMES {
            return vec![self.text];
        }
        let mentions = names.iter().flat_map(|name| memmem::find_iter(self.text, name));
        let mut next_cuts: Vec<_> =
            mentions.map(|mention| self.cuts.partition_point(|&cut| cut <= mention)).collect();
        next_cuts.sort_unstable();
        next_cuts.dedup();
        let passage = |next: usize| {
            let start = next.checked_sub(1).map_or(0, |last| self.cuts[last]);
            &self.text[start..self.cuts.get(next).copied().unwrap_or(self.text.len())]
        };
        next_cuts.into_iter().map(passage).collect()
    }
}

/// Whether the line that starts at `at` is a directive.
pub fn is_directive(text: &[u8], at: usize) -> bool {
    let first = text[at..].iter().find(|&&byte| byte != b' ' && byte != b'\t');
    // Nearly every line of code is told by its first letter.
    !first.is_some_and(u8::is_ascii_alphanumeric)
        && next_token(text, at).is_some_and(|token| matches!(&text[token], b"#" | b"%:"))
}
