//! An application thread that waits, and works meanwhile.

use cloison_os::machine::now;
use cloison_os::threads::stack_room;

use super::{Job, SPIN, pool, spin_until};
use crate::core::{Event, Queue};
use crate::raw::work::trim_scratch;

/// The commands that a thread may run.
///
/// A waiting thread keeps to those that it must outwait anyway. Any other might take long, or even
/// spin until the application, once its wait is over, tells it to stop.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    Nothing,
    Only(&'a Event),
    /// A queue's commands up to the one with this number.
    UpTo(&'a Queue, u64),
    Everything,
}

impl Scope<'_> {
    pub(super) fn contains(self, job: &Job) -> bool {
        let event: &Event = &job.event;
        match self {
            Self::Nothing => false,
            Self::Only(only) => std::ptr::eq(only, event),
            Self::UpTo(queue, last) => {
                event.number <= last
                    && event.queue.as_ref().is_some_and(|own| std::ptr::eq::<Queue>(&***own, queue))
            }
            Self::Everything => true,
        }
    }
}

/// Returns once `event` has ended.
pub fn wait(event: &Event, scope: Scope) {
    let (pool, stack) = (pool(), stack_room());
    let suits = |job: &Job| scope.contains(job) && job.work.suits_application_thread(stack);
    let patience = if pool.workers.len() > 1 { SPIN } else { 0 };
    let (mut arriving, mut deadline) = (true, None);
    loop {
        let seen = pool.submissions();
        let claimed = pool.update(|seats| {
            if std::mem::take(&mut arriving) {
                seats.helper_arrives();
            }
            seats.claim(suits)
        });
        if let Some(job) = claimed {
            job.mark_running();
            if job.take_part(0) {
                pool.retire(&job, scope);
            }
            deadline = None;
        } else {
            let (time, news) = (now(), || event.has_ended() || pool.submissions() != seen);
            let deadline = *deadline.get_or_insert(time + patience);
            if time >= deadline || !spin_until(deadline, news) {
                break;
            }
        }
        if event.has_ended() {
            break;
        }
    }
    pool.update(|seats| seats.helper_leaves(!event.has_ended()));
    trim_scratch();
    event.sleep_until_ended();
}
