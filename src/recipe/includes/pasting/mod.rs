//! Finds the built-in words that `##` could put together.
//!
//! A macro's expansion sees only the call's own tokens and the bodies of macros. So the tokens that
//! count are those of each call that may lead to a `##`, and of every body that such a call can
//! name, whether outright or by pasting the name together.

mod outline;

use std::collections::{HashMap, HashSet};

use self::outline::{Outline, is_directive};
use super::tokens::{is_word_byte, line_tokens, skip_blanks};
use super::words::Effect;
use super::{limits, words};
use crate::base::outcome::BypassReason;
use crate::base::text::without_bom;

type Token<'a> = &'a [u8];

/// The words that any runs of letters in `texts` could make, even those in comments. Once the clock
/// is among them, which decides the matter, others may be left out.
pub fn from_any_letters<'a>(texts: impl Iterator<Item = &'a [u8]>) -> Vec<(&'static str, Effect)> {
    let mut pieces = HashSet::new();
    let mut made = Vec::new();
    for text in texts {
        let known = pieces.len();
        pieces.extend(text.split(|&byte| !is_word_byte(byte)).filter(|run| words::is_piece(run)));
        if pieces.len() > known {
            made = words::pasted(&pieces);
        }
        if made.iter().any(|&(_, effect)| effect == Effect::Time) {
            break;
        }
    }
    made
}

/// The words that can be made from the tokens that reach a `##`.
pub fn from_operands<'a>(
    texts: impl Iterator<Item = &'a [u8]> + Clone,
) -> Result<Vec<(&'static str, Effect)>, BypassReason> {
    let mut program = SortedTokens::default();
    texts.clone().for_each(|text| program.add(text));
    if program.obscure {
        return Ok(from_any_letters(texts));
    }
    let Operands { anywhere, in_directives } = program.operands()?;
    let mut made = words::pasted(&anywhere);
    // Compilers refuse `__has_include` outside a directive.
    made.retain(|&(word, effect)| {
        effect != Effect::Test || words::can_be_pasted(word.as_bytes(), &in_directives)
    });
    Ok(made)
}

/// Stands among a text's tokens where a directive interrupts them.
const DIRECTIVE: Token = b"\n";

/// A program's tokens, sorted by where they stand.
#[derive(Default)]
struct SortedTokens<'a> {
    /// The tokens of all of each macro's definitions, less their parameters.
    bodies: HashMap<Token<'a>, Vec<Token<'a>>>,
    /// Each text.
    outlines: Vec<Outline<'a>>,
    /// The operand of each directive that is not a definition.
    directives: Vec<Vec<Token<'a>>>,
    /// Calls can't be told from the text around them: a body leaves a parenthesis open, or
    /// something outside ASCII may be white space to a compiler.
    obscure: bool,
}

/// The tokens that may be pasted, by where the expansion takes place.
struct Operands<'a> {
    anywhere: HashSet<Token<'a>>,
    in_directives: HashSet<Token<'a>>,
}

impl<'a> SortedTokens<'a> {
    /// Takes in a text whose lines are already joined.
    fn add(&mut self, text: &'a [u8]) {
        let outline = Outline::of(without_bom(text));
        self.obscure |= outline.has_foreign_code;
        for &start in &outline.directives {
            self.add_directive(outline.text, start);
        }
        self.outlines.push(outline);
    }

    fn add_directive(&mut self, text: &'a [u8], start: usize) {
        let mut line = Vec::new();
        let mut has_parameters = false;
        for token in line_tokens(text, start) {
            has_parameters |= line.len() == 2 && text.get(token.end) == Some(&b'(');
            line.push(&text[token]);
        }
        let is_literal = |token: Token| matches!(token[0], b'"' | b'\'');
        self.obscure |= line.iter().any(|token| !token.is_ascii() && !is_literal(token));
        match line[..] {
            [_, b"define", name, ref rest @ ..] => {
                let close = rest.iter().position(|token| token == b")");
                let body_start = if has_parameters { close.map_or(0, |at| at + 1) } else { 0 };
                self.define(name, &rest[..body_start], &rest[body_start..]);
            }
            [_, _, ref operand @ ..] => self.directives.push(operand.to_vec()),
            _ => {}
        }
    }

