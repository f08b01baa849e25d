//! Expands the operand of an include, once for each combination of its macros' meanings.

use std::collections::BTreeSet;
use std::rc::Rc;

use indexmap::IndexMap;

use super::macros::{Macros, Meanings};
use super::tokens::{is_identifier, line_tokens};
use super::{limits, lossy};
use crate::base::outcome::BypassReason;

/// What an operand can expand to.
#[derive(Default)]
pub struct Expansions {
    /// Header names, each with its quotes or angle brackets. More definitions only ever add names.
    pub names: BTreeSet<Vec<u8>>,
    /// An identifier in them that the driver may define.
    drivers_macro: Option<String>,
}

impl Expansions {
    /// Counts through the combinations like an odometer, adding to the count of `work`.
    pub fn of(operand: &[u8], macros: &Macros, work: &mut usize) -> Result<Self, BypassReason> {
        let mut all = Self::default();
        let mut chosen = IndexMap::new();
        for round in 1.. {
            limits::EXPANSIONS.check(round)?;
            let expander = Expander { macros, chosen: &mut chosen, work, active: Vec::new() };
            all.names.extend(expander.header_name(operand)?);
            if let Some(name) = chosen.keys().find(|name| macros.may_be_the_drivers(name)) {
                all.drivers_macro = Some(lossy(name));
            }
            let count = |name: &[u8]| macros.meanings(name).map_or(1, Meanings::count);
            let has_more = |(name, &meaning): (&Rc<[u8]>, &usize)| meaning + 1 < count(name);
            let Some(last) = chosen.iter().rposition(has_more) else { break };
            chosen.truncate(last + 1);
            chosen[last] += 1;
        }
        Ok(all)
    }

    /// Fails if `operand` may have other names too. This can be told only once all definitions are in.
    pub fn check(&self, operand: &[u8]) -> Result<(), BypassReason> {
        let why = match &self.drivers_macro {
            Some(name) => format!("depends on {name}, which the driver may define"),
            None if self.names.is_empty() => "does not expand to a header's name".into(),
            None => return Ok(()),
        };
        Err(BypassReason::UncertainInclude(format!("{} {why}", lossy(operand))))
    }
}

#[derive(Clone)]
struct Token {
    /// Empty where an argument was, so that it can be pasted to.
    text: Rc<[u8]>,
    /// Whether white space precedes it, which shows in a stringised name.
    spaced: bool,
    /// It named a macro during that macro's own expansion, and so never expands.
    painted: bool,
}

impl Token {
    fn new(text: &[u8], spaced: bool) -> Self {
        Self { text: text.into(), spaced, painted: false }
    }

    fn is(&self, text: &str) -> bool {
        *self.text == *text.as_bytes()
    }

    fn is_paste(&self) -> bool {
        self.is("##") || self.is("%:%:")
    }
}

fn tokenise(text: &[u8], work: &mut usize) -> Result<Vec<Token>, BypassReason> {
    limits::EXPANSION_WORK.spend(work, text.len())?;
    let mut end = 0;
    let tokens = line_tokens(text, 0).map(|token| {
        let spaced = token.start > std::mem::replace(&mut end, token.end);
        Token::new(&text[token], spaced)
    });
    Ok(tokens.collect())
}

/// One parsed `#define`.
struct Macro {
    parameters: Option<Vec<Rc<[u8]>>>,
    variadic: bool,
    body: Vec<Token>,
}

impl Macro {
    /// Parses what follows `#define`.
    fn parse(text: &[u8], work: &mut usize) -> Result<Self, BypassReason> {
        let mut tokens = tokenise(text, work)?.into_iter().skip(1).peekable();
        let (mut parameters, mut variadic) = (None, false);
        if tokens.next_if(|token| token.is("(") && !token.spaced).is_some() {
            let names: &mut Vec<_> = parameters.insert(Vec::new());
            let mut named = false;
            for token in tokens.by_ref().take_while(|token| !token.is(")")) {
                variadic |= token.is("...");
                if token.is("...") && !named {
                    names.push(b"__VA_ARGS__"[..].into());
                }
                named = is_identifier(&token.text);
                names.extend(named.then_some(token.text));
            }
        }
        Ok(Self { parameters, variadic, body: tokens.collect() })
    }

