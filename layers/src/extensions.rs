//! Functions that have no slot in the dispatch table, and which applications look up by name.
//!
//! The application is given a relay in the vendor's function's stead. One that is a core function
//! under another name is then checked as that. Of the others we learn only that they are called,
//! which matters since libraries look up many more than they use.

#![allow(unsafe_code)]

use crate::call::Call;
use crate::chassis;
use cloison_api::Function;
use std::sync::OnceLock;

/// `clCommandCopyBufferRectKHR` has the most.
pub type Arguments = [usize; 16];

const RELAY_COUNT: usize = 256;

/// Those who register their functions with Khronos. None of these takes a floating-point number.
const SUFFIXES: [&str; 8] = ["KHR", "EXT", "APPLE", "ARM", "IMG", "INTEL", "PoCL", "QCOM"];

const ALIASES: [(&str, Function); 5] = [
    ("clCreateCommandQueueWithPropertiesKHR", Function::clCreateCommandQueueWithProperties),
    ("clCreateProgramWithILKHR", Function::clCreateProgramWithIL),
    ("clEnqueueMigrateMemObjectEXT", Function::clEnqueueMigrateMemObjects),
    ("clGetKernelSuggestedLocalWorkSizeKHR", Function::clGetKernelSuggestedLocalWorkSize),
    ("clSetMemObjectDestructorAPPLE", Function::clSetMemObjectDestructorCallback),
];

pub struct Extension {
    pub name: String,
    address: usize,
    alias_of: Option<Function>,
}

static RELAYED: [OnceLock<Extension>; RELAY_COUNT] = [const { OnceLock::new() }; RELAY_COUNT];

/// The relay to the vendor's function at `address`, if it can have one.
pub fn relay_to(name: &str, address: usize) -> Option<usize> {
    let alias = ALIASES.iter().find(|alias| alias.0 == name).map(|alias| alias.1);
    let alias_of = alias.or_else(|| Function::from_name(name));
    let is_registered = name.starts_with("cl") && SUFFIXES.iter().any(|it| name.ends_with(it));
    if (alias_of.is_none() && !is_registered) || name.starts_with("clIcd") || !CALLER_CLEANS_UP {
        return None;
    }
    let slot = RELAYED.iter().position(|slot| {
        let holder = slot.get_or_init(|| Extension { name: name.into(), address, alias_of });
        holder.address == address && holder.name == name
    })?;
    Some(RELAYS.as_flattened()[slot] as usize)
}

/// Then a function may be given more arguments than it takes. A relay that takes more than it was
/// given reads a few words of its caller's frame, and passes them to one that ignores them.
const CALLER_CLEANS_UP: bool = cfg!(target_pointer_width = "64");

#[inline(never)]
fn enter(slot: usize, arguments: &Arguments) -> usize {
    let Some(extension) = RELAYED[slot].get() else { return 0 };
    match extension.alias_of {
        Some(function) => chassis::enter(&Call::through(extension.address, function, arguments)),
        None => chassis::enter_extension(extension, arguments),
    }
}

macro_rules! define_relays {
    (($($word:ident)*) $($digit:literal)*) => {
        type Relay = unsafe extern "system" fn($($word: usize),*) -> usize;

        extern "system" fn relay<const ROW: usize, const COLUMN: usize>($($word: usize),*) -> usize {
            enter(16 * ROW + COLUMN, &[$($word),*])
        }

        const fn row<const ROW: usize>() -> [Relay; 16] {
            [$(relay::<ROW, $digit>),*]
        }

        static RELAYS: [[Relay; 16]; RELAY_COUNT / 16] = [$(row::<$digit>()),*];

        impl Extension {
            /// Calls the vendor with what the application gave the relay.
            pub fn forward(&self, &[$($word),*]: &Arguments) -> usize {
                // SAFETY: the function takes integers and pointers, a prefix of these, and the
                // calling convention lets it ignore the rest.
                unsafe { std::mem::transmute::<usize, Relay>(self.address)($($word),*) }
            }
        }
    };
}

define_relays!((a b c d e f g h i j k l m n o p) 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
