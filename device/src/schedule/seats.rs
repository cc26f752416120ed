//! Who works on what, and how many more threads should. There is a seat for each processor.

use std::collections::VecDeque;
use std::sync::Arc;

use smallvec::SmallVec;

use super::Job;

/// The most workers that one thread calls. Each calls more in turn, so that no thread pays for all.
const FAN_OUT: usize = 4;

struct Entry {
    job: Arc<Job>,
    seated: usize,
    /// How many of the monitor's looks it has outlived.
    age: u8,
}

impl Entry {
    /// How many threads it should have. A job that lasts has proved its estimate wrong.
    fn threads(&self) -> usize {
        if self.age > 1 { self.job.most_threads } else { self.job.wanted_threads }
    }

    fn demand(&self) -> usize {
        if self.job.has_units_left() { self.threads().saturating_sub(self.seated) } else { 0 }
    }
}

/// A worker to rouse, or to start.
pub enum Call {
    Idle(usize),
    New(usize),
}

pub type Calls = SmallVec<[Call; FAN_OUT]>;

pub struct Seats {
    count: usize,
    jobs: VecDeque<Entry>,
    /// The last one is called first: it is the likeliest to be still awake.
    idle: Vec<usize>,
    unstarted: Vec<usize>,
    /// Workers that are awake or on their way, and how many of them are on their way.
    working: usize,
    called: usize,
    /// Application threads that work while they wait.
    helping: usize,
    /// A seat is kept for the application, which will probably wait in a moment.
    keep_one: bool,
}

impl Seats {
    pub fn new(count: usize) -> Self {
        let unstarted = (0..count).rev().collect();
        let (jobs, idle) = Default::default();
        Self { count, jobs, idle, unstarted, working: 0, called: 0, helping: 0, keep_one: true }
    }

    pub fn add(&mut self, job: Arc<Job>) {
        self.jobs.push_back(Entry { job, seated: 0, age: 0 });
    }

    pub fn remove(&mut self, job: &Arc<Job>) {
        if let Some(index) = self.jobs.iter().position(|entry| Arc::ptr_eq(&entry.job, job)) {
            self.jobs.remove(index);
        }
    }

    pub fn take_jobs(&mut self) -> Vec<Arc<Job>> {
        self.jobs.drain(..).map(|entry| entry.job).collect()
    }

    /// Seats the calling thread at the oldest job that it suits. With every seat taken, only a job
    /// that has nobody will do: the others may all be waiting for it.
    pub fn claim(&mut self, suits: impl Fn(&Job) -> bool) -> Option<Arc<Job>> {
        let crowded = self.working + self.helping > self.count;
        let entry = self.jobs.iter_mut().find(|entry| {
            let limit = if crowded { 1 } else { entry.job.most_threads };
            entry.seated < limit && suits(&entry.job) && entry.job.has_units_left()
        })?;
        entry.seated += 1;
        Some(entry.job.clone())
    }

    /// The workers that the jobs now call for. They count as working from here on.
    pub fn calls(&mut self) -> Calls {
        let kept = usize::from(self.keep_one && self.helping == 0);
        let mut free = self.count.saturating_sub(self.working + self.helping);
        // The kept seat is given up rather than let a job go without anyone.
        if free > kept || self.called > 0 || self.jobs.iter().all(|entry| entry.seated > 0) {
            free = free.saturating_sub(kept);
        }
        let limit = free.min(FAN_OUT) + self.called;
        let mut demand = 0;
        for entry in &self.jobs {
            if demand >= limit {
                break;
            }
            demand += entry.demand();
        }
        let next =
            || self.idle.pop().map(Call::Idle).or_else(|| self.unstarted.pop().map(Call::New));
        let wanted = demand.min(limit).saturating_sub(self.called);
        let calls: Calls = std::iter::from_fn(next).take(wanted).collect();
        self.working += calls.len();
        self.called += calls.len();
        calls
    }

    pub fn worker_arrives(&mut self) {
        self.called -= 1;
    }

    pub fn worker_rests(&mut self, worker: usize) {
        self.working -= 1;
        self.idle.push(worker);
    }

    /// Says whether there is no worker at all.
    pub fn worker_failed_to_start(&mut self, worker: usize) -> bool {
        self.called -= 1;
        self.working -= 1;
        self.unstarted.push(worker);
        self.unstarted.len() == self.count
    }

    /// The application has started work and goes on with its own.
    pub fn application_submits(&mut self) {
        self.keep_one |= self.working == 0;
    }

    pub fn helper_arrives(&mut self) {
        self.helping += 1;
    }

    pub fn helper_leaves(&mut self, to_sleep: bool) {
        self.helping -= 1;
        self.keep_one = !to_sleep;
    }

    /// Notes that time has passed, and says whether any job has units that nobody has taken.
    pub fn age(&mut self) -> bool {
        let mut open = false;
        for entry in self.jobs.iter_mut().take(self.count + 1) {
            entry.age = entry.age.saturating_add(1);
            open |= entry.job.has_units_left();
        }
        self.keep_one &= !open;
        open || self.jobs.len() > self.count
    }

    /// Whether time could show that a job needs more threads than it has been promised.
    pub fn needs_watching(&self) -> bool {
        let short = |it: &Entry| it.seated < it.job.most_threads && it.job.has_units_left();
        self.called == 0 && self.jobs.iter().any(short)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::{Command, Context, Event};

    const PROCESSORS: usize = 128;

    /// Seats with one job, a fill of this many bytes that never runs.
    fn seats_for(bytes: usize) -> Seats {
        let event = Event::user(&Context::create(Vec::new(), Vec::new(), None));
        let command =
            Command { work: crate::raw::work::Work::never_run(bytes), ..Command::empty(0) };
        let mut seats = Seats::new(PROCESSORS);
        seats.add(Job::new(event, command, PROCESSORS));
        seats
    }

    /// Lets each called worker arrive, sit down and call others. Gives how many came.
    fn settle(seats: &mut Seats) -> usize {
        let (mut called, mut came) = (seats.calls().len(), 0);
        while came < called {
            seats.worker_arrives();
            assert!(seats.claim(|_| true).is_some());
            called += seats.calls().len();
            came += 1;
        }
        came
    }

    #[test]
    fn a_small_job_wakes_few_workers_until_it_proves_long() {
        let mut seats = seats_for(1 << 20);
        assert_eq!(settle(&mut seats), 4);
        assert!(seats.needs_watching() && seats.age() && seats.age());
        assert_eq!(settle(&mut seats), 16 - 4, "there are only 16 pieces");
    }

    #[test]
    fn a_large_job_fills_the_machine_with_the_application_or_without() {
        let mut seats = seats_for(1 << 30);
        assert_eq!(settle(&mut seats), PROCESSORS - 1);
        seats.helper_arrives();
        assert!(seats.claim(|_| true).is_some());
        assert_eq!(settle(&mut seats), 0);

        let mut seats = seats_for(1 << 30);
        settle(&mut seats);
        seats.age();
        assert_eq!(settle(&mut seats), 1);
    }
}
