//! The compiler's SSA intermediate representation.
//!
//! Front ends produce a [`Module`] that describes one work-item. The optimiser turns a kernel
//! into one [`Function`] that runs whole work-groups, and a back end compiles that. Every
//! operation has one defined result, so the interpreter and both back ends give the same bits.
#![forbid(unsafe_code)]

pub mod abi;
mod builder;
pub mod cfg;
pub mod eval;
mod function;
mod id;
mod module;
mod op;
pub mod ssa;
mod types;

pub use builder::Builder;
pub use function::*;
pub use id::*;
pub use module::*;
pub use op::*;
pub use types::*;
