//! Hashes a [`Tree`] by what its includes lead to, and not by where the files are.
//!
//! The format is frozen: a change orphans every stored entry. Each `tag(value)` is a field of a
//! [`FieldHasher`] for the domain `headers 1`, and numbers are 64-bit little-endian.
//!
//! ```text
//! tree    = [working(path)] path(text)* [chain(directory*)*] root* header*
//! root    = root() lookup*
//! header  = header(sha256) [file(number)] lookup*
//! lookup  = directive(number) name(text) outcome
//! outcome = only(header) | [direct(header)] [working(header)] chain(header*)*
//!         | [direct(header)] found(directory header)*
//! ```
//!
//! Headers and files are numbered as they are first mentioned. Directories appear only where a
//! header's exact place in the search matters, and paths only where they can reach the binary.

use std::collections::HashMap;
use std::hash::Hash;

use indexmap::IndexSet;

use super::tree::{CALLER_CHAINS, FORCED, Lookup, Tree};
use crate::base::key::{Digest, FieldHasher};

/// Copies that are still being told apart after this many rounds all count as different.
const ROUNDS: usize = 8;

pub fn fingerprint(tree: &Tree) -> Digest {
    let mut hasher = FieldHasher::new("headers 1");
    if tree.is_tied_to_working_directory() {
        hasher.field("working", tree.working.map_or(&[][..], |index| &tree.directories[index]));
    }
    tree.paths.iter().flatten().for_each(|path| hasher.field("path", path));
    if is_positional(tree) {
        for chain in &tree.chains {
            hasher.field("chain", bytes(chain.iter().map(|&index| directory_number(tree, index))));
        }
    }
    let classes = classes(tree);
    let mut writer = TreeHasher { tree, classes: &classes, hasher, headers: IndexSet::new() };
    for (index, lookups) in tree.roots.iter().enumerate() {
        writer.hasher.field("root", []);
        lookups.iter().for_each(|lookup| writer.lookup(lookup, index == FORCED));
    }
    let members: HashMap<_, _> = classes.iter().copied().zip(&tree.nodes).collect();
    let mut files = IndexSet::new();
    let mut written = 0;
    while let Some(class) = writer.headers.get_index(written) {
        let node = members[class];
        writer.hasher.field("header", tree.files[node.file].digest.0);
        if copies_differ(tree) {
            writer.hasher.field("file", bytes([number(&mut files, node.file)]));
        }
        node.lookups.iter().for_each(|lookup| writer.lookup(lookup, false));
        written += 1;
    }
    writer.hasher.finish()
}

struct TreeHasher<'a> {
    tree: &'a Tree,
    classes: &'a [usize],
    hasher: FieldHasher,
    headers: IndexSet<usize>,
}

impl TreeHasher<'_> {
    fn lookup(&mut self, lookup: &Lookup, forced: bool) {
        let is_location = (forced || lookup.is_absolute()) && self.tree.paths.is_none();
        self.hasher.field("directive", bytes([lookup.directive]));
        self.hasher.field("name", if is_location { &[][..] } else { &lookup.name });
        for Field { tag, directory, classes } in outcome(self.tree, self.classes, lookup) {
            let headers = classes.into_iter().map(|class| number(&mut self.headers, class));
            self.hasher.field(tag, bytes(directory.into_iter().chain(headers)));
        }
    }
}

/// One field of an outcome.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Field {
    tag: &'static str,
    directory: Option<usize>,
    classes: Vec<usize>,
}

/// As much about a lookup as any order of search can reveal.
///
/// Every driver tries the includer's directory first and keeps the order of the caller's `-I`. The
/// working directory, embedded headers and the driver's own `-I` may come anywhere, or not at all.
fn outcome(tree: &Tree, classes: &[usize], lookup: &Lookup) -> Vec<Field> {
    let field = |tag, classes| Field { tag, directory: None, classes };
    let direct = lookup.direct.map(|node| classes[node]);
    let mut fields = Vec::from_iter(direct.map(|class| field("direct", vec![class])));
    if is_positional(tree) {
        fields.extend(lookup.searched.iter().map(|&(directory, node)| Field {
            directory: Some(directory_number(tree, directory)),
            ..field("found", vec![classes[node]])
        }));
        return fields;
    }

    let class_in = |&directory: &usize| lookup.node_in(directory).map(|node| classes[node]);
    let distinct = |chain: &Vec<usize>| {
        let mut found: Vec<_> = chain.iter().filter_map(class_in).collect();
        found.dedup();
        found
    };
    let chains: Vec<_> = tree.chains.iter().map(distinct).collect();
    // Whether the search gives `class` even if the working directory is left out.
    let is_certain = |class: usize| {
        let leads = |(index, chain): (usize, &Vec<usize>)| {
            chain.first().map_or(index >= CALLER_CHAINS, |&first| first == class)
        };
        direct == Some(class) || (lookup.embedded.is_none() && chains.iter().enumerate().all(leads))
    };
    if let Some(class) = lookup.nodes().next().map(|node| classes[node])
        && lookup.nodes().all(|node| classes[node] == class)
        && is_certain(class)
    {
        return vec![field("only", vec![class])];
    }
    let working = tree.working.as_ref().and_then(class_in).filter(|&class| !is_certain(class));
    fields.extend(working.map(|class| field("working", vec![class])));
    fields.extend(chains.into_iter().map(|chain| field("chain", chain)));
    fields
}

/// Gives one number to nodes that can stand in for each other: those with the same text whose
/// includes lead, in turn, to nodes that can.
fn classes(tree: &Tree) -> Vec<usize> {
    let apart = || (0..tree.nodes.len()).collect();
    if copies_differ(tree) {
        return apart();
    }
    let mut texts = IndexSet::new();
    let mut classes: Vec<_> =
        tree.nodes.iter().map(|node| number(&mut texts, tree.files[node.file].digest)).collect();
    if texts.len() == classes.len() {
        return classes;
    }
    for _ in 0..ROUNDS {
        let mut kinds = IndexSet::new();
        let refined = tree.nodes.iter().zip(&classes).map(|(node, &class)| {
            let outcomes = node
                .lookups
                .iter()
                .map(|lookup| (lookup.directive, &lookup.name, outcome(tree, &classes, lookup)));
            number(&mut kinds, (class, outcomes.collect::<Vec<_>>()))
        });
        let refined: Vec<_> = refined.collect();
        if refined == classes {
            return classes;
        }
        classes = refined;
    }
    apart()
}

fn is_positional(tree: &Tree) -> bool {
    tree.resumes || tree.paths.is_some()
}

/// Besides `#pragma once`: for a file linked into two directories, Clang remembers just one.
fn copies_differ(tree: &Tree) -> bool {
    tree.once || is_positional(tree) || tree.nodes.len() != tree.files.len()
}

/// The working directory is 0 whether or not there is one, and the rest follow in search order.
fn directory_number(tree: &Tree, index: usize) -> usize {
    index + usize::from(tree.working.is_none())
}

fn bytes(numbers: impl IntoIterator<Item = usize>) -> Vec<u8> {
    numbers.into_iter().flat_map(|number| (number as u64).to_le_bytes()).collect()
}

/// The number of `value` among those `seen`, which are numbered in the order that they come.
fn number<T: Eq + Hash>(seen: &mut IndexSet<T>, value: T) -> usize {
    seen.insert_full(value).0
}
