//! Every meaning that each macro might have.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use super::lexer::Definition;
use super::tokens::next_token;
use super::words;

/// The definitions seen so far, in no order: any of them may be the live one.
#[derive(Default)]
pub struct Macros {
    table: HashMap<Vec<u8>, Meanings>,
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
    pub fn count(&self) -> usize {
        self.definitions.len() + usize::from(!self.is_always_defined())
    }

    pub fn is_always_defined(&self) -> bool {
        self.from_start && !self.undefined
    }
}

impl Macros {
    pub fn add(&mut self, definition: &Definition) {
        let name = macro_name(&definition.text);
        self.has_obscure_names |= !name.is_ascii();
        let meanings = self.table.entry(name.to_vec()).or_default();
        if definition.undefines {
            meanings.undefined = true;
        } else {
            meanings.definitions.insert(definition.text.clone());
            meanings.times_defined += 1;
        }
    }

    /// Notes that the macro `name` is defined before the source starts.
    pub fn define_from_start(&mut self, name: &[u8]) {
        self.table.entry(name.to_vec()).or_default().from_start = true;
    }

    pub fn meanings(&self, name: &[u8]) -> Option<&Meanings> {
        self.table.get(name)
    }

    /// Whether `name` may have a meaning that only the driver knows.
    pub fn may_be_the_drivers(&self, name: &[u8]) -> bool {
        // Programs often call their own helpers `_STR(x)` and the like, whereas a plain `#define`
        // of a reserved name tends to be a fallback for the driver's.
        let is_own = |meanings: &Meanings| {
            let takes_arguments = |text: &Rc<[u8]>| text.get(name.len()) == Some(&b'(');
            let all = &meanings.definitions;
            meanings.from_start || (!all.is_empty() && all.iter().all(takes_arguments))
        };
        words::may_be_predefined(name) && !self.meanings(name).is_some_and(is_own)
    }
}

/// The name that a [`Definition`]'s text starts with.
pub fn macro_name(definition: &[u8]) -> &[u8] {
    next_token(definition, 0).map_or(&[], |name| &definition[name])
}
