//! Sizes and lengths of time, as people write them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;

/// A number of bytes. Parses from text such as `2GiB`, `500 MB` or `1.5G`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // `ByteSize` takes a fraction only with a unit.
        let size = text.trim().parse().or_else(|_| format!("{}B", text.trim()).parse());
        size.map(|ByteSize(bytes)| Self(bytes))
            .map_err(|_| format!("{text:?} is not a size; write it like 2GiB or 500 MB"))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&ByteSize(self.0).to_string().replace(".0 ", " "))
    }
}

/// Parses text such as `500ms`, `30s`, `10m`, `12h`, `30d` or `2w`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let invalid = || format!("{text:?} is not a length of time; write it like 30s, 10m or 7d");
    let number = text.trim().trim_end_matches(char::is_alphabetic);
    let seconds_in_unit = match text.trim()[number.len()..].to_ascii_lowercase().as_str() {
        "ms" => 1e-3,
        "" | "s" => 1.0,
        "m" | "min" => 60.0,
        "h" => 3_600.0,
        "d" => 86_400.0,
        "w" => 604_800.0,
        _ => return Err(invalid()),
    };
    let number: f64 = number.trim_end().parse().map_err(|_| invalid())?;
    if !number.is_finite() {
        return Err(invalid());
    }
    // The cap, a century, keeps sums with the clock from overflowing.
    Duration::try_from_secs_f64((number * seconds_in_unit).min(3.2e9)).map_err(|_| invalid())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_decimal_and_binary_units() {
        assert_eq!("2GiB".parse(), Ok(Size(2 << 30)));
        assert_eq!(" 500 MB".parse(), Ok(Size(500_000_000)));
        assert_eq!("1.5k".parse(), Ok(Size(1500)));
        assert_eq!("12".parse(), Ok(Size(12)));
        assert_eq!("4096.0".parse(), Ok(Size(4096)));
        assert_eq!(".5 ki ".parse(), Ok(Size(512)));
        for bad in ["", "GiB", "-1", "1 XB", "1.2.3", "2 GiB each"] {
            assert!(bad.parse::<Size>().is_err(), "{bad}");
        }
    }

    #[test]
    fn sizes_print_in_the_largest_unit_that_fits() {
        let printed = [0, 1000, 1536, 2 << 30].map(|bytes| Size(bytes).to_string());
        assert_eq!(printed, ["0 B", "1000 B", "1.5 KiB", "2 GiB"]);
    }

    #[test]
    fn durations_take_units() {
        assert_eq!(parse_duration("250ms"), Ok(Duration::from_millis(250)));
        assert_eq!(parse_duration("2 d"), Ok(Duration::from_secs(172_800)));
        assert_eq!(parse_duration("1.5D"), Ok(Duration::from_secs(129_600)));
        assert_eq!(parse_duration(" .5 "), Ok(Duration::from_millis(500)));
        for bad in ["", "soon", "-1s", "nan s", "inf s", "1 s each"] {
            assert!(parse_duration(bad).is_err(), "{bad}");
        }
    }
}
