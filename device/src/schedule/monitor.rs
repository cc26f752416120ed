//! The thread that corrects two guesses: that the application is about to wait and take a seat, and
//! that a job is as short as its estimate. It sleeps for good as soon as the pool is quiet.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use cloison_os::threads;

use super::pool::{ForkGate, Pool};

const FIRST_LOOK: Duration = Duration::from_micros(250);
/// Each look interrupts a busy processor, so they grow rarer.
const RAREST_LOOK: Duration = Duration::from_millis(4);

const UNSTARTED: u32 = 0;
const WATCHING: u32 = 1;
const ASLEEP: u32 = 2;

#[derive(Default)]
pub struct Monitor {
    state: AtomicU32,
    pub gate: ForkGate,
}

impl Monitor {
    pub fn watch(&'static self, pool: &'static Pool) {
        if self.state.load(SeqCst) == WATCHING {
            return;
        }
        match self.state.swap(WATCHING, SeqCst) {
            ASLEEP => threads::wake_all(&self.state),
            UNSTARTED => {
                let started =
                    threads::spawn_quiet("cloison-monitor", 1 << 20, move || self.run(pool));
                if started.is_err() {
                    self.state.store(UNSTARTED, SeqCst);
                }
            }
            _ => {}
        }
    }

    fn run(&self, pool: &'static Pool) {
        let (mut pause, mut seen) = (FIRST_LOOK, 0);
        loop {
            std::thread::sleep(pause);
            self.gate.enter(pool);
            pool.update(|seats| {
                let quiet = std::mem::replace(&mut seen, pool.submissions()) == seen;
                if !seats.age() && quiet {
                    self.state.store(ASLEEP, SeqCst);
                }
            });
            self.gate.leave();
            pause = RAREST_LOOK.min(pause * 2);
            while self.state.load(SeqCst) == ASLEEP {
                threads::sleep_while(&self.state, ASLEEP, None);
                pause = FIRST_LOOK;
            }
        }
    }
}
