//! Optimisation and vectorisation across work-items.
