//! Builds, tests and packages Cloison.

fn main() {}
