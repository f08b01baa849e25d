//! Compiler options: the text that the driver gets, and the part of it that the key holds.

use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_bytes::ByteBuf;

use crate::sys;

/// A build's options, byte for byte as the driver gets them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    text: Vec<u8>,
    /// Those of [`words`](Self::words) that the user vouches for as having no effect.
    ignored: Vec<Vec<u8>>,
}

/// Stored as one string of bytes: the text, and then a NUL before each ignored option. No text that
/// reaches a driver holds a NUL.
impl Serialize for Options {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let parts: Vec<_> = [&self.text].into_iter().chain(&self.ignored).cloned().collect();
        serializer.serialize_bytes(&parts.join(&0))
    }
}

impl<'de> Deserialize<'de> for Options {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = ByteBuf::deserialize(deserializer)?;
        let mut parts = stored.split(|&byte| byte == 0).map(<[u8]>::to_vec);
        let text = parts.next().unwrap_or_default();
        Ok(Self { text, ignored: parts.collect() })
    }
}

impl Options {
    /// Takes the text as it is. It need not be UTF-8.
    pub fn new(text: impl Into<Vec<u8>>) -> Self {
        Self { text: text.into(), ignored: Vec::new() }
    }

    /// The text for the driver.
    pub fn as_bytes(&self) -> &[u8] {
        &self.text
    }

    /// The options in order, each in one spelling.
    ///
    /// `-D N=4` becomes `-DN=4`, and likewise `-U`. `-I` is left out and `-include` loses its path,
    /// since the headers' fingerprint stands for them. Quoted text stays as it is.
    pub fn words(&self) -> Vec<Vec<u8>> {
        let words = self.items().into_iter().filter_map(|Item { flag, value }| match flag {
            Some(Flag::Search) => None,
            Some(Flag::Force) => Some(Flag::Force.text().to_vec()),
            _ => Some([flag.map_or(&[][..], Flag::text), &self.text[value]].concat()),
        });
        words.collect()
    }

    /// The [`words`](Self::words) that the key holds: all but those that are ignored.
    pub fn keyed(&self) -> Vec<Vec<u8>> {
        let mut words = self.words();
        words.retain(|word| !self.ignored.contains(word));
        words
    }

    /// The white space around the options, which the key leaves out. That after a final `-D` is
    /// left out here too, since it means nothing even as a part of the definition.
    pub fn separators(&self) -> impl Iterator<Item = u8> {
        let mut quoting = Quoting::default();
        let ends_in_definition =
            self.items().last().is_some_and(|it| it.flag == Some(Flag::Define));
        let text = if ends_in_definition { self.text.trim_ascii_end() } else { &self.text };
        text.iter()
            .copied()
            .filter(move |&byte| quoting.step(Reading::QuotesKept, byte) == ByteRole::Separator)
    }

    /// The options that the driver gets but the key leaves out.
    pub fn ignored(&self) -> &[Vec<u8>] {
        &self.ignored
    }

    /// Leaves out of the key each option that matches one of `patterns`, in which `*` stands for
    /// any text.
    pub fn ignore(&mut self, patterns: &[String]) {
        if patterns.is_empty() {
            return;
        }
        let patterns = Self::new(patterns.join(" ")).words();
        self.ignored = self.words();
        self.ignored.retain(|word| patterns.iter().any(|pattern| matches(pattern, word)));
    }

    /// These options with each relative include path taken from `base`.
    ///
    /// A path that holds a space is put in double quotes. PoCL 3.1 finds nothing through a quoted
    /// path, and has no other way to write a space.
    pub fn relative_to(&self, base: &Path) -> Self {
        let base = base.as_os_str().as_encoded_bytes();
        let has_separator = base.last().is_some_and(|&byte| std::path::is_separator(byte.into()));
        let separator: &[u8] = if has_separator { b"" } else { b"/" };
        self.map_paths(|_, path| {
            let is_anchored = sys::is_anchored(Path::new(&*String::from_utf8_lossy(path)));
            (!base.is_empty() && !is_anchored).then(|| [base, separator, path].concat())
        })
    }

    /// The paths that [`keyed`](Self::keyed) leaves out, as written.
    pub(super) fn paths(&self) -> impl Iterator<Item = (Flag, &[u8])> {
        let items = self.items().into_iter();
        items.filter_map(|item| {
            Some((item.flag.filter(|f| f.takes_path())?, &self.text[item.value]))
        })
    }

    /// The words that are not `-D`, `-U`, `-I`, `-include` or their values, as written.
    pub(super) fn others(&self) -> impl Iterator<Item = &[u8]> {
        let items = self.items().into_iter();
        items.filter(|item| item.flag.is_none()).map(|item| &self.text[item.value])
    }

