//! Picks out of one text its includes, its macros and its built-in words.
//!
//! Each is noted with the branch of the conditionals that it stands in. For speed the lexer jumps
//! between the few bytes that can start something of interest, and never looks at those in between.

use std::ops::Range;
use std::rc::Rc;

use memchr::{memchr2, memchr3};

use super::branches::{Branches, Traits, is_conditional};
use super::crude::{self, Landmarks, Overlooked};
use super::splice::{Spliced, has_trigraphs};
use super::tokens::{contains, is_word_byte, line_end, next_token, skip_blanks, word_end};
use super::words::Effect;
use super::{limits, lossy, tokens, words};
use crate::base::outcome::BypassReason;
use crate::base::text::without_bom;

/// What is done with a file that a directive names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Include,
    /// `__has_include` and its kin.
    Test,
    /// `#embed`, whose file is data.
    Embed,
}

/// A directive or operator that names a file.
pub struct Directive {
    pub usage: Use,
    /// A name with its quotes or angle brackets, or else the macros that make one.
    pub operand: Vec<u8>,
    pub uses_macros: bool,
    /// Where the operand is in the original text.
    pub span: Range<usize>,
    pub branch: usize,
}

/// A `#define` or an `#undef`.
pub struct Definition {
    /// What follows the directive's name, not yet parsed.
    pub text: Rc<[u8]>,
    pub undefines: bool,
    pub branch: usize,
}

#[derive(Default)]
pub struct Lexed {
    pub directives: Vec<Directive>,
    pub definitions: Vec<Definition>,
    pub branches: Branches,
}

/// Lexes `text`. Drivers differ on trigraphs, so it is read both ways.
pub fn lex(text: &[u8]) -> Result<Lexed, BypassReason> {
    let mut lexed = Lexed::default();
    for spliced in splicings(text) {
        let text = &spliced.text;
        lexed.branches.start_text();
        let seen = Lexer::new(&spliced, text, 0, &mut lexed).run()?;
        lexed.branches.end_text();

        let mut directives = crude::directives(text, &seen).peekable();
        if directives.peek().is_some() {
            lexed.branches.doubt();
        }
        for Overlooked { start, line } in directives.chain(crude::words(text, &seen)) {
            limits::BRANCHES.check(lexed.branches.all.len())?;
            lexed.branches.start_text();
            Lexer::new(&spliced, &line, start, &mut lexed).run()?;
        }
    }
    Ok(lexed)
}

/// `text` with its lines joined, without trigraphs and, if it has any, with them.
pub fn splicings(text: &[u8]) -> impl Iterator<Item = Spliced<'_>> {
    let ways = std::iter::once(false).chain(has_trigraphs(text).then_some(true));
    ways.map(|trigraphs| Spliced::new(text, trigraphs))
}

/// The directive that the lexer is inside.
struct DirectiveLine {
    name: Range<usize>,
    /// Where it ends, unless a comment carries it further.
    end: usize,
}

struct Lexer<'a> {
    spliced: &'a Spliced<'a>,
    /// All of the spliced text, or a line of it.
    text: &'a [u8],
    /// Where `text` starts in the spliced text.
    offset: usize,
    line: Option<DirectiveLine>,
    lexed: &'a mut Lexed,
    seen: Landmarks,
}

impl<'a> Lexer<'a> {
    fn new(spliced: &'a Spliced, text: &'a [u8], offset: usize, lexed: &'a mut Lexed) -> Self {
        Self { spliced, text, offset, line: None, lexed, seen: Landmarks::default() }
    }

