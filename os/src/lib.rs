//! What Cloison needs from the operating system.
