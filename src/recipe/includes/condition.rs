//! Evaluates the conditions whose value is the same on every driver.
//!
//! ```text
//! either     = both ("||" both)*
//! both       = comparison ("&&" comparison)*
//! comparison = operand [("==" | "!=" | "<=" | ">=" | "<" | ">") operand]
//! operand    = "!" operand | "(" either ")" | "defined" name | "defined" "(" name ")"
//!            | name | number
//! ```
//!
//! Any other text makes the whole condition uncertain. So does a macro that may be more than one
//! number, since `0 && X` is true where `X` is `1 || 1`.

use std::cmp::Ordering;

use super::macros::{Macros, Meanings};
use super::tokens::{is_identifier, next_token, skip_blanks};
use super::words;

/// Every driver defines this, as a number that is never zero.
const OPENCL_VERSION: &[u8] = b"__OPENCL_VERSION__";

const MAX_NESTING: usize = 32;

/// What is known of macros, from the branches entered so far.
#[derive(Default)]
pub struct Knowledge {
    pub macros: Macros,
    /// The caller's options are certain to reach the compiler. The driver's may replace them.
    pub options_hold: bool,
    /// An include may lead to one of the driver's own headers, which may define anything.
    pub unseen_headers: bool,
    /// The driver may define any name, and not only those that look like a driver's.
    pub is_unknown_driver: bool,
    /// The program is taken to be compiled as OpenCL, with the options as they are given.
    pub knows_language: bool,
    /// Some option may ask for C++ for OpenCL.
    pub may_be_cpp: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Value {
    Number(u32),
    NotZero,
    Unknown,
}

impl Value {
    fn truth(self) -> Option<bool> {
        match self {
            Self::Number(number) => Some(number != 0),
            Self::NotZero => Some(true),
            Self::Unknown => None,
        }
    }

    fn of(truth: Option<bool>) -> Self {
        truth.map_or(Self::Unknown, |truth| Self::Number(truth.into()))
    }
}

impl Knowledge {
    /// Whether `condition` holds, if that is certain.
    pub fn truth(&self, condition: &[u8]) -> Option<bool> {
        let mut parser = Parser { knowledge: self, rest: condition };
        let value = parser.either(0)?;
        match next_token(parser.rest, 0) {
            None => value.truth(),
            Some(_) => None,
        }
    }

    fn may_be_anything(&self, name: &[u8]) -> bool {
        self.unseen_headers || self.macros.has_obscure_names || !name.is_ascii()
    }

    fn a_driver_could_define(&self, name: &[u8]) -> bool {
        self.is_unknown_driver || words::a_driver_could_define(name)
    }

    /// Whether the compiler defines `name`, if the language settles that.
    fn is_built_in(&self, name: &[u8]) -> Option<bool> {
        if self.macros.meanings(name).is_some() {
            return None;
        }
        match name {
            OPENCL_VERSION => Some(true),
            _ if !self.knows_language => None,
            b"__OPENCL_C_VERSION__" if !self.may_be_cpp => Some(true),
            b"__cplusplus" if !self.may_be_cpp => Some(false),
            _ if words::marks_another_language(name) => Some(false),
            _ => None,
        }
    }

    fn is_defined(&self, name: &[u8]) -> Option<bool> {
        if let Some(is_defined) = self.is_built_in(name) {
            return Some(is_defined);
        }
        if self.may_be_anything(name) {
            return None;
        }
        let meanings = self.macros.meanings(name);
        let is_given = self.options_hold && meanings.is_some_and(Meanings::is_always_defined);
        if self.a_driver_could_define(name) {
            return (is_given && self.knows_language).then_some(true);
        }
        match meanings {
            None => Some(false),
            Some(known) if known.definitions.is_empty() => Some(false),
            Some(_) if is_given => Some(true),
            Some(_) => None,
        }
    }

