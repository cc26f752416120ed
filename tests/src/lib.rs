//! Tests that go through the built library.
