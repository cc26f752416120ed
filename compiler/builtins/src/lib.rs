//! OpenCL's built-in functions.
