//! Every test that goes through the built library, with a module for each area.
//! An area's C sources are in `tests/AREA/`.

mod compiler;
mod device;
mod loader;
mod proxy;
mod tracing;
mod validation;
