//! Finds the built-in words that `##` could put together.
//!
//! A macro's expansion sees only the call's own tokens and the bodies of macros. So the tokens that
//! count are those of each call that may lead to a `##`, and of every body that such a call can
//! name, whether outright or by pasting the name together.

use std::collections::{HashMap, HashSet};

use super::limits;
use super::tokens::{is_word_byte, line_tokens, skip_blanks};
use super::words::{BUILT_IN, Effect};
use crate::base::outcome::BypassReason;
use crate::base::text::without_bom;

/// The words that any runs of letters in `texts` could make, even those in comments.
pub fn from_any_letters(texts: &[&[u8]]) -> Vec<(&'static str, Effect)> {
    let runs = texts.iter().flat_map(|text| text.split(|&byte| !is_word_byte(byte)));
    // Hashing is what takes the time, and most runs could be no piece anyway.
    let may_be_piece = |run: &&[u8]| !run.is_empty() && !run.iter().any(u8::is_ascii_digit);
    made_from(&runs.filter(may_be_piece).collect())
}

/// The words that can be made from the tokens that reach a `##`. The lines of `texts` are joined.
pub fn from_operands(texts: &[&[u8]]) -> Result<Vec<(&'static str, Effect)>, BypassReason> {
    let mut program = SortedTokens::default();
    for text in texts {
        program.add(without_bom(text));
    }
    if program.is_obscure {
        return Ok(from_any_letters(texts));
    }
    let pasters = program.pasters();
    let in_directives = program.with_bodies(program.in_calls(&program.directives, &pasters))?;
    let mut anywhere = program.in_calls(&program.code, &pasters);
    anywhere.extend(&in_directives);
    let mut words = made_from(&program.with_bodies(anywhere)?);
    // Compilers refuse `__has_include` outside a directive.
    words.retain(|&(word, effect)| {
        effect != Effect::Test || can_be_pasted(word.as_bytes(), &in_directives)
    });
    Ok(words)
}

fn made_from(pieces: &HashSet<&[u8]>) -> Vec<(&'static str, Effect)> {
    BUILT_IN.into_iter().filter(|(word, _)| can_be_pasted(word.as_bytes(), pieces)).collect()
}

/// Whether two or more of `pieces` make `word`.
fn can_be_pasted(word: &[u8], pieces: &HashSet<&[u8]>) -> bool {
    let mut made = vec![0];
    for end in 1..=word.len() {
        let fits = |&start: &usize| end - start < word.len() && pieces.contains(&word[start..end]);
        if made.iter().any(fits) {
            made.push(end);
        }
    }
    made.ends_with(&[word.len()])
}

/// Stands among a text's tokens where a directive interrupts them.
const DIRECTIVE: &[u8] = b"\n";

/// A program's tokens, sorted by where they stand.
#[derive(Default)]
struct SortedTokens<'a> {
    /// The tokens of all of each macro's definitions, less their parameters.
    bodies: HashMap<&'a [u8], Vec<&'a [u8]>>,
    /// Each text's tokens outside its directives.
    code: Vec<Vec<&'a [u8]>>,
    /// The operand of each directive that is not a definition.
    directives: Vec<Vec<&'a [u8]>>,
    /// Calls can't be told from the text around them: a body leaves a parenthesis open, or
    /// something outside ASCII may be white space to a compiler.
    is_obscure: bool,
}

impl<'a> SortedTokens<'a> {
    fn add(&mut self, text: &'a [u8]) {
        let mut code = Vec::new();
        let mut at = 0;
        while at < text.len() {
            let mut line = Vec::new();
            let mut has_parameters = false;
            for token in line_tokens(text, at) {
                at = token.end;
                has_parameters |= line.len() == 2 && text.get(at) == Some(&b'(');
                let token = &text[token];
                self.is_obscure |= !token.is_ascii() && !matches!(token[0], b'"' | b'\'');
                line.push(token);
            }
            if let [b"#" | b"%:", directive @ ..] = &line[..] {
                self.add_directive(directive, has_parameters);
                code.push(DIRECTIVE);
            } else {
                code.extend(line);
            }
            at = skip_blanks(text, at) + 1;
        }
        self.code.push(code);
    }

    fn add_directive(&mut self, directive: &[&'a [u8]], has_parameters: bool) {
        let [b"define", name, rest @ ..] = directive else {
            self.directives.push(directive.iter().skip(1).copied().collect());
            return;
        };
        let close = rest.iter().position(|token| token == b")");
        let body_start = if has_parameters { close.map_or(0, |at| at + 1) } else { 0 };
        let (parameters, body) = rest.split_at(body_start);
        let open = body.iter().try_fold(0, |open: usize, token| match *token {
            b"(" => Some(open + 1),
            b")" => open.checked_sub(1),
            _ => Some(open),
        });
        self.is_obscure |= open != Some(0);
        let parameters: HashSet<_> = parameters.iter().collect();
        let own = body.iter().filter(|token| !parameters.contains(token));
        self.bodies.entry(name).or_default().extend(own);
    }

    /// The macros whose expansion may come to a `##`.
    fn pasters(&self) -> HashSet<&'a [u8]> {
        let mut users: HashMap<&[u8], Vec<&[u8]>> = HashMap::new();
        for (name, body) in &self.bodies {
            body.iter().for_each(|token| users.entry(token).or_default().push(name));
        }
        let mut pasters = HashSet::new();
        let mut pending: Vec<&[u8]> = vec![b"##", b"%:%:"];
        while let Some(token) = pending.pop() {
            let users = users.get(token).into_iter().flatten();
            pending.extend(users.filter(|&&user| pasters.insert(user)));
        }
        pasters
    }

    /// The tokens of each call in `texts` that names one of `pasters`. A call is an outermost use of
    /// a macro, with all the argument lists that follow it.
    fn in_calls(&self, texts: &[Vec<&'a [u8]>], pasters: &HashSet<&[u8]>) -> HashSet<&'a [u8]> {
        let mut tokens = HashSet::new();
        for mut rest in texts.iter().map(Vec::as_slice) {
            while let Some(start) = rest.iter().position(|token| self.bodies.contains_key(token)) {
                let end = start + 1 + arguments_length(&rest[start + 1..]);
                let call = &rest[start..end];
                if call.iter().any(|token| pasters.contains(token)) {
                    tokens.extend(call);
                }
                rest = &rest[end..];
            }
        }
        tokens
    }

    /// Adds the body of every macro whose name is among `tokens`, or can be pasted from them.
    fn with_bodies(
        &self,
        mut tokens: HashSet<&'a [u8]>,
    ) -> Result<HashSet<&'a [u8]>, BypassReason> {
        let mut unnamed: Vec<_> = self.bodies.iter().collect();
        let mut work = 0;
        loop {
            let cost = unnamed.iter().map(|(name, _)| name.len() * name.len()).sum();
            limits::PASTING_WORK.spend(&mut work, cost)?;
            let is_named = |name| tokens.contains(name) || can_be_pasted(name, &tokens);
            let named: Vec<_> = unnamed.extract_if(.., |(name, _)| is_named(*name)).collect();
            if named.is_empty() {
                return Ok(tokens);
            }
            tokens.extend(named.into_iter().flat_map(|(_, body)| body));
        }
    }
}

/// How many of `tokens` may be argument lists for the macro before them.
fn arguments_length(tokens: &[&[u8]]) -> usize {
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
