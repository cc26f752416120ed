//! Running commands once they are ready.
//!
//! A command that is sure to be short runs on the thread that finds it ready. Any other becomes a
//! [`Job`] in the one [`pool`], where workers, and application threads that wait for it, take
//! runs of its units. Locks are taken in the order queue, event; the pool's is taken alone.

pub mod callbacks;
mod deck;
mod job;
mod monitor;
mod per_process;
mod pool;
mod seats;
mod waiting;
mod worker;

pub use job::{Job, Ready};
pub use pool::{notice_fork, pool};
pub use waiting::{Scope, wait};

use cloison_os::machine::now;

/// How long a thread looks for news before it sleeps, in nanoseconds. Being woken takes about half
/// of this, and applications often enqueue their next command sooner.
const SPIN: u64 = 100_000;

/// Polls until `happened`, and says whether it did before the clock reached `deadline`.
fn spin_until(deadline: u64, happened: impl Fn() -> bool) -> bool {
    loop {
        for _ in 0..16 {
            if happened() {
                return true;
            }
            std::hint::spin_loop();
        }
        if now() >= deadline {
            return false;
        }
    }
}

/// Keeps a value that one thread writes off the cache lines that others use.
#[derive(Default)]
#[repr(align(128))]
struct Isolated<T>(T);