    fn define(&mut self, name: Token<'a>, parameters: &[Token<'a>], body: &[Token<'a>]) {
        let open = body.iter().try_fold(0, |open: usize, token| match *token {
            b"(" => Some(open + 1),
            b")" => open.checked_sub(1),
            _ => Some(open),
        });
        self.obscure |= open != Some(0);
        let parameters: HashSet<_> = parameters.iter().collect();
        let own = body.iter().filter(|token| !parameters.contains(token));
        self.bodies.entry(name).or_default().extend(own);
    }

    fn operands(&self) -> Result<Operands<'a>, BypassReason> {
        let pasters = self.pasters();
        let in_calls_that_paste = |texts: &[Vec<Token<'a>>]| -> HashSet<Token<'a>> {
            let calls = texts.iter().flat_map(|tokens| self.calls(tokens));
            let pastes = |call: &&[Token]| call.iter().any(|token| pasters.contains(token));
            calls.filter(pastes).flatten().copied().collect()
        };
        let in_directives = self.with_bodies(in_calls_that_paste(&self.directives))?;
        let passages = self.outlines.iter().flat_map(|outline| outline.passages_with(&pasters));
        let code: Vec<_> = passages.map(code_tokens).collect();
        let mut anywhere = in_calls_that_paste(&code);
        anywhere.extend(&in_directives);
        Ok(Operands { anywhere: self.with_bodies(anywhere)?, in_directives })
    }

    /// The macros whose expansion may come to a `##`.
    fn pasters(&self) -> HashSet<Token<'a>> {
        let mut users: HashMap<Token, Vec<Token>> = HashMap::new();
        for (name, body) in &self.bodies {
            body.iter().for_each(|token| users.entry(token).or_default().push(name));
        }
        let mut pasters = HashSet::new();
        let mut pending: Vec<Token> = vec![b"##", b"%:%:"];
        while let Some(token) = pending.pop() {
            let users = users.get(token).into_iter().flatten();
            pending.extend(users.filter(|&&user| pasters.insert(user)));
        }
        pasters
    }

    /// Each outermost use of a macro, with all the argument lists that follow it.
    fn calls<'t>(&self, tokens: &'t [Token<'a>]) -> Vec<&'t [Token<'a>]> {
        let mut calls = Vec::new();
        let mut rest = tokens;
        while let Some(start) = rest.iter().position(|token| self.bodies.contains_key(token)) {
            let (call, after) = rest[start..].split_at(1 + arguments_length(&rest[start + 1..]));
            calls.push(call);
            rest = after;
        }
        calls
    }

    /// Adds the body of every macro whose name is among `tokens`, or can be pasted from them.
    fn with_bodies(
        &self,
        mut tokens: HashSet<Token<'a>>,
    ) -> Result<HashSet<Token<'a>>, BypassReason> {
        let mut unnamed: Vec<_> = self.bodies.iter().collect();
        let mut work = 0;
        loop {
            let cost = unnamed.iter().map(|(name, _)| name.len() * name.len()).sum();
            limits::PASTING_WORK.spend(&mut work, cost)?;
            let is_named = |name| tokens.contains(name) || words::can_be_pasted(name, &tokens);
            let named: Vec<_> = unnamed.extract_if(.., |(name, _)| is_named(*name)).collect();
            if named.is_empty() {
                return Ok(tokens);
            }
            tokens.extend(named.into_iter().flat_map(|(_, body)| body));
        }
    }
}

/// The tokens of `text` outside its directives.
fn code_tokens(text: &[u8]) -> Vec<Token<'_>> {
    let mut code = Vec::new();
    let mut at = 0;
    while at < text.len() {
        let is_code = !is_directive(text, at);
        for token in line_tokens(text, at) {
            at = token.end;
            if is_code {
                code.push(&text[token]);
            }
        }
        if !is_code {
            code.push(DIRECTIVE);
        }
        at = skip_blanks(text, at) + 1;
    }
    code
}

/// How many of `tokens` may be argument lists for the macro before them.
fn arguments_length(tokens: &[Token]) -> usize {
    let mut open = 0;
    for (index, &token) in tokens.iter().enumerate() {
        match token {
            b"(" => open += 1,
            DIRECTIVE if open == 0 => {}
            // Which parenthesis closes the list may depend on a conditional.
            DIRECTIVE => break,
            _ if open == 0 => return index,
            b")" => open -= 1,
            _ => {}
        }
    }
    tokens.len()
}
