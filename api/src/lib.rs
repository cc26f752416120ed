//! OpenCL's C types, constants and the table of entry points.
