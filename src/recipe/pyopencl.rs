//! PyOpenCL ends each source with a constant of a new name, so that no driver's cache will hit.

const BEFORE: &[u8] = b"\n\n__constant int pyopencl_defeat_cache_";
const DIGITS: usize = 32;
const AFTER: &[u8] = b" = 0;";

/// `source` as it was before that. Nothing can use the constant, since nothing follows it.
pub fn without_unique_constant(source: &[u8]) -> &[u8] {
    let original = || {
        let (start, name) = source.strip_suffix(AFTER)?.split_last_chunk::<DIGITS>()?;
        start.strip_suffix(BEFORE).filter(|_| name.iter().all(u8::is_ascii_hexdigit))
    };
    original().unwrap_or(source)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_that_very_constant_at_the_very_end_is_left_out() {
        let constant = format!("\n\n__constant int pyopencl_defeat_cache_{} = 0;", "0a".repeat(16));
        assert_eq!(without_unique_constant(format!("code{constant}").as_bytes()), b"code");
        let others = [
            format!("{constant} code"),
            constant.replace("= 0", "= 1"),
            constant.replace("0a", ";x"),
        ];
        for other in others {
            assert_eq!(without_unique_constant(other.as_bytes()), other.as_bytes());
        }
    }
}
