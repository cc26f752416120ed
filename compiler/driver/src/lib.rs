//! From source to runnable kernels.
