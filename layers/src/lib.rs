//! Validation and tracing of OpenCL calls.