    fn parameter(&self, token: &Token) -> Option<usize> {
        self.parameters.as_ref()?.iter().position(|name| *name == token.text)
    }
}

enum Pending {
    Token(Token),
    /// The end of the innermost active macro's replacement.
    End,
}

/// Expands an operand once, with one meaning for each macro.
struct Expander<'a> {
    macros: &'a Macros,
    /// Which of its meanings each identifier has. One that is met for the first time gets the first.
    chosen: &'a mut IndexMap<Rc<[u8]>, usize>,
    work: &'a mut usize,
    /// The macros whose replacements are being read.
    active: Vec<Rc<[u8]>>,
}

impl Expander<'_> {
    /// The name with its quotes or angle brackets, or nothing where a compiler would refuse it.
    fn header_name(mut self, operand: &[u8]) -> Result<Option<Vec<u8>>, BypassReason> {
        let tokens = tokenise(operand, self.work)?;
        let tokens = self.expand(tokens, 0)?;
        let name = match tokens.first().map(|first| &*first.text) {
            Some(quoted @ [b'"', .., b'"']) => quoted.to_vec(),
            Some(b"<") => match tokens.iter().position(|token| token.is(">")) {
                Some(close) => spell(&tokens[..=close], false),
                None => return Ok(None),
            },
            _ => return Ok(None),
        };
        limits::NAME_BYTES.check(name.len())?;
        Ok(Some(name))
    }

    fn expand(&mut self, tokens: Vec<Token>, depth: usize) -> Result<Vec<Token>, BypassReason> {
        let mut input: Vec<_> = tokens.into_iter().rev().map(Pending::Token).collect();
        let mut output = Vec::new();
        // White space before a macro passes to whatever comes out next.
        let mut spaced = false;
        while let Some(mut token) = self.next(&mut input)? {
            token.spaced |= std::mem::take(&mut spaced);
            let Some(replacement) = self.replace(&token, &mut input, depth)? else {
                output.push(token);
                // Unless the operand opens with `<`, its first token settles it.
                if depth == 0 && !output[0].is("<") {
                    break;
                }
                continue;
            };
            spaced = token.spaced;
            self.active.push(token.text);
            limits::EXPANSION_DEPTH.check(self.active.len())?;
            input.push(Pending::End);
            input.extend(replacement.into_iter().rev().map(Pending::Token));
        }
        Ok(output)
    }

    fn next(&mut self, input: &mut Vec<Pending>) -> Result<Option<Token>, BypassReason> {
        loop {
            match input.pop() {
                None => return Ok(None),
                Some(Pending::End) => drop(self.active.pop()),
                Some(Pending::Token(mut token)) => {
                    limits::EXPANSION_WORK.spend(self.work, 1)?;
                    token.painted |= self.active.contains(&token.text);
                    return Ok(Some(token));
                }
            }
        }
    }

    /// What `token` and its arguments in `input` turn into, if it calls a macro.
    fn replace(
        &mut self,
        token: &Token,
        input: &mut Vec<Pending>,
        depth: usize,
    ) -> Result<Option<Vec<Token>>, BypassReason> {
        if token.painted || !is_identifier(&token.text) {
            return Ok(None);
        }
        let meaning = *self.chosen.entry(token.text.clone()).or_default();
        let meanings = self.macros.meanings(&token.text);
        let Some(definition) = meanings.and_then(|all| all.definitions.iter().nth(meaning)) else {
            return Ok(None);
        };
        let called = Macro::parse(definition, self.work)?;
        let mut arguments = Vec::new();
        if let Some(parameters) = &called.parameters {
            let following = input.iter().rev().find_map(|pending| match pending {
                Pending::Token(token) => Some(token),
                Pending::End => None,
            });
            if !following.is_some_and(|token| token.is("(")) {
                return Ok(None);
            }
            let most = if called.variadic { parameters.len() } else { usize::MAX };
            arguments = self.arguments(input, most)?;
            arguments.resize(parameters.len(), Vec::new());
            limits::EXPANSION_WORK.spend(self.work, parameters.len() * called.body.len())?;
        }
        self.substitute(&called, &arguments, depth).map(Some)
    }

    /// Reads a parenthesised list. The last of `most` arguments takes all that remain.
    fn arguments(
        &mut self,
        input: &mut Vec<Pending>,
        most: usize,
    ) -> Result<Vec<Vec<Token>>, BypassReason> {
        let (mut arguments, mut argument) = (Vec::new(), Vec::new());
        let mut nesting = 0;
        self.next(input)?;
        while let Some(token) = self.next(input)? {
            nesting += i32::from(token.is("(")) - i32::from(token.is(")"));
            if nesting < 0 {
                break;
            } else if nesting == 0 && token.is(",") && arguments.len() + 1 < most {
                arguments.push(std::mem::take(&mut argument));
            } else {
                argument.push(token);
            }
        }
        arguments.push(argument);
        Ok(arguments)
    }

    fn substitute(
        &mut self,
        called: &Macro,
        arguments: &[Vec<Token>],
        depth: usize,
    ) -> Result<Vec<Token>, BypassReason> {
        limits::EXPANSION_DEPTH.check(depth)?;
        let mut output: Vec<Token> = Vec::new();
        let mut body = called.body.iter().peekable();
        let mut pasting = false;
        while let Some(token) = body.next() {
            if token.is_paste() {
                pasting = true;
                continue;
            }
            let stringises = token.is("#") || token.is("%:");
            let stringised = body.peek().filter(|_| stringises).and_then(|t| called.parameter(t));
            let mut tokens = match (stringised, called.parameter(token)) {
                (Some(index), _) => {
                    body.next();
                    let text = [b"\"", &spell(&arguments[index], true)[..], b"\""].concat();
                    vec![Token::new(&text, false)]
                }
                (_, Some(index)) if pasting || body.peek().is_some_and(|t| t.is_paste()) => {
                    arguments[index].clone()
                }
                (_, Some(index)) => self.expand(arguments[index].clone(), depth + 1)?,
                _ => vec![token.clone()],
            };
            if tokens.is_empty() {
                tokens.push(Token::new(b"", false));
            }
            tokens[0].spaced = token.spaced && !output.is_empty();
            if std::mem::take(&mut pasting)
                && let Some(left) = output.pop()
            {
                tokens[0] = paste(&left, &tokens[0])?;
            }
            let size = tokens.iter().map(|token| token.text.len() + 1).sum();
            limits::EXPANSION_WORK.spend(self.work, size)?;
            output.extend(tokens);
        }
        let mut spaced = false;
        output.retain_mut(|token| {
            token.spaced |= spaced;
            spaced = token.spaced && token.text.is_empty();
            !token.text.is_empty()
        });
        Ok(output)
    }
}

fn paste(left: &Token, right: &Token) -> Result<Token, BypassReason> {
    if left.is(",") {
        let why = format!("compilers differ on pasting `{}` to a comma", lossy(&right.text));
        return Err(BypassReason::UncertainInclude(why));
    }
    Ok(Token::new(&[&left.text[..], &right.text[..]].concat(), left.spaced))
}

/// The tokens' text, with `escape` as it stands inside a string.
fn spell(tokens: &[Token], escape: bool) -> Vec<u8> {
    let mut text = Vec::new();
    for token in tokens {
        if token.spaced && !text.is_empty() {
            text.push(b' ');
        }
        let is_literal = matches!(token.text.first(), Some(b'"' | b'\''));
        for &byte in token.text.iter() {
            if escape && is_literal && matches!(byte, b'"' | b'\\') {
                text.push(b'\\');
            }
            text.push(byte);
        }
    }
    text
}
