//! The `clstash` executable.

fn main() {}