    /// Replaces each path for which `replace`, given it without quotes, has another.
    pub(super) fn map_paths(
        &self,
        mut replace: impl FnMut(Flag, &[u8]) -> Option<Vec<u8>>,
    ) -> Self {
        let (mut text, mut copied) = (Vec::new(), 0);
        for Item { flag, value } in self.items() {
            let Some(flag) = flag.filter(|flag| flag.takes_path()) else { continue };
            let written = &self.text[value.clone()];
            let reading = if written[0] == b'\'' { Reading::Shell } else { Reading::QuotesDropped };
            let Some(path) = replace(flag, &reading.words(written).concat()) else { continue };
            // No spelling of such a path means the same to every driver.
            if path.contains(&b'"') {
                continue;
            }
            // Quotes are kept even where needless, because they change what some drivers find.
            let quoted = written.contains(&b'"') || path.iter().any(|&byte| is_space(byte));
            let quote: &[u8] = if quoted { b"\"" } else { b"" };
            text.extend([&self.text[copied..value.start], quote, &path, quote].concat());
            copied = value.end;
        }
        text.extend(&self.text[copied..]);
        Self { text, ignored: self.ignored.clone() }
    }

    fn items(&self) -> Vec<Item> {
        let text = &self.text[..];
        let mut items = Vec::new();
        let mut at = 0;
        while let Some(start) = word_start(text, at) {
            let flag = Flag::starting(&text[start..]);
            let value = flag.and_then(|flag| word_start(text, start + flag.text().len()));
            at = word_end(text, value.unwrap_or(start), flag.is_some_and(Flag::takes_path));
            items.push(match (flag, value) {
                (Some(flag), Some(value)) if !flag.takes_path() || is_path(&text[value..at]) => {
                    Item { flag: Some(flag), value: value..at }
                }
                _ => Item { flag: None, value: start..at },
            });
        }
        items
    }
}

fn matches(pattern: &[u8], word: &[u8]) -> bool {
    let parts: Vec<_> = pattern.split(|&byte| byte == b'*').collect();
    let [first, ref middle @ .., last] = parts[..] else { return pattern == word };
    let Some(inner) = word.strip_prefix(first).and_then(|rest| rest.strip_suffix(last)) else {
        return false;
    };
    let after = |from: usize, part: &&[u8]| {
        memchr::memmem::find(&inner[from..], part).map(|at| from + at + part.len())
    };
    middle.iter().try_fold(0, after).is_some()
}

/// An option with its value, or with no flag, any other text.
struct Item {
    flag: Option<Flag>,
    value: Range<usize>,
}

/// An option that speaks to the preprocessor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flag {
    Define,
    Undefine,
    Search,
    Force,
}

impl Flag {
    /// The flag that `text` starts with. Its value follows, at once or as the next word.
    pub(super) fn starting(text: &[u8]) -> Option<Self> {
        let all = [Self::Define, Self::Undefine, Self::Search, Self::Force];
        let flag = all.into_iter().find(|flag| text.starts_with(flag.text()))?;
        let joined = text.get(flag.text().len()).is_some_and(|&next| !is_space(next));
        // `-include-pch` is another option.
        (flag != Self::Force || !joined).then_some(flag)
    }

    pub(super) fn text(self) -> &'static [u8] {
        match self {
            Self::Define => b"-D",
            Self::Undefine => b"-U",
            Self::Search => b"-I",
            Self::Force => b"-include",
        }
    }

    fn takes_path(self) -> bool {
        matches!(self, Self::Search | Self::Force)
    }
}

/// One way to split options into words. The specification leaves this to the driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reading {
    /// Double quotes group and are dropped, as PoCL 7.1 reads a path.
    QuotesDropped,
    /// Double quotes group and turn into spaces, as PoCL 3.1 reads everything.
    QuotesBlanked,
    /// Double quotes group and stay.
    QuotesKept,
    /// Both kinds of quote group and are dropped, and a backslash escapes.
    Shell,
    /// Only white space means anything.
    Plain,
}

impl Reading {
    /// Every reading. The fingerprint's format depends on this order.
    pub(super) const ALL: [Self; 5] =
        [Self::QuotesDropped, Self::QuotesBlanked, Self::QuotesKept, Self::Shell, Self::Plain];

    pub(super) fn words(self, text: &[u8]) -> Vec<Vec<u8>> {
        let mut words = Vec::new();
        let mut word: Option<Vec<u8>> = None;
        let mut quoting = Quoting::default();
        for &byte in text {
            match quoting.step(self, byte) {
                ByteRole::Separator => words.extend(word.take()),
                ByteRole::Text => word.get_or_insert_default().push(byte),
                ByteRole::Syntax => word.get_or_insert_default().extend(match self {
                    Self::QuotesBlanked => Some(b' '),
                    Self::QuotesKept => Some(byte),
                    _ => None,
                }),
            }
        }
        words.extend(word);
        words
    }
}

#[derive(PartialEq)]
enum ByteRole {
    Separator,
    Syntax,
    Text,
}

#[derive(Default)]
struct Quoting {
    open: Option<u8>,
    escaped: bool,
}

