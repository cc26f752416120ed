//! Bounds on the input, far above what real programs use. Past one, the build fails at once.

/// Bytes of source, with each included file counted as often as it is read.
pub const SOURCE_BYTES: usize = 64 << 20;
/// Files that are open at once.
pub const INCLUDE_DEPTH: usize = 200;
/// `#include` directives that are carried out.
pub const INCLUDES: usize = 100_000;
/// Tokens that macro expansion makes or copies.
pub const EXPANDED_TOKENS: usize = 1 << 25;
/// Bytes that `#` and `##` make.
pub const PASTED_BYTES: usize = 64 << 20;
/// Brackets, statements, declarators or macro arguments inside each other.
pub const NESTING: u32 = 1024;
/// Operators that each work on the result of the one before, as in `a + b + c`.
pub const EXPRESSION_DEPTH: u16 = 25_000;
/// Bytes in one object.
pub const OBJECT_BYTES: u64 = 1 << 30;
/// Bytes in the initial values of all constant and global variables.
pub const INITIAL_BYTES: u64 = 256 << 20;
/// Errors, and likewise warnings, that a log shows.
pub const DIAGNOSTICS: u32 = 20;
