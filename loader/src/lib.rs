//! Vendor discovery, probing and dispatch.
