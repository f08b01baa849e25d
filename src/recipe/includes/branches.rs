//! The branches of one text's conditionals, and which of them a compiler may enter.

use super::tokens::line_tokens;
use crate::base::outcome::BypassReason;

/// What texts do that bears on the whole program.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traits {
    /// A file's path can reach the binary.
    pub paths: bool,
    /// One file included twice differs from two copies of it, as with `#pragma once`.
    pub once: bool,
    /// A search resumes where another ended, as with `#include_next`.
    pub resumes: bool,
    /// Some macro pastes tokens.
    pub pastes: bool,
    /// Some identifier is the beginning of a built-in word.
    pub beginnings: bool,
    /// A list of dependencies may leave a file out: one that is tested for, or a system header.
    pub unlisted: bool,
}

impl Traits {
    pub fn add(&mut self, other: Self) {
        self.paths |= other.paths;
        self.once |= other.once;
        self.resumes |= other.resumes;
        self.pastes |= other.pastes;
        self.beginnings |= other.beginnings;
        self.unlisted |= other.unlisted;
    }
}

/// The lines from one `#if`, `#elif` or `#else` to the next, less the branches nested in them.
#[derive(Default)]
pub struct Branch {
    pub traits: Traits,
    /// Why a program that enters this branch can't be cached.
    pub bypass: Option<Box<BypassReason>>,
    /// The branch that holds this one. A text's outermost lines have none, and no condition.
    parent: Option<usize>,
    /// The branch before it in the same conditional.
    previous: Option<usize>,
    condition: Vec<u8>,
}

/// Every branch comes after its parent and its predecessor.
#[derive(Default)]
pub struct Branches {
    pub all: Vec<Branch>,
    /// The branch that the lexer is in.
    current: usize,
    /// The branch that the `#elif` or `#else` being lexed has ended.
    ended: Option<usize>,
    /// A compiler may see other conditionals than these, so none of them rules anything out.
    doubtful: bool,
}

impl Branches {
    pub fn start_text(&mut self) {
        self.current = self.all.len();
        self.all.push(Branch::default());
    }

    pub fn end_text(&mut self) {
        self.doubtful |= self.all[self.current].parent.is_some();
    }

    pub fn doubt(&mut self) {
        self.doubtful = true;
    }

    pub fn current_index(&self) -> usize {
        self.current
    }

    pub fn current(&mut self) -> &mut Branch {
        &mut self.all[self.current]
    }

    /// Takes note of a conditional directive's name. The rest of its line belongs to the branch
    /// around the conditional.
    pub fn start_directive(&mut self, name: &[u8]) {
        self.ended = None;
        if name.starts_with(b"if") {
            return;
        }
        match self.all[self.current].parent {
            Some(parent) => self.ended = Some(std::mem::replace(&mut self.current, parent)),
            None => self.doubtful = true,
        }
    }

    /// Opens the branch, if any, that a conditional directive leads into.
    pub fn end_directive(&mut self, name: &[u8], operand: &[u8]) {
        // Compilers ignore whatever follows the name, where a condition would not.
        let is_one_name = || line_tokens(operand, 0).count() == 1;
        let condition = match name {
            b"if" | b"elif" => operand.to_vec(),
            b"ifdef" if is_one_name() => [b"defined ", operand].concat(),
            b"ifndef" if is_one_name() => [b"!defined ", operand].concat(),
            b"else" => b"1".to_vec(),
            b"endif" => return,
            // An empty condition is never certain. Nor is `#elifdef`, which older compilers skip.
            _ => Vec::new(),
        };
        let parent = Some(self.current);
        self.current = self.all.len();
        self.all.push(Branch { parent, previous: self.ended, condition, ..Branch::default() });
    }

    /// The work of judging every condition once.
    pub fn size(&self) -> usize {
        self.all.iter().map(|branch| branch.condition.len() + 1).sum()
    }

    /// Which branches a compiler may enter, given what is certain of each one's condition.
    pub fn maybe_entered(&self, truth: impl Fn(&[u8]) -> Option<bool>) -> Vec<bool> {
        if self.doubtful {
            return vec![true; self.all.len()];
        }
        self.entered(true, |_, condition| truth(condition))
    }

    /// Which branches every compiler enters, given what is certain of each one's condition.
    pub fn surely_entered(&self, truth: impl Fn(usize, &[u8]) -> Option<bool>) -> Vec<bool> {
        self.entered(false, truth)
    }

    fn entered(&self, if_unsure: bool, truth: impl Fn(usize, &[u8]) -> Option<bool>) -> Vec<bool> {
        let mut entered = vec![false; self.all.len()];
        // A branch is passed over if its condition is false, and those before it too.
        let mut passed_over = entered.clone();
        for (index, branch) in self.all.iter().enumerate() {
            let Some(parent) = branch.parent else {
                // Only the first reading of a text is one that every compiler has.
                entered[index] = index == 0 || if_unsure;
                continue;
            };
            if branch.previous.map_or(entered[parent], |previous| passed_over[previous]) {
                let truth = truth(index, &branch.condition);
                entered[index] = truth.unwrap_or(if_unsure);
                passed_over[index] = truth.map_or(if_unsure, |holds| !holds);
            }
        }
        entered
    }
}

pub fn is_conditional(directive: &[u8]) -> bool {
    matches!(
        directive,
        b"if" | b"ifdef" | b"ifndef" | b"elif" | b"elifdef" | b"elifndef" | b"else" | b"endif"
    )
}
