//! Sizes and lengths of time, as people write them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

/// A number of bytes. Parses from text such as `2GiB`, `500 MB` or `1.5G`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let scale = |unit: &str| {
            let unit = unit.strip_suffix('b').unwrap_or(unit);
            let (prefix, base) = unit.strip_suffix('i').map_or((unit, 1e3), |it| (it, 1024_f64));
            let power = ["", "k", "m", "g", "t"].iter().position(|it| *it == prefix)?;
            Some(base.powi(power as i32))
        };
        quantity(text, scale)
            .map(|bytes| Self(bytes as u64))
            .ok_or_else(|| format!("{text:?} is not a size; write it like 2GiB or 500 MB"))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.0.max(1).ilog2() / 10).min(4);
        let number = format!("{:.1}", self.0 as f64 / 1024_f64.powi(power as i32));
        let unit = ["B", "KiB", "MiB", "GiB", "TiB"][power as usize];
        f.pad(&format!("{} {unit}", number.trim_end_matches(".0")))
    }
}

/// Parses text such as `500ms`, `30s`, `10m`, `12h`, `30d` or `2w`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let scale = |unit: &str| match unit {
        "ms" => Some(1e-3),
        "" | "s" => Some(1.0),
        "m" | "min" => Some(60.0),
        "h" => Some(3_600.0),
        "d" => Some(86_400.0),
        "w" => Some(604_800.0),
        _ => None,
    };
    // The cap, a century, keeps sums with the clock from overflowing.
    quantity(text, scale)
        .map(|seconds| Duration::from_secs_f64(seconds.min(3.2e9)))
        .ok_or_else(|| format!("{text:?} is not a length of time; write it like 30s, 10m or 7d"))
}

fn quantity(text: &str, scale: impl Fn(&str) -> Option<f64>) -> Option<f64> {
    let text = text.trim();
    let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, unit) = text.split_at(digits);
    Some(number.parse::<f64>().ok()? * scale(&unit.trim().to_ascii_lowercase())?)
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
        for bad in ["", "GiB", "-1", "1 PB", "1.2.3", "2 GiB each"] {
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
        assert!(parse_duration("soon").is_err());
    }
}