    fn run(mut self) -> Result<Landmarks, BypassReason> {
        let text = self.text;
        let find = |kind: usize, from: usize| {
            let found = match kind {
                0 => memchr3(b'/', b'"', b'\'', &text[from..]),
                1 => memchr2(b'#', b'%', &text[from..]),
                _ => word_of_interest(text, from),
            };
            found.map_or(text.len(), |found| from + found)
        };
        let mut next = [0, 1, 2].map(|kind| find(kind, 0));
        loop {
            let start = next[0].min(next[1]).min(next[2]);
            if let Some(line) = self.line.take_if(|line| line.end <= start) {
                self.finish(&line)?;
            }
            let at = match text[start..] {
                [] => return Ok(self.seen),
                [b'/', ..] => self.slash(start),
                [b'"' | b'\'', ..] => self.literal(start)?,
                [b'#', ..] => self.hash(start..start + 1)?,
                [b'%', b':', ..] => self.hash(start..start + 2)?,
                [b'_', ..] => self.word(start)?,
                [b'i' | b'I', ..] => self.after_dot(start),
                _ => start + 1,
            };
            if let Some(line) = self.line.as_mut().filter(|line| line.end < at) {
                line.end = line_end(text, at);
            }
            for (kind, next) in next.iter_mut().enumerate().filter(|(_, next)| **next < at) {
                *next = find(kind, at);
            }
        }
    }

    fn traits(&mut self) -> &mut Traits {
        &mut self.lexed.branches.current().traits
    }

    /// Notes why a program that enters the current branch can't be cached.
    fn forbid(&mut self, reason: impl FnOnce(&Self) -> BypassReason) {
        if self.lexed.branches.current().bypass.is_none() {
            self.lexed.branches.current().bypass = Some(Box::new(reason(self)));
        }
    }

