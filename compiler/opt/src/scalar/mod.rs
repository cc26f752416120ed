//! Passes that work on any function, before or after it is vectorised.

mod addresses;
mod dead_code;
mod hoist;
mod if_convert;
mod loop_memory;
mod promote;
mod simplify;
mod unroll;

pub use addresses::reassociate_addresses;
pub use dead_code::{merge_equal_params, remove_dead_code};
pub use hoist::hoist_invariants;
pub use if_convert::convert_branches;
pub use loop_memory::{gains_from_distinct_params, keep_in_registers};
pub use promote::promote_slots;
pub use simplify::{Knowledge, inline, simplify, unroll};
