//! What a compiler may come to in the texts that have been read so far.
//!
//! Branches only add meanings to macros, and so only make conditions less certain. Once no text has
//! more to add, the branches left out are those that no compiler can enter.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::branches::Traits;
use super::condition::Knowledge;
use super::flags::Flags;
use super::lexer::{self, Directive, Lexed};
use super::macros::macro_name;
use super::scan::Look;
use super::tokens::contains;
use super::{Unit, limits};
use crate::base::outcome::BypassReason;

/// A text, and which of its branches a compiler may enter.
pub struct EnteredText {
    pub lexed: Rc<Lexed>,
    entered: Vec<bool>,
}

impl EnteredText {
    /// Those in the branches entered, each with its number among all of the text's directives.
    pub fn directives(&self) -> impl Iterator<Item = (usize, &Directive)> {
        let all = self.lexed.directives.iter().enumerate();
        all.filter(|(_, directive)| self.entered[directive.branch])
    }
}

#[derive(Default)]
pub struct Reach {
    pub texts: Vec<EnteredText>,
    /// What the branches entered say of macros.
    pub knowledge: Knowledge,
    /// What the branches entered do.
    pub traits: Traits,
    enters_every_branch: bool,
    directive_count: usize,
    condition_work: usize,
}

impl Reach {
    pub fn new(unit: Unit<'_>, look: Look) -> Self {
        let drivers_options = unit.compiler.options.as_bytes();
        let knowledge = Knowledge {
            options_hold: drivers_options.is_empty(),
            is_unknown_driver: unit.compiler.search.is_unknown && look == Look::Close,
            knows_language: look == Look::Closest,
            may_be_cpp: contains(unit.options.as_bytes(), b"++")
                || contains(drivers_options, b"++"),
            ..Knowledge::default()
        };
        Self { knowledge, enters_every_branch: look == Look::Quick, ..Self::default() }
    }

    /// Takes in the `-D` and `-U` of every reading of one string of options.
    pub fn define(&mut self, readings: &[Flags]) -> Result<(), BypassReason> {
        let mut distinct: Vec<_> = readings.iter().map(|flags| &flags.macros).collect();
        distinct.dedup();
        let mut readings_defining: HashMap<&[u8], usize> = HashMap::new();
        for lines in &distinct {
            let mut defined = HashSet::new();
            for line in lines.iter() {
                self.add(Rc::new(lexer::lex(line)?))?;
                defined.extend(line.strip_prefix(b"#define").map(macro_name));
            }
            for name in defined {
                *readings_defining.entry(name).or_default() += 1;
            }
        }
        readings_defining.retain(|_, count| *count == distinct.len());
        readings_defining.keys().for_each(|name| self.knowledge.macros.define_from_start(name));
        Ok(())
    }

    /// Takes in a text, and gives its place in [`Self::texts`].
    pub fn add(&mut self, lexed: Rc<Lexed>) -> Result<usize, BypassReason> {
        let count = lexed.directives.len() + lexed.definitions.len();
        limits::DIRECTIVES.spend(&mut self.directive_count, count)?;
        let index = self.texts.len();
        let entered = vec![false; lexed.branches.all.len()];
        self.texts.push(EnteredText { lexed, entered });
        self.enter(index)?;
        Ok(index)
    }

    /// Judges the conditionals again by all that has been seen. Says whether that opened any.
    pub fn widen(&mut self) -> Result<bool, BypassReason> {
        let mut any_new = false;
        for index in 0..self.texts.len() {
            any_new |= self.enter(index)?;
        }
        Ok(any_new)
    }

    /// Takes in each branch of a text that has come within reach. Says whether any has.
    fn enter(&mut self, index: usize) -> Result<bool, BypassReason> {
        let EnteredText { lexed, entered } = &mut self.texts[index];
        let reached = if self.enters_every_branch {
            vec![true; entered.len()]
        } else {
            let work = lexed.branches.size() + lexed.definitions.len();
            limits::CONDITION_WORK.spend(&mut self.condition_work, work)?;
            lexed.branches.maybe_entered(|condition| self.knowledge.truth(condition))
        };
        for definition in &lexed.definitions {
            if reached[definition.branch] && !entered[definition.branch] {
                self.knowledge.macros.add(definition);
            }
        }
        let mut any_new = false;
        for (index, branch) in lexed.branches.all.iter().enumerate() {
            if !reached[index] || entered[index] {
                continue;
            }
            if let Some(reason) = &branch.bypass {
                return Err(BypassReason::clone(reason));
            }
            self.traits.add(branch.traits);
            entered[index] = true;
            any_new = true;
        }
        Ok(any_new)
    }
}