    fn directive_name(&self) -> Option<&'a [u8]> {
        self.line.as_ref().map(|line| &self.text[line.name.clone()])
    }

    fn slash(&mut self, start: usize) -> usize {
        let end = tokens::comment_end(self.text, start).unwrap_or(start + 1);
        if self.text[start..].starts_with(b"/*") && line_end(&self.text[..end], start) < end {
            self.seen.comments.push(start..end);
        }
        end
    }

    /// Inline assembly may be a literal, or tokens that a macro makes one of.
    fn after_dot(&mut self, start: usize) -> usize {
        if let Some(directive) = words::assembler_include(&self.text[start..]) {
            let why = format!("inline assembly may read a file by .{directive}");
            self.forbid(|_| BypassReason::UncertainInclude(why));
        }
        start + 1
    }

    fn literal(&mut self, start: usize) -> Result<usize, BypassReason> {
        let end = tokens::literal_end(self.text, start);
        let (before, literal) = (&self.text[..start], &self.text[start..end]);
        let prefix = before.iter().rev().take_while(|&&byte| is_word_byte(byte)).count();
        // C++ for OpenCL has raw strings and digit separators, which end elsewhere than in C.
        let ambiguous = match (&before[start - prefix..], literal[0]) {
            (b"R" | b"LR" | b"uR" | b"UR" | b"u8R", b'"') => literal.contains(&b'('),
            ([b'0'..=b'9', ..], b'\'') => literal.iter().any(|byte| b"/\"_#".contains(byte)),
            _ => false,
        };
        if ambiguous {
            return Err(self.ambiguous(start));
        }
        for dot in memchr::memchr_iter(b'.', literal) {
            self.after_dot(start + dot + 1);
        }
        Ok(end)
    }

    /// Any `#` outside a directive is taken to start one. That spares judging what may precede it
    /// on its line, and elsewhere it would be an error.
    fn hash(&mut self, hash: Range<usize>) -> Result<usize, BypassReason> {
        let text = self.text;
        if self.line.is_some() {
            self.traits().pastes |= matches!(text[hash.end..], [b'#', ..] | [b'%', b':', ..]);
            return Ok(hash.end);
        }
        let start = skip_blanks(text, hash.end);
        let end = word_end(text, start);
        self.line = Some(DirectiveLine { name: start..end, end: line_end(text, end) });
        let name = &text[start..end];
        if crude::odd_space(&text[end..]) == 0 {
            self.seen.directives.push(hash.start);
        } else {
            // To a compiler this is more of the name, or else white space.
            self.seen.odd_directives.push(hash.start);
            self.lexed.branches.doubt();
        }
        self.traits().resumes |= name == b"include_next";
        self.traits().once |= name == b"import";
        match name {
            b"include" | b"include_next" | b"import" => return self.operand(Use::Include, end),
            b"embed" => return self.operand(Use::Embed, end),
            b"pragma" => self.pragma(end),
            b"__include_macros" => self.forbid(|lexer| lexer.ambiguous(start)),
            _ if is_conditional(name) => self.conditional(hash.start, start..end),
            _ => {}
        }
        Ok(end)
    }

    /// Takes note of the pragma whose text follows `from`.
    fn pragma(&mut self, from: usize) {
        let text = self.text;
        let mut words = tokens::line_tokens(text, from).map(|token| &text[token]);
        match [words.next().unwrap_or_default(), words.next().unwrap_or_default()] {
            [first, _] if first.starts_with(b"once") => self.traits().once = true,
            [b"GCC" | b"clang", b"system_header"] => self.traits().unlisted = true,
            [b"include_alias", _] | [b"GCC" | b"clang", b"dependency" | b"module"] => {
                let why = "a pragma has the compiler look for a file";
                self.forbid(|_| BypassReason::UncertainInclude(why.to_owned()));
            }
            _ => {}
        }
    }

    /// In a branch that is passed over, a stray `#` is no error. So only a directive that is
    /// plainly one can be relied on to end such a branch.
    fn conditional(&mut self, hash: usize, name: Range<usize>) {
        let before = without_bom(&self.text[..hash]);
        let previous = before.iter().rfind(|byte| !b" \t".contains(byte));
        if !matches!(previous, None | Some(b'\n' | b'\r')) {
            self.lexed.branches.doubt();
        }
        self.lexed.branches.start_directive(&self.text[name]);
    }

    fn word(&mut self, start: usize) -> Result<usize, BypassReason> {
        let end = word_end(self.text, start);
        let word = &self.text[start..end];
        self.traits().beginnings |= words::is_beginning(word);
        match words::effect(word) {
            Some(Effect::Time) => self.forbid(|_| BypassReason::TimeMacro(lossy(word))),
            Some(Effect::Path) => self.traits().paths = true,
            Some(Effect::Pragma) => self.traits().once = true,
            Some(Effect::Test) => return self.test(start..end),
            None => {}
        }
        Ok(end)
    }

    fn test(&mut self, word: Range<usize>) -> Result<usize, BypassReason> {
        let text = self.text;
        let before = text[..word.start].trim_ascii_end();
        let before = before.strip_suffix(b"(").unwrap_or(before).trim_ascii_end();
        let is_subject = self.line.as_ref().is_some_and(|line| line.name.end == before.len());
        let open = skip_blanks(text, word.end);
        let is_called = text.get(open) == Some(&b'(');
        match self.directive_name() {
            Some(b"if" | b"elif") if is_called => {
                self.traits().resumes |= text[word].ends_with(b"next");
                self.traits().unlisted = true;
                self.operand(Use::Test, open + 1)
            }
            Some(b"error" | b"warning") => Ok(word.end),
            _ if is_subject || (before.ends_with(b"defined") && !is_called) => Ok(word.end),
            // Inside a macro, what it tests for and from where depend on the macro's use.
            _ => {
                self.forbid(|lexer| lexer.ambiguous(word.start));
                Ok(word.end)
            }
        }
    }

    /// Records the operand at `from`, and says where lexing goes on.
    fn operand(&mut self, usage: Use, from: usize) -> Result<usize, BypassReason> {
        let text = self.text;
        let Some(first) = next_token(text, from) else { return Ok(from) };
        let start = first.start;
        let literal_end = match text[start] {
            b'"' => Some(first.end).filter(|&end| end > start + 1 && text[end - 1] == b'"'),
            b'<' => memchr3(b'>', b'\n', b'\r', limits::NAME_BYTES.window(&text[start..]))
                .map(|found| start + found + 1)
                .filter(|&end| text[end - 1] == b'>'),
            _ => None,
        };
        let end = match literal_end {
            Some(end) => end,
            None => macro_operand_end(text, start, usage)?,
        };
        let operand = &text[start..end];
        limits::NAME_BYTES.check(operand.len())?;
        // In a branch that is passed over, a name is lexed as any other text.
        let has = |opener: &&str| contains(operand, opener.as_bytes());
        if text[start] == b'<' && ["//", "/*", "'", "\""].iter().any(has) {
            self.lexed.branches.doubt();
        }
        limits::DIRECTIVES.check(self.lexed.directives.len() + 1)?;
        let original = |at: usize| self.spliced.original_offset(self.offset + at);
        self.lexed.directives.push(Directive {
            usage,
            operand: operand.to_vec(),
            uses_macros: literal_end.is_none(),
            span: original(start)..original(end),
            branch: self.lexed.branches.current_index(),
        });
        Ok(end)
    }

    fn finish(&mut self, line: &DirectiveLine) -> Result<(), BypassReason> {
        let name = &self.text[line.name.clone()];
        let operand = &self.text[skip_blanks(self.text, line.name.end).min(line.end)..line.end];
        if name == b"define" || name == b"undef" {
            limits::DIRECTIVES.check(self.lexed.definitions.len() + 1)?;
            self.lexed.definitions.push(Definition {
                text: operand.into(),
                undefines: name == b"undef",
                branch: self.lexed.branches.current_index(),
            });
        } else if is_conditional(name) {
            limits::BRANCHES.check(self.lexed.branches.all.len())?;
            self.lexed.branches.end_directive(name, operand);
        }
        Ok(())
    }

    fn ambiguous(&self, at: usize) -> BypassReason {
        let start = memchr::memrchr2(b'\n', b'\r', &self.text[..at]).map_or(0, |end| end + 1);
        let shown = start.max(at.saturating_sub(60))..line_end(self.text, at).min(at + 60);
        let line = lossy(self.text[shown].trim_ascii());
        BypassReason::UncertainInclude(format!("`{line}` can be read in more than one way"))
    }
}

