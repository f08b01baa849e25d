//! The one way in which the benchmarks sum up their samples.
#![allow(dead_code, reason = "each benchmark uses a part")]

/// The middle value, or the mean of the two in the middle.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// The median of each of `N` figures. A round takes one of each, so that they share any noise.
pub fn medians<const N: usize>(rounds: u16, mut round: impl FnMut() -> [f64; N]) -> [f64; N] {
    let rounds: Vec<_> = (0..rounds).map(|_| round()).collect();
    std::array::from_fn(|at| median(rounds.iter().map(|round| round[at])))
}
