//! The shape of control flow, and the changes that bring it into the form that passes expect.

mod canonical;
mod reducible;
mod structure;
mod variables;

pub use canonical::{canonicalise, close_loops};
pub use structure::{LoopId, Structure};
pub use variables::{definitions, demote, repair};
