//! Names a program that its caller didn't name.

use memchr::memmem;

use super::{Code, Recipe};

impl Recipe {
    /// Names an unnamed program after its first kernel.
    pub fn ensure_name(&mut self) {
        if self.name.is_empty() {
            self.name = match &self.code {
                Code::Source(_) => self.first_kernel().unwrap_or_default(),
                Code::Il { .. } => "SPIR-V module".to_owned(),
                Code::Link(objects) => objects
                    .iter()
                    .map(|it| it.name.clone())
                    .find(|it| !it.is_empty())
                    .unwrap_or_default(),
            };
        }
    }

    /// The name of the first kernel in its source, which outlasts most edits.
    pub fn first_kernel(&self) -> Option<String> {
        if let Code::Source(text) = &self.code { first_kernel(text) } else { None }
    }
}

/// Only a label, so it needn't understand macros or comments.
fn first_kernel(text: &[u8]) -> Option<String> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    memmem::find_iter(text, b"kernel").find_map(|at| {
        let rest = &text[at + "kernel".len()..text.len().min(at + 200)];
        let declaration = rest.split(|byte| b";{/".contains(byte)).next()?;
        let after_void = declaration.get(memmem::find(declaration, b"void")? + 4..)?;
        let name = after_void.trim_ascii_start().split(|byte| !is_word(byte)).next()?;
        let plausible = !is_word(rest.first()?) && !name.is_empty() && !name.starts_with(b"__");
        plausible.then(|| String::from_utf8_lossy(name).into_owned())
    })
}

#[cfg(test)]
mod tests {
    use super::first_kernel;

    #[test]
    fn the_first_kernel_is_found_past_attributes_and_mentions() {
        let source =
            b"/* a kernel */ void helper() {} __kernel __attribute__((x(1))) void\nmain_1(";
        assert_eq!(first_kernel(source).as_deref(), Some("main_1"));
        assert_eq!(first_kernel(b"kernel"), None);
    }
}
