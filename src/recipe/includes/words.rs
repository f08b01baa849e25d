//! Built-in words that bring something other than the text into a program.

use std::sync::LazyLock;

/// What a word brings in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// The clock.
    Time,
    /// The path of a file.
    Path,
    /// Whether a file exists.
    Test,
    /// Any pragma, and so perhaps `once`.
    Pragma,
}

pub const BUILT_IN: [(&str, Effect); 13] = [
    ("__DATE__", Effect::Time),
    ("__TIME__", Effect::Time),
    ("__TIMESTAMP__", Effect::Time),
    ("__FILE__", Effect::Path),
    ("__BASE_FILE__", Effect::Path),
    ("__FILE_NAME__", Effect::Path),
    ("__builtin_FILE", Effect::Path),
    ("__builtin_FILE_NAME", Effect::Path),
    ("__builtin_source_location", Effect::Path),
    ("__has_include", Effect::Test),
    ("__has_include_next", Effect::Test),
    ("__has_embed", Effect::Test),
    ("_Pragma", Effect::Pragma),
];

pub fn effect(word: &[u8]) -> Option<Effect> {
    BUILT_IN.iter().find(|(known, _)| known.as_bytes() == word).map(|&(_, effect)| effect)
}

/// Whether pasting more to `word` could make one of the words.
pub fn is_beginning(word: &[u8]) -> bool {
    BUILT_IN.iter().any(|(known, _)| known.len() > word.len() && known.as_bytes().starts_with(word))
}

/// The assembler's directive to read a file, if `text`, which follows a dot, goes on as one.
pub fn assembler_include(text: &[u8]) -> Option<&'static str> {
    // Literals that stand side by side are joined.
    let is_joint = |byte: &&u8| byte.is_ascii_whitespace() || **byte == b'"';
    let letters = || text.iter().filter(|byte| !is_joint(byte)).map(u8::to_ascii_lowercase);
    let starts_with = |word: &str| letters().take(word.len()).eq(word.bytes());
    // A structure may have a member called `include`, but no quote follows that.
    let is_quoted =
        || text.get("include".len()..).is_some_and(|it| it.trim_ascii_start().starts_with(b"\""));
    if starts_with("incbin") {
        Some("incbin")
    } else if starts_with("include\\") || (starts_with("include") && is_quoted()) {
        Some("include")
    } else {
        None
    }
}

/// Whether only compilers of other languages define `name`. Shared headers test for these.
pub fn marks_another_language(name: &[u8]) -> bool {
    static NAMES: Words = LazyLock::new(|| {
        words(
            "__CUDACC__ __CUDACC_RTC__ __HIPCC__ __HIPCC_RTC__ __METAL__ __METAL_VERSION__ \
            __METAL_MACOS__ __METAL_IOS__",
        )
    });
    NAMES.contains(&name)
}

/// Whether a driver may define `name` without being asked.
pub fn may_be_predefined(name: &[u8]) -> bool {
    static STARTS: Words = LazyLock::new(|| {
        words(
            "__ _cl_ cl_ cles_ CL_ CLK_ CLANG_ LLVM_ POCL_ FLT_ DBL_ HALF_ FP_ M_ CHAR_ SCHAR_ \
            UCHAR_ SHRT_ USHRT_ INT_ UINT_ LONG_ ULONG_ HUGE_VAL ATOMIC_",
        )
    });
    static NAMES: Words =
        LazyLock::new(|| words("NULL NAN INFINITY MAXFLOAT MAX_WORK_DIM NDEBUG true false inline"));
    matches!(name, [b'_', b'A'..=b'Z', ..])
        || starts_with_any(name, &STARTS)
        || NAMES.contains(&name)
}

/// As [`may_be_predefined`], but wide enough to rule a branch out on. Drivers rename built-in
/// functions by macros, mark their presence, and leak the helpers of their own headers.
pub fn a_driver_could_define(name: &[u8]) -> bool {
    static STARTS: Words = LazyLock::new(|| {
        words(
            "ALIGN4 ALIGN8 ALTERA AMD APPLE ARM_ CUDA IMG_ INTEL INTTYPE MALI MAX_EXTENDED_ \
            MAX_KERNEL_ MESA NV OCL OPENCL QCOM SPIR VULKAN WIN32 WIN64 XILINX",
        )
    });
    !name.first().is_some_and(u8::is_ascii_uppercase)
        || may_be_predefined(name)
        || starts_with_any(name, &STARTS)
}

/// A list that is split only once, since every name in every condition is compared with it.
type Words = LazyLock<Vec<&'static [u8]>>;

fn words(list: &str) -> Vec<&[u8]> {
    list.split(' ').map(str::as_bytes).collect()
}

fn starts_with_any(name: &[u8], starts: &[&[u8]]) -> bool {
    starts.iter().any(|start| name.first() == start.first() && name.starts_with(start))
}
