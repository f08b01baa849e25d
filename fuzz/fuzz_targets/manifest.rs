#![no_main]

#[allow(dead_code, reason = "each target uses a part")]
#[path = "../../tests/suite/parsers/targets.rs"]
mod targets;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    targets::manifest(input);
});
