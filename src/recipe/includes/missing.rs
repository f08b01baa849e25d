//! Finds an include that a compiler comes to, and that leads to no file.
//!
//! A program that has one either fails to build, or builds from a file that its key lacks. So this
//! makes safe a driver that looks where clstash doesn't know to.

use std::collections::{HashMap, HashSet};

use super::lexer::{Lexed, Use};
use super::lossy;
use super::macros::macro_name;
use super::scan::Scanner;
use super::tokens::line_tokens;
use super::tree::{FORCED, Lookup, Owner, SOURCE};
use crate::base::key::Digest;

impl Scanner<'_> {
    /// The name of such an include, if there is one. All includes must have been followed.
    pub fn missing_header(&mut self) -> Option<String> {
        // To be too sure of an include costs only a bypass.
        self.reach.knowledge.options_hold = true;
        self.reach.knowledge.unseen_headers = false;
        self.reach.knowledge.knows_language = true;

        let tree = &self.finder.tree;
        if tree.lookups().all(Lookup::is_found) {
            return None;
        }
        if self.unit.compiler.search.is_unknown {
            // It may have a file for any name that it seeks, in any branch.
            let mut directives = tree.owners().flat_map(|owner| self.directives(owner));
            return directives.find_map(|names| self.unless_found(names));
        }
        let embedded: Vec<_> = self.unit.embedded.iter().map(|it| Digest::of(&it.text)).collect();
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
                pending.extend(only_header(names, &embedded));
            }
        }
        None
    }

    /// The lookups of each directive of a text: one for each name that it may have.
    fn directives(&self, owner: Owner) -> impl Iterator<Item = &[Lookup]> {
        // An `-include` has its names from the several readings of the options.
        let is_forced = owner == Owner::Root(FORCED);
        self.finder
            .tree
            .lookups_of(owner)
            .chunk_by(move |a, b| is_forced || a.directive == b.directive)
    }

    /// The includes that a compiler comes to, once it reads `owner`.
    fn sure_includes(&self, owner: Owner) -> Vec<&[Lookup]> {
        let mut directives: Vec<_> = self.directives(owner).collect();
        if let Some(includer) = self.includers.get(&owner) {
            let lexed = &self.reach.texts[includer.text].lexed;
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
            _ => self.reach.knowledge.truth(condition),
        })
    }

    /// Whether `condition` is that `name` is not defined, and only its own branch defines that.
    fn is_include_guard(&self, condition: &[u8], name: &[u8]) -> bool {
        let tokens = line_tokens(condition, 0).map(|token| &condition[token]);
        let words = tokens.filter(|token| !matches!(*token, b"(" | b")"));
        let meanings = self.reach.knowledge.macros.meanings(name);
        words.eq([&b"!"[..], b"defined", name]) && meanings.is_some_and(|it| it.times_defined == 1)
    }

    fn unless_found(&self, names: &[Lookup]) -> Option<String> {
        let is_found = |it: &Lookup| it.is_found() || self.unit.compiler.search.carries(&it.name);
        (!names.iter().any(is_found)).then(|| lossy(&names[0].name))
    }
}

/// The header that a directive leads to, if there is no other that it could mean.
fn only_header(names: &[Lookup], embedded: &[Digest]) -> Option<Owner> {
    let mut headers = HashSet::new();
    for lookup in names {
        headers.extend(lookup.nodes().map(Owner::Node));
        let index = embedded.iter().position(|it| Some(*it) == lookup.embedded);
        headers.extend(index.map(|index| Owner::Root(SOURCE + 1 + index)));
    }
    if headers.len() == 1 { headers.into_iter().next() } else { None }
}
