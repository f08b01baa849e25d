//! The preprocessor's first phases: trigraphs, and lines continued by a backslash.

use std::borrow::Cow;

use memchr::{memchr2, memmem};

/// Text with its continued lines joined.
pub struct Spliced<'a> {
    pub text: Cow<'a, [u8]>,
    /// For each cut, where the text resumes, here and in the original.
    cuts: Vec<(u32, u32)>,
}

impl<'a> Spliced<'a> {
    /// `original` must be within the limits on size, which keep offsets in 32 bits.
    pub fn new(original: &'a [u8], trigraphs: bool) -> Self {
        let (mut text, mut cuts) = (Vec::new(), Vec::new());
        let (mut copied, mut at) = (0, 0);
        let question = if trigraphs { b'?' } else { b'\\' };
        while let Some(found) = memchr2(b'\\', question, &original[at..]) {
            let start = at + found;
            let replaced = trigraph(&original[start..]);
            at = start + if replaced.is_some() { 3 } else { 1 };
            let is_backslash = replaced.unwrap_or(original[start]) == b'\\';
            let line_break = if is_backslash { line_break(&original[at..]) } else { None };
            if line_break.is_none() && replaced.is_none() {
                continue;
            }
            text.reserve(original.len() - copied);
            text.extend_from_slice(&original[copied..start]);
            match line_break {
                Some(length) => at += length,
                None => text.extend(replaced),
            }
            copied = at;
            cuts.push((text.len() as u32, at as u32));
        }
        if cuts.is_empty() {
            return Self { text: Cow::Borrowed(original), cuts };
        }
        text.extend_from_slice(&original[copied..]);
        Self { text: Cow::Owned(text), cuts }
    }

    /// Where the byte at `offset` is in the original.
    pub fn original_offset(&self, offset: usize) -> usize {
        let passed = self.cuts.partition_point(|&(here, _)| here as usize <= offset);
        let (here, there) = self.cuts[..passed].last().copied().unwrap_or_default();
        offset - here as usize + there as usize
    }
}

/// Whether `text` reads differently with trigraphs on.
pub fn has_trigraphs(text: &[u8]) -> bool {
    // Matches don't overlap, so in `???=` the trigraph starts a byte after the match.
    memmem::find_iter(text, b"??")
        .any(|at| trigraph(&text[at..]).or(trigraph(&text[at + 1..])).is_some())
}

fn trigraph(text: &[u8]) -> Option<u8> {
    let [b'?', b'?', third, ..] = text else { return None };
    b"=/'()!<>-".iter().position(|byte| byte == third).map(|index| b"#\\^[]|{}~"[index])
}

/// The length of the line break that `text` starts with. Compilers allow blanks before it.
fn line_break(text: &[u8]) -> Option<usize> {
    let blanks = text.iter().take_while(|byte| b" \t\x0b\x0c".contains(byte)).count();
    match text[blanks..] {
        [b'\r', b'\n', ..] | [b'\n', b'\r', ..] => Some(blanks + 2),
        [b'\r' | b'\n', ..] => Some(blanks + 1),
        _ => None,
    }
}