    /// Gives nothing if `name` may stand for more than one number.
    fn value(&self, name: &[u8]) -> Option<Value> {
        match self.is_built_in(name) {
            Some(true) => return Some(Value::NotZero),
            Some(false) => return Some(Value::Number(0)),
            None => {}
        }
        let meanings = self.macros.meanings(name);
        if self.may_be_anything(name) {
            return None;
        }
        let mut numbers = Vec::new();
        for definition in meanings.iter().flat_map(|known| &known.definitions) {
            let token = next_token(definition, name.len())?;
            if next_token(definition, token.end).is_some() {
                return None;
            }
            numbers.push(number(&definition[token])?);
        }
        if self.a_driver_could_define(name) {
            return Some(Value::Unknown);
        }
        if self.is_defined(name) != Some(true) {
            numbers.push(0);
        }
        numbers.dedup();
        match numbers[..] {
            [only] => Some(Value::Number(only)),
            _ => Some(Value::Unknown),
        }
    }
}

/// Each rule gives nothing for text that is outside the grammar.
struct Parser<'a> {
    knowledge: &'a Knowledge,
    rest: &'a [u8],
}

impl<'a> Parser<'a> {
    fn either(&mut self, depth: usize) -> Option<Value> {
        let mut value = self.both(depth)?;
        while self.take("||") {
            value = join(value, self.both(depth)?, true);
        }
        Some(value)
    }

    fn both(&mut self, depth: usize) -> Option<Value> {
        let mut value = self.comparison(depth)?;
        while self.take("&&") {
            value = join(value, self.comparison(depth)?, false);
        }
        Some(value)
    }

    fn comparison(&mut self, depth: usize) -> Option<Value> {
        type Holds = fn(Ordering) -> bool;
        const OPERATORS: [(&str, Holds); 6] = [
            ("==", Ordering::is_eq),
            ("!=", Ordering::is_ne),
            ("<=", Ordering::is_le),
            (">=", Ordering::is_ge),
            ("<", Ordering::is_lt),
            (">", Ordering::is_gt),
        ];
        let left = self.operand(depth)?;
        let Some((_, holds)) = OPERATORS.iter().find(|(operator, _)| self.take(operator)) else {
            return Some(left);
        };
        match (left, self.operand(depth)?) {
            (Value::Number(left), Value::Number(right)) => {
                Some(Value::of(Some(holds(left.cmp(&right)))))
            }
            _ => Some(Value::Unknown),
        }
    }

    fn operand(&mut self, depth: usize) -> Option<Value> {
        if depth > MAX_NESTING {
            return None;
        }
        match self.token()? {
            b"!" => Some(Value::of(self.operand(depth + 1)?.truth().map(|truth| !truth))),
            b"(" => {
                let value = self.either(depth + 1)?;
                self.take(")").then_some(value)
            }
            b"defined" => {
                let bracketed = self.take("(");
                let name = self.token().filter(|name| is_identifier(name))?;
                if bracketed && !self.take(")") {
                    return None;
                }
                Some(Value::of(self.knowledge.is_defined(name)))
            }
            name if is_identifier(name) => self.knowledge.value(name),
            other => number(other).map(Value::Number),
        }
    }

    fn token(&mut self) -> Option<&'a [u8]> {
        let token = next_token(self.rest, 0)?;
        let (text, rest) = self.rest.split_at(token.end);
        self.rest = rest;
        Some(&text[token.start..])
    }

    /// Steps over `symbol`, if it comes next.
    fn take(&mut self, symbol: &str) -> bool {
        let after = self.rest[skip_blanks(self.rest, 0)..].strip_prefix(symbol.as_bytes());
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }
}

/// `||` or `&&`: whichever is settled by one side that is `decisive`.
fn join(left: Value, right: Value, decisive: bool) -> Value {
    let sides = [left.truth(), right.truth()];
    if sides.contains(&Some(decisive)) {
        Value::of(Some(decisive))
    } else if sides.contains(&None) {
        Value::Unknown
    } else {
        Value::of(Some(!decisive))
    }
}

/// A plain decimal number. A leading zero would make it octal.
fn number(token: &[u8]) -> Option<u32> {
    match token {
        [b'0'] | [b'1'..=b'9', ..] => str::from_utf8(token).ok()?.parse().ok(),
        _ => None,
    }
}
