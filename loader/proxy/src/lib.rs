//! An ICD that runs a vendor in a process of its own.
