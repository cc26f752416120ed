//! Vendor discovery, probing and dispatch.
//!
//! On first use, [`startup`] finds the vendors ([`discovery`]), has each tried in a helper process
//! ([`probe`]), decides where each runs ([`plan`]), loads them ([`icd`]) and stacks the layers. From
//! then on a call costs one comparison and a jump through the object's own table ([`dispatch`]).

pub mod binary;
pub mod clash;
pub mod discovery;
pub mod dispatch;
mod gate;
pub mod hosted;
pub mod icd;
mod layers;
mod logging;
pub mod plan;
pub mod platforms;
pub mod probe;
pub mod startup;
mod store;