/// An operand made of macros runs to the end of the line, or to the parenthesis that closes a test.
fn macro_operand_end(text: &[u8], start: usize, usage: Use) -> Result<usize, BypassReason> {
    let (mut end, mut depth) = (start, 0);
    for token in tokens::line_tokens(text, start) {
        limits::NAME_BYTES.check(token.end - start)?;
        match text[token.start] {
            b'(' => depth += 1,
            b')' if depth == 0 && usage == Use::Test => break,
            b')' => depth -= 1,
            _ => {}
        }
        end = token.end;
    }
    Ok(end)
}

/// How far after `from` the next word is that starts with an underscore, or with an `i` after a dot.
///
/// Underscores inside words are too common to stop at. Testing a whole block without a branch lets
/// the compiler use vector instructions.
fn word_of_interest(text: &[u8], from: usize) -> Option<usize> {
    const BLOCK: usize = 128;
    let leads = |before: u8, byte: u8| {
        ((byte == b'_') & !is_word_byte(before)) | ((before == b'.') & (byte | 0x20 == b'i'))
    };
    if from == 0 && text.starts_with(b"_") {
        return Some(0);
    }
    let mut at = from.saturating_sub(1);
    while let Some(block) = text[at..].first_chunk::<{ BLOCK + 1 }>() {
        let mut found = false;
        for index in 0..BLOCK {
            found |= leads(block[index], block[index + 1]);
        }
        if found {
            break;
        }
        at += BLOCK;
    }
    let mut pairs = text[at..].windows(2);
    pairs.position(|pair| leads(pair[0], pair[1])).map(|before| at + before + 1 - from)
}
