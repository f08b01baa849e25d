//! Every meaning that each macro might have, and so every name that an include might have.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use super::expand::{Expander, Macro};
use super::lexer::Definition;
use super::tokens::next_token;
use super::{limits, lossy, words};
use crate::base::outcome::BypassReason;

/// Header names, each with its quotes or angle brackets.
pub type Names = Rc<BTreeSet<Vec<u8>>>;

/// The definitions seen so far, in no order: any of them may be the live one.
#[derive(Default)]
pub struct Macros {
    /// Most programs name no header by a macro, so definitions wait here until one does.
    pending: Vec<Definition>,
    table: HashMap<Vec<u8>, Meanings>,
    expanded: HashMap<Vec<u8>, Expanded>,
    work: usize,
    /// Some name is outside ASCII, where a compiler may see white space and so another name.
    pub has_obscure_names: bool,
}

#[derive(Default)]
pub struct Meanings {
    /// What follows each `#define`.
    pub definitions: BTreeSet<Rc<[u8]>>,
    /// How many `#define` there are, counting those that are alike.
    pub times_defined: usize,
    /// The options define it, so it is defined from the first line.
    from_start: bool,
    undefined: bool,
}

impl Meanings {
    /// How many meanings there are. Having none, where that can be, comes last.
    fn count(&self) -> usize {
        self.definitions.len() + usize::from(!self.is_always_defined())
    }

    pub fn is_always_defined(&self) -> bool {
        self.from_start && !self.undefined
    }
}

/// An operand's names, good until one of the identifiers consulted gains a meaning.
struct Expanded {
    names: Names,
    consulted: HashMap<Vec<u8>, usize>,
}

/// The meaning that one expansion gives to one identifier.
struct Choice {
    name: Vec<u8>,
    index: usize,
    count: usize,
}

impl Macros {
    pub fn add(&mut self, definitions: impl Iterator<Item = Definition>) {
        self.pending.extend(definitions);
    }

    /// What is known of `name`, as of the last [`file_pending`](Self::file_pending).
    pub fn meanings(&self, name: &[u8]) -> Option<&Meanings> {
        self.table.get(name)
    }

    /// Notes that the macro `name` is defined before the source starts.
    pub fn define_from_start(&mut self, name: &[u8]) {
        self.table.entry(name.to_vec()).or_default().from_start = true;
    }

    /// Every header name that `operand` can expand to. More definitions only ever add names.
    pub fn names(&mut self, operand: &[u8]) -> Result<Names, BypassReason> {
        self.file_pending();
        if let Some(Expanded { names, consulted }) = self.expanded.get(operand) {
            limits::EXPANSION_WORK.spend(&mut self.work, consulted.len())?;
            let count = |name| self.table.get(name).map_or(1, Meanings::count);
            if consulted.iter().all(|(name, &before)| count(name) == before) {
                return Ok(names.clone());
            }
        }
        let expanded = self.expand(operand)?;
        let names = expanded.names.clone();
        self.expanded.insert(operand.to_vec(), expanded);
        Ok(names)
    }

    /// Fails if `operand` may have names that [`names`](Self::names) did not give. This can be
    /// told only once all definitions are in.
    pub fn check(&self, operand: &[u8]) -> Result<(), BypassReason> {
        let Some(Expanded { names, consulted }) = self.expanded.get(operand) else { return Ok(()) };
        let is_drivers = |name: &&Vec<u8>| {
            // Programs often call their own helpers `_STR(x)` and the like, whereas a plain
            // `#define` of a reserved name tends to be a fallback for the driver's.
            let is_own = |meanings: &Meanings| {
                let takes_arguments = |text: &[u8]| text.get(name.len()) == Some(&b'(');
                let all = &meanings.definitions;
                meanings.from_start || (!all.is_empty() && all.iter().all(|d| takes_arguments(d)))
            };
            words::may_be_predefined(name) && !self.table.get(*name).is_some_and(is_own)
        };
        let why = match consulted.keys().filter(is_drivers).min() {
            Some(name) => format!("depends on {}, which the driver may define", lossy(name)),
            None if names.is_empty() => "does not expand to a header's name".into(),
            None => return Ok(()),
        };
        Err(BypassReason::UncertainInclude(format!("{} {why}", lossy(operand))))
    }

    /// Files the definitions that have been added under their names.
    pub fn file_pending(&mut self) {
        for Definition { text, undefines, .. } in self.pending.drain(..) {
            let name = macro_name(&text);
            self.has_obscure_names |= !name.is_ascii();
            let meanings = self.table.entry(name.to_vec()).or_default();
            if undefines {
                meanings.undefined = true;
            } else {
                meanings.definitions.insert(text);
                meanings.times_defined += 1;
            }
        }
    }

    /// Expands once for each combination of meanings, counting through them like an odometer.
    fn expand(&mut self, operand: &[u8]) -> Result<Expanded, BypassReason> {
        let (mut names, mut consulted) = (BTreeSet::new(), HashMap::new());
        let mut choices: Vec<Choice> = Vec::new();
        let table = &self.table;
        for round in 1.. {
            limits::EXPANSIONS.check(round)?;
            let mut meaning = |name: &[u8], work: &mut usize| {
                let meanings = table.get(name);
                let count = meanings.map_or(1, Meanings::count);
                if !consulted.contains_key(name) {
                    consulted.insert(name.to_vec(), count);
                }
                let chosen = choices.iter().find(|choice| choice.name == name).map(|c| c.index);
                if chosen.is_none() && count > 1 {
                    choices.push(Choice { name: name.to_vec(), index: 0, count });
                    limits::EXPANSIONS.check(count.max(choices.len()))?;
                }
                match meanings.and_then(|all| all.definitions.iter().nth(chosen.unwrap_or(0))) {
                    Some(text) => Macro::parse(text, work).map(Some),
                    None => Ok(None),
                }
            };
            names.extend(Expander::new(&mut meaning, &mut self.work).header_name(operand)?);
            while choices.pop_if(|last| last.index + 1 == last.count).is_some() {}
            let Some(last) = choices.last_mut() else { break };
            last.index += 1;
        }
        Ok(Expanded { names: Rc::new(names), consulted })
    }
}

/// The name that a [`Definition`]'s text starts with.
pub fn macro_name(definition: &[u8]) -> &[u8] {
    next_token(definition, 0).map_or(&[], |name| &definition[name])
}