impl Quoting {
    fn step(&mut self, reading: Reading, byte: u8) -> ByteRole {
        let shell = reading == Reading::Shell;
        let is_quote = (byte == b'"' && reading != Reading::Plain) || (byte == b'\'' && shell);
        if std::mem::take(&mut self.escaped) {
            return ByteRole::Text;
        }
        match self.open {
            _ if shell && byte == b'\\' => self.escaped = true,
            Some(quote) if quote == byte => self.open = None,
            None if is_quote => self.open = Some(byte),
            None if is_space(byte) => return ByteRole::Separator,
            _ => return ByteRole::Text,
        }
        ByteRole::Syntax
    }
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

fn word_start(text: &[u8], from: usize) -> Option<usize> {
    (from..text.len()).find(|&at| !is_space(text[at]))
}

/// A word ends only where every reading ends it, so that white space which might be quoted is kept.
fn word_end(text: &[u8], start: usize, path: bool) -> usize {
    // The apostrophe in `/home/o'brien` must not swallow the options after it. Where a shell's
    // reading of such a path would matter, the fingerprint holds the options verbatim.
    let other = if path && text[start] != b'\'' { Reading::QuotesKept } else { Reading::Shell };
    let (mut first, mut second) = (Quoting::default(), Quoting::default());
    let ends = |&at: &usize| {
        [first.step(Reading::QuotesKept, text[at]), second.step(other, text[at])]
            == [ByteRole::Separator, ByteRole::Separator]
    };
    (start..text.len()).find(ends).unwrap_or(text.len())
}

/// Whether a word is one path and no more, rather than an option or the spill of an open quote.
fn is_path(word: &[u8]) -> bool {
    let closed = word.iter().filter(|&&byte| byte == b'"').count() % 2 == 0;
    closed && !word.starts_with(b"-") && Reading::QuotesKept.words(word).len() == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keyed(text: &str) -> Vec<String> {
        Options::new(text).keyed().into_iter().map(|w| String::from_utf8(w).unwrap()).collect()
    }

    #[test]
    fn spelling_and_spacing_of_definitions_do_not_count() {
        assert_eq!(keyed("  -D N=4\t-U  M\r\n-w "), ["-DN=4", "-UM", "-w"]);
        assert_eq!(keyed("-DN=4 -UM -w"), ["-DN=4", "-UM", "-w"]);
    }

    #[test]
    fn white_space_in_quotes_or_after_the_last_definition_parts_no_options() {
        let options = Options::new("\t-DA=\"1\r2\"\n-D B\r\n");
        assert_eq!(Vec::from_iter(options.separators()), b"\t\n ");
        assert_eq!(Vec::from_iter(Options::new("-w\n").separators()), b"\n");
    }

    #[test]
    fn an_ignored_option_leaves_the_key_but_reaches_the_driver_and_the_record() {
        let text = "-D JOB=7 -DJOBS=2 -w -DSTAMP=a-b-c -DSTAMP=abc";
        let mut options = Options::new(text);
        options.ignore(&["-DJOB=*".into(), "-D STAMP=*-*-*".into(), "-x".into()]);
        assert_eq!(options.keyed(), Options::new("-DJOBS=2 -w -DSTAMP=abc").keyed());
        assert_eq!(options.as_bytes(), text.as_bytes());
        let format = bincode::config::standard();
        let stored = bincode::serde::encode_to_vec(&options, format).unwrap();
        let (read, _): (Options, _) = bincode::serde::decode_from_slice(&stored, format).unwrap();
        assert_eq!(read, options);
    }

    #[test]
    fn include_paths_are_left_out() {
        let text = r#"-I a -Ib -I "c - d" -I"e" -I /o'brien -w -include f.h"#;
        assert_eq!(keyed(text), ["-w", "-include"]);
    }

    #[test]
    fn white_space_that_any_driver_takes_as_quoted_is_kept() {
        for word in [r#"-DS="a  b""#, "-DS='a  b'", r"-DS=a\ b", r#"-DS="a\"  -I b""#] {
            assert_eq!(keyed(word), [word]);
        }
    }

    #[test]
    fn what_may_be_more_than_a_path_is_kept() {
        for text in ["-I", "-I-", "-I -DN=1", r#"-I "a -DN=1"#, "-I 'a -DN=1'", "-include-pch"] {
            assert_eq!(keyed(text), [text]);
        }
    }

    #[test]
    fn each_reading_treats_quotes_its_own_way() {
        let words = Reading::ALL.map(|reading| reading.words(br#""a b" c\ d"#).join(&b'|'));
        let expected = [r"a b|c\|d", r" a b |c\|d", r#""a b"|c\|d"#, "a b|c d", r#""a|b"|c\|d"#];
        assert_eq!(words, expected.map(str::as_bytes));
    }

    #[test]
    fn relative_paths_move_to_the_base_and_the_key_stays() {
        let options = Options::new(r#"-Ia -DX=b -I /c -I "d" -include e.h"#);
        for (base, expected) in [
            ("/m", r#"-I/m/a -DX=b -I /c -I "/m/d" -include /m/e.h"#),
            ("/m n/", r#"-I"/m n/a" -DX=b -I /c -I "/m n/d" -include "/m n/e.h""#),
            ("/o'b", r#"-I/o'b/a -DX=b -I /c -I "/o'b/d" -include /o'b/e.h"#),
        ] {
            let moved = options.relative_to(Path::new(base));
            assert_eq!(moved, Options::new(expected));
            assert_eq!(moved.keyed(), options.keyed());
        }
    }
}
