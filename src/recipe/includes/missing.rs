//! Finds an include that a compiler comes to, and that leads to no file.
//!
//! A program that has one either fails to build, or builds from a file that its key lacks. So this
//! makes safe a driver that looks where clstash doesn't know to.

use std::collections::{HashMap, HashSet};

use super::compiler::Search;
use super::condition::Knowledge;
use super::lexer::{Lexed, Use};
use super::macros::macro_name;
use super::tokens::line_tokens;
use super::tree::{FORCED, Lookup, Owner, SOURCE, Tree};
use crate::base::key::Digest;

/// A program whose includes have been followed.
pub struct Followed<'a> {
    pub tree: &'a Tree,
    /// Each text that names other files.
    pub includers: HashMap<Owner, &'a Lexed>,
    /// The digest of each embedded header.
    pub embedded: Vec<Digest>,
    pub knowledge: Knowledge<'a>,
    pub search: Search,
}

impl Followed<'_> {
    /// The name of such an include, if there is one.
    pub fn missing_header(&self) -> Option<&[u8]> {
        if self.search.is_unknown {
            // It may have a file for any name that it seeks, in any branch.
            let mut directives = self.tree.owners().flat_map(|owner| self.directives(owner));
            return directives.find_map(|names| self.unless_found(names));
        }
        let mut pending = vec![Owner::Root(SOURCE), Owner::Root(FORCED)];
        let mut visited = HashSet::new();
        while let Some(owner) = pending.pop() {
            if !visited.insert(owner) {
                continue;
            }
            for names in self.sure_includes(owner) {
                if let Some(name) = self.unless_found(names) {
                    return Some(name);
                }
                pending.extend(self.only_header(names));
            }
        }
        None
    }

    /// The lookups of each directive of a text: one for each name that it may have.
    fn directives(&self, owner: Owner) -> impl Iterator<Item = &[Lookup]> {
        // An `-include` has its names from the several readings of the options.
        let is_forced = owner == Owner::Root(FORCED);
        self.tree.lookups_of(owner).chunk_by(move |a, b| is_forced || a.directive == b.directive)
    }

    /// The includes that a compiler comes to, once it reads `owner`.
    fn sure_includes(&self, owner: Owner) -> Vec<&[Lookup]> {
        let mut directives: Vec<_> = self.directives(owner).collect();
        if let Some(lexed) = self.includers.get(&owner) {
            let is_sure = self.sure_branches(lexed);
            directives.retain(|names| {
                let directive = &lexed.directives[names[0].directive];
                directive.usage != Use::Test && is_sure[directive.branch]
            });
        }
        directives
    }

    fn sure_branches(&self, lexed: &Lexed) -> Vec<bool> {
        let mut first_defined = HashMap::new();
        for definition in lexed.definitions.iter().filter(|it| !it.undefines) {
            first_defined.entry(definition.branch).or_insert(macro_name(&definition.text));
        }
        lexed.branches.surely_entered(|branch, condition| match first_defined.get(&branch) {
            Some(name) if self.is_include_guard(condition, name) => Some(true),
            _ => self.knowledge.truth(condition),
        })
    }

    /// Whether `condition` is that `name` is not defined, and only its own branch defines that.
    fn is_include_guard(&self, condition: &[u8], name: &[u8]) -> bool {
        let tokens = line_tokens(condition, 0).map(|token| &condition[token]);
        let words = tokens.filter(|token| !matches!(*token, b"(" | b")"));
        let meanings = self.knowledge.macros.meanings(name);
        words.eq([&b"!"[..], b"defined", name]) && meanings.is_some_and(|it| it.times_defined == 1)
    }

    fn unless_found<'l>(&self, names: &'l [Lookup]) -> Option<&'l [u8]> {
        let is_found = names.iter().any(|it| it.is_found() || self.search.carries(&it.name));
        (!is_found).then(|| &names[0].name[..])
    }

    /// The header that a directive leads to, if there is no other that it could mean.
    fn only_header(&self, names: &[Lookup]) -> Option<Owner> {
        let mut headers = HashSet::new();
        for lookup in names {
            headers.extend(lookup.nodes().map(Owner::Node));
            let embedded = self.embedded.iter().position(|it| Some(*it) == lookup.embedded);
            headers.extend(embedded.map(|index| Owner::Root(SOURCE + 1 + index)));
        }
        if headers.len() == 1 { headers.into_iter().next() } else { None }
    }
}
