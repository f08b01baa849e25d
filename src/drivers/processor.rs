//! The instructions that this machine's processor has.
//!
//! A name doesn't tell: "AMD EPYC" is five generations, and a hypervisor can turn extensions off.

/// The names of those extensions that `detect` finds.
#[allow(unused_macros, reason = "other architectures have no list")]
macro_rules! present {
    ($detect:ident: $($name:tt)*) => {
        [$(($name, std::arch::$detect!($name))),*].into_iter().filter(|it| it.1).map(|it| it.0)
    };
}

/// The extensions that a compiler may use. Adding one changes the key of every CPU that has it.
#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
fn extensions() -> impl Iterator<Item = &'static str> {
    present!(is_x86_feature_detected:
        "sse2" "sse3" "ssse3" "sse4.1" "sse4.2" "sse4a" "popcnt" "lzcnt" "bmi1" "bmi2" "tbm" "movbe"
        "adx" "cmpxchg16b" "aes" "pclmulqdq" "sha" "f16c" "fma" "avx" "avx2" "gfni" "vaes"
        "vpclmulqdq" "avxvnni" "avxvnniint8" "avxvnniint16" "avxifma" "avxneconvert" "avx512f"
        "avx512cd" "avx512bw" "avx512dq" "avx512vl" "avx512ifma" "avx512vbmi" "avx512vbmi2"
        "avx512vnni" "avx512bitalg" "avx512vpopcntdq" "avx512bf16" "avx512fp16" "avx512vp2intersect"
    )
}

#[cfg(target_arch = "aarch64")]
fn extensions() -> impl Iterator<Item = &'static str> {
    present!(is_aarch64_feature_detected:
        "neon" "fp16" "fhm" "bf16" "dotprod" "i8mm" "rdm" "fcma" "jsconv" "frintts" "lse" "lse2"
        "rcpc" "rcpc2" "crc" "aes" "sha2" "sha3" "sm4" "sve" "sve2" "sve2-bitperm" "f32mm" "f64mm"
    )
}

#[cfg(not(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64")))]
fn extensions() -> impl Iterator<Item = &'static str> {
    std::iter::empty()
}

/// Whether [`instruction_set`] tells all. On Arm the width of SVE's vectors is not among it.
pub const IS_EXACT: bool = cfg!(target_arch = "x86_64");

/// The architecture, and its extensions.
pub fn instruction_set() -> String {
    let words: Vec<_> = [std::env::consts::ARCH].into_iter().chain(extensions()).collect();
    words.join(" ")
}
