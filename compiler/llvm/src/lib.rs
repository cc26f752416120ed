//! The back end that drives the system's LLVM in a helper process.
