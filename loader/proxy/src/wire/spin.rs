//! Watching for the other side before going to sleep, since waking a sleeper takes longer than most
//! calls do.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use cloison_os::machine::now;

const SPIN_NS: u64 = 100_000;

/// A yield that takes this long has handed a whole time slice to a busy thread. A sleeper would have
/// been let back in at once.
const CROWDED_NS: u64 = 500_000;

/// Spinning then stops for this many times as long, which bounds what crowding can cost.
const REST_FACTOR: u64 = 64;
const LONGEST_REST_NS: u64 = 1_000_000_000;

static REST_UNTIL: AtomicU64 = AtomicU64::new(0);

/// Watches `ready` for a moment, and returns whether it came true.
pub fn spin_until(ready: impl Fn() -> bool) -> bool {
    if ready() {
        return true;
    }
    let start = now();
    let mut time = start;
    while time - start < SPIN_NS && time >= REST_UNTIL.load(Relaxed) {
        // The vendor's own threads may need this core to produce what we are waiting for.
        std::thread::yield_now();
        let away = now() - time;
        time += away;
        if away > CROWDED_NS {
            REST_UNTIL.store(time + (away * REST_FACTOR).min(LONGEST_REST_NS), Relaxed);
        }
        if ready() {
            return true;
        }
    }
    false
}
