//! Machine code artefacts and their loader.
