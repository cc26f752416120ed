//! The cloison command.

fn main() {}
