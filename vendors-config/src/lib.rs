//! Vendor files, cloison.toml and policy.
