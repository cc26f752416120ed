//! The compiler's SSA intermediate representation.
