//! Names a program that its caller didn't name.

use memchr::memmem;

use super::{Code, Recipe};
use crate::base::key::{Digest, FieldHasher};

impl Recipe {
    /// Names an unnamed program after its first kernel or, failing that, whatever else it has.
    pub fn ensure_name(&mut self) {
        if !self.name.is_empty() {
            return;
        }
        let found = match &self.code {
            Code::Source(text) => self.first_kernel().or_else(|| other_name(text)),
            Code::Il { .. } => Some("SPIR-V module".to_owned()),
            Code::Link(objects) => {
                let with_kernel = objects.iter().find(|object| object.first_kernel().is_some());
                with_kernel.or(objects.first()).map(|object| object.name.clone())
            }
        };
        self.name =
            found.filter(|name| !name.is_empty()).unwrap_or_else(|| by_digest(self.code_digest()));
    }

    /// The digest of its source, IL or linked objects.
    pub(super) fn code_digest(&self) -> Digest {
        let mut code = FieldHasher::new("code 1");
        self.hash_code(&mut code);
        code.finish()
    }

    /// The name of the first kernel in its source, which outlasts most edits.
    pub fn first_kernel(&self) -> Option<String> {
        if let Code::Source(text) = &self.code { first_kernel(text) } else { None }
    }
}

/// The name of last resort, from the digest of a program's code.
pub(super) fn by_digest(code: Digest) -> String {
    format!("program-{code:.8}")
}

/// Only a label, so it needn't understand macros or comments.
fn first_kernel(text: &[u8]) -> Option<String> {
    let mut mentions = memmem::find_iter(text, b"kernel").map(|at| &text[at + "kernel".len()..]);
    mentions.find_map(|rest| if is_word(rest.first()?) { None } else { declared(rest) })
}

/// For a source with no plain kernel: one behind a macro such as `KERNEL_FQ`, or else the last
/// header that it includes, since that tends to hold the kernels.
fn other_name(text: &[u8]) -> Option<String> {
    let line = |at: usize| text[at..text.len().min(at + 200)].split(|&byte| byte == b'\n').next();
    let behind_macro = |at: usize| declared(line(at)?);
    let header = |at: usize| {
        let name = line(at)?.split(|byte| b"\"<>".contains(byte)).nth(1)?;
        Some(String::from_utf8_lossy(name).into_owned())
    };
    let kernel = memmem::find_iter(text, b"KERNEL").find_map(behind_macro);
    kernel.or_else(|| memmem::rfind_iter(text, b"#include").find_map(header))
}

/// The name after `void` in the declaration that `text` starts within.
fn declared(text: &[u8]) -> Option<String> {
    let declaration = text[..text.len().min(194)].split(|byte| b";{/".contains(byte)).next()?;
    let after_void = declaration.get(memmem::find(declaration, b"void")? + 4..)?;
    let name = after_void.trim_ascii_start().split(|byte| !is_word(byte)).next()?;
    let plausible = !name.is_empty() && !name.starts_with(b"__");
    plausible.then(|| String::from_utf8_lossy(name).into_owned())
}

fn is_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recipe::{Options, Step};

    #[test]
    fn every_program_gets_a_name() {
        let named = |code| {
            let mut recipe = Recipe::new(code, Step::Build, Options::default());
            recipe.ensure_name();
            recipe
        };
        let source = |text: &str| named(Code::Source(text.into()));
        assert_eq!(source("#ifdef KERNEL_STATIC\nvoid f();\nKERNEL_FQ void m0 (").name, "m0");
        assert_eq!(source("#include <types.h>\n#include \"gemm.cl\"").name, "gemm.cl");
        assert!(source("int helper;").name.starts_with("program-"));
        assert_ne!(source("int helper;").name, source("int other;").name);
        let objects = vec![source("int helper;"), source("kernel void k(")];
        assert_eq!(named(Code::Link(objects)).name, "k");
    }

    #[test]
    fn the_first_kernel_is_found_past_attributes_and_mentions() {
        let source =
            b"/* a kernel */ void helper() {} __kernel __attribute__((x(1))) void\nmain_1(";
        assert_eq!(first_kernel(source).as_deref(), Some("main_1"));
        assert_eq!(first_kernel(b"kernel"), None);
    }
}
